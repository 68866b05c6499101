"""Sets of bytes, and the exact test of whether two share any."""

import math
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from ptoc.interp.machine.access import Access
from ptoc.interp.machine.values import Array


class Pattern(NamedTuple):
    """`run` consecutive bytes at each point of a grid, whose first point is its lowest."""

    run: int
    counts: tuple[int, ...]
    strides: tuple[int, ...]
    extent: int
    """From the first byte to just past the last."""

    @property
    def size(self) -> int:
        """The bytes of all its runs."""
        return self.run * math.prod(self.counts)

    def offsets(self) -> Array:
        """Where each run starts, in ascending order."""
        offsets = np.zeros(1, np.int64)
        for count, stride in zip(self.counts, self.strides, strict=True):
            offsets = np.add.outer(offsets, np.arange(count) * stride).ravel()
        return np.sort(offsets)


@lru_cache(maxsize=1 << 12)
def pattern_of(shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> tuple[int, Pattern]:
    """The simplest pattern of a strided array, and how far it starts from element zero."""
    axes = [(stride, n) for stride, n in zip(strides, shape, strict=True) if stride and n > 1]
    shift = sum(stride * (count - 1) for stride, count in axes if stride < 0)
    run, grid = size, list[tuple[int, int]]()
    for stride, count in sorted((abs(stride), count) for stride, count in axes):
        if stride <= run:
            run += stride * (count - 1)
        else:
            grid.insert(0, (stride, count))
    extent = run + sum(stride * (count - 1) for stride, count in grid)
    return shift, Pattern(run, tuple(n for _, n in grid), tuple(s for s, _ in grid), extent)


class ByteSet(NamedTuple):
    start: int
    pattern: Pattern

    @classmethod
    def of(cls, access: Access) -> Self:
        """Of an access on chip, which is the same for all cores."""
        shift, pattern = pattern_of(access.shape, access.strides, access.size)
        return cls(int(access.start) + shift, pattern)

    @property
    def end(self) -> int:
        return self.start + self.pattern.extent

    def view(self, cells: Array) -> Array:
        """Its part of an array that has a one-byte entry for each byte."""
        run, counts, strides, _ = self.pattern
        return np.ndarray((*counts, run), cells.dtype, cells, self.start, (*strides, 1))


def shared_bytes(a: ByteSet, b: ByteSet) -> range:
    """From the first byte that both hold to the last. Empty if there is none."""
    hull = range(max(a.start, b.start), min(a.end, b.end))
    if not hull or a == b or not (a.pattern.counts or b.pattern.counts):
        return hull
    shared = _interleaved(a.pattern, b.pattern, b.start - a.start)
    return range(a.start + shared.start, a.start + shared.stop)


@lru_cache(maxsize=1 << 12)
def _interleaved(a: Pattern, b: Pattern, distance: int) -> range:
    ours, theirs = a.offsets(), b.offsets() + distance
    first = np.searchsorted(theirs + b.run, ours, "right")
    last = np.searchsorted(theirs, ours + a.run, "left") - 1
    if not (meets := first <= last).any():
        return range(0)
    starts = np.maximum(ours[meets], theirs[first[meets]])
    ends = np.minimum(ours[meets] + a.run, theirs[last[meets]] + b.run)
    return range(int(starts.min()), int(ends.max()))
