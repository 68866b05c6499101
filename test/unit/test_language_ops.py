"""Each `pl` op reaches the PTO op that its name promises."""

import numpy as np
import pytest
from language_tools import assert_ptoas_accepts

import ptoc.language as pl

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(0.5, 2, (2, 16, 64)).astype(np.float32)
SIGNED = X - 1
M, N = RNG.integers(0, 9, (2, 16, 64), np.int16)
COLUMN, ROW = Y[:, :1].copy(), Y[:1].copy()


def tile_like(tensor):
    return pl.make_tile(pl.TileType(tensor.shape, tensor.dtype))


def loaded(tensor):
    tile = tile_like(tensor)
    pl.load(tile, tensor, [0, 0])
    return tile


def check(expected, op, x, y=None, rtol=1e-5, **options):
    """Runs `op(out, x, y)`, where y is an array, a number or nothing."""
    is_tile = isinstance(y, np.ndarray)
    numbers = [] if is_tile or y is None else [y]

    @pl.jit
    def kernel(a: pl.Tensor, b: pl.Tensor, out: pl.Tensor):
        result = tile_like(out)
        op(result, loaded(a), *([loaded(b)] if is_tile else numbers), **options)
        pl.store(out, result, [0, 0])

    kernel(x, y if is_tile else x, out := np.zeros_like(expected, order="C"))
    np.testing.assert_allclose(out, expected, rtol=rtol)


@pytest.mark.parametrize(
    ("op", "expected", "x"),
    [
        (pl.neg, -X, X),
        (pl.abs, abs(SIGNED), SIGNED),
        (pl.exp, np.exp(X), X),
        (pl.log, np.log(X), X),
        (pl.sqrt, np.sqrt(X), X),
        (pl.rsqrt, X**-0.5, X),
        (pl.recip, 1 / X, X),
        (pl.relu, np.maximum(SIGNED, 0), SIGNED),
        (pl.not_, ~M, M),
        (pl.move, X, X),
        (pl.transpose, X.T, X),
    ],
)
def test_unary(op, expected, x):
    check(expected, op, x)


@pytest.mark.parametrize(
    ("op", "function", "x", "y"),
    [
        (pl.add, np.add, X, Y),
        (pl.sub, np.subtract, X, Y),
        (pl.mul, np.multiply, X, Y),
        (pl.div, np.divide, X, Y),
        (pl.maximum, np.maximum, X, Y),
        (pl.minimum, np.minimum, X, Y),
        (pl.and_, np.bitwise_and, M, N),
        (pl.or_, np.bitwise_or, M, N),
        (pl.xor, np.bitwise_xor, M, N),
        (pl.shl, np.left_shift, M, N),
        (pl.shr, np.right_shift, M, N),
    ],
)
def test_binary_with_a_tile_and_with_a_number(op, function, x, y):
    check(function(x, y), op, x, y)
    check(function(x, 1), op, x, 1)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (pl.add_relu, np.maximum(SIGNED + -Y / 4, 0)),
        (pl.partadd, SIGNED - Y / 4),
        (pl.partmul, SIGNED * (-Y / 4)),
        (pl.partmax, np.maximum(SIGNED, -Y / 4)),
        (pl.partmin, np.minimum(SIGNED, -Y / 4)),
    ],
)
def test_fused_and_partial(op, expected):
    check(expected, op, SIGNED, -Y / 4)


def test_ops_that_accumulate():
    def both(out, x, y):
        pl.addc(out, x, y, y)
        pl.axpy(out, x, 3)

    check(4 * X + 2 * Y, both, X, Y)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize(
    ("op", "function"),
    [
        (pl.sum, np.sum),
        (pl.maximum, np.max),
        (pl.minimum, np.min),
        (pl.argmax, np.argmax),
        (pl.argmin, np.argmin),
    ],
)
def test_dim_0_reduces_the_last_axis(op, function, dim):
    expected = function(X, axis=1 - dim, keepdims=True)
    check(expected.astype(np.int32) if expected.dtype.kind == "i" else expected, op, X, dim=dim)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        (pl.expand_add, np.add),
        (pl.expand_sub, np.subtract),
        (pl.expand_mul, np.multiply),
        (pl.expand_div, np.divide),
        (pl.expand_max, np.maximum),
        (pl.expand_min, np.minimum),
    ],
)
def test_broadcast(op, function):
    check(function(X, COLUMN), op, X, COLUMN)
    check(function(X, ROW), op, X, ROW, dim=1)


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_compare_and_select(name):
    a, b = M.astype(np.float32), N.astype(np.float32)

    def where(out, x, y):
        mask = pl.make_tile(pl.TileType([16, 32], pl.DT_UINT8, valid_shape=[16, 8]))
        getattr(pl, name)(mask, x, y)
        pl.select(out, mask, x, y)

    holds = getattr(a, f"__{name}__")
    check(np.where(holds(b), a, b), where, a, b)
    check(np.where(holds(4), a, 4), where, a, 4.0)


def test_cast_rounds_ties_away_unless_told_otherwise():
    halves = (M - 4.5).astype(np.float32)
    check(np.trunc(halves + np.sign(halves) / 2).astype(np.int32), pl.cast, halves)
    check(np.floor(halves).astype(np.int32), pl.cast, halves, mode=pl.RoundMode.CAST_FLOOR)


def test_gather_and_scatter():
    places = RNG.permutation(X.size).astype(np.int32).reshape(X.shape)
    check(X.take(places), pl.gather, X, places)
    check(X.take(np.argsort(places, axis=None)).reshape(X.shape), pl.scatter, X, places)
    blocks = np.zeros((1, 8), np.uint32)
    blocks[0] = np.arange(8)[::-1] * 32
    check(ROW.reshape(8, 8)[::-1].reshape(1, 64), pl.gatherb, ROW, blocks)
    for mode, (first, step) in enumerate([(0, 2), (1, 2), (0, 4), (1, 4), (2, 4), (3, 4)], 1):
        check(X[:, first::step], pl.gathermask, X, pattern_mode=mode)


def test_fills_and_elements():
    def fill(out, x):
        pl.expands(out, 7)
        pl.fill_index(out[:1, :], 5)
        out[2, 3] = x[1, 2] + pl.getval(x, 1)

    expected = np.full_like(M, 7)
    expected[0], expected[2, 3] = np.arange(5, 69), M[1, 2] + M[0, 1]
    check(expected, fill, M)


def test_sorting():
    def sort(out, x):
        index = pl.make_tile(pl.TileType([1, 256], pl.DT_UINT32))
        blocks, runs = [pl.make_tile(pl.TileType([1, 512], pl.DT_FP32)) for _ in range(2)]
        pl.fill_index(index, 0)
        pl.sort32(blocks, x, index)
        pl.mrgsort(runs, blocks, block_len=64)
        pl.mrgsort2(runs[:, :256], runs[:, 256:], blocks)
        pl.gathermask(out, blocks, pattern_mode=1)

    row = X[:4].reshape(1, 256)
    check(-np.sort(-row), sort, row)


def test_order_picks_axes_and_transposes_in_transit():
    @pl.jit
    def kernel(x: pl.Tensor, plain: pl.Tensor, turned: pl.Tensor, line: pl.Tensor):
        by_row = pl.make_tile(pl.TileType([16, 32], x.dtype))
        by_column = pl.make_tile(pl.TileType([32, 16], x.dtype, layout=pl.DN))
        pl.load(by_row, x, [8, 2, 8], order=[0, 2])
        pl.store(plain, by_row, [0, 0])
        pl.store(line, by_row[:1, :], [4])
        pl.load_tile(by_column, x, [1, 2, 1], order=[2, 0])
        pl.store(turned, by_column, [0, 0], order=[1, 0])

    x = RNG.standard_normal((32, 3, 64), np.float32)
    (plain, turned), line = np.zeros((2, 16, 32), np.float32), np.zeros(36, np.float32)
    kernel(x, plain, turned, line)
    np.testing.assert_array_equal(plain, x[8:24, 2, 8:40])
    np.testing.assert_array_equal(line[4:], plain[0])
    np.testing.assert_array_equal(turned, x[16:, 2, 32:])
    assert_ptoas_accepts(kernel)


def test_pointers_padding_and_atomic_stores():
    @pl.jit
    def kernel(data: pl.Ptr[pl.DT_FP32], out: pl.Tensor[[2, 8], pl.DT_FP32], count: int):
        rows = pl.make_tensor(pl.addptr(data, 3), [2, count], [64, 1])
        ragged = pl.make_tile(pl.TileType([2, 8], pl.DT_FP32, valid_shape=[-1, -1]))
        padded = pl.make_tile(pl.TileType([2, 8], pl.DT_FP32, pad=pl.TilePad.zero))
        pl.set_validshape(ragged, [2, count])
        pl.load(ragged, rows, [0, 0])
        pl.fillpad(padded, ragged)
        pl.store(out, padded, [0, 0], atomic=pl.AtomicType.AtomicAdd)

    kernel[2](X, out := np.zeros((2, 8), np.float32), 5)
    np.testing.assert_array_equal(out, np.pad(2 * X[:2, 3:8], [(0, 0), (0, 3)]))
    assert_ptoas_accepts(kernel)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_matmul_with_a_transposed_operand_a_bias_and_a_scale(arch):
    def tile(shape, dtype, space, **more):
        return pl.make_tile(pl.TileType(shape, dtype, pl.MemorySpace[space], **more))

    @pl.jit(arch=arch)
    def kernel(a: pl.Tensor, b: pl.Tensor, bias: pl.Tensor, c: pl.Tensor, small: pl.Tensor):
        a1, b1 = tile([16, 64], a.dtype, "Mat"), tile([32, 32], b.dtype, "Mat", layout=pl.ZN)
        left, right = tile([16, 32], a.dtype, "Left"), tile([32, 32], b.dtype, "Right")
        bias1, table = tile([1, 32], c.dtype, "Mat", layout=pl.ND), tile([1, 32], c.dtype, "Bias")
        total = tile([16, 32], c.dtype, "Acc")
        pl.load(a1, a, [0, 0])
        pl.load(b1, b, [0, 0], order=[1, 0])
        pl.load(bias1, bias, [0])
        pl.move(left, a1, [0, 32])
        pl.move(right, b1)
        pl.move(table, bias1)
        pl.matmul(total, left, right, table)
        pl.store(c, total, [0, 0], relu_pre_mode=pl.ReluPreMode.NormalRelu)
        pl.store(small, total, [0, 0], scale=0.5)

    a, b, bias = (RNG.integers(-2, 3, shape) for shape in [(16, 64), (32, 32), 32])
    c, small = np.zeros((16, 32), np.float32), np.zeros((16, 32), np.int8)
    kernel(a.astype(np.float16), b.astype(np.float16), bias.astype(np.float32), c, small)
    expected = a[:, 32:] @ b.T + bias
    np.testing.assert_array_equal(c, np.maximum(expected, 0))
    np.testing.assert_array_equal(small, np.rint(expected / 2))
    assert_ptoas_accepts(kernel)


@pytest.mark.parametrize(
    ("op", "expected", "left_in_x"),
    [
        (pl.sub_relu, np.maximum(X - Y, 0), X - Y),
        (pl.mul_add_dst, X * Y + SIGNED, X * Y),
        (pl.fused_mul_add, X * SIGNED + Y, X * SIGNED),
        (pl.fused_mul_add_relu, np.maximum(X * SIGNED + Y, 0), X * SIGNED + Y),
    ],
)
def test_a_fused_op_works_in_its_first_source(op, expected, left_in_x):
    @pl.jit
    def kernel(out: pl.Tensor, x: pl.Tensor, y: pl.Tensor):
        result, first = loaded(out), loaded(x)
        op(result, first, loaded(y))
        pl.store(out, result, [0, 0])
        pl.store(x, first, [0, 0])

    kernel(out := SIGNED.copy(), x := X.copy(), Y)
    assert (out == expected).all()
    assert (x == left_in_x).all()


@pytest.mark.parametrize(
    ("op", "exact"),
    [
        (pl.add_relu_cast, np.maximum(SIGNED * 9 + Y, 0)),
        (pl.sub_relu_cast, np.maximum(SIGNED * 9 - Y, 0)),
        (pl.mul_cast, SIGNED * 9 * Y),
    ],
)
def test_a_fused_cast_rounds_as_it_is_told(op, exact):
    options = {"target_type": pl.DT_INT32, "mode": pl.RoundMode.CAST_FLOOR}
    check(np.floor(exact).astype(np.int32), op, SIGNED * 9, Y, **options)


@pytest.mark.parametrize(
    ("op", "expected", "y"),
    [
        *((pl.adds, X + 3, 3), (pl.subs, X - 3, 3), (pl.muls, X * 3, 3), (pl.divs, X / 4, 4)),
        (pl.row_sum, X.sum(1, keepdims=True), None),
        (pl.row_max, X.max(1, keepdims=True), None),
        (pl.row_min, X.min(1, keepdims=True), None),
        *((pl.row_expand_add, X + COLUMN, COLUMN), (pl.col_expand_add, X + ROW, ROW)),
        *((pl.row_expand_sub, X - COLUMN, COLUMN), (pl.col_expand_sub, X - ROW, ROW)),
        *((pl.row_expand_mul, X * COLUMN, COLUMN), (pl.col_expand_mul, X * ROW, ROW)),
        *((pl.row_expand_div, X / COLUMN, COLUMN), (pl.col_expand_div, X / ROW, ROW)),
    ],
)
def test_an_op_may_be_named_for_its_form(op, expected, y):
    check(expected, op, X, y)


def test_quant_and_dequant_go_by_rows():
    @pl.jit
    def kernel(x: pl.Tensor, scale: pl.Tensor, plain: pl.Tensor, moved: pl.Tensor):
        values, scales, signed, unsigned = loaded(x), loaded(scale), *map(tile_like, [plain, moved])
        pl.quant(signed, values, scales)
        pl.quant(unsigned, loaded(x), scales, mode=pl.QuantMode.ASYM, offset=loaded(scale))
        pl.dequant(values, signed, scales, scales)
        for tensor, tile in (plain, signed), (moved, unsigned), (x, values):
            pl.store(tensor, tile, [0, 0])

    scale = np.arange(1, 17, dtype=np.float32)[:, None]
    plain, moved = np.zeros((16, 64), np.int8), np.zeros((16, 64), np.uint8)
    kernel(x := X.copy(), scale, plain, moved)
    assert (plain == np.rint(X * scale)).all()
    assert (moved == np.rint(X * scale + scale)).all()
    assert (x == (plain - scale) * scale).all()


def test_gather_lists_where_a_comparison_holds():
    @pl.jit(arch="a5")
    def kernel(x: pl.Tensor, k: pl.Tensor, found: pl.Tensor, count: pl.Tensor):
        positions, counts = loaded(found), loaded(count)
        pl.gather(positions, loaded(x), loaded(k), counts, tile_like(found), cmp_mode=4, offset=100)
        pl.store(found, positions, [0, 0])
        pl.store(count, counts, [0, 0])

    found, count = np.zeros((1, 64), np.uint32), np.zeros((1, 8), np.uint32)
    kernel(M[:1], np.full((1, 16), 6, np.int16), found, count)
    assert found[0, : count[0, 0] // 4].tolist() == (np.flatnonzero(M[0] > 6) + 100).tolist()


def test_an_unsigned_tile_is_filled_with_an_unsigned_number():
    check(np.full((16, 64), 60000, np.uint16), lambda out, _: pl.expands(out, 60000), M)


@pytest.mark.parametrize("is_msb", [True, False])
def test_histogram_counts_up_to_each_byte(is_msb):
    @pl.jit(arch="a5")
    def kernel(x: pl.Tensor, high: pl.Tensor, out: pl.Tensor):
        counts = tile_like(out)
        pl.histogram(counts, loaded(x), loaded(high), is_msb=is_msb)
        pl.store(out, counts, [0, 0])

    x, high = RNG.integers(0, 768, (32, 64), np.uint16), RNG.integers(0, 3, (32, 1), np.uint8)
    kernel(x, high, out := np.zeros((32, 256), np.uint32))
    counted = x >> 8 if is_msb else np.where(x >> 8 == high, x & 255, 256)
    assert (out == (counted[..., None] <= np.arange(256)).sum(1)).all()
