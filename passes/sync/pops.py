"""Keeps a core's accesses to GM behind its pops, where a pop stalls only its own pipe.

An author who pushes after a store, and loads after the pop, has ordered the two in the program.
"""

from collections import defaultdict
from collections.abc import Iterator

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from ptoc.dialects.placement import kind_of
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.buffers import AliasOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp, PipeVerb
from ptoc.dialects.pto.types import PtrType, ShapedType
from ptoc.passes.analysis.access_tree import AccessTree, Node, Scope
from ptoc.passes.sync.edges import Edge
from ptoc.target import Pipe, Target

_Array = int | None
"""Its place among the arguments of the launch. None may be any."""


def edges_after_pops(tree: AccessTree) -> dict[Scope, list[Edge]]:
    """From each of the author's pops, to the pipes that share GM with the other kind of core."""
    edges = defaultdict[Scope, list[Edge]](list)
    pops = [] if tree.target.waits_stall_core else [*filter(_is_authors_pop, tree.nodes)]
    if not pops:
        return edges
    ops = [*tree.function.get_toplevel_object().walk()]
    calls = {op.callee.string_value(): op for op in ops if isinstance(op, CallOp)}
    uses = {(kind_of(op), *use) for op in ops for use in _uses(op, calls, tree.target)}
    for pop in pops:
        kind, sink = kind_of(pop.op), _following(pop)
        pipes = {
            pipe
            for own, pipe, array, writes in uses
            for other, _, shared, is_written in uses
            if own is kind and other not in (kind, None) and (writes or is_written)
            if array == shared or None in (array, shared)
        }
        if sink and pop.pipe:
            edges[sink.scope] += (
                Edge((pop.pipe, p), None, sink) for p in sorted(pipes - {pop.pipe})
            )
    return edges


def _is_authors_pop(node: Node) -> bool:
    """`pto-order-cores` orders GM beside the pipes that it makes."""
    op = node.op
    return isinstance(op, PipeTrafficOp) and op.VERB is PipeVerb.POP and author_name(op) == op.name


def _following(node: Node) -> Node | None:
    later = (n for outer in (node, *node.scope.ancestors()) for n in outer.scope.nodes)
    return next((other for other in later if other.start > node.start), None)


def _uses(
    op: Operation, calls: dict[str, CallOp], target: Target
) -> Iterator[tuple[Pipe, _Array, bool]]:
    if isinstance(op, PipeOp):
        for value, kind in op.declared_effects(target):
            if isinstance(value.type, PtrType | ShapedType):
                yield op.pipe(target), _array(value, calls), kind is not EffectKind.READ


def _array(value: SSAValue, calls: dict[str, CallOp]) -> _Array:
    """The two functions of a pair with no entry have the same arguments."""
    while isinstance(value.owner, AliasOp):
        value = value.owner.aliased
    function = value.block.parent_op() if isinstance(value, BlockArgument) else None
    if not isinstance(value, BlockArgument) or not isinstance(function, FuncOp):
        return None
    call = calls.get(function.sym_name.data)
    return _array(call.arguments[value.index], calls) if call else value.index
