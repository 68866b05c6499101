"""Conversions, against exact arithmetic on fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from harness import DTYPES, Tile, run
from vector_data import BY_COLUMN, COLS, ROWS, VALID, assert_corner, blank, execute, sample

import ptoc

HALF = Fraction(1, 2)
WHOLE = {
    "RINT": round,
    "ROUND": lambda x: math.floor(x + HALF) if x > 0 else math.ceil(x - HALF),
    "FLOOR": math.floor,
    "CEIL": math.ceil,
    "TRUNC": math.trunc,
    "ODD": lambda x: x if x == int(x) else math.floor(x) | 1,
}


def inputs(dtype):
    """Values on, between and just beside the values of narrower types, and the type's edges."""
    kind, count = DTYPES[dtype], 1024
    if "i" in dtype:
        limits = np.iinfo(kind)
        near = [
            sign * ((1 << top) + (halves << top >> kept) + nudge)
            for top in (0, 7, 8, 11, 15, 16, 24, 30, 31, 53, 62)
            for kept in (8, 11, 24)
            for halves in (0, 1, 3)
            for nudge in (-1, 0, 1)
            for sign in (1, -1)
        ]
        values = [limits.min, limits.max, 0, *(n for n in near if limits.min <= n <= limits.max)]
        return np.resize(np.array(values, kind), (1, count))
    tops = 2.0 ** np.array([-25, -24, -15, -1, 0, 1, 7, 8, 15, 23, 31, 63, 127])
    steps = [0, 2**-11, 3 * 2**-11, 2**-8, 3 * 2**-8, 0.25, 0.5, 1 - 2**-8, 1 - 2**-11]
    with np.errstate(over="ignore"):
        on = np.outer(tops, np.add(1, steps)).astype(kind).view(f"u{np.dtype(kind).itemsize}")
    beside = np.stack([on - 1, on, on + 1]).view(kind).ravel()
    beside = np.append(beside, np.array([0, np.inf, np.nan, ml_dtypes.finfo(kind).max], kind))
    return np.resize(np.append(beside, -beside), (1, count))


def to_integer(x, kind, mode, saturates):
    limits = np.iinfo(kind if saturates else np.int64)
    whole = 0 if x != x else x if math.isinf(x) else WHOLE[mode](Fraction(x))
    return np.int64(min(max(whole, limits.min), limits.max)).astype(kind)


def to_float(x, kind, mode, saturates):
    info = ml_dtypes.finfo(kind)
    largest = float(info.max)
    if math.isfinite(x) and x:
        exponent = x.bit_length() if isinstance(x, int) else math.frexp(x)[1]
        unit = Fraction(2) ** (max(exponent - 1, info.minexp) - info.nmant)
        x = math.copysign(WHOLE[mode](Fraction(x) / unit) * unit, x)
        saturates |= mode in ("TRUNC", "ODD", "FLOOR" if x > 0 else "CEIL")
    return math.copysign(largest if saturates else math.inf, x) if abs(x) > largest else x


def convert(src, dtype, inside="", arch="a5"):
    return execute("tcvt", [src], [blank(dtype, None, src.shape)], arch, inside=inside)[0]


def modes(mode, saturates=True):
    saturation = "ON" if saturates else "OFF"
    return f"{{rmode = #pto<round_mode {mode}>, satmode = #pto<saturation_mode {saturation}>}}"


NARROWING = "f32>f16 f32>bf16 bf16>f16 i16>f16 i32>f16 i32>f32 i64>f32"
TO_INTEGER = "f32>i16 f32>i32 f32>i64 f16>i8 f16>ui8 f16>i16 bf16>i32"


@pytest.mark.parametrize("pair", f"{NARROWING} {TO_INTEGER}".split())
@pytest.mark.parametrize("mode", WHOLE)
@pytest.mark.parametrize("saturates", [True, False])
def test_every_mode_rounds_exactly(pair, mode, saturates):
    source, result = pair.split(">")
    src, model = inputs(source), to_integer if "i" in result else to_float
    arch = {"i32>f16": "a3", "bf16>f16": "a5"}.get(pair, "a5" if saturates else "a3")
    clamps = saturates and (arch == "a5" or model is to_integer)
    expected = np.array([model(x, DTYPES[result], mode, clamps) for x in src[0].tolist()])
    got = convert(src, result, modes(mode, saturates), arch)[0]
    np.testing.assert_array_equal(got.astype(expected.dtype), expected)
    if model is to_float:
        np.testing.assert_array_equal(np.signbit(got.astype("f8")), np.signbit(expected))


@pytest.mark.parametrize(
    "pair", ["i64>i32", "i32>i16", "i32>ui16", "i16>ui8", "ui32>i16", "i8>i32"]
)
@pytest.mark.parametrize("saturates", [True, False])
def test_integers_clamp_or_keep_their_low_bits(pair, saturates):
    source, result = pair.split(">")
    src = inputs(source)
    expected = [to_integer(x, DTYPES[result], "RINT", saturates) for x in src[0].tolist()]
    np.testing.assert_array_equal(convert(src, result, modes("NONE", saturates))[0], expected)


@pytest.mark.parametrize("pair", ["f16>f32", "bf16>f32", "i8>f16", "ui8>f16", "i16>f32"])
def test_widening_is_exact_on_the_valid_region(pair):
    source, result = pair.split(">")
    src = sample(source, 0)
    (got,) = execute("tcvt", [Tile(src, VALID)], [blank(result)])
    assert_corner(got, src[:ROWS, :COLS])


@pytest.mark.parametrize(
    ("inside", "result", "expected"),
    [
        ("", "i16", [2, 4, -2, 32767]),
        (modes("CAST_RINT"), "i16", [2, 4, -2, 32767]),
        (modes("NONE"), "i16", [2, 3, -1, 32767]),
        (modes("NONE"), "f16", [2.5, 3.5, -1.75, 65504]),
        (modes("ROUND"), "f32", [3, 4, -2, 70000]),
        ("{sat_mode = #pto<saturation_mode OFF>}", "i16", [2, 4, -2, 70000 - 65536]),
    ],
)
def test_defaults_and_other_spellings(inside, result, expected):
    src = np.resize(np.float32([2.5, 3.5, -1.75, 70000]), (1, 16))
    assert convert(src, result, inside)[0, :4].tolist() == expected


@pytest.mark.parametrize(("arch", "largest"), [("a3", np.inf), ("a5", 65504)])
def test_a_float_result_saturates_only_on_a5(arch, largest):
    src = np.resize(np.float32([7e4, -np.inf]), (1, 16))
    assert convert(src, "f16", modes("RINT"), arch)[0, :2].tolist() == [largest, -largest]


def test_only_a_conversion_that_does_not_widen_may_work_in_place():
    def in_place(src, result):
        body = f"""%over = pto.alloc_tile addr = %t.addr : !pto.tile_buf<vec, 4x32x{result}>
            pto.tcvt ins(%t : !t) outs(%over : !pto.tile_buf<vec, 4x32x{result}>)"""
        return run(body, t=src)["t"].view(DTYPES[result]).ravel()[:128]

    src = np.arange(128).reshape(4, 32)
    np.testing.assert_array_equal(in_place(src.astype(np.float32), "f16"), src.ravel())
    with pytest.raises(ptoc.KernelFault, match="alias"):
        in_place(src.astype(np.float16), "f32")


def column(seed):
    return Tile(sample("f32", seed, (32, 1), edges=False), (ROWS, 1), BY_COLUMN)


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(("kind", "dtype"), [("INT8_SYM", "i8"), ("INT8_ASYM", "ui8")])
def test_quant(arch, kind, dtype):
    src, scale, offset = sample("f32", 0), column(1), column(2)
    scale.data[0], src[0, :4] = 0.5, [1, 3, 5, -3]
    ins = [Tile(src, VALID), scale, offset][: 2 if kind == "INT8_SYM" else 3]
    (got,) = execute(
        "tquant", ins, [blank(dtype)], arch, f"{{quant_type = #pto<quant_type {kind}>}}"
    )
    with np.errstate(over="ignore"):
        scaled = (src * scale.data + (offset.data if kind == "INT8_ASYM" else 0))[:ROWS, :COLS]
    rows = [[to_integer(x, DTYPES[dtype], "RINT", True) for x in row] for row in scaled.tolist()]
    assert_corner(got, np.array(rows))


@pytest.mark.parametrize("dtype", ["i8", "i16"])
def test_dequant(dtype):
    src, scale, offset = sample(dtype, 0), column(1), column(2)
    (got,) = execute("tdequant", [Tile(src, VALID), scale, offset], [blank("f32")], "a3")
    assert_corner(got, ((src.astype(np.float32) - offset.data) * scale.data)[:ROWS, :COLS])
