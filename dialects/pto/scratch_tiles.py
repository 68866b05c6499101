"""The types of the `tmp` tiles that the compiler supplies."""

from dataclasses import replace

from ptoc.dialects.pto.dtypes import DType, per_block
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import round_up


def scratch_of(dtype: DType, rows: int, cols: int) -> TileBufType:
    """The smallest legal tile that holds rows x cols elements."""
    return TileBufType.full(dtype, max(rows, 1), round_up(max(cols, 1), per_block(dtype)))


def scratch_row(dtype: DType, size: int) -> TileBufType:
    """A one-row tile of at least `size` bytes."""
    return scratch_of(dtype, 1, round_up(size, dtype.size) // dtype.size)


def scratch_like(tile: TileBufType) -> TileBufType:
    """A tile of the same shape, and the same valid shape as far as that is static."""
    return replace(scratch_of(tile.dtype, *tile.shape), valid=tile.largest_valid)
