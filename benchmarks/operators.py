"""Times second calls of `ptoc.ops` and of a tiny `pl` kernel, with every check on."""

import time

import numpy as np

import ptoc.language as pl
from ptoc import ops

TOPK = [
    ((4800, 1024), 1000),
    ((10, 22, 4096), 3000),
    ((10, 22, 4096), 1500),
    ((128, 55296), 1),
    ((1536, 25000), 512),
    ((2, 40000), 30000),
    ((1, 151936), 50),
]
Small = pl.Tensor[[8, 64], pl.DT_FP32]


@pl.jit
def double(x: Small, y: Small):
    tile = pl.make_tile(pl.TileType([8, 64], pl.DT_FP32))
    pl.load(tile, x, [0, 0])
    pl.mul(tile, tile, 2)
    pl.store(y, tile, [0, 0])


def milliseconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return (time.process_time() - start) * 1000


def numpy_topk(x, k):
    indices = np.argsort(-x, axis=-1, kind="stable")[..., :k]
    return np.take_along_axis(x, indices, axis=-1), indices


def main():
    rng = np.random.default_rng(0)
    print("| f32 top-k | k | First call, ms | Later call, ms | NumPy, ms | Ratio |")
    print("|---|---|---|---|---|---|")
    for shape, k in TOPK:
        x = rng.standard_normal(shape, np.float32)
        first, *later = (milliseconds(ops.topk, x, k) for _ in range(4))
        ours, theirs = min(later), min(milliseconds(numpy_topk, x, k) for _ in range(3))
        figures = f"{first:.0f} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f}"
        print(f"| {' x '.join(map(str, shape))} | {k} | {figures} |")
    x, y = np.ones((2, 8, 64), np.float32)
    first, second, *later = (milliseconds(double, x, y) for _ in range(100))
    print(f"\nTiny kernel: {first:.1f} ms, then {second:.2f} ms, then {np.median(later):.2f} ms")


if __name__ == "__main__":
    main()
