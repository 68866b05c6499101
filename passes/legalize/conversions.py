"""A conversion that the library lacks, as a chain of those that it has."""

from collections import deque

from ptoc.dialects.pto.conditions import signed
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops.convert import CONVERSIONS, TCvtOp
from ptoc.dialects.pto.ops.move import TMovOp
from ptoc.passes.legalize.editor import Editor, Unrepairable
from ptoc.target import Target

_SIGNIFICANT_BITS = {DType.BF16: 8, DType.F16: 11, DType.F32: 24}


def _integers(dtype: DType) -> tuple[int, int]:
    """The ends of the run of integers that a type holds without a gap."""
    if dtype in _SIGNIFICANT_BITS:
        return -(1 << _SIGNIFICANT_BITS[dtype]), 1 << _SIGNIFICANT_BITS[dtype]
    count = 1 << 8 * dtype.size
    return (0, count - 1) if dtype.is_unsigned else (-count // 2, count // 2 - 1)


def _holds(wide: DType, narrow: DType) -> bool:
    if not narrow.is_integer:
        return wide is DType.F32
    (low, high), (least, most) = _integers(wide), _integers(narrow)
    return low <= least and most <= high


def _may_pass(op: TCvtOp, target: Target, route: list[DType], step: DType) -> bool:
    """Whether a stop in this type leaves the result as it would be."""
    src, dst = route[0], signed(op.dst.type.dtype)
    if step.is_low_precision or step.size < min(src.size, dst.size):
        return False
    if not dst.is_integer:  # From a wide integer to bf16 this rounds twice, as NumPy does.
        return _holds(step, src) or step is DType.F32
    is_whole = step.is_integer or any(dtype.is_integer for dtype in route)
    return _holds(step, src) or (op.saturates(target) and is_whole and _holds(step, dst))


def _route(op: TCvtOp, target: Target) -> list[DType]:
    """The fewest types to stop in."""
    pairs, pending = CONVERSIONS[target], deque([[signed(op.src.type.dtype)]])
    while pending:
        route = pending.popleft()
        if (route[-1], signed(op.dst.type.dtype)) in pairs:
            return route[1:]
        steps = (step for step in DType if (route[-1], step) in pairs and step not in route)
        pending += ([*route, step] for step in steps if _may_pass(op, target, route, step))
    raise Unrepairable


def convert_in_steps(op: TCvtOp, edit: Editor) -> None:
    """Converts in steps that the library has."""
    src, dst = op.src.type.dtype, op.dst.type.dtype
    keeps_bits = src.signless is dst.signless and not op.saturates(edit.target)
    if signed(src) is signed(dst) or keeps_bits:
        edit.emit(TMovOp, [op.src if src is dst else edit.reinterpreted(op.src, dtype=dst)], op.dst)
        return
    tile = op.src
    for step in _route(op, edit.target):
        previous, tile = tile, edit.like(op.dst, step)
        edit.again(src=previous, dst=tile, tmp=None)
    edit.again(src=tile, tmp=None)
