"""Inputs and comparisons for the tests of vector arithmetic."""

import ml_dtypes
import numpy as np
from harness import DTYPES, Tile, run

SHAPE = 32, 32
ROWS, COLS = VALID = 5, 27
BY_COLUMN = "blayout=col_major"


def sample(dtype, seed, shape=SHAPE, edges=True):
    """Random elements. With edges, the type's special values fill about a third of the places."""
    rng, kind = np.random.default_rng(seed), DTYPES[dtype]
    if "i" in dtype:
        limits = np.iinfo(kind)
        data = rng.integers(max(limits.min, -99), 100, shape).astype(kind)
        special = [0, 1, max(limits.min, -1), limits.min, limits.max]
    else:
        limits = ml_dtypes.finfo(kind)
        data = (4 * rng.standard_normal(shape)).astype(kind)
        special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
    if edges:
        places = rng.random(shape) < 1 / 3
        data[places] = rng.choice(np.array(special, kind), places.sum())
    return data


def exact(array):
    """As Python integers or doubles, in which a reference is computed."""
    return array.astype(object if array.dtype.kind in "iu" else np.float64)


def execute(op, ins, outs, arch="a5", attributes="", inside="", check=True):
    """Runs one op on tiles and `(value, type)` scalars, and returns its outputs' whole tiles.

    `check` is off for the forms that have a meaning but that the vendor's library lacks.
    """
    tiles, lines, groups = {}, [], []
    for prefix, operands in (("in", ins), ("out", outs)):
        names, types = [], []
        for position, operand in enumerate(operands):
            name = f"{prefix}{position}"
            names.append(f"%{name}")
            if isinstance(operand, tuple):
                lines.append(f"%{name} = arith.constant {operand[0]} : {operand[1]}")
                types.append(operand[1])
            else:
                tiles[name] = operand
                types.append(f"!{name}")
        groups.append(f"{', '.join(names)} {inside if prefix == 'in' else ''} : {', '.join(types)}")
    lines.append(f"pto.{op} ins({groups[0]}) outs({groups[1]}) {attributes}")
    results = run("\n".join(lines), arch, check, **tiles)
    return [results[f"out{position}"] for position in range(len(outs))]


def blank(dtype, valid=VALID, shape=SHAPE, extra=""):
    """A destination, filled so that a stray write shows."""
    return Tile(np.full(shape, 77, DTYPES[dtype]), valid, extra)


def assert_corner(got, expected, ulps=0):
    """`got` began as `blank`, and now has `expected`, rounded or wrapped, at its top left."""
    whole = np.full_like(got, 77)
    corner = tuple(map(slice, expected.shape))
    if got.dtype.kind in "iu":
        whole[corner] = (expected.astype(object) % 2**32).astype(np.int64)
        np.testing.assert_array_equal(got, whole)
        return
    with np.errstate(all="ignore"):
        whole[corner] = expected
        limits = ml_dtypes.finfo(got.dtype)
        tolerance = ulps * float(limits.eps), ulps * float(limits.smallest_subnormal)
        np.testing.assert_allclose(exact(got), exact(whole), *tolerance)
