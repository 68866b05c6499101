"""Reading and writing memory that is not one plain NumPy view."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ptoc.interp.machine.values import Array


class Accessor(Protocol):
    """Some elements of memory, as an array whose first axis is the core."""

    def get(self) -> Array:
        """A view where the layout allows one, else a copy."""
        ...

    def set(self, values: Array) -> None: ...


@dataclass(slots=True)
class ViewAccessor:
    view: Array

    def get(self) -> Array:
        return self.view

    def set(self, values: Array) -> None:
        self.view[...] = values


@dataclass(slots=True)
class ScatteredAccessor:
    """Windows of GM whose offsets follow no pattern from core to core."""

    windows: Array
    """The window that starts at each byte."""
    starts: Array

    def get(self) -> Array:
        return self.windows[self.starts]

    def set(self, values: Array) -> None:
        self.windows[self.starts] = values


@dataclass(slots=True)
class BoxedAccessor:
    """A rectangle within some whole boxes."""

    boxes: Array
    """Indexed by core, box down, row in the box, box across and column in the box."""
    rows: slice
    cols: slice

    def _unboxed(self) -> Array:
        """A copy of the boxes as a matrix, by rows or by columns as the boxes are."""
        cores, down, height, across, width = self.boxes.shape
        rows, cols, dtype = down * height, across * width, self.boxes.dtype
        if self.boxes.strides[-1] == dtype.itemsize:
            matrix = np.empty((cores, rows, cols), dtype)
        else:
            matrix = np.empty((cores, cols, rows), dtype).swapaxes(1, 2)
        _copy_boxes(matrix.reshape(self.boxes.shape), self.boxes)
        return matrix

    def get(self) -> Array:
        return self._unboxed()[:, self.rows, self.cols]

    def set(self, values: Array) -> None:
        cores, down, height, across, width = self.boxes.shape
        if values.shape != (cores, down * height, across * width):
            whole = self._unboxed()
            whole[:, self.rows, self.cols] = values
            values = whole
        _copy_boxes(self.boxes, values.reshape(self.boxes.shape))


def _copy_boxes(dst: Array, src: Array) -> None:
    """NumPy copies a short line twice as fast if it is one opaque element."""
    if dst.strides[-1] != dst.itemsize:
        dst, src = dst.swapaxes(2, 4), src.swapaxes(2, 4)
    if dst.dtype == src.dtype and dst.strides[-1] == src.strides[-1] == dst.itemsize and dst.size:
        line = f"V{dst.shape[-1] * dst.itemsize}"
        dst, src = dst.view(line), src.view(line)
    dst[...] = src


def each_core(window: Accessor) -> Iterable[Array]:
    """A view of each core's window of GM, for ops that must take the cores in turn."""
    if isinstance(window, ScatteredAccessor):
        return (window.windows[start] for start in window.starts)
    return window.get()
