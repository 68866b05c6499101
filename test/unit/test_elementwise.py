import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from harness import Tile, run
from vector_data import COLS, ROWS, VALID, assert_corner, blank, exact, execute, sample

import ptoc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def each(function):
    return np.vectorize(function, otypes=[object])


def quotient(a, b):
    if a.dtype != object:
        return a / b
    return each(lambda x, y: math.trunc(Fraction(x, y)) if y else 0)(a, b)


def floored(a, b):
    return each(lambda x, y: x % y if y else 0)(a, b) if a.dtype == object else a % b


def truncated(a, b):
    if a.dtype != object:
        return np.fmod(a, b)
    return np.where(b == 0, 0, a - quotient(a, b) * b)


def leaky(a, slope):
    return np.where(a > 0, a, a * slope)


# Each reference, and the types to try. An op whose name ends in "s" too is given a scalar.
BINARY = {
    "tadd tadds": (operator.add, "i8 i32 f16 bf16 f32"),
    "tsub tsubs": (operator.sub, "ui8 i16 f16 f32"),
    "tmul tmuls": (operator.mul, "i16 ui32 f16 bf16 f32"),
    "tdiv tdivs": (quotient, "i32 ui16 f16 f32"),
    "tmax tmaxs": (np.maximum, "ui8 i32 f16 bf16 f32"),
    "tmin tmins": (np.minimum, "i8 f16 f32"),
    "trem trems": (floored, "i16 f16 f32"),
    "tfmod tfmods": (truncated, "i32 f16 f32"),
    "tand tands": (operator.and_, "i8 ui32"),
    "tor tors": (operator.or_, "i16"),
    "txor txors": (operator.xor, "ui8 i32"),
    "tprelu": (leaky, "f16 f32"),
}
UNARY = {
    "tabs": (abs, "i16 f16 f32", 0),
    "tneg": (operator.neg, "i8 bf16 f32", 0),
    "tnot": (operator.invert, "i16 ui32", 0),
    "trelu": (lambda a: np.maximum(a, 0), "i32 f16 f32", 0),
    "tsqrt": (np.sqrt, "f16 f32", 0),
    "trecip": (lambda a: 1 / a, "f16 f32", 0),
    "trsqrt": (lambda a: 1 / np.sqrt(a), "f16 f32", 2),
    "texp": (np.exp, "f16 f32", 4),
    "tlog": (np.log, "f16 f32", 4),
}


def tiles_of(dtype, count, **options):
    tiles = [Tile(sample(dtype, seed, **options), VALID) for seed in range(count)]
    return tiles, [exact(tile.data[:ROWS, :COLS]) for tile in tiles]


def scalar_of(dtype):
    """An operand, and its value."""
    value = 7 if "i" in dtype else -2.5
    return (value, dtype.lstrip("u")), np.array(value, object if "i" in dtype else float)


@pytest.mark.parametrize(
    ("op", "reference", "dtype"),
    [
        (op, reference, dtype)
        for ops, (reference, dtypes) in BINARY.items()
        for op in ops.split()
        for dtype in dtypes.split()
    ],
)
def test_two_operands_are_exact_and_change_only_the_valid_region(op, reference, dtype):
    ins, values = tiles_of(dtype, 2)
    if op.endswith("s"):
        ins[1], values[1] = scalar_of(dtype)
    (got,) = execute(op, ins, [blank(dtype)])
    assert_corner(got, reference(*values))


@pytest.mark.parametrize(
    ("op", "dtype"), [(op, dtype) for op in UNARY for dtype in UNARY[op][1].split()]
)
def test_functions_of_one_tile(op, dtype):
    reference, _, ulps = UNARY[op]
    ins, values = tiles_of(dtype, 1)
    (got,) = execute(op, ins, [blank(dtype)], check=(op, dtype) != ("tneg", "i8"))
    assert_corner(got, reference(*values), ulps if dtype == "f32" else 0)


@pytest.mark.parametrize("dtype", ["i32", "f32"])
def test_a_scalar_can_be_the_dividend(dtype):
    (tile,), (divisor,) = tiles_of(dtype, 1)
    scalar, dividend = scalar_of(dtype)
    (got,) = execute("tdivs", [scalar, tile], [blank(dtype)])
    assert_corner(got, quotient(dividend, divisor))


@pytest.mark.parametrize("dtype", ["i16", "f16", "f32"])
@pytest.mark.parametrize("op", ["taddc", "tsubc", "taddsc", "tsubsc"])
def test_three_operands(op, dtype):
    ins, (a, b, c) = tiles_of(dtype, 3, edges=False)
    if op.endswith("sc"):
        ins[1], b = scalar_of(dtype)
    first = a + b if "add" in op else a - b
    (got,) = execute(op, ins, [blank(dtype)])
    assert_corner(got, (first.astype(np.float32) if dtype == "f32" else first) + c)


@pytest.mark.parametrize(("src", "dst"), [("f32", "f32"), ("f16", "f16"), ("f16", "f32")])
def test_axpy_adds_to_what_dst_holds(src, dst):
    (tile,), (a,) = tiles_of(src, 1, edges=False)
    (got,) = execute("taxpy", [tile, (0.25, src)], [blank(dst)], "a3")
    assert_corner(got, 77 + a / 4)


@pytest.mark.parametrize("dtype", ["i16", "f16"])
def test_add_relu(dtype):
    ins, (a, b) = tiles_of(dtype, 2, edges=dtype == "f16")
    (got,) = execute("taddrelu", ins, [blank(dtype)], "a3", check=False)
    assert_corner(got, np.maximum(a + b, 0))


def test_leaky_relu_rounds_its_slope_to_the_element_type():
    (tile,), (a,) = tiles_of("f16", 1)
    (got,) = execute("tlrelu", [tile, (0.1, "f32")], [blank("f16")])
    assert_corner(got, leaky(a, float(np.float16(0.1))))


@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_float_powers(dtype):
    ins, (a, b) = tiles_of(dtype, 2)
    assert_corner(execute("tpow", ins, [blank(dtype)])[0], a**b)
    assert_corner(execute("tpows", [ins[0], (3.0, dtype)], [blank(dtype)])[0], a**3)


def test_integer_powers_wrap_and_round_toward_zero():
    pairs = [(2, 10), (-3, 3), (0, 0), (2, -1), (1, -5), (-1, -3), (-1, -2), (3, 21)]
    base, exponent = np.array(pairs, np.int32).T[:, None]
    (got,) = execute("tpow", [base, exponent], [blank("i32", None, (1, 8))], "a3")
    assert_corner(got, np.array([[1024, -27, 1, 0, 1, -1, 1, 3**21]]))


@pytest.mark.parametrize("dtype", ["i8", "ui16", "i32"])
@pytest.mark.parametrize(("op", "shift"), [("tshl", operator.lshift), ("tshr", operator.rshift)])
def test_shifts_keep_the_sign_only_of_signed_types(op, shift, dtype):
    (tile, counts), (a, _) = tiles_of(dtype, 2)
    counts.data %= 8 * tile.data.itemsize
    (got,) = execute(op, [tile, counts], [blank(dtype)])
    assert_corner(got, shift(a, exact(counts.data[:ROWS, :COLS])))
    (got,) = execute(f"{op}s", [tile, (3, "i32")], [blank(dtype)])
    assert_corner(got, shift(a, 3))


@pytest.mark.parametrize("dtype", ["i16", "bf16"])
def test_expands_fills_the_valid_region(dtype):
    scalar, value = scalar_of(dtype)
    assert_corner(execute("texpands", [scalar], [blank(dtype)])[0], np.full(VALID, value))


@pytest.mark.parametrize("op", ["tadd", "tprelu", "tpow", "trem"])
def test_an_empty_valid_region_is_left_alone(op):
    ins = [Tile(sample("f16", seed), (0, COLS)) for seed in range(2)]
    assert_corner(execute(op, ins, [blank("f16", (0, COLS))], check=False)[0], np.empty((0, 0)))


def test_dst_may_be_a_source():
    a, b = sample("f32", 0), sample("f32", 1)
    got = run("pto.tprelu ins(%a, %b : !a, !b) outs(%a : !a)", "a5", a=a, b=b)["a"]
    np.testing.assert_array_equal(got, leaky(a, b))


def test_a3_cannot_divide_a_scalar_in_place():
    body = "%s = arith.constant 2.0 : f32\npto.tdivs ins(%s, %a : f32, !a) outs(%a : !a)"
    a = sample("f32", 0)
    np.testing.assert_array_equal(run(body, "a5", a=a)["a"], 2 / a)
    with pytest.raises(ptoc.KernelFault) as fault:
        run(body, "a3", a=a)
    assert fault.value.kind == "alias"
