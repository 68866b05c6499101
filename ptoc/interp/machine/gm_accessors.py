"""Accessors of GM. One can be moved, so that a transfer in a loop is bound only once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ptoc.diagnostics import ArgumentError, KernelFault
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.axes import user_axis
from ptoc.dialects.pto.ops.views import PartitionViewOp
from ptoc.dialects.pto.types import show_shape
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.accessors import ScatteredAccessor
from ptoc.interp.machine.values import (
    NO_ARRAY,
    Array,
    HostArray,
    Integer,
    View,
    extremes,
    make_tuple,
    uniform,
)


def _spacing(offset: Array) -> tuple[int, int, int | None]:
    """The lowest offset, the highest, and the step from core to core if there is only one."""
    starts: list[int] = offset.tolist()
    first, last = starts[0], starts[-1]
    pitch = (last - first) // max(len(starts) - 1, 1)
    if starts == ([*range(first, last + pitch, pitch)] if pitch else [first] * len(starts)):
        return min(first, last), max(first, last), pitch
    return min(starts), max(starts), None


def _fits(start: Integer, size: int, limit: Integer) -> bool:
    lowest, highest = extremes(start)
    excess = highest - limit if isinstance(limit, int) else extremes(start - limit)[1]
    return lowest >= 0 and excess + size <= 0


def _spans_planes(view: View, corner: Sequence[Integer], shape: Sequence[int]) -> bool:
    """Whether a window's rows are those of several whole planes, as PyPTO flattens a tile."""
    count = shape[-2]
    for axis in range(len(shape) - 2, 0, -1):
        limit, outer, step = map(uniform, (view.shape[axis], *view.strides[axis - 1 : axis + 1]))
        is_whole = limit > 0 and not count % limit and extremes(corner[axis]) == (0, 0)
        if not is_whole or shape[axis - 1] != 1 or outer != limit * step:
            break
        if _fits(corner[axis - 1], count := count // limit, view.shape[axis - 1]):
            return True
    return False


class WindowAccessor(ScatteredAccessor):
    """Where the cores' offsets are evenly spaced, `windows` is theirs alone, and in order."""

    def __init__(
        self, op: Operation, cores: int, dtype: np.dtype[Any], access: Access, *registers: int
    ) -> None:
        """Takes all but the place from the access. The registers hold the place."""
        self._registers = registers
        self._shape = access.shape
        self._op = op
        self._dtype = dtype
        self._access = access
        self._cores = np.arange(cores)
        self.array = NO_ARRAY
        self.is_pinned = False
        """Whether its contents have been asked for, and so a view of this place may be held."""
        if min(access.shape, default=1) < 0:
            raise self._fault(f"is given a window of shape {show_shape(access.shape)}")
        reaches = [(n - 1) * stride for n, stride in zip(access.shape, access.strides, strict=True)]
        self._below = sum(reach for reach in reaches if reach < 0)
        self._above = sum(reach for reach in reaches if reach > 0) + access.size

    def get(self) -> Array:
        self.is_pinned = True
        return self.windows if self.starts is self._cores else super().get()

    def set(self, values: Array) -> None:
        self.windows[... if self.starts is self._cores else self.starts] = values

    @property
    def is_even(self) -> bool:
        """Whether `windows` has just those of the cores."""
        return self.starts is self._cores

    def are_apart(self) -> bool:
        """True only if no byte is in the windows twice."""
        shape, strides, reach = self.windows.shape, self.windows.strides, self.windows.itemsize
        axes = [(abs(stride), n) for stride, n in zip(strides, shape, strict=True) if n > 1]
        for stride, count in sorted(axes[not self.is_even :]):
            if stride < reach:
                return False
            reach += stride * (count - 1)
        return self.is_even or np.diff(np.sort(self.starts)).min() >= reach

    def match(self, tile: Array) -> Array:
        """The tile, which has the window's shape, in a type that copies straight to and from it.

        Rows that are whole on both sides become opaque elements, which NumPy copies faster.
        """
        if tile.strides[-1] == self.windows.strides[-1] == tile.itemsize:
            self._dtype = np.dtype((np.void, tile.shape[-1] * tile.itemsize))
            self._shape = *self._shape[:-1], 1
            self.windows = self.windows.view(self._dtype)
        return tile.view(self._dtype)

    def move(self, r: Sequence[Any]) -> Access:
        """Takes the corner of its view, which must lie within the views that it was cut from."""
        view: View = r[self._registers[0]]
        corner, parent, shape = view.corner, view.parent, self._access.shape
        while parent is not None:
            for axis, start in enumerate(corner):
                limit = parent.shape[axis]
                if type(start) is int and type(limit) is int:
                    fits = 0 <= start <= limit - shape[axis]
                else:
                    fits = _fits(start, shape[axis], limit)
                if not fits and not (
                    axis == len(shape) - 2 and _spans_planes(parent, corner, shape)
                ):
                    raise self._outside(view.buffer, axis, uniform(start), uniform(limit))
            if parent.corner:
                corner = tuple(a + b for a, b in zip(corner, parent.corner, strict=True))
            parent = parent.parent
        return self._place(view.buffer, view.offset)

    def leave(self) -> Access:
        """Lets go of the caller's array, until it is next moved."""
        self.array, self.windows = NO_ARRAY, NO_ARRAY.bytes
        return self._access

    def _place(self, buffer: HostArray, offset: Integer) -> Access:
        operand, writes, _, _, shape, strides = self._access[:6]
        lowest, highest, pitch = (
            (offset, offset, 0) if isinstance(offset, int) else _spacing(offset)
        )
        first = highest if pitch and pitch < 0 else lowest
        data, count, self.starts, self.array = buffer.bytes, len(self._cores), self._cores, buffer
        if lowest + self._below < 0 or highest + self._above > buffer.size:
            raise self._beyond(buffer, uniform(offset))
        if writes and not data.flags.writeable:
            message = f"{self._op.name} writes {buffer.name}, but that array is read-only"
            raise ArgumentError(location_of(self._op), message, help="pass a copy")
        if buffer.size > len(data):
            data = np.zeros(self._dtype.itemsize, np.uint8)
            first, pitch, strides = 0, 0, (0,) * len(strides)
        if pitch is None:
            count, pitch, self.starts = highest - lowest + 1, 1, np.asarray(offset - lowest)
        try:
            self.windows = np.ndarray(
                (count, *self._shape), self._dtype, data, first, (pitch, *strides)
            )
        except (ValueError, OverflowError):
            message = f"is given a {show_shape(shape)} window whose size or strides are too large"
            raise self._fault(message) from None
        return make_tuple(Access, (operand, writes, buffer, offset) + self._access[4:])  # noqa: RUF005

    def _outside(self, array: HostArray, axis: int, start: int, limit: int) -> KernelFault:
        window = tensor = self._access.operand
        assert window is not None and tensor is not None
        while isinstance(tensor.owner, PartitionViewOp):
            tensor = tensor.owner.source
        shown = user_axis(tensor.owner, axis) if isinstance(tensor.owner, Operation) else axis
        reach = f"reaches {start}..{start + self._access.shape[axis]} on axis {shown}"
        excess = f"but the view has {limit} there"
        if (name := name_of(window)).startswith("%"):
            return self._fault(f"{reach} through {name}, {excess} (in {array.name})")
        return self._fault(f"{reach} of {array.name}, {excess}")

    def _beyond(self, buffer: HostArray, offset: int) -> KernelFault:
        size = self._access.size
        return self._fault(
            f"{'writes' if self._access.writes else 'reads'} elements "
            f"{(offset + self._below) // size}..{(offset + self._above) // size} "
            f"of {buffer.name}, but the array has {buffer.size // size}"
        )

    def _fault(self, message: str) -> KernelFault:
        return KernelFault("bounds", location_of(self._op), f"{self._op.name} {message}")


class ElementAccessor(WindowAccessor):
    """The place is a pointer and an index."""

    def move(self, r: Sequence[Any]) -> Access:
        pointer, index = self._registers
        buffer, offset = r[pointer]
        return self._place(buffer, offset + r[index] * self._access.size)
