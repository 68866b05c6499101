"""The on-chip memories of some blocks that run in lock step."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.console import Console
from ptoc.interp.machine.values import Array
from ptoc.target import Space, Target

ANNEX = 1 << 20
"""Past the end of every memory. A function that is checked alone finds its callers' tiles here."""

_SKEW = 320
"""Bytes between the cores' memories, so that one address does not fill one set of a CPU's cache."""

_CoreSpace = tuple[int, Space]

BoundOps = dict[Hashable, BoundOp]
"""The ops that have been bound to some memories, by their operands."""


@dataclass(eq=False, slots=True)
class LocalMemory:
    """Bytes that nothing has written are zero."""

    target: Target
    blocks: int
    annex_bytes: int = 0
    console: Console = field(default_factory=Console)
    bound_ops: defaultdict[int, BoundOps] = field(default_factory=lambda: defaultdict(BoundOps))
    """For each core."""
    _arena: Array = field(default_factory=lambda: np.empty(0, np.uint8))
    _rows: dict[_CoreSpace, Array] = field(default_factory=dict[_CoreSpace, Array])
    _used: dict[_CoreSpace, int] = field(default_factory=dict[_CoreSpace, int])

    def rows(self, owner: int, space: Space, end: int) -> Array:
        """One core's bytes, with a row for each block, to be used up to `end`."""
        if (key := (owner, space)) not in self._rows:
            size = ANNEX + self.annex_bytes if self.annex_bytes else self.target.capacity[space]
            self._rows[key] = np.zeros((self.blocks, size + _SKEW), np.uint8)
        self._used[key] = max(self._used.get(key, 0), end)
        return self._rows[key]

    def arena(self, end: int) -> Array:
        """Host memory that all the ops share for their intermediate values."""
        if end > len(self._arena):
            self._arena = np.empty(2 * end, np.uint8)
        return self._arena

    def holds(self, space: Space, start: int, end: int) -> bool:
        if start >= ANNEX:
            return end <= ANNEX + self.annex_bytes
        return start >= 0 and end <= self.target.capacity[space]

    def clear(self) -> None:
        for key, end in self._used.items():
            self._rows[key][:, :end] = 0

    def part(self, blocks: Array) -> "LocalMemory":
        """Hands over the memories of some blocks."""
        part = LocalMemory(self.target, len(blocks), self.annex_bytes, self.console)
        part._used = self._used.copy()
        for key, rows in self._rows.items():
            if blocks[-1] - blocks[0] == len(blocks) - 1:
                part._rows[key] = rows[blocks[0] : blocks[-1] + 1]
            else:
                end = self._used[key]
                part.rows(*key, end)[:, :end] = rows[blocks, :end]
        return part
