"""Softmax over rows of 1024. The compiler places, double-buffers and synchronises the tiles."""

import numpy as np

import ptoc.language as pl

BATCH, WIDTH = 8, 1024
Rows = pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32]


@pl.jit
def softmax(x: Rows, y: Rows):
    for row in pl.range(pl.get_block_idx() * BATCH, x.shape[0], pl.get_block_num() * BATCH):
        rows = pl.min(BATCH, x.shape[0] - row)
        wide = pl.TileType([BATCH, WIDTH], pl.DT_FP32, valid_shape=[rows, WIDTH])
        column = pl.TileType([BATCH, 1], pl.DT_FP32, valid_shape=[rows, 1])
        logits, result = pl.make_tile(wide), pl.make_tile(wide)
        peak, total = pl.make_tile(column), pl.make_tile(column)
        pl.load(logits, x, [row, 0])
        pl.maximum(peak, logits, dim=0)  # dim=0 reduces each row
        pl.expand_sub(result, logits, peak)
        pl.exp(result, result)
        pl.sum(total, result, dim=0)
        pl.expand_div(result, result, total)
        pl.store(y, result, [row, 0])


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((1003, WIDTH), np.float32)
    y = np.empty_like(x)
    softmax[48](x, y)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)
    print("softmax matches NumPy")
