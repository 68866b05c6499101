"""What SSA values hold while a batch of cores runs in lock step.

An integer is a Python `int` if the cores agree on it, and an int64 array with one entry for each
core if not. A float is always an array of its own type, with one entry or one for each core.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.types import TileBufType

Array = NDArray[Any]
Integer = int | Array

make_tuple: Callable[[type, tuple[Any, ...]], Any] = vars(tuple)["__new__"]
"""Makes a named tuple from all its fields, in a third of the time that its constructor takes."""


class _NumpyTypes(Mapping[DType, np.dtype[Any]]):
    """Loads ml_dtypes only when asked: it takes longer to import than most kernels to run."""

    def __init__(self) -> None:
        self._keys = tuple(dtype for dtype in DType if dtype.is_covered)
        self._types: dict[DType, np.dtype[Any]] = {
            dtype: np.dtype(dtype.numpy_name)
            for dtype in self._keys
            if hasattr(np, dtype.numpy_name)
        }

    def __getitem__(self, dtype: DType) -> np.dtype[Any]:
        if (known := self._types.get(dtype)) is not None:
            return known
        if dtype not in self._keys:
            raise KeyError(dtype)
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, dtype.numpy_name))

    def __iter__(self) -> Iterator[DType]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


NUMPY_TYPES = _NumpyTypes()


class Diverged(Exception):
    """The cores disagree on a value that must be one. Raised before the op has any effect."""

    def __init__(self, labels: Array) -> None:
        self.labels = labels


def uniform(value: Integer) -> int:
    """The value on which all cores agree. Otherwise the batch splits, and the op starts again."""
    if isinstance(value, int):
        return value
    if isinstance(agreed := simplest(value), int):
        return int(agreed)
    raise Diverged(value)


def simplest(value: Array) -> Integer:
    """One `int` if the cores agree, which makes all that follows from it quicker."""
    values: list[int] = value.tolist()
    return values[0] if values.count(values[0]) == len(values) else value


def extremes(value: Integer) -> tuple[int, int]:
    """The least and the greatest that any core holds."""
    if isinstance(value, int):
        return value, value
    values: list[int] = value.tolist()
    values.sort()  # They are usually in order already, and then this beats `min` and `max`.
    return values[0], values[-1]


class PlannedBuffer(NamedTuple):
    """A tile that the compiler placed, or one slot of it."""

    number: int
    address: int
    size: int


@dataclass(frozen=True, eq=False, slots=True)
class TileDescriptor:
    """Compared by identity: the op that makes a tile returns the same object for the same tile."""

    type: TileBufType
    address: int
    valid: tuple[int, int]
    layout: TileBufType
    """The type that gives the strides: the parent's, for a subview."""
    origin: SSAValue
    """The value that names the tile in reports."""
    buffer: PlannedBuffer | None = None
    """What it is part of. None if it shares whatever is at its address."""
    room: tuple[int, int] | None = None
    """The rows and columns that lie within its parent, if it is a subview that overhangs."""

    @property
    def span(self) -> int:
        """Bytes from its first element to the end of its last, valid or not."""
        rows, cols = self.room or self.type.shape
        end = self.layout.offset(rows - 1, cols - 1) + self.type.dtype.size
        return end * bool(rows and cols) if self.room else max(end, self.type.size)


@dataclass(frozen=True, eq=False, slots=True)
class HostArray:
    """One of the caller's arrays."""

    name: str
    bytes: Array
    address: int
    """On the host. Two arguments may share memory."""
    size: int
    """More than `bytes` has if the array was not given, and this only stands in for it."""


NO_ARRAY = HostArray("", np.zeros(0, np.uint8), 0, 0)


class Pointer(NamedTuple):
    buffer: HostArray
    offset: Integer
    """In bytes."""


class View(NamedTuple):
    """A tensor view, or a window of one."""

    buffer: HostArray
    offset: Integer
    """In bytes."""
    shape: tuple[Integer, ...]
    strides: tuple[Integer, ...]
    """In elements."""
    parent: "View | None" = None
    corner: tuple[Integer, ...] = ()
    """Where the window starts in its parent."""


def for_cores(registers: list[Any], cores: Array) -> list[Any]:
    """The registers of some of the cores of a batch. Those that shared an array still do."""
    parts = dict[int, Any]()

    def part_of(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            array = cast(Array, value)
            if id(array) not in parts:
                part = array[cores] if len(array) > 1 else array.copy()
                is_integer = part.ndim == 1 and part.dtype == np.int64
                parts[id(array)] = simplest(part) if is_integer else part
            return parts[id(array)]
        if isinstance(value, Pointer | View):
            return value._make(map(part_of, value))
        return tuple(map(part_of, cast(tuple[Any, ...], value))) if type(value) is tuple else value

    return [*map(part_of, registers)]
