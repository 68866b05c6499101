import numpy as np
import pytest
from harness import Tile
from vector_data import COLS, ROWS, VALID, assert_corner, blank, exact, execute, sample

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FORMULAS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize("small", [(3, COLS), (2, 9), (0, 0)])
@pytest.mark.parametrize("dtype", ["i16", "f32"])
@pytest.mark.parametrize("kind", FORMULAS)
def test_the_larger_source_is_copied_where_it_stands_alone(kind, dtype, small):
    a, b = sample(dtype, 0), sample(dtype, 1)
    both = tuple(map(slice, small))
    expected = exact(a[:ROWS, :COLS])
    expected[both] = FORMULAS[kind](expected[both], exact(b[both]))
    for order in (1, -1):
        ins = [Tile(a, VALID), Tile(b, small)][::order]
        assert_corner(
            execute(f"tpart{kind}", ins, [blank(dtype)], "a3", check=0 not in small)[0], expected
        )


@pytest.mark.parametrize(("kind", "better"), [("max", np.greater), ("min", np.less)])
def test_indices_follow_their_values_and_a_tie_goes_to_src0(kind, better):
    a, b = (sample("f32", seed, edges=False) // 4 for seed in range(2))
    a_index, b_index = sample("i32", 2), sample("i32", 3)
    small = 3, 20
    ins = [Tile(a, small), Tile(b, VALID), Tile(a_index, small), Tile(b_index, VALID)]
    values, indices = execute(f"tpartarg{kind}", ins, [blank("f32"), blank("i32")])
    takes_b = better(b, a)
    takes_b[3:], takes_b[:, 20:] = True, True
    assert_corner(values, np.where(takes_b, b, a)[:ROWS, :COLS])
    assert_corner(indices, np.where(takes_b, b_index, a_index)[:ROWS, :COLS])
