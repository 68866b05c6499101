import numpy as np
import pytest
from harness import Tile
from vector_data import BY_COLUMN, COLS, ROWS, VALID, assert_corner, blank, exact, execute, sample

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

AXES = {"row": 1, "col": 0}


def line(dtype, way):
    if way == "row":
        return blank(dtype, (ROWS, 1), (32, 1), BY_COLUMN)
    return blank(dtype, (1, COLS))


@pytest.mark.parametrize("dtype", ["i16", "ui32", "f16", "f32"])
@pytest.mark.parametrize("kind", ["sum", "prod", "max", "min"])
@pytest.mark.parametrize("way", AXES)
def test_reductions_cover_only_the_valid_region(way, kind, dtype):
    data = sample(dtype, 0, edges="i" in dtype)
    if "f" in dtype:
        data = 1 + data / 16
        data[1, 2], data[3, 4] = np.nan, np.inf
    (got,) = execute(f"t{way}{kind}", [Tile(data, VALID)], [line(dtype, way)])
    expected = getattr(np, kind)(exact(data[:ROWS, :COLS]), AXES[way], keepdims=True)
    rounds = dtype == "f32" and kind in ("sum", "prod")
    assert_corner(got, expected, ulps=8 if rounds else 0)


def test_f16_is_summed_in_f32():
    # In f16, 2048 + 1 is 2048.
    data = np.ones((32, 32), np.float16)
    data[0] = 2048
    binary = "{isBinary = true}"
    (got,) = execute("tcolsum", [Tile(data, VALID)], [line("f16", "col")], attributes=binary)
    assert_corner(got, np.full((1, COLS), 2052))


def test_a_row_reduction_can_fill_the_first_column_of_a_row_major_tile():
    data = sample("i32", 0)
    (got,) = execute("trowmax", [Tile(data, VALID)], [blank("i32", (ROWS, 1))], "a3")
    assert_corner(got, data[:ROWS, :COLS].max(1, keepdims=True))


@pytest.mark.parametrize("dtype", ["ui32", "f16", "f32"])
@pytest.mark.parametrize("kind", [max, min])
@pytest.mark.parametrize("way", AXES)
def test_arg_reductions_find_the_first_extreme(way, kind, dtype):
    data = sample(dtype, 0, edges=False) // 4 % 5  # Many ties.
    lines = (data[:ROWS, :COLS] if way == "row" else data[:ROWS, :COLS].T).tolist()
    places = np.expand_dims([each.index(kind(each)) for each in lines], AXES[way])
    op, ins = f"t{way}arg{kind.__name__}", [Tile(data, VALID)]
    assert_corner(execute(op, ins, [line("i32", way)])[0], places)

    index = "i16" if (way, dtype) == ("col", "f16") else "i32"
    got, values = execute(op, ins, [line(index, way), line(dtype, way)])
    assert_corner(got, places)
    assert_corner(values, np.expand_dims([*map(kind, lines)], AXES[way]))


@pytest.mark.parametrize("op", ["trowmax", "tcolsum"])
def test_an_empty_dst_marks_an_op_that_does_nothing(op):
    (got,) = execute(op, [Tile(sample("f32", 0), VALID)], [blank("f32", (0, 0))])
    assert_corner(got, np.empty((0, 0)))
