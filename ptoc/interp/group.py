"""The state of some cores that run in lock step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ptoc.interp.steps import Monitor, Step
from ptoc.interp.values import Array, for_cores
from ptoc.target import Space, Target

Loop = tuple[Operation, int, int, "Loop"] | None
"""The innermost loop, its iteration from 1, its least trip count (0 if unknown), and the next."""


@dataclass(eq=False, slots=True)
class Group:
    target: Target
    blocks: Array
    """The block that each core runs."""
    block_count: int
    registers: list[Any]
    monitors: Sequence[Monitor] = ()
    computes: bool = True
    """If not, ops are bound and shown to the monitors, but only those with a result are run."""
    filler: int = 0
    """The byte that unwritten memory holds."""
    counter: int = 0
    """The next instruction."""
    loop: Loop = None
    iterations: int = 0
    jumps: int = 0
    pulse: Callable[["Group"], None] | None = None
    """Called whenever a loop goes round."""
    memory: dict[Space, Array] = field(default_factory=dict[Space, Array])
    steps: dict[Any, Step] = field(default_factory=dict[Any, Step])

    def __len__(self) -> int:
        return len(self.blocks)

    def space(self, space: Space) -> Array:
        """The bytes of an on-chip memory, a row for each core."""
        if space not in self.memory:
            self.memory[space] = np.zeros((len(self), self.target.capacity[space]), np.uint8)
            if self.filler:
                self.memory[space].fill(self.filler)
        return self.memory[space]

    def split(self, labels: Array) -> list["Group"]:
        """A group for each label, in the order of their first blocks."""
        _, firsts = np.unique(labels, return_index=True)
        return [self._of(np.flatnonzero(labels == labels[first])) for first in sorted(firsts)]

    def _of(self, cores: Array) -> "Group":
        return replace(
            self,
            blocks=self.blocks[cores],
            registers=[for_cores(value, cores) for value in self.registers],
            monitors=[monitor.split(cores) for monitor in self.monitors],
            memory={space: rows[cores] for space, rows in self.memory.items()},
            steps={},
        )
