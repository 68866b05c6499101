"""Some cores that run in lock step, and what watches them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.findings import LoopFrame
from ptoc.interp.machine.memory import LocalMemory
from ptoc.interp.machine.synchroniser import Synchroniser, SyncListener
from ptoc.interp.machine.values import Array, TileDescriptor, for_cores
from ptoc.target import Target


class Monitor(SyncListener, Protocol):
    """Sees what a batch issues, in program order."""

    def issue(self, bound: BoundOp, batch: "Batch") -> None: ...

    def renew(self, tile: TileDescriptor) -> None:
        """The tile starts a new generation, and so holds no value."""

    def finish(self, batch: "Batch") -> None:
        """The batch has returned."""

    def split(self) -> Self:
        """An independent copy, for a part of the batch."""
        ...


@dataclass(eq=False, slots=True)
class Batch:
    memory: LocalMemory
    blocks: Array
    """The block that each core runs."""
    block_count: int
    registers: list[Any]
    monitor: Monitor | None = None
    computes: bool = True
    """If not, ops are bound and shown to the monitor, but only those with a result are run."""
    on_back_edge: Callable[["Batch"], None] | None = None
    synchroniser: Synchroniser | None = None
    """Within a core, synchronisation changes no value. So only a monitor has need of it."""
    counter: int = 0
    """The next instruction."""
    loop: LoopFrame = None
    iterations: int = 0
    jumps: int = 0

    def __post_init__(self) -> None:
        if self.monitor and self.synchroniser is None:
            self.synchroniser = Synchroniser(self.monitor)

    def __len__(self) -> int:
        return len(self.blocks)

    @property
    def target(self) -> Target:
        return self.memory.target

    def finish(self) -> None:
        if self.monitor and self.synchroniser:
            self.synchroniser.finish(self)
            self.monitor.finish(self)

    def split(self, labels: Array) -> list["Batch"]:
        """A batch for each label, in the order of their first blocks."""
        _, firsts = np.unique(labels, return_index=True)
        return [self._of(np.flatnonzero(labels == labels[first])) for first in sorted(firsts)]

    def _of(self, cores: Array) -> "Batch":
        monitor = self.monitor and self.monitor.split()
        return replace(
            self,
            memory=self.memory.part(cores),
            blocks=self.blocks[cores],
            registers=for_cores(self.registers, cores),
            monitor=monitor,
            synchroniser=monitor and self.synchroniser and self.synchroniser.copy(monitor),
        )
