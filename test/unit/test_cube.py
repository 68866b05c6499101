import numpy as np
import pytest
from harness import DTYPES, NAMES
from numpy.testing import assert_array_equal
from staged import NZ, ZN, load, move, random, run, store, tile

import ptoc

RELU = "{reluPreMode = #pto<relu_pre_mode normal_relu>}"
PRODUCT = "pto.tmatmul ins(%l, %r : !l, !r) outs(%acc : !acc)"


def multiply(a, b, lines, arch="a3", **operands):
    """Stages a and b, as corners of 32x32 tiles, in %l and %r. %acc can hold their product."""
    dtype, (m, k), n = NAMES[a.dtype], a.shape, b.shape[1]
    total = "i32" if dtype == "i8" else "f32"
    tiles = {
        "ma": tile("mat", f"32x32x{dtype}", f"valid={m}x{k}"),
        "mb": tile("mat", f"32x32x{dtype}", f"valid={k}x{n}", layout=NZ if b.base is None else ZN),
        "l": tile("left", f"32x32x{dtype}", f"valid={m}x{k}"),
        "r": tile("right", f"32x32x{dtype}", f"valid={k}x{n}"),
        "acc": tile("acc", f"32x32x{total}", f"valid={m}x{n}"),
    }
    staging = [load("a", "ma"), load("b", "mb"), move("tmov", "ma", "l"), move("tmov", "mb", "r")]
    run([*staging, *lines], arch, a=a, b=b, **tiles, **operands)


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("dtype", ["i8", "f16", "bf16", "f32"])
@pytest.mark.parametrize(("op", "m"), [("tmatmul", 21), ("tgemv", 1)])
def test_products_of_partial_tiles(arch, dtype, op, m):
    a, b = random((m, 19), DTYPES[dtype]), random((27, 19), DTYPES[dtype], seed=1).T
    total = "i32" if dtype == "i8" else "f32"
    bias = random((1, 32), DTYPES[total], seed=2)
    plain, summed = np.zeros((m, 27), bias.dtype), np.zeros((m, 27), bias.dtype)
    lines = [
        f"pto.{op} ins(%l, %r : !l, !r) outs(%acc : !acc)",
        store("acc", "plain"),
        load("bias", "row"),
        move("tmov", "row", "table"),
        f"pto.{op}.bias ins(%l, %r, %table : !l, !r, !table) outs(%acc : !acc)",
        f"pto.{op}.acc ins(%acc, %l, %r : !acc, !l, !r) outs(%acc : !acc)",
        store("acc", "summed"),
    ]
    row, table = (tile(space, f"1x32x{total}", layout="") for space in ("mat", "bias"))
    multiply(a, b, lines, arch, bias=bias, plain=plain, summed=summed, row=row, table=table)
    assert_array_equal(plain, exact(a, b))
    assert_array_equal(summed, 2 * exact(a, b) + bias[:, :27])


@pytest.mark.parametrize(
    "values", [[6e-8, -6e-5, 65504, -65504, -0.0, 1 / 3], [np.inf, -np.inf, np.nan, 6e-8]]
)
def test_f16_factors_are_widened_exactly(values):
    a, out = np.array(values, np.float16)[:, None].copy(), np.zeros((len(values), 1), np.float32)
    multiply(a, np.ones((1, 1), np.float16), [PRODUCT, store("acc", "out")], out=out)
    assert_array_equal(out, a.astype(np.float32))


def test_a_product_too_large_for_one_blas_call():
    a, b = random((37, 128), np.float16), random((128, 128), np.float16, seed=1)
    out = np.zeros((37, 128), np.float32)
    staging = [load("a", "ma"), load("b", "mb"), move("tmov", "ma", "l"), move("tmov", "mb", "r")]
    tiles = {
        "ma": tile("mat", "48x128xf16", "valid=37x128"),
        "l": tile("left", "48x128xf16", "valid=37x128"),
        "acc": tile("acc", "48x128xf32", "valid=37x128"),
        "mb": tile("mat", "128x128xf16"),
        "r": tile("right", "128x128xf16"),
    }
    run([*staging, PRODUCT, store("acc", "out")], a=a, b=b, out=out, **tiles)
    assert_array_equal(out, exact(a, b))


@pytest.mark.parametrize(("mode", "tie"), [("round_even", 1), ("round_away", 1 + 2**-10)])
def test_tf32_rounds_each_factor(mode, tie):
    a = np.array([[1 + 2**-11], [1 + 2**-11 + 2**-20], [-np.inf]], np.float32)
    out, product = np.zeros_like(a), f"{PRODUCT} {{tf32_mode = #pto<tf32_mode {mode}>}}"
    multiply(a, np.ones((1, 1), np.float32), [product, store("acc", "out")], "a5", out=out)
    assert_array_equal(out[:, 0], [tie, 1 + 2**-10, -np.inf])


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_a_store_from_acc_rectifies_and_rounds(dtype):
    a, b = random((20, 8), np.float32) * 37, random((8, 24), np.float32, seed=1)
    out = np.zeros((20, 24), DTYPES[dtype])
    multiply(a, b, [PRODUCT, store("acc", "out", RELU)], out=out)
    assert_array_equal(out, np.maximum(a @ b, 0).astype(out.dtype))


def parameter(scale, offset=0, signed=False):
    return (
        np.float32(scale).view(np.uint32).astype(np.int64) | (offset & 0x1FF) << 37 | signed << 46
    )


@pytest.mark.parametrize(("dtype", "offset"), [(np.int8, -3), (np.uint8, 100)])
def test_a_scalar_quantises_with_offset_and_saturation(dtype, offset):
    a, b = random((16, 32), np.int8), random((32, 32), np.int8, seed=1)
    out, limits = np.zeros((16, 32), dtype), np.iinfo(dtype)
    lines = [
        PRODUCT,
        f"%q = arith.constant {parameter(0.5, offset, dtype is np.int8)} : i64",
        "pto.tstore ins(%acc : !acc, %q : i64) outs(%out : !out)",
    ]
    multiply(a, b, lines, out=out)
    assert_array_equal(out, np.clip(np.rint(exact(a, b) / 2) + offset, limits.min, limits.max))


def test_fp_scales_each_column():
    a, b = random((16, 32), np.int8), random((32, 32), np.int8, seed=1)
    scales, out = 2.0 ** np.arange(-16, 16)[None], np.zeros((16, 32), np.float16)
    lines = [
        PRODUCT,
        load("scales", "row"),
        move("tmov", "row", "fp"),
        "pto.tstore ins(%acc : !acc fp %fp : !fp) outs(%out : !out)",
    ]
    row, fp = (tile(space, "1x32xi64", layout="") for space in ("mat", "scaling"))
    multiply(a, b, lines, scales=parameter(scales), out=out, row=row, fp=fp)
    assert_array_equal(out, np.clip(exact(a, b) * scales, -65504, 65504).astype(np.float16))


def at(op, src, row, col, dst, attributes=""):
    ins = f"%{src}, %c{row}, %c{col} : !{src}, index, index"
    return f"pto.{op} ins({ins}) outs(%{dst} : !{dst}) {attributes}"


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("layout", [NZ, ZN])
def test_factors_are_extracted_from_a_larger_tile(arch, layout):
    x, out = random((48, 64), np.float16), np.zeros((16, 32), np.float32)
    x = x.T.copy().T if layout == ZN else x
    lines = [load("x", "m"), at("textract", "m", 32, 16, "l"), at("textract", "m", 16, 32, "r")]
    tiles = {
        "m": tile("mat", "48x64xf16", layout=layout),
        "l": tile("left", "16x32xf16"),
        "r": tile("right", "32x32xf16"),
        "acc": tile("acc", "16x32xf32"),
    }
    run([*lines, PRODUCT, store("acc", "out")], arch, x=x, out=out, **tiles)
    assert_array_equal(out, exact(x[32:, 16:48], x[16:, 32:]))


def test_an_accumulator_is_inserted_into_mat_and_the_rest_is_kept():
    a, b = random((10, 16), np.float16), random((16, 20), np.float16, seed=1)
    before = random((32, 48), np.float16, seed=2)
    out, expected = np.zeros_like(before), before.copy()
    expected[5:15, 16:36] = np.maximum(exact(a, b), 0)
    lines = [
        PRODUCT,
        load("before", "m"),
        at("tinsert", "acc", 5, 16, "m", RELU),
        store("m", "out"),
    ]
    multiply(a, b, lines, check=False, before=before, out=out, m=tile("mat", "32x48xf16"))
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("line", "start"), [(move("tmov", "acc", "v"), 0), (at("textract", "acc", 16, 0, "v"), 16)]
)
def test_an_accumulator_moves_to_vec(line, start):
    a, b = random((32, 16), np.float16), random((16, 32), np.float16, seed=1)
    out = np.zeros((16, 32), np.float16)
    multiply(a, b, [PRODUCT, line, store("v", "out")], "a5", out=out, v=tile("vec", "16x32xf16"))
    assert_array_equal(out, exact(a, b)[start : start + 16])


@pytest.mark.parametrize(
    "line",
    [move("tmov", "v", "ma"), at("textract", "v", 0, 0, "ma"), at("tinsert", "v", 0, 0, "ma")],
)
def test_vec_feeds_a_product_on_a5(line):
    a, b, x = (random((32, 32), np.float16, seed) for seed in range(3))
    out = np.zeros((32, 32), np.float32)
    lines = [load("x", "v"), line, move("tmov", "ma", "l"), PRODUCT, store("acc", "out")]
    multiply(a, b, lines, "a5", x=x, out=out, v=tile("vec", "32x32xf16"))
    assert_array_equal(out, exact(x, b))


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_rectangle_moves_within_vec(arch):
    x = random((8, 32), np.float32)
    out, expected = np.zeros_like(x), x.copy()
    expected[5:8, 24:29] = x[1:4, 8:13]
    lines = [load("x", "t"), at("textract", "t", 1, 8, "part"), at("tinsert", "part", 5, 24, "t")]
    tiles = {"t": tile("vec", "8x32xf32"), "part": tile("vec", "4x8xf32", "valid=3x5")}
    run([*lines, store("t", "out")], arch, x=x, out=out, **tiles)
    assert_array_equal(out, expected)


def test_an_extraction_beyond_the_tile_is_a_fault():
    lines = [
        load("x", "t"),
        "%c99 = arith.addi %c3, %c3 : index",
        at("textract", "t", 99, 0, "part"),
    ]
    tiles = {"t": tile("vec", "8x8xf32"), "part": tile("vec", "4x8xf32")}
    with pytest.raises(ptoc.KernelFault, match="bounds"):
        run(lines, x=random((8, 8), np.float32), **tiles)
