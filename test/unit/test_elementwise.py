import numpy as np
from harness import Tile, run


def test_add_changes_only_the_valid_region():
    a, b, c = np.random.default_rng(0).standard_normal((3, 8, 16), np.float32)
    tiles = {name: Tile(data, valid=(5, 9)) for name, data in zip("abc", (a, b, c), strict=True)}
    got = run("pto.tadd ins(%a, %b : !a, !b) outs(%c : !c)", **tiles)["c"]
    c[:5, :9] = (a + b)[:5, :9]
    np.testing.assert_array_equal(got, c)
