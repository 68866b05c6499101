"""The arithmetic of the vector unit, where a NumPy ufunc does not already provide it.

Each formula is called like a ufunc, with its inputs and `out=`, which may be one of the inputs.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from ptoc.interp.machine.host import in_slices
from ptoc.interp.machine.values import Array

Formula = Callable[..., Any]


def is_integer(array: Array) -> bool:
    return array.dtype.kind in "iu"


def _every(dtype: np.dtype[Any]) -> Array:
    """Each value of a 16-bit type, indexed by its bits."""
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


@cache
def _half_as_single() -> Array:
    return _every(np.dtype(np.float16)).astype(np.float32)


@cache
def _table(formula: Formula, dtype: np.dtype[Any]) -> Array:
    values = _every(dtype).astype(np.float64)
    formula(values, out=values)
    return values.astype(dtype)


def _look_up(table: Array, array: Array) -> Array:
    return table.take(array.view(np.uint16), mode="wrap")  # No index wraps: this skips a check.


def widened(array: Array) -> Array:
    """f16 and bf16 as f32, so that a chain of steps rounds to 16 bits only once."""
    if array.dtype == np.float16:
        return _look_up(_half_as_single(), array)
    return array if is_integer(array) else array.astype(np.float32, copy=False)


def tabulated(formula: Formula) -> Formula:
    """A function of one float, whose 16-bit results are looked up, and so correctly rounded."""

    def evaluate(a: Array, out: Array) -> None:
        if a.itemsize == 2:
            out[...] = _look_up(_table(formula, a.dtype), a)
        else:
            formula(a, out=out)

    return evaluate


def _through_f32(formula: Formula, a: Array, b: Array, out: Array) -> None:
    """NumPy's own f16 loops also round an f32 result, but take longer to widen the inputs."""
    out[...] = formula(widened(a), widened(b))


def _by_keyword(formula: Formula, a: Array, b: Array, out: Array) -> None:
    formula(a, b, out=out)


def for_type(formula: Formula, dtype: np.dtype[Any]) -> Formula:
    """The quickest way to its results. It takes `out` with no keyword, which slows a small op."""
    if dtype == np.float16 and isinstance(formula, np.ufunc) and formula.nin == 2:
        return partial(in_slices, partial(_through_f32, formula))
    if formula in (np.maximum, np.minimum):
        return partial(_by_keyword, formula)
    allocates = not isinstance(formula, np.ufunc) and (dtype != np.float32 or formula not in _LEAN)
    return partial(in_slices, formula) if allocates else formula


def divide(a: Array, b: Array, out: Array) -> None:
    if is_integer(out):
        np.floor_divide(a - np.fmod(a, b), b, out=out)
    else:
        np.divide(a, b, out=out)


def multiply_by_reciprocal(a: Array, scalar: Array, out: Array) -> None:
    np.multiply(a, np.reciprocal(scalar.astype(np.float32)).astype(out.dtype), out=out)


def subtract_as_f32(a: Array, scalar: Array, out: Array) -> None:
    negated = -scalar.astype(np.float32).astype(np.int64)
    np.add(a, np.minimum(negated, np.iinfo(np.int32).max).astype(out.dtype), out=out)


def power(base: Array, exponent: Array, out: Array) -> None:
    if not is_integer(out):
        out[...] = np.power(base, exponent, dtype=np.float64)
        return
    # A negative power rounds to zero, unless the base is 1 or -1.
    negative = exponent < 0
    powers = np.power(base, np.where(negative, exponent & 1, exponent))
    out[...] = np.where(negative & (np.abs(base) != 1), 0, powers)


exp, log, sqrt, recip = map(tabulated, (np.exp, np.log, np.sqrt, np.reciprocal))


@tabulated
def rsqrt(a: Array, out: Array) -> None:
    np.reciprocal(np.sqrt(a, out=out), out=out)


def relu(a: Array, out: Array) -> None:
    np.maximum(a, a.dtype.type(0), out=out)


def leaky_relu(a: Array, slope: Array, out: Array) -> None:
    out[...] = np.where(a > 0, a, a * slope)


def add_relu(a: Array, b: Array, out: Array) -> None:
    relu(np.add(a, b, out=out), out)


def add_then_add(a: Array, b: Array, c: Array, out: Array) -> None:
    np.add(widened(a) + widened(b), widened(c), out=out)


def subtract_then_add(a: Array, b: Array, c: Array, out: Array) -> None:
    np.add(widened(a) - widened(b), widened(c), out=out)


def multiply_then_add(a: Array, b: Array, c: Array, out: Array) -> None:
    np.add(widened(a) * widened(b), widened(c), out=out)


def exp_of_difference(a: Array, b: Array, out: Array) -> None:
    exp(np.subtract(a, b, out=out), out=out)


_LEAN = divide, exp, log, sqrt, recip, rsqrt, relu, add_relu, exp_of_difference
"""On f32, these allocate nothing."""
