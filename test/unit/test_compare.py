import operator

import numpy as np
import pytest
from harness import Tile
from vector_data import COLS, ROWS, VALID, assert_corner, blank, exact, execute, sample

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def packed(bits):
    """Bit j % 8 of byte j // 8, built the slow way."""
    mask = np.zeros((len(bits), -(-bits.shape[1] // 8)), np.int64)
    for row, col in np.argwhere(bits):
        mask[row, col // 8] |= 1 << (col % 8)
    return mask


@pytest.mark.parametrize("dtype", ["ui16", "f16", "f32"])
@pytest.mark.parametrize("mode", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_comparisons_pack_a_bit_for_each_element(mode, dtype):
    tiles = [Tile(sample(dtype, seed), VALID) for seed in range(2)]
    a, b = (exact(tile.data[:ROWS, :COLS]) for tile in tiles)
    one = (1, "i16") if "i" in dtype else (1.0, dtype)
    inside, relation = f"{{cmpMode = #pto<cmp {mode}>}}", getattr(operator, mode)
    for op, operand, value in (("tcmp", tiles[1], b), ("tcmps", one, 1)):
        (got,) = execute(op, [tiles[0], operand], [blank("ui8", (ROWS, 4))], inside=inside)
        assert_corner(got, packed(relation(a, value)))


def test_the_default_mode_is_equality_and_the_rest_of_a_wide_mask_is_zero():
    tile = Tile(sample("i32", 0), VALID)
    (got,) = execute("tcmps", [tile, (0, "i32")], [blank("i8", (ROWS, 9))], "a3")
    assert_corner(got, np.pad(packed(tile.data[:ROWS, :COLS] == 0), ((0, 0), (0, 5))))


@pytest.mark.parametrize("dtype", ["i16", "bf16", "f32"])
def test_selection_follows_the_mask(dtype):
    bits = np.random.default_rng(0).random((32, 256)) < 0.5
    mask = Tile(packed(bits).astype(np.uint8), (ROWS, 4))
    tiles = [Tile(sample(dtype, seed), VALID) for seed in range(2)]
    a, b = (exact(tile.data[:ROWS, :COLS]) for tile in tiles)
    three = (3 if "i" in dtype else 3.0, dtype)
    for op, operand, value in (("tsel", tiles[1], b), ("tsels", three, 3)):
        (got,) = execute(
            op, [mask, tiles[0], operand], [blank(dtype)], "a3" if dtype == "bf16" else "a5"
        )
        assert_corner(got, np.where(bits[:ROWS, :COLS], a, value))
