"""The operators' kernels. Their extents are DYNAMIC, so few shapes need a new compilation."""

from collections.abc import Sequence
from typing import Annotated, Any

import ptoc.language as pl

Vector = Annotated[pl.Tensor, pl.Spec([pl.DYNAMIC])]
Matrix = Annotated[pl.Tensor, pl.Spec([pl.DYNAMIC, pl.DYNAMIC])]


def new_tile(
    shape: Sequence[int], dtype: pl.DataType, valid: Sequence[Any] | None = None
) -> pl.Tile:
    return pl.make_tile(pl.TileType(shape, dtype, valid_shape=valid))


def share_of(total: Any, step: int = 1) -> Any:
    """This core's turns in a loop that all cores share."""
    return pl.range(pl.get_block_idx() * step, total, pl.get_block_num() * step)
