"""Where each core's part of an entry lies in a slot of a pipe."""

from dataclasses import replace
from itertools import accumulate
from operator import mul
from typing import NamedTuple

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops.pipe_setup import EntryLayout
from ptoc.dialects.pto.ops.pipe_traffic import Split
from ptoc.dialects.pto.types import Layout, TileBufType
from ptoc.interp.machine.values import Pointer, View
from ptoc.target import Space

_LAYOUTS = {
    EntryLayout.ND: (Layout.ROW_MAJOR, Layout.NONE_BOX),
    EntryLayout.DN: (Layout.COL_MAJOR, Layout.NONE_BOX),
    EntryLayout.NZ: (Layout.COL_MAJOR, Layout.ROW_MAJOR),
}


class SlotPart(NamedTuple):
    """Counted in elements. A slot in GM is row-major, and packed by the valid shape."""

    start: int
    pitch: int
    rows: int


def part_of(split: Split, valid: tuple[int, int], subblock: int | None) -> SlotPart:
    """A vector core knows only its own shape, and works the rest out from that."""
    rows, cols = valid
    if subblock is None or split is Split.NONE:
        return SlotPart(0, cols, rows)
    is_odd = split in (Split.ODD_ROWS, Split.ODD_COLUMNS)
    if split in (Split.ROWS, Split.ODD_ROWS):
        return SlotPart(subblock * (rows + is_odd) * cols, cols, rows)
    return SlotPart(subblock * (cols + is_odd), 2 * cols + is_odd * (2 * subblock - 1), rows)


def corner_of(split: Split, valid: tuple[int, int], subblock: int) -> tuple[int, int]:
    """Where a vector core's part goes in the cube's tile."""
    return subblock * valid[0] * (split is Split.ROWS), subblock * valid[1] * (
        split is Split.COLUMNS
    )


def broken_split(split: Split, pushed: TileBufType, valid: tuple[int, int]) -> str | None:
    """What an accumulator lacks, for FIX to deal it out to both vector cores."""
    if split is Split.ROWS and valid[0] % 2:
        return f"an even number of rows, not {valid[0]}"
    if split is Split.COLUMNS and (pushed.cols % 32 or valid[1] % 32):
        return f"a multiple of 32 columns, not {valid[1]} of {pushed.cols}"
    return None


def arrival_type(
    pushed: TileBufType, dtype: DType, split: Split, layout: EntryLayout
) -> TileBufType:
    """What a push on chip takes the consumer's tile to be."""
    rows, cols = pushed.shape
    by_rows, by_cols = split is Split.ROWS, split is Split.COLUMNS
    if pushed.space is Space.ACC:
        tile = TileBufType.full(dtype, rows >> by_rows, cols >> by_cols)
    else:
        tile = TileBufType.full(dtype, rows << by_rows, cols << by_cols, Space.MAT)
        layout = EntryLayout.NZ
    blayout, slayout = _LAYOUTS[layout]
    return replace(tile, blayout=blayout, slayout=slayout)


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(accumulate(shape[:0:-1], mul, initial=1))[::-1]


def slot_view(
    ring: Pointer | View,
    slot: int,
    shape: tuple[int, ...],
    dtype: DType,
    split: Split,
    subblock: int | None,
) -> View:
    """An entry that stays in GM. It has the strides of the view that the pipe was given."""
    is_alike = isinstance(ring, View) and len(ring.strides) >= len(shape)
    strides = ring.strides[-len(shape) :] if isinstance(ring, View) and is_alike else _dense(shape)
    rows, cols = (1, *shape)[-2:]
    start = part_of(split, (rows, cols), subblock).start
    return View(ring.buffer, ring.offset + slot + start * dtype.size, shape, strides)
