"""Rewrites of `tgather`."""

from dataclasses import replace
from typing import cast

from xdsl.dialects.builtin import i32

from ptoc.dialects.pto.conditions import units
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops.compare import CmpMode, CmpModeAttr, TCmpOp, TCmpSOp, TSelSOp
from ptoc.dialects.pto.ops.expansions import TRowExpandOp
from ptoc.dialects.pto.ops.gather import TGatherOp
from ptoc.dialects.pto.ops.move import TMovOp
from ptoc.dialects.pto.ops.tile_scalar import TExpandSOp
from ptoc.dialects.pto.scratch_tiles import scratch_of
from ptoc.dialects.pto.types import TileBufType
from ptoc.passes.legalize.editor import Editor, need, transposed_type


def gather_into_more_rows(op: TGatherOp, edit: Editor) -> None:
    """Gathers into a tile as tall as src, and copies from that."""
    valid, corner = edit.valid(op.dst), [edit.constants(0)] * 2
    edit.again(dst=(tall := edit.new(replace(op.dst.type, rows=op.src.type.rows), valid)))
    edit.emit(TMovOp, [edit.subview(tall, corner, op.dst.type.shape, valid)], op.dst)


def compare_first(op: TGatherOp, edit: Editor) -> None:
    """Compares first, and lists the ones among ones and zeros."""
    (height, width), (rows, cols) = op.src.type.shape, edit.valid(op.src)
    need(edit.facts().tile(op.src).type.cols == width)
    zero, one = edit.constants(0, i32), edit.constants(1, i32)
    mask = _compared(op, edit)
    whole = edit.new(TileBufType.full(DType.I32, height, width), (rows, edit.constants(width)))
    edit.emit(TExpandSOp, [zero], whole)
    edit.emit(TExpandSOp, [one], marks := edit.with_valid(whole, (rows, cols)))
    edit.add_op(TSelSOp.from_parsed([mask, marks, None, zero, marks], {}))
    edit.emit(TExpandSOp, [one], k := edit.new(scratch_of(DType.I32, 1, height)))
    if op.dst.type.dtype.is_unsigned:
        whole, k = (edit.reinterpreted(tile, dtype=DType.UI32) for tile in (whole, k))
    entries = op.entries() | {"cmpMode": CmpModeAttr(CmpMode.EQ)}
    edit.add_op(TGatherOp.from_parsed([whole, op.dst, op.counts, None, None, k], entries))


def _compared(op: TGatherOp, edit: Editor) -> TileValue:
    assert op.k is not None
    (height, width), rows = op.src.type.shape, edit.valid(op.src)[0]
    bits = scratch_of(DType.UI8, height, units(width, 8))
    mask, mode = edit.new(bits, (rows, edit.constants(bits.cols))), CmpModeAttr(op.mode)
    if isinstance(k := op.k.type, TileBufType):
        run = transposed_type(TileBufType.full(k.dtype, 1, k.rows * k.cols))
        column = edit.reshaped(cast(TileValue, op.k), run)
        spread = edit.like(op.src)
        edit.emit(TRowExpandOp, [edit.with_valid(column, (rows, edit.constants(1)))], spread)
        edit.emit(TCmpOp, [op.src, spread], mask, cmpMode=mode)
    else:
        edit.emit(TCmpSOp, [op.src, op.k], mask, cmpMode=mode)
    return mask


def leave_room_after_scratch(op: TGatherOp, edit: Editor) -> None:
    """Has the first rows of a larger tile for its tmp."""
    bits = op.scratch_type(edit.target)
    assert bits is not None
    height = bits.rows + units(op.bytes_after_scratch, bits.cols)
    whole = edit.new(TileBufType.full(bits.dtype, height, bits.cols))
    rows, cols = map(edit.constants, bits.shape)
    edit.again(tmp=edit.subview(whole, [edit.constants(0)] * 2, bits.shape, (rows, cols)))
