import numpy as np
import pytest
from harness import Tile
from vector_data import BY_COLUMN, COLS, ROWS, VALID, assert_corner, blank, exact, execute, sample

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FORMULAS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "expdif": lambda a, b: np.exp(exact((a - b).astype(np.float16))),
}


def spread(form, dtype):
    """The op's prefix, its small source, and that source spread over the valid region."""
    data = sample(dtype, 1)
    if form == "column":
        return "trow", Tile(data[:, :1], (ROWS, 1), BY_COLUMN), data[:ROWS, [0] * COLS]
    if form == "row":
        return "tcol", Tile(data, (1, COLS)), data[[0] * ROWS, :COLS]
    width = 32 // data.itemsize
    return "trow", Tile(data[:, :width], (ROWS, width)), np.tile(data[:ROWS, :width], 4)[:, :COLS]


@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32"])
@pytest.mark.parametrize("form", ["column", "row"])
def test_plain_expansion(form, dtype):
    prefix, small, values = spread(form, dtype)
    assert_corner(execute(f"{prefix}expand", [small], [blank(dtype)], "a3")[0], values)


@pytest.mark.parametrize("kind", FORMULAS)
@pytest.mark.parametrize("form", ["column", "block", "row"])
def test_either_source_can_be_the_one_spread(form, kind):
    prefix, small, values = spread(form, "f16")
    whole = Tile(sample("f16", 0), VALID)
    for order in (1, -1):
        (got,) = execute(f"{prefix}expand{kind}", [whole, small][::order], [blank("f16")], "a3")
        assert_corner(
            got, FORMULAS[kind](*[exact(whole.data[:ROWS, :COLS]), exact(values)][::order])
        )


@pytest.mark.parametrize("form", ["column", "block", "row"])
def test_integers_wrap(form):
    prefix, small, values = spread(form, "i32")
    whole = Tile(sample("i32", 0), VALID)
    (got,) = execute(f"{prefix}expandmul", [whole, small], [blank("i32")])
    assert_corner(got, exact(whole.data[:ROWS, :COLS]) * exact(values))
