"""The transpose kernel."""

import ptoc.language as pl
from ptoc.ops.kernels import Matrix, new_tile

SIDE = 64


@pl.jit
def transpose(x: Matrix, out: Matrix, cores_across: int) -> None:
    """The cores form a grid, so only its last row and column of work meet a ragged edge."""
    height, width = x.shape
    cores_across = pl.max(1, cores_across)  # So that the loops need no check of their steps.
    core, cores_down = pl.get_block_idx(), pl.max(1, pl.get_block_num() // cores_across)
    with pl.section_vector():
        for top in pl.range(core // cores_across * SIDE, height, cores_down * SIDE):
            for left in pl.range(core % cores_across * SIDE, width, cores_across * SIDE):
                rows, cols = pl.min(SIDE, height - top), pl.min(SIDE, width - left)
                square = new_tile([SIDE, SIDE], x.dtype, [rows, cols])
                turned = new_tile([SIDE, SIDE], x.dtype, [cols, rows])
                pl.load(square, x, [top, left])
                pl.transpose(turned, square)
                pl.store(out, turned, [left, top])
