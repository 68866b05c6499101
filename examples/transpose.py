"""A transpose in PyPTO's own style: the author chooses the addresses."""

import numpy as np

import ptoc.language as pl

Square = pl.Tensor[[64, 64], pl.DT_FP16]


@pl.jit(auto_mutex=True)
def transpose(x: Square, y: Square):
    square = pl.TileType(shape=[64, 64], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Vec)
    sources = pl.make_tile_group(type=square, addrs=0x0000, mutex_ids=[0])
    results = pl.make_tile_group(type=square, addrs=0x4000, mutex_ids=[1])
    with pl.section_vector():
        source, result = sources.current(), results.current()
        pl.load(source, x, [0, 0])
        pl.transpose(result, source)
        pl.store(y, result, [0, 0])


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((64, 64)).astype(np.float16)
    y = np.empty_like(x)
    transpose(x, y)
    np.testing.assert_array_equal(y, x.T)
    print("transpose matches NumPy")
