"""Flash attention, as one sequential program that the compiler spreads over a block's cores."""

from typing import Annotated, Any

import ptoc.language as pl
from ptoc.language.autotuning import Arguments
from ptoc.language.scalars import Whole
from ptoc.ops.kernels import Constant, cube_tile, new_tile, share_of
from ptoc.ops.kernels.pointwise import converted
from ptoc.ops.kernels.softmax import F32, absorb, start_sums

Space = pl.MemorySpace
Heads = Annotated[pl.Tensor, pl.Spec([pl.DYNAMIC, pl.DYNAMIC, pl.STATIC])]


def tiles_of(arguments: Arguments) -> int:
    heads, queries, _ = arguments["q"].shape
    return heads * -(-queries // arguments["rows"])


def _suits(arguments: Arguments) -> bool:
    """Small tiles are only for few queries, and large ones only for many."""
    tiles, rows = tiles_of(arguments), arguments["rows"]
    is_too_large = rows >= 2 * max(arguments["q"].shape[1], 32)
    return not is_too_large and (rows > 32 or tiles <= 96 or arguments["q"].shape[1] <= 32)


@pl.autotune(
    [pl.Config({"rows": r, "keys": k}) for r, k in [(128, 128), (64, 128), (32, 128)]], keep=_suits
)
@pl.jit
def attention(
    q: Heads, k: Heads, v: Heads, out: Heads, scale: float, rows: Constant, keys: Constant
) -> None:
    (heads, queries, _), dtype = q.shape, q.dtype
    size: Any = q.shape[2]  # It is STATIC.
    down = pl.max(1, (queries + rows - 1) // rows)
    for task in share_of(heads * down):
        head, top = task // down, task % down * rows
        m = pl.min(rows, queries - top)
        q_l1 = cube_tile([rows, size], dtype, Space.Mat, [m, size])
        pl.load(q_l1, q, [head, top, 0])
        sums, total = start_sums(rows, m), new_tile([rows, size], F32, [m, size])
        pl.expands(total, 0.0)
        for first in pl.range(0, k.shape[1], keys):
            n = pl.min(keys, k.shape[1] - first)
            k_l1 = cube_tile([size, keys], dtype, Space.Mat, [size, n], pl.ZN)
            pl.load(k_l1, k, [head, first, 0], order=[2, 1])
            scores = _product(q_l1, k_l1, m, size, n)

            pl.mul(scores, scores, scale)
            shrink = absorb(sums, scores, rows, m)
            p_l1 = cube_tile([rows, keys], dtype, Space.Mat, [m, n])
            pl.move(p_l1, converted(scores, dtype, [m, n]))

            v_l1 = cube_tile([keys, size], dtype, Space.Mat, [n, size])
            pl.load(v_l1, v, [head, first, 0])
            weighted = _product(p_l1, v_l1, m, n, size)
            pl.expand_mul(total, total, shrink.column)
            pl.add(total, total, weighted)
        pl.expand_div(total, total, sums.mass.column)
        pl.store(out, converted(total, dtype, [m, size]), [head, top, 0])


def _product(a: pl.Tile, b: pl.Tile, m: Whole, k: Whole, n: Whole) -> pl.Tile:
    """Of two tiles in L1, as a tile of a vector core."""
    left = cube_tile(a.shape, a.dtype, Space.Left, [m, k])
    right = cube_tile(b.shape, b.dtype, Space.Right, [k, n])
    shape = [a.shape[0], b.shape[1]]
    total, result = cube_tile(shape, F32, Space.Acc, [m, n]), new_tile(shape, F32, [m, n])
    pl.move(left, a)
    pl.move(right, b)
    pl.matmul(total, left, right)
    pl.move(result, total)
    return result
