"""Reads ptoas's generic form, `"pto.name"(operands) <{properties}> : type`."""

from collections.abc import Sequence
from itertools import islice
from typing import cast

from xdsl.dialects.builtin import DenseArrayBase, IntegerType, i32
from xdsl.ir import Attribute, SSAValue

from ptoc.dialects.pto.op import SEGMENTS, PTOOp, TileOp
from ptoc.dialects.pto.rules import require


def from_generic(op: PTOOp) -> PTOOp:
    """The op that ptoas means by one that was read as it stands. Raises VerifyException."""
    if isinstance(op, TileOp):
        op.properties = {op.GENERIC_NAMES.get(k, k): value for k, value in op.properties.items()}
        if op.GENERIC_OPERANDS:
            return _reordered(op)
    # ptoas counts optional operands that ptoc does not declare.
    if SEGMENTS not in op.get_irdl_definition().properties:
        op.properties.pop(SEGMENTS, None)
    return op


def _reordered(op: TileOp) -> TileOp:
    segments = [names.split("|") for names in op.GENERIC_OPERANDS.split()]
    sizes = _sizes(op.properties.get(SEGMENTS)) or [1] * len(segments)
    operands, found = iter(op.operands), dict[str, SSAValue]()
    for names, size in zip(segments, sizes, strict=False):
        found.update(zip(names, islice(operands, max(size, 0)), strict=False))
    complete = all(slot.optional or slot.name in found for slot in op.slots())
    fits = complete and len(found) == len(op.operands) and not (op.regions or op.successors)
    require(fits, f"expects the operands {op.GENERIC_OPERANDS}")
    ordered = [found.get(slot.name) for slot in op.slots()]
    reordered = op.from_parsed(ordered, op.entries(), op.result_types)
    reordered.location = op.location
    op.drop_all_references()
    return reordered


def _sizes(segments: Attribute | None) -> Sequence[int]:
    array = cast(DenseArrayBase[IntegerType], segments)
    return (
        array.get_values() if isinstance(segments, DenseArrayBase) and array.elt_type == i32 else ()
    )
