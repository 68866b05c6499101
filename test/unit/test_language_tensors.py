"""Windows of tensors that are not plain matrices, and slices with run-time bounds."""

import ml_dtypes
import numpy as np
import pytest
from language_tools import assert_ptoas_accepts

import ptoc
import ptoc.language as pl

BLOCK = pl.TileType([2, 8], pl.DT_INT32)
Block = pl.Tensor[[2, 8], pl.DT_INT32]
MATRIX = np.arange(128, dtype=np.int32).reshape(8, 16)


def test_a_tensor_may_have_eight_axes():
    @pl.jit
    def kernel(x: pl.Tensor, out: Block, i: int):
        tile = pl.make_tile(BLOCK)
        pl.load(tile, x, [1, i, 0, 1, 1, 0, 1, 8], order=[3, 7])
        pl.store(out, tile, [0, 0])

    x = np.arange(2304, dtype=np.int32).reshape(2, 3, 1, 3, 2, 2, 2, 16)
    kernel(x, out := np.zeros((2, 8), np.int32), 2)
    assert (out == x[1, 2, 0, 1:, 1, 0, 1, 8:]).all()
    assert_ptoas_accepts(kernel)
    with pytest.raises(ptoc.KernelFault, match="bounds"):
        kernel(x, out, 3)


def test_set_stride_spaces_the_rows_of_later_transfers():
    @pl.jit
    def kernel(x: pl.Tensor, out: pl.Tensor):
        tile = pl.make_tile(BLOCK)
        pl.set_stride(x, [16, 1])
        for i in pl.range(3):
            pl.load(tile, x, [1, 8])
            pl.store(out, tile, [i, 0, 0])
            pl.set_stride(x, [(i + 2) * 16, 1])

    kernel(MATRIX, out := np.zeros((3, 2, 8), np.int32))
    assert (out == MATRIX[[[1, 2], [1, 3], [1, 4]], 8:]).all()
    assert_ptoas_accepts(kernel)


def test_a_loop_cannot_be_the_first_to_change_the_strides_that_it_has_used():
    @pl.jit
    def kernel(x: Block):
        for _ in pl.range(3):
            pl.load(pl.make_tile(BLOCK), x, [0, 0])
            pl.set_stride(x, [0, 1])

    with pytest.raises(ptoc.CompileError, match="an earlier transfer in the next round"):
        kernel.module()


def test_an_nz_tensor_holds_columns_of_boxes():
    half, spaces = pl.DT_FP16, pl.MemorySpace
    Square = pl.Tensor[[32, 32], half]

    @pl.jit
    def kernel(a: pl.Tensor[[32, 32], half, pl.NZ], b: Square, c: pl.Tensor[[48, 32], half, pl.NZ]):
        operands = []
        for tensor, space in (a, spaces.Left), (b, spaces.Right):
            staged = pl.make_tile(pl.TileType([32, 32], half, spaces.Mat))
            pl.load(staged, tensor, [0, 0])
            operands.append(pl.make_tile(pl.TileType([32, 32], half, space)))
            pl.move(operands[-1], staged)
        product = pl.make_tile(pl.TileType([32, 32], pl.DT_FP32, spaces.Acc))
        pl.matmul(product, *operands)
        pl.store(c, product, [16, 0])

    def boxed(matrix):
        return matrix.reshape(-1, 2, 16).transpose(1, 0, 2).reshape(matrix.shape)

    a, b = np.random.default_rng(0).integers(-3, 4, (2, 32, 32)).astype(np.float16)
    kernel(boxed(a), b, c := np.zeros((48, 32), np.float16))
    assert (c == boxed(np.vstack([np.zeros((16, 32)), a @ b]))).all()
    assert_ptoas_accepts(kernel)


@pytest.mark.parametrize(("row", "end"), [(0, 16), (5, 11), (6, -3), (1, 99)])
def test_a_slice_may_have_run_time_bounds(row, end):
    @pl.jit
    def kernel(x: pl.Tensor, out: Block, row: int, end: int):
        tile = pl.make_tile(pl.TileType([8, 16], pl.DT_INT32))
        pl.load(tile, x, [0, 0])
        pl.store(out, tile[row : row + 2, 8:end], [0, 0])

    kernel(MATRIX, out := np.zeros((2, 8), np.int32), row, end)
    wanted = MATRIX[row : row + 2, 8:end]
    assert (out == np.pad(wanted, [(0, 0), (0, 8 - wanted.shape[1])])).all()


def test_the_compiler_places_mx_scales_that_are_loaded_from_boxes():
    spaces, e4m3, e8m0 = pl.MemorySpace, pl.DT_FP8E4M3FN, pl.DT_FP8E8M0

    def fetched(tensor, space, layout=None):
        staged = pl.make_tile(pl.TileType(tensor.shape, tensor.dtype, spaces.Mat, layout=layout))
        tile = pl.make_tile(pl.TileType(tensor.shape, tensor.dtype, space))
        pl.load(staged, tensor, [0, 0])
        pl.move(tile, staged)
        return tile

    @pl.jit(arch="a5")
    def kernel(
        a: pl.Tensor[[32, 128], e4m3],
        b: pl.Tensor[[128, 32], e4m3],
        a_scales: pl.Tensor[[32, 4], e8m0, pl.ZZ],
        b_scales: pl.Tensor[[4, 32], e8m0, pl.NN],
        out: pl.Tensor,
    ):
        operands = fetched(a, spaces.Left), fetched(b, spaces.Right)
        left = fetched(a_scales, spaces.ScaleLeft, pl.ZZ)
        product = pl.make_tile(pl.TileType([32, 32], pl.DT_FP32, spaces.Acc))
        pl.matmul_mx(product, *operands, left, fetched(b_scales, spaces.ScaleRight, pl.NN))
        pl.store(out, product, [0, 0])

    generator = np.random.default_rng(0)
    values = generator.integers(-4, 5, (2, 32, 128))
    codes = generator.integers(125, 130, (2, 32, 4), np.uint8)
    boxes = codes.reshape(2, 2, 16, 2, 2).swapaxes(2, 3)
    a, b = values.astype(ml_dtypes.float8_e4m3fn)
    out = np.zeros((32, 32), np.float32)
    kernel(a, b.T.copy(), boxes[0].reshape(32, 4), boxes[1].reshape(4, 32), out)
    a, b = values * 2.0 ** (codes.repeat(32, 2) - 127.0)
    assert (out == a @ b.T).all()
    assert_ptoas_accepts(kernel)
