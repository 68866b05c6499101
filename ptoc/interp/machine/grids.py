"""Where the elements of a rectangle lie in memory, and whether one rectangle is part of another."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ptoc.interp.machine.values import Array


class GridAxis(NamedTuple):
    """Some consecutive rows of a tile, or columns."""

    first: int
    length: int
    box: int
    between_boxes: int
    within_box: int

    def offset(self, index: int) -> int:
        boxes, rest = divmod(self.first + index, self.box)
        return boxes * self.between_boxes + rest * self.within_box

    def offsets(self) -> Array:
        boxes, rest = np.divmod(np.arange(self.first, self.first + self.length), self.box)
        return boxes * self.between_boxes + rest * self.within_box


class Grid(NamedTuple):
    """An element lies at the sum of the address, its row's offset and its column's."""

    address: int
    size: int
    rows: GridAxis
    cols: GridAxis

    @property
    def span(self) -> range:
        """From its first byte to its last."""
        rows, cols = self.rows, self.cols
        if not (rows.length and cols.length):
            return range(0)
        last = rows.offset(rows.length - 1) + cols.offset(cols.length - 1)
        return range(
            self.address + rows.offset(0) + cols.offset(0), self.address + last + self.size
        )

    @property
    def is_dense(self) -> bool:
        return len(self.span) == self.rows.length * self.cols.length * self.size


class Place(NamedTuple):
    rows: slice
    cols: slice
    is_transposed: bool = False

    def of(self, whole: Array) -> Array:
        part = whole[:, self.rows, self.cols]
        return part.swapaxes(1, 2) if self.is_transposed else part


WHOLE = Place(slice(None), slice(None))


def place_in(whole: Grid, part: Grid) -> Place | None:
    """Which elements of the whole are those of the part, if all of them are."""
    if whole == part:
        return WHOLE
    if whole.size != part.size:
        return None
    return _place(whole.rows, whole.cols, part.rows, part.cols, part.span.start - whole.address)


@lru_cache(maxsize=1 << 12)
def _place(
    rows: GridAxis, cols: GridAxis, down: GridAxis, across: GridAxis, start: int
) -> Place | None:
    tops, lefts = rows.offsets(), cols.offsets()
    nearest = lefts.searchsorted(start - tops).clip(max=cols.length - 1)
    for top in np.flatnonzero(tops + lefts[nearest] == start).tolist():
        left = int(nearest[top])
        for is_transposed, (first, second) in enumerate([(down, across), (across, down)]):
            found = slice(top, top + first.length), slice(left, left + second.length)
            if _step_alike(tops[found[0]], first) and _step_alike(lefts[found[1]], second):
                return Place(*found, bool(is_transposed))
    return None


def _step_alike(offsets: Array, axis: GridAxis) -> bool:
    return np.array_equal(offsets - offsets[0], axis.offsets() - axis.offset(0))
