"""Two kernels with a mistake each, which docs/debugging.md finds."""

import ptoc.language as pl

Rows = pl.Tensor[["rows", 128], pl.DT_FP32]


@pl.jit
def add(x: Rows, y: Rows, out: Rows):
    row = pl.get_block_idx() * 8
    for half in pl.range(2):
        a = pl.make_tile(pl.TileType([8, 64], pl.DT_FP32))
        b = pl.make_tile(pl.TileType([8, 64], pl.DT_FP32))
        pl.load(a, x, [row, half * 64])
        pl.load(b, y, [row, half])
        pl.add(a, a, b)
        pl.store(out, a, [row, half * 64])


@pl.jit
def softmax(x: Rows, out: Rows):
    row = pl.get_block_idx() * 8
    logits = pl.make_tile(pl.TileType([8, 128], pl.DT_FP32))
    powers = pl.make_tile(pl.TileType([8, 128], pl.DT_FP32))
    total = pl.make_tile(pl.TileType([8, 1], pl.DT_FP32))
    pl.load(logits, x, [row, 0])
    pl.exp(powers, logits)
    pl.sum(total, powers, dim=0)
    pl.expand_div(powers, powers, total)
    pl.store(out, powers, [row, 0])
