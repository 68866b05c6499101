"""Removes the ops whose tiles nothing reads."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.passes.analysis.footprints import is_tile, lineage
from ptoc.passes.simplify.uses import output_of, uses_of
from ptoc.target import Target


def remove_dead_ops(roots: list[SSAValue], target: Target) -> Iterator[Operation]:
    """Yields each before it goes."""
    pending = dict.fromkeys(roots)
    while pending:
        root, _ = pending.popitem()
        if any(_reads(use.operation, root, target) for use in root.uses):
            continue  # The quick test: most tiles have a reader under their own name.
        ops = dict.fromkeys(use.op for use in uses_of(root, target) or ())
        if all((output := output_of(op, target)) and lineage(output)[-1] is root for op in ops):
            for op in ops:
                yield op
                pending |= {lineage(value)[-1]: None for value in op.operands if is_tile(value)}
                Rewriter.erase_op(op)


def _reads(op: Operation, root: SSAValue, target: Target) -> bool:
    """Whether the op reads the root, and writes something that is surely another buffer."""
    effects = dict(op.declared_effects(target)) if isinstance(op, PipeOp) else {}
    others = (value for value, kind in effects.items() if kind is not EffectKind.READ)
    return effects.get(root) is EffectKind.READ and all(lineage(v)[-1] is not root for v in others)
