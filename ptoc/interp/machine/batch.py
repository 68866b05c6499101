"""The state of some cores that run in lock step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ptoc.dialects.asm.locations import location_of
from ptoc.interp.machine.bound_op import BoundOp, Monitor
from ptoc.interp.machine.values import Array, for_cores
from ptoc.target import Space, Target

LoopFrame = tuple[Operation, int, int, "LoopFrame"] | None
"""The innermost loop, its iteration from 1, its least trip count (0 if unknown), and the next."""

ANNEX = 1 << 20
"""Past the end of every memory. A function that is checked alone finds its callers' tiles here."""

_SKEW = 320
"""Bytes between the cores' memories, so that one address does not fill one set of a CPU's cache."""


def iterations(loop: LoopFrame) -> list[str]:
    """Such as `iteration 2 of the loop at line 14`, from the outermost loop in."""
    parts = list[str]()
    while loop is not None:
        op, trip, _, loop = loop
        location = location_of(op)
        place = f"the loop at line {location.line}" if location else "a loop"
        parts.append(f"iteration {trip} of {place}")
    return parts[::-1]


@dataclass(eq=False, slots=True)
class LocalMemory:
    """The on-chip memories of some cores. Bytes that nothing has written are zero."""

    target: Target
    cores: int
    annex_bytes: int = 0
    steps: dict[Any, BoundOp] = field(default_factory=dict[Any, BoundOp])
    """The ops that have been bound to these memories, by their operands."""
    _memory: dict[Space, Array] = field(default_factory=dict[Space, Array])
    _used: dict[Space, int] = field(default_factory=dict[Space, int])

    def rows(self, space: Space, end: int) -> Array:
        """A row of bytes for each core, to be used up to `end`."""
        if space not in self._memory:
            size = ANNEX + self.annex_bytes if self.annex_bytes else self.target.capacity[space]
            self._memory[space] = np.zeros((self.cores, size + _SKEW), np.uint8)
        self._used[space] = max(self._used.get(space, 0), end)
        return self._memory[space]

    def holds(self, space: Space, start: int, end: int) -> bool:
        if start >= ANNEX:
            return end <= ANNEX + self.annex_bytes
        return start >= 0 and end <= self.target.capacity[space]

    def clear(self) -> None:
        for space, end in self._used.items():
            self._memory[space][:, :end] = 0

    def part(self, cores: Array) -> "LocalMemory":
        """Hands over the memories of some cores."""
        part = LocalMemory(self.target, len(cores), self.annex_bytes, _used=self._used.copy())
        for space, rows in self._memory.items():
            if cores[-1] - cores[0] == len(cores) - 1:
                part._memory[space] = rows[cores[0] : cores[-1] + 1]
            else:
                end = self._used[space]
                part.rows(space, end)[:, :end] = rows[cores, :end]
        return part


@dataclass(eq=False, slots=True)
class Batch:
    memory: LocalMemory
    blocks: Array
    """The block that each core runs."""
    block_count: int
    registers: list[Any]
    monitors: Sequence[Monitor] = ()
    computes: bool = True
    """If not, ops are bound and shown to the monitors, but only those with a result are run."""
    on_back_edge: Callable[["Batch"], None] | None = None
    """Called whenever a loop goes round."""
    counter: int = 0
    """The next instruction."""
    loop: LoopFrame = None
    iterations: int = 0
    jumps: int = 0

    def __len__(self) -> int:
        return len(self.blocks)

    @property
    def target(self) -> Target:
        return self.memory.target

    def split(self, labels: Array) -> list["Batch"]:
        """A group for each label, in the order of their first blocks."""
        _, firsts = np.unique(labels, return_index=True)
        return [self._of(np.flatnonzero(labels == labels[first])) for first in sorted(firsts)]

    def _of(self, cores: Array) -> "Batch":
        return replace(
            self,
            memory=self.memory.part(cores),
            blocks=self.blocks[cores],
            registers=[for_cores(value, cores) for value in self.registers],
            monitors=[monitor.split(cores) for monitor in self.monitors],
        )
