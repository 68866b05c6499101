"""Arrays that stand for GM, with a cell for each piece that no window divides."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ptoc.interp.checks.footprints import Pattern, pattern_of
from ptoc.interp.steps import Touch
from ptoc.interp.values import Array


class Layout:
    """Where some windows fall in a shadow. Windows are named by their position in the list."""

    def __init__(self, windows: Sequence[tuple[int, Touch, int]]) -> None:
        """Takes the address of each window's array, its touch and its number of cores."""
        shifts, patterns = list[int](), list[Pattern]()
        for address, touch, _ in windows:
            shift, pattern = pattern_of(touch.shape, touch.strides, touch.size)
            shifts.append(address + shift)
            patterns.append(pattern)
        self._patterns = patterns
        self._cores = np.array([cores for _, _, cores in windows])
        self._ends = np.cumsum(self._cores)
        starts = np.repeat(shifts, self._cores)
        for (_, touch, cores), end in zip(windows, self._ends.tolist(), strict=True):
            starts[end - cores : end] += touch.start
        extents = np.repeat([pattern.extent for pattern in patterns], self._cores)
        order = np.argsort(starts)
        reach = np.maximum.accumulate((starts + extents)[order])
        gaps = starts[order] - np.concatenate([[0], reach[:-1]])
        self._hulls_meet = bool((gaps[1:] < 0).any())
        # What lies between the windows needs no cells.
        gaps[1:] = np.maximum(gaps[1:], 0)
        starts[order] -= np.cumsum(gaps)
        steps = (step for pattern in set(patterns) for step in (pattern.run, *pattern.strides))
        self._cell = math.gcd(int(np.gcd.reduce(starts)), *steps)
        self._starts = starts // self._cell
        self._size = int((starts + extents).max()) // self._cell

    def is_disjoint(self) -> bool:
        """True only if no byte is in two windows."""
        if not self._hulls_meet:
            return True
        numbers = defaultdict[Pattern, int](lambda: len(numbers))
        kinds = np.repeat([numbers[pattern] for pattern in self._patterns], self._cores)
        order = np.argsort(kinds, kind="stable")
        by_kind = np.split(self._starts[order], np.cumsum(np.bincount(kinds))[:-1])
        total = sum(
            len(starts) * math.prod(pattern.counts) * pattern.run // self._cell
            for pattern, starts in zip(numbers, by_kind, strict=True)
        )
        if total > self._size:
            return False
        covered = self.shadow(np.bool_)
        for pattern, starts in zip(numbers, by_kind, strict=True):
            self._placements(covered, pattern)[starts] = True
        return int(np.count_nonzero(covered)) == total

    def shadow(self, dtype: Any) -> Array:
        return np.zeros(self._size, dtype)

    def read(self, shadow: Array, window: int) -> Array:
        """The window's cells, with the core as the first axis."""
        return self._placements(shadow, self._patterns[window])[self._starts_of[window]]

    def write(self, shadow: Array, window: int, values: Array | int) -> None:
        self._placements(shadow, self._patterns[window])[self._starts_of[window]] = values

    def write_where(self, shadow: Array, window: int, marks: Array, value: int) -> None:
        """Writes the marked cells, even if another core of the window leaves them unmarked."""
        placements = self._placements(shadow, self._patterns[window])
        for start, marked in zip(self._starts_of[window], marks, strict=True):
            placements[start][marked] = value

    def by_core(self, window: int, values: Array) -> Array:
        """A value for each core, shaped to broadcast against the window's cells."""
        return values.reshape(-1, 1, *[1] * len(self._patterns[window].counts))

    @cached_property
    def _starts_of(self) -> list[Array]:
        return np.split(self._starts, self._ends[:-1])

    def _placements(self, shadow: Array, pattern: Pattern) -> Array:
        """The pattern's cells if it starts at the first cell, at the second, and so on."""
        cell, size = self._cell, shadow.itemsize
        shape = self._size - pattern.extent // cell + 1, *pattern.counts, pattern.run // cell
        strides = size, *(stride // cell * size for stride in pattern.strides), size
        return np.ndarray(shape, shadow.dtype, shadow, 0, strides)
