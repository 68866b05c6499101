"""Fills one column of a matrix. ptoas compiles it, and the device would write somewhere else."""

import ptoc.language as pl


@pl.jit(auto_mutex=False)
def fill(x: pl.Tensor[[64, 1], pl.DT_FP32], y: pl.Tensor[[64, 8], pl.DT_FP32]):
    column = pl.make_tile(pl.TileType([64, 1], pl.DT_FP32))
    pl.load(column, x, [0, 0])
    pl.system.bar_all()
    pl.store(y, column, [0, 0])
