"""Kernels as one would first write them: no addresses, no flags and no second buffers."""

import ptoc.language as pl
from ptoc.ops.kernels import Constant, share_of

Space = pl.MemorySpace


def new_tile(shape, dtype, space=Space.Vec):
    return pl.make_tile(pl.TileType(shape, dtype, space))


@pl.jit
def add(x: pl.Tensor, y: pl.Tensor, z: pl.Tensor, rows: Constant, atomic: Constant = False) -> None:
    mode = pl.AtomicType.AtomicAdd if atomic else pl.AtomicType.AtomicNone
    for top in share_of(x.shape[0], rows):
        left, right, total = (new_tile([rows, x.shape[1]], x.dtype) for _ in range(3))
        pl.load(left, x, [top, 0])
        pl.load(right, y, [top, 0])
        pl.add(total, left, right)
        pl.store(z, total, [top, 0], atomic=mode)


@pl.jit
def scale(x: pl.Tensor, y: pl.Tensor, rows: Constant, trouble: Constant = "") -> None:
    """y = 2x, with one of the things that could take a run off its quickest path."""
    width = x.shape[1]
    if trouble == "prints" and pl.get_block_idx() == 0:
        print("")
    for top in share_of(x.shape[0], rows):
        valid = [rows, width - 8] if trouble == "reads padding" else None
        given = pl.make_tile(pl.TileType([rows, width], x.dtype, valid_shape=valid))
        result = new_tile([rows, width], x.dtype)
        pl.load(given, x, [top, 0])
        if trouble == "branches" and pl.get_block_idx() % 4 == top // rows % 3:
            pl.add(result, given, given)
        else:
            pl.mul(result, pl.reinterpret(given, x.dtype, [rows, width]), 2.0)
        pl.store(y, result[:, : width - 8] if valid else result, [top, 0])


@pl.jit
def transpose(x: pl.Tensor, y: pl.Tensor, side: Constant) -> None:
    for top in share_of(x.shape[0], side):
        for left in pl.range(0, x.shape[1], side):
            given, turned = (new_tile([side, side], x.dtype) for _ in range(2))
            pl.load(given, x, [top, left])
            pl.transpose(turned, given)
            pl.store(y, turned, [left, top])


@pl.jit
def softmax(x: pl.Tensor, y: pl.Tensor, rows: Constant) -> None:
    for top in share_of(x.shape[0], rows):
        logits, powers, result = (new_tile([rows, x.shape[1]], x.dtype) for _ in range(3))
        peak, total = (new_tile([rows, 1], x.dtype) for _ in range(2))
        pl.load(logits, x, [top, 0])
        pl.row_max(peak, logits)
        pl.row_expand_sub(powers, logits, peak)
        pl.exp(powers, powers)
        pl.row_sum(total, powers)
        pl.row_expand_div(result, powers, total)
        pl.store(y, result, [top, 0])


def product_tile(a, b, c, top, left, shape) -> None:
    m, k, n = shape
    total = new_tile([m, n], pl.DT_FP32, Space.Acc)
    for at in pl.range(0, a.shape[1], k):
        a_l1, a_l0 = (new_tile([m, k], a.dtype, space) for space in (Space.Mat, Space.Left))
        b_l1, b_l0 = (new_tile([k, n], b.dtype, space) for space in (Space.Mat, Space.Right))
        pl.load(a_l1, a, [top, at])
        pl.load(b_l1, b, [at, left])
        pl.move(a_l0, a_l1)
        pl.move(b_l0, b_l1)
        if at == 0:
            pl.matmul(total, a_l0, b_l0)
        else:
            pl.matmul_acc(total, total, a_l0, b_l0)
    pl.store(c, total, [top, left])


@pl.jit
def gemm(a: pl.Tensor, b: pl.Tensor, c: pl.Tensor, side: Constant) -> None:
    across = c.shape[1] // side
    for task in share_of(c.shape[0] // side * across):
        product_tile(a, b, c, task // across * side, task % across * side, [side] * 3)


@pl.jit
def projection(a: pl.Tensor, b: pl.Tensor, c: pl.Tensor, left: int) -> None:
    """One task of a decoder's layer: 256 columns of the result."""
    product_tile(a, b, c, 0, left, [a.shape[0], 64, 256])


@pl.jit
def ragged_rows(x: pl.Tensor, lengths: pl.Tensor) -> None:
    """Thirty steps on rows whose lengths are data, and so may differ from block to block."""
    for row in share_of(x.shape[0]):
        tile = new_tile([1, x.shape[1]], x.dtype)
        pl.load(tile, x, [row, 0])
        used = pl.part(tile, [0, 0], tile.shape, [1, lengths[row]])
        pl.abs(used, used)
        for _ in range(30):
            pl.neg(tile, tile)
        pl.store(x, tile, [row, 0])


@pl.jit
def on_parts(x: pl.Tensor, y: pl.Tensor, parts: int, ops: int) -> None:
    """Negates this many rows of one tile in turn, each through a subview."""
    whole = new_tile(x.shape, x.dtype)
    pl.load(whole, x, [0, 0])
    for op in pl.range(ops):
        row = pl.part(whole, [op % parts, 0], [1, x.shape[1]])
        pl.neg(row, row)
    pl.store(y, whole, [0, 0])


@pl.jit
def chain(x: pl.Tensor[[512, 32], pl.DT_FP32], trips: int, ops: Constant) -> None:
    """A loop of this many ops, each with a tile of its own, as front ends write them."""
    for _ in pl.range(trips):
        for group in range(ops // 10):
            top, (first, second) = group % 32 * 16, (new_tile([8, 32], x.dtype) for _ in range(2))
            pl.load(first, x, [top, 0])
            pl.load(second, x, [top + 8, 0])
            for step in (pl.add, pl.mul, pl.sub, pl.maximum, pl.add, pl.minimum, pl.mul):
                result = new_tile([8, 32], x.dtype)
                step(result, first, second)
                first, second = second, result
            pl.store(x, second, [top, 0])
