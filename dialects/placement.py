"""Which kind of core runs what."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from ptoc.dialects.calls import Callees
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.cross_core import CrossCoreOp, SyncAllOp
from ptoc.dialects.pto.ops.pipe_setup import NumberedPipeOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeUserOp
from ptoc.dialects.pto.ops.sections import SectionOp, declared_kind
from ptoc.dialects.pto.synchronisation import Reach
from ptoc.dialects.regions import all_ops


def own_kind(op: Operation) -> KernelKind | None:
    """The only kind of core that can run the op, wherever it stands."""
    if isinstance(op, PipeOp):
        return op.core_kind
    if isinstance(op, CrossCoreOp) and op.reach is Reach.VECTOR_PAIR:
        return KernelKind.VECTOR
    return op.KIND if isinstance(op, NumberedPipeOp | PipeUserOp) else None


def kind_of(op: Operation) -> KernelKind | None:
    """None if every core of the block runs the op."""
    return declared_kind(op) or own_kind(op)


def reachable(op: Operation) -> list[Operation]:
    """An op, all within it, and all of the functions that those call."""
    found, callees, seen = all_ops(op), Callees(), {op}
    for inner in found:
        callee = callees.of(inner) if isinstance(inner, CallOp) else None
        if callee is not None and callee not in seen:
            seen.add(callee)
            found += callee.walk()
    return found


def kinds_in(ops: Sequence[Operation]) -> set[KernelKind]:
    """The kinds of core that a launch needs, given all that is reachable from its entry."""
    return set(_kinds(ops))


def _kinds(ops: Sequence[Operation]) -> Iterator[KernelKind]:
    assigned = set[Operation | None]()
    for op in ops:
        if isinstance(op, CrossCoreOp) and op.reach is Reach.VECTOR_PAIR:
            yield from KernelKind  # Only the blocks of a mixed launch have two vector cores.
        elif isinstance(op, SectionOp | FuncOp) and (kind := declared_kind(op)):
            assigned.add(op)
            yield kind
        elif op.parent_op() in assigned:
            assigned.update([op] if op.regions else ())
        elif kind := own_kind(op):
            yield kind
        elif isinstance(op, SyncAllOp):
            yield from op.kinds
