"""The memory of a program, and the runtime's views of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import mul
from typing import NamedTuple, Self

import numpy as np

from ptoc.diagnostics import ExecutionError, KernelFault, Location
from ptoc.dialects.pto.dtypes import DType
from ptoc.interp.machine.values import NUMPY_TYPES, Array

Sizes = tuple[int, ...]

_ALIGNMENT = 1024
_SLAB_BYTES = 64 << 20
_SLAB_TENSORS = 64
_UINT32 = 1 << 32


@dataclass(eq=False)
class Slab:
    """Host memory. Tasks can run in lock step only if their tensors lie in the same slabs."""

    data: Array
    used: int = 0

    @cached_property
    def doubt(self) -> Array:
        """The bits of `data` that would differ if what holds no value had held poison."""
        return np.zeros(len(self.data), np.uint8)


@dataclass(eq=False)
class Storage:
    name: str
    slab: Slab
    span: slice
    shape: Sizes
    dtype: DType
    location: Location | None
    is_created: bool
    """Whether the program made it, and was not given it."""

    @property
    def data(self) -> Array:
        return self.slab.data[self.span]

    def element(self, byte: int) -> str:
        """Such as `x[3, 0]`, given a byte of the slab."""
        offset = (byte - self.span.start) // self.dtype.size
        axes = zip(self.shape, _dense(self.shape), strict=True)
        index = (offset // stride % size for size, stride in axes)
        return f"{self.name}[{', '.join(map(str, index))}]"


class ChipTensor(NamedTuple):
    """Counted in elements."""

    storage: Storage
    offset: int
    shape: Sizes
    strides: Sizes
    is_tracked: bool = True
    """The runtime tracks every view, even of a tensor that it does not track."""

    @classmethod
    def of(cls, storage: Storage, is_tracked: bool = True) -> Self:
        return cls(storage, 0, storage.shape, _dense(storage.shape), is_tracked)

    @property
    def end(self) -> int:
        """Just past its last element."""
        reach = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        return self.offset + (reach + 1 if all(self.shape) else 0)

    def dim(self, axis: int) -> int:
        return self.shape[axis]

    def slice(self, shape: Sizes, corner: Sizes, dropped: Sequence[int] = ()) -> "ChipTensor":
        """As in PyPTO's C++, what lies outside is cut off."""
        corner = tuple(start % _UINT32 for start in corner)
        room = (max(limit - start, 0) for limit, start in zip(self.shape, corner, strict=True))
        shape = tuple(min(size % _UINT32, most) for size, most in zip(shape, room, strict=True))
        offset = self.offset + (sum(map(mul, corner, self.strides)) if all(shape) else 0)
        axes = [axis for axis in range(len(shape)) if axis not in dropped]
        kept = [shape[axis] for axis in axes]
        if all(kept) and not all(shape):
            kept[0] = 0
        return ChipTensor(self.storage, offset, tuple(kept), tuple(self.strides[a] for a in axes))

    def reshape(self, shape: Sizes) -> "ChipTensor":
        size = math.prod(self.shape)
        steps = zip(self.shape, self.strides, _dense(self.shape), strict=True)
        if size and any(count > 1 and step != dense for count, step, dense in steps):
            raise ExecutionError(None, f"this view of {self.name} has gaps, and cannot be reshaped")
        if math.prod(shape) != size:
            shapes = f"{list(self.shape)} to {list(shape)}"
            raise ExecutionError(None, f"{self.name} cannot be reshaped from {shapes}")
        return ChipTensor(self.storage, self.offset, shape, _dense(shape))

    def transpose(self, first: int, second: int) -> "ChipTensor":
        shape, strides = list(self.shape), list(self.strides)
        for each in shape, strides:
            each[first], each[second] = each[second], each[first]
        return ChipTensor(self.storage, self.offset, tuple(shape), tuple(strides))

    def byte(self, index: Sizes) -> int:
        """Where an element is in the slab."""
        if not all(0 <= at < size for at, size in zip(index, self.shape, strict=True)):
            message = f"{list(index)} is outside {self.name}, whose shape is {list(self.shape)}"
            raise KernelFault("bounds", None, message)
        offset = self.offset + sum(map(mul, index, self.strides))
        return self.storage.span.start + offset * self.storage.dtype.size

    @property
    def name(self) -> str:
        return self.storage.name


def _dense(shape: Sizes) -> Sizes:
    return tuple(accumulate(shape[:0:-1], mul, initial=1))[::-1][: len(shape)]


def elements(data: Array, dtype: DType) -> Array:
    return data.view(NUMPY_TYPES[dtype])


class Heap:
    """Gives the tensors that one statement creates a slab to share, which goes when they all do."""

    def __init__(self) -> None:
        self._open = dict[object, Slab]()

    def take(self, site: object, size: int, expected: int) -> tuple[Slab, slice]:
        """Zeroed bytes, for a statement that may ask for as many `expected` times."""
        pitch = -(-size // _ALIGNMENT) * _ALIGNMENT
        slab = self._open.pop(site, None)
        if slab is None or slab.used + pitch > len(slab.data):
            count = max(min(expected, _SLAB_TENSORS, _SLAB_BYTES // max(pitch, 1)), 1)
            try:
                slab = Slab(np.zeros(pitch * count, np.uint8))
            except (MemoryError, ValueError):
                raise ExecutionError(None, f"there is no room for {size:,} bytes") from None
        start, slab.used = slab.used, slab.used + pitch
        if slab.used < len(slab.data):
            self._open[site] = slab
        return slab, slice(start, start + size)
