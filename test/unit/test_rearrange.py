"""Ops that move elements to fixed places, or generate them."""

import numpy as np
import pytest
from harness import DTYPES, Tile, run
from vector_data import COLS, ROWS, VALID, assert_corner, blank, execute, sample


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "i64"])
@pytest.mark.parametrize("valid", [(32, 96), (5, 70), (0, 96)])
def test_transpose(arch, dtype, valid):
    src = sample(dtype, 0, (32, 96))
    dst = blank(dtype, valid[::-1], (96, 32))
    (got,) = execute("ttrans", [Tile(src, valid)], [dst], arch, check=0 not in valid)
    assert_corner(got, src[: valid[0], : valid[1]].T)


@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32"])
@pytest.mark.parametrize(("left", "right"), [(32, 32), (27, 9), (0, 3)])
def test_concat(dtype, left, right):
    a, b = sample(dtype, 0), sample(dtype, 1)
    ins = [Tile(a, (ROWS, left)), Tile(b, (ROWS, right))]
    (got,) = execute(
        "tconcat", ins, [blank(dtype, (ROWS, 64), (32, 64))], check=bool(left and right)
    )
    assert_corner(got, np.hstack([a[:ROWS, :left], b[:ROWS, :right]]))


@pytest.mark.parametrize("index", ["i8", "i16", "i32"])
def test_concat_by_row_counts_in_bytes_and_stops_at_the_edge(index):
    a, b = sample("f16", 0), sample("f16", 1)
    widths = np.array([[0, 3, 27, 20, 0], [5, 0, 27, 11, 0]])
    counts = np.zeros((2, 32, 32), DTYPES[index])
    counts[:, :ROWS, 0] = widths * counts.itemsize
    ins = [Tile(a, VALID), Tile(b, VALID), *(Tile(count, (ROWS, 1)) for count in counts)]
    (got,) = execute("tconcatidx", ins, [blank("f16", (ROWS, 40), (ROWS, 64))])
    for row, (left, right) in enumerate(widths.T):
        assert_corner(got[row], np.hstack([a[row, :left], b[row, :right]])[:40])


@pytest.mark.parametrize("dtype", ["i8", "f16", "f32"])
def test_interleave_and_both_forms_of_its_inverse(dtype):
    valid = ROWS, 26
    a, b = (sample(dtype, seed)[:ROWS, :26] for seed in (0, 1))
    woven = np.zeros((ROWS, 64), a.dtype)
    woven[:, 0:52:2], woven[:, 1:52:2] = a, b
    blanks = [blank(dtype, valid), blank(dtype, valid)]
    halves = execute("tinterleave", [Tile(sample(dtype, seed), valid) for seed in (0, 1)], blanks)
    assert_corner(halves[0], woven[:, :26])
    assert_corner(halves[1], woven[:, 26:52])
    for ins in [Tile(half, valid) for half in halves], [Tile(woven, (ROWS, 52))]:
        evens, odds = execute("tdeinterleave", ins, blanks)
        assert_corner(evens, a)
        assert_corner(odds, b)


@pytest.mark.parametrize(
    ("dtype", "pad", "value"),
    [("f32", 1, 0), ("f16", 2, np.inf), ("bf16", 3, -np.inf), ("i8", 3, -128), ("ui16", 2, 65535)],
)
@pytest.mark.parametrize("form", ["copy", "grow", "in place"])
def test_fillpad_fills_the_valid_rows_of_dst(dtype, pad, value, form):
    src, shape = sample(dtype, 0), (40, 64) if form == "grow" else (32, 32)
    if form == "in place":
        got = run(
            "pto.tfillpad ins(%t : !t) outs(%t : !t)", "a5", t=Tile(src, VALID, f"pad={pad}")
        )["t"]
    else:
        (got,) = execute("tfillpad", [Tile(src, VALID)], [blank(dtype, None, shape, f"pad={pad}")])
    expected = np.full(shape, value, src.dtype)
    expected[:ROWS, :COLS] = src[:ROWS, :COLS]
    if form == "in place":
        expected[ROWS:] = src[ROWS:]
    assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(("dtype", "start"), [("i32", -3), ("i16", 32760)])
@pytest.mark.parametrize(("descending", "step"), [("false", 1), ("true", -1)])
def test_ci_counts_along_the_first_row_and_wraps(arch, dtype, start, descending, step):
    attributes = f"{{descending = {descending}}}"
    dst, is_right = blank(dtype, (1, COLS), (1, 32)), arch == "a5" or step > 0
    (got,) = execute("tci", [(start, dtype)], [dst], arch, attributes, check=is_right)
    assert_corner(got, start + step * np.arange(COLS)[None])


@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32"])
@pytest.mark.parametrize("diagonal", [-9, -2, 0, 3, 40])
@pytest.mark.parametrize(("upper", "triangle"), [(0, np.tril), (1, np.triu)])
def test_tri(dtype, diagonal, upper, triangle):
    inside = f"{{upperOrLower = {upper} : i32}}"
    (got,) = execute("ttri", [(diagonal, "i32")], [blank(dtype)], inside=inside)
    assert_corner(got, triangle(np.ones(VALID, int), diagonal))
