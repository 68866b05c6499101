"""Removes the ops whose tiles nothing reads."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.dialects.pto.op import PipeOp
from ptoc.passes.analysis.footprints import is_tile, lineage
from ptoc.passes.simplify.uses import output_of, uses_of
from ptoc.target import Target


def remove_dead_ops(roots: list[SSAValue], target: Target) -> Iterator[Operation]:
    """Yields each before it goes."""
    pending = dict.fromkeys(roots)
    while pending:
        root, _ = pending.popitem()
        users = dict.fromkeys(use.operation for use in root.uses)
        if not all(_may_be_dead(op, root, target) for op in reversed(users)):
            continue  # The quick test: most tiles have a reader under their own name.
        ops = dict.fromkeys(use.op for use in uses_of(root, target) or ())
        if all(_may_be_dead(op, root, target) for op in ops):
            for op in ops:
                yield op
                pending |= {lineage(value)[-1]: None for value in op.operands if is_tile(value)}
                Rewriter.erase_op(op)


def _may_be_dead(op: Operation, root: SSAValue, target: Target) -> bool:
    """Whether the op only names the root, or only writes it."""
    if not isinstance(op, PipeOp):
        return True
    output = output_of(op, target)
    return output is not None and lineage(output)[-1] is root
