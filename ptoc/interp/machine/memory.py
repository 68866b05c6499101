"""The on-chip memories of a batch of cores."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.values import Array
from ptoc.target import Space, Target

ANNEX = 1 << 20
"""Past the end of every memory. A function that is checked alone finds its callers' tiles here."""

_SKEW = 320
"""Bytes between the cores' memories, so that one address does not fill one set of a CPU's cache."""


@dataclass(slots=True)
class Console:
    """Where a kernel prints."""

    is_muted: bool = False

    def write(self, text: str) -> None:
        if not self.is_muted:
            print(text, end="")


@dataclass(eq=False, slots=True)
class LocalMemory:
    """The on-chip memories of some cores. Bytes that nothing has written are zero."""

    target: Target
    cores: int
    annex_bytes: int = 0
    console: Console = field(default_factory=Console)
    bound_ops: dict[Hashable, BoundOp] = field(default_factory=dict[Hashable, BoundOp])
    """The ops that have been bound to these memories, by their operands."""
    _rows: dict[Space, Array] = field(default_factory=dict[Space, Array])
    _used: dict[Space, int] = field(default_factory=dict[Space, int])

    def rows(self, space: Space, end: int) -> Array:
        """A row of bytes for each core, to be used up to `end`."""
        if space not in self._rows:
            size = ANNEX + self.annex_bytes if self.annex_bytes else self.target.capacity[space]
            self._rows[space] = np.zeros((self.cores, size + _SKEW), np.uint8)
        self._used[space] = max(self._used.get(space, 0), end)
        return self._rows[space]

    def holds(self, space: Space, start: int, end: int) -> bool:
        if start >= ANNEX:
            return end <= ANNEX + self.annex_bytes
        return start >= 0 and end <= self.target.capacity[space]

    def clear(self) -> None:
        for space, end in self._used.items():
            self._rows[space][:, :end] = 0

    def part(self, cores: Array) -> "LocalMemory":
        """Hands over the memories of some cores."""
        part = LocalMemory(
            self.target, len(cores), self.annex_bytes, self.console, _used=self._used.copy()
        )
        for space, rows in self._rows.items():
            if cores[-1] - cores[0] == len(cores) - 1:
                part._rows[space] = rows[cores[0] : cores[-1] + 1]
            else:
                end = self._used[space]
                part.rows(space, end)[:, :end] = rows[cores, :end]
        return part
