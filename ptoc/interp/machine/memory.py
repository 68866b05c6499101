"""The on-chip memories of some blocks that run in lock step."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.console import Console
from ptoc.interp.machine.deferral import Backlog
from ptoc.interp.machine.host import Host
from ptoc.interp.machine.values import Array
from ptoc.target import Space, Target

ANNEX = 1 << 20
"""Past the end of every memory. A function that is checked alone finds its callers' tiles here."""

_SKEW = 320
"""Bytes between the cores' memories, so that one address does not fill one set of a CPU's cache."""

_SPARE_BLOCKS = 128

CoreSpace = tuple[int, Space]
"""The index of a core, and one of its spaces."""

BoundOps = dict[Hashable, BoundOp]
"""The ops that have been bound to some memories, by their operands."""


@dataclass(eq=False, slots=True)
class LocalMemory:
    """Bytes that nothing has written are zero."""

    target: Target
    blocks: int
    annex_bytes: int = 0
    console: Console = field(default_factory=Console)
    host: Host = field(default_factory=Host)
    bound_ops: defaultdict[int, BoundOps] = field(default_factory=lambda: defaultdict(BoundOps))
    """For each core."""
    _backlogs: dict[CoreSpace, Backlog] = field(default_factory=dict[CoreSpace, Backlog])
    _used: dict[CoreSpace, int] = field(default_factory=dict[CoreSpace, int])

    def backlog(self, owner: int, space: Space, end: int) -> Backlog:
        """One core's memory, with a row for each block, to be used up to `end`."""
        if (key := (owner, space)) not in self._backlogs:
            size = ANNEX + self.annex_bytes if self.annex_bytes else self.target.capacity[space]
            rows = np.zeros((self.blocks, size + _SKEW), np.uint8)
            self._backlogs[key] = Backlog(rows, self.host)
        self._used[key] = max(self._used.get(key, 0), end)
        return self._backlogs[key]

    def rows(self, owner: int, space: Space, end: int) -> Array:
        """The same as bytes, which are up to date."""
        backlog = self.backlog(owner, space, end)
        backlog.settle(range(end))
        return backlog.memory

    def holds(self, space: Space, start: int, end: int) -> bool:
        if start >= ANNEX:
            return end <= ANNEX + self.annex_bytes
        return start >= 0 and end <= self.target.capacity[space]

    def forget(self) -> None:
        """Lets go of all that refers to the caller's arrays."""
        for backlog in self._backlogs.values():
            backlog.forget()
        for bound in chain(*(each.values() for each in self.bound_ops.values())):
            if bound.windows:
                bound.accesses = bound.accesses.copy()  # A monitor may have kept the list.
                for position, window in bound.windows:
                    bound.accesses[position] = window.leave()

    def clear(self) -> None:
        for key, end in self._used.items():
            self._backlogs[key].forget()
            self._backlogs[key].memory[:, :end] = 0

    def part(self, blocks: Array) -> "LocalMemory":
        """Hands over the memories of some blocks."""
        shared = self.annex_bytes, self.console, self.host
        part = LocalMemory(self.target, len(blocks), *shared, _used=self._used.copy())
        for key, end in part._used.items():
            rows = self.rows(*key, end)
            if blocks[-1] - blocks[0] == len(blocks) - 1:
                part._backlogs[key] = Backlog(rows[blocks[0] : blocks[-1] + 1], self.host)
            else:
                part.rows(*key, end)[:, :end] = rows[blocks, :end]
        return part

    def take_over(self, other: "LocalMemory") -> None:
        self.clear()
        for key, end in other._used.items():
            self.rows(*key, end)[:, :end] = other.rows(*key, end)[:, :end]


class Spares:
    """Memories that batches have finished with, whose pages are mapped and whose ops are bound."""

    def __init__(self, target: Target) -> None:
        self.host, self.console, self._target = Host(), Console(), target
        self._by_width = dict[int, LocalMemory]()

    def take(self, blocks: int) -> LocalMemory:
        memory = self._by_width.pop(blocks, None)
        memory = memory or LocalMemory(self._target, blocks, 0, self.console, self.host)
        memory.clear()
        return memory

    def exchange(self, memory: LocalMemory) -> LocalMemory:
        """For one to which no op is bound, a spare with the same contents if there is one."""
        if any(memory.bound_ops.values()) or not (spare := self._by_width.pop(memory.blocks, None)):
            return memory
        spare.take_over(memory)
        return spare

    def keep(self, memory: LocalMemory) -> None:
        memory.forget()
        self._by_width.pop(memory.blocks, None)
        self._by_width[memory.blocks] = memory
        while sum(self._by_width) > _SPARE_BLOCKS:
            del self._by_width[next(iter(self._by_width))]
