"""Floats of 8 and 4 bits. ml_dtypes converts those that it has as bytes, and tables the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ptoc.dialects.pto.dtypes import DType
from ptoc.interp.machine.accessors import Accessor
from ptoc.interp.machine.values import NUMPY_TYPES, Array

Rounding = Callable[[Array], Array]
"""Rounds to whole numbers."""

_HIF8_NAN = 0x80


def _hif8(code: int) -> float:
    """After the sign, a prefix says how many of the other bits are the exponent's."""
    if code < 0b1000:
        return 2.0 ** (code - 23) if code else 0
    width = (code >> 5) + 1 if code >> 5 else code >> 4
    kept = min(3, 5 - width)
    field, exponent = code >> kept & (1 << width) - 1, 0
    if width:
        top = 1 << width - 1  # This bit is stored as the sign, and is always set in the size.
        exponent = -field if field & top else field | top
    return 2.0**exponent * (1 + code % (1 << kept) / (1 << kept))


@cache
def _magnitudes(dtype: DType) -> Array:
    """The value of each code without a sign. That of hif8's infinity is the next in its series."""
    if dtype is DType.HIF8:
        return np.array([*map(_hif8, range(_HIF8_NAN))])
    return np.arange(8) / 4 if dtype is DType.F4E1M2X2 else np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])


@cache
def _values(dtype: DType) -> Array:
    if dtype is not DType.HIF8 and not dtype.is_packed:
        return np.arange(256, dtype=np.uint8).view(NUMPY_TYPES[dtype]).astype(np.float32)
    values = np.concatenate([_magnitudes(dtype), -_magnitudes(dtype)], dtype=np.float32)
    if dtype is DType.HIF8:
        values[np.abs(values) == values.max()] *= np.inf
        values[_HIF8_NAN] = np.nan
    return values


def largest(dtype: DType) -> float:
    return float(np.nan_to_num(_values(dtype), posinf=0).max())


def decode(codes: Array, dtype: DType) -> Array:
    """As f32, which holds them all exactly. Each element is one code, of 4 bits or 8."""
    return _values(dtype).take(codes.view(np.uint8), mode="wrap")


def encode(values: Array, dtype: DType, rounding: Rounding, saturates: bool = True) -> Array:
    """One code for each f32. e4m3 and e5m2 always round to even, and 4 bits always saturate."""
    if saturates:
        values = values.clip(-(limit := largest(dtype)), limit)
    if dtype is not DType.HIF8 and not dtype.is_packed:
        return values.astype(NUMPY_TYPES[dtype]).view(np.uint8)
    magnitudes, is_nan = _magnitudes(dtype), np.isnan(values)
    codes = magnitudes.argsort().astype(np.uint8)
    # A value's place among the magnitudes has a fraction, and is rounded as the value should be.
    places = np.interp(np.where(is_nan, 0, np.abs(values)), magnitudes[codes], range(len(codes)))
    found = codes[np.abs(rounding(np.copysign(places, values))).astype(np.intp)]
    signed = found + np.signbit(values) * np.uint8(len(codes))
    if dtype.is_packed:
        return np.where(is_nan, found, signed)
    return np.where(is_nan, np.uint8(_HIF8_NAN), np.where(found, signed, found))


def unpack(pairs: Array, axis: int) -> Array:
    """4-bit codes, one to an element."""
    shape = [*pairs.shape]
    shape[axis] *= 2
    return np.stack([pairs & 0xF, pairs >> 4], axis % pairs.ndim + 1).reshape(shape)


def pack(codes: Array, axis: int) -> Array:
    lines = codes.swapaxes(axis, -1)
    pairs, high = lines[..., ::2].copy(), lines[..., 1::2]
    pairs[..., : high.shape[-1]] |= high << 4
    return pairs.swapaxes(axis, -1)


@dataclass(slots=True)
class PackedAccessor:
    """Gives and takes 4-bit codes, one to an element, where memory has two to a byte."""

    pairs: Accessor
    axis: int
    count: int
    """Of codes along that axis."""

    def get(self) -> Array:
        return unpack(self.pairs.get(), self.axis).take(range(self.count), self.axis)

    def set(self, values: Array) -> None:
        self.pairs.set(pack(values, self.axis))
