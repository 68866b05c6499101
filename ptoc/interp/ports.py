"""Reading and writing memory that is not one plain NumPy view."""

from dataclasses import dataclass
from typing import Protocol

from ptoc.interp.values import Array


class Port(Protocol):
    """Some elements of memory, as an array whose first axis is the core."""

    def get(self) -> Array:
        """A view where the layout allows one, else a copy."""
        ...

    def set(self, values: Array) -> None: ...


@dataclass(slots=True)
class ViewPort:
    view: Array

    def get(self) -> Array:
        return self.view

    def set(self, values: Array) -> None:
        self.view[...] = values


@dataclass(slots=True)
class ScatteredPort:
    """Windows of GM whose offsets follow no pattern from core to core."""

    windows: Array
    """The window that starts at each byte."""
    starts: Array

    def get(self) -> Array:
        return self.windows[self.starts]

    def set(self, values: Array) -> None:
        self.windows[self.starts] = values


@dataclass(slots=True)
class BoxedPort:
    """A rectangle within some whole boxes."""

    boxes: Array
    """Indexed by core, box down, row in the box, box across and column in the box."""
    rows: slice
    cols: slice

    def _unboxed(self) -> Array:
        cores, down, height, across, width = self.boxes.shape
        return self.boxes.reshape(cores, down * height, across * width)

    def get(self) -> Array:
        return self._unboxed()[:, self.rows, self.cols]

    def set(self, values: Array) -> None:
        cores, down, height, across, width = self.boxes.shape
        if values.shape != (cores, down * height, across * width):
            whole = self._unboxed()
            whole[:, self.rows, self.cols] = values
            values = whole
        self.boxes[...] = values.reshape(self.boxes.shape)
