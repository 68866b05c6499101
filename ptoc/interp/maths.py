"""The arithmetic of the vector unit, where a NumPy ufunc does not already provide it.

Each formula is called like a ufunc, with its inputs and `out=`, which may be one of the inputs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ptoc.interp.steps import Action
from ptoc.interp.values import Array

Formula = Callable[..., Any]


def is_integer(array: Array) -> bool:
    return array.dtype.kind in "iu"


def widened(array: Array) -> Array:
    """f16 and bf16 as f32, so that a chain of steps rounds to 16 bits only once."""
    return array if is_integer(array) else array.astype(np.float32, copy=False)


def apply(formula: Formula, *inputs: Array, out: Array) -> Action:
    return partial(formula, *inputs, out=out)


def divide(a: Array, b: Array, out: Array) -> None:
    if is_integer(out):
        np.floor_divide(a - np.fmod(a, b), b, out=out)
    else:
        np.divide(a, b, out=out)


def power(base: Array, exponent: Array, out: Array) -> None:
    if not is_integer(out):
        out[...] = np.power(base, exponent, dtype=np.float64)
        return
    # A negative power rounds to zero, unless the base is 1 or -1.
    negative = exponent < 0
    powers = np.power(base, np.where(negative, exponent & 1, exponent))
    out[...] = np.where(negative & (np.abs(base) != 1), 0, powers)


def rsqrt(a: Array, out: Array) -> None:
    np.reciprocal(np.sqrt(widened(a)), out=out)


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
    np.exp(np.subtract(a, b, out=out), out=out)
