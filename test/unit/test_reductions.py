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
    is_built = (way, dtype) != ("row", "ui32")
    (got,) = execute(f"t{way}{kind}", [Tile(data, VALID)], [line(dtype, way)], check=is_built)
    expected = getattr(np, kind)(exact(data[:ROWS, :COLS]), AXES[way], keepdims=True)
    rounds = "f" in dtype and kind in ("sum", "prod")
    assert_corner(got, expected, ulps=8 if rounds else 0)


def paired(parts, leftover_joins):
    sums = [a + b for a, b in zip(parts[::2], parts[1::2], strict=False)]
    if len(parts) % 2:
        sums[leftover_joins] = sums[leftover_joins] + parts[-1]
    return sums


@pytest.mark.parametrize("cols", [1, 27])
@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_columns_are_summed_in_the_librarys_order(arch, cols):
    data = sample("f16", 0, edges=False)
    rows, ins = list(data[:22, :cols]), [Tile(data, (22, cols))]
    steps = rows if arch == "a3" else [rows[0], *paired(rows[1:-1], 0), rows[-1]]
    (got,) = execute("tcolsum", ins, [blank("f16", (1, cols))], arch)
    assert_corner(got, sum(steps[1:], steps[0])[None])

    while len(rows) > 1:
        rows = paired(rows, 0 if arch == "a3" else -1)
    (got,) = execute("tcolsum", ins, [blank("f16", (1, cols))], arch, "{isBinary = true}")
    assert_corner(got, rows[0][None])


@pytest.mark.parametrize("cols", [130, 384, 1000, 1408])
@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_rows_are_summed_in_the_librarys_order(arch, cols):
    # One lane of each repeat holds data, so the open order of the lanes cannot matter.
    data = np.zeros((16, 1408), np.float16)
    data[:, :cols:128] = sample("f16", 1, (16, -(-cols // 128)), edges=False)
    repeats = list(data[:, :cols:128].T)
    if arch == "a5":
        sums = [sum(repeats[1:], repeats[0])]
    else:
        whole = repeats[: cols // 128]
        sums = paired(whole, 0) if len(whole) > 1 else whole
        sums[0] = sum(repeats[len(whole) :], sums[0])
    while len(sums) > 1:
        sums = paired(sums, -1)
    column = blank("f16", None, (16, 1), BY_COLUMN)
    (got,) = execute("trowsum", [Tile(data, (16, cols))], [column], arch)
    assert_corner(got, sums[0][:, None])


def test_four_shapes_of_f32_are_summed_block_by_block():
    # Lane by lane, 2**24 would swallow each 1.
    data = np.zeros((64, 128), np.float32)
    data[:, 0], data[:, 1], data[:, 64] = 2**24, -(2**24), 1
    (got,) = execute("trowsum", [Tile(data)], [blank("f32", None, (64, 1), BY_COLUMN)], "a3")
    assert_corner(got, np.ones((64, 1)))
    (got,) = execute("trowsum", [Tile(data)], [blank("f32", (64, 1), (64, 8))], "a3")
    assert_corner(got, np.zeros((64, 1)))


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
    (got,) = execute(op, [Tile(sample("f32", 0), VALID)], [blank("f32", (0, 0))], check=False)
    assert_corner(got, np.empty((0, 0)))
