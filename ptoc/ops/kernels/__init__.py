"""The operators' kernels. Their extents are DYNAMIC, so few shapes need a new compilation."""

from collections.abc import Sequence
from typing import Annotated, Any

import ptoc.language as pl
from ptoc.language.scalars import Whole
from ptoc.language.structured import Range

Extents = Sequence[Whole]
Constant = Annotated[Any, pl.STATIC]
"""An integer that is known at compile time."""
Vector = Annotated[pl.Tensor, pl.Spec([pl.DYNAMIC])]
Matrix = Annotated[pl.Tensor, pl.Spec([pl.DYNAMIC, pl.DYNAMIC])]


def new_tile(shape: Sequence[int], dtype: pl.DataType, valid: Extents | None = None) -> pl.Tile:
    return pl.make_tile(pl.TileType(shape, dtype, valid_shape=valid))


def share_of(total: Whole, step: int = 1) -> Range:
    """This core's turns in a loop that all cores share."""
    return pl.range(pl.get_block_idx() * step, total, pl.get_block_num() * step)


def cube_tile(
    shape: Sequence[int],
    dtype: pl.DataType,
    space: pl.MemorySpace,
    valid: Extents,
    layout: pl.TensorLayout | None = None,
) -> pl.Tile:
    """Those in L0 are compact, as a ragged product needs."""
    compact = int(space is not pl.MemorySpace.Mat)
    return pl.make_tile(pl.TileType(shape, dtype, space, valid, layout, compact=compact))
