"""c = a @ b in 128 x 128 tiles, for extents that are multiples of 128. No address, no flag."""

import numpy as np

import ptoc.language as pl

T, Space = 128, pl.MemorySpace
Half = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]


@pl.jit
def matmul(a: Half, b: Half, c: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]):
    a_l1 = pl.make_tile(pl.TileType([T, T], pl.DT_FP16, Space.Mat))
    b_l1 = pl.make_tile(pl.TileType([T, T], pl.DT_FP16, Space.Mat))
    left = pl.make_tile(pl.TileType([T, T], pl.DT_FP16, Space.Left))
    right = pl.make_tile(pl.TileType([T, T], pl.DT_FP16, Space.Right))
    total = pl.make_tile(pl.TileType([T, T], pl.DT_FP32, Space.Acc))
    down, across, deep = [(size + T - 1) // T for size in (*c.shape, a.shape[1])]
    with pl.section_cube():
        for tile in pl.range(pl.get_block_idx(), down * across, pl.get_block_num()):
            i, j = tile // across, tile % across
            for k in pl.range(deep):
                pl.load_tile(a_l1, a, [i, k])
                pl.load_tile(b_l1, b, [k, j])
                pl.move(left, a_l1)
                pl.move(right, b_l1)
                if k == 0:
                    pl.matmul(total, left, right)
                else:
                    pl.matmul_acc(total, total, left, right)
            pl.store_tile(c, total, [i, j])


if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 768, 768)).astype(np.float16)
    c = np.empty((768, 768), np.float32)
    matmul[24](a, b, c)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), atol=1e-3)
    print("matmul matches NumPy")
