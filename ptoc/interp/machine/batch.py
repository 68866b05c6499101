"""Blocks that run in lock step, and what watches them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from xdsl.ir import Operation

from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.cores import Core
from ptoc.interp.machine.counters import Counters
from ptoc.interp.machine.findings import LoopFrame
from ptoc.interp.machine.memory import BoundOps, LocalMemory
from ptoc.interp.machine.synchroniser import Synchroniser, SyncListener
from ptoc.interp.machine.values import Array, Pointer, TileDescriptor, for_cores
from ptoc.interp.machine.wave import Wave
from ptoc.target import Target


class Monitor(SyncListener, Protocol):
    """Sees what a cluster's cores issue: each in program order, and a signal before its wait."""

    def issue(self, bound: BoundOp, batch: "Batch") -> None: ...

    def renew(self, tile: TileDescriptor, core: int) -> None:
        """The tile starts a new generation, and so holds no value."""

    def flush(self, batch: "Batch", pointer: Pointer | None) -> None:
        """The scalar cache drops one line, or all of them, and starts to write them back."""

    def poll(self, op: Operation, count: Pointer, batch: "Batch") -> None:
        """A soft barrier is about to read its count."""

    def finish_flushes(self, batch: "Batch") -> None: ...

    def finish(self, blocks: Array) -> None:
        """Every core has returned."""

    def split(self) -> Self:
        """An independent copy, for some of the blocks."""
        ...


@dataclass(eq=False, slots=True)
class Batch:
    """One core of each of some blocks."""

    core: Core
    memory: LocalMemory
    bound_ops: BoundOps
    blocks: Array
    block_count: int
    registers: list[Any]
    counters: Counters
    monitor: Monitor | None
    synchroniser: Synchroniser | None
    """Within a core, synchronisation changes no value. So only a monitor has need of it."""
    computes: bool
    """If not, ops are bound and shown to the monitor, but only those with a result are run."""
    on_back_edge: Callable[["Batch"], None] | None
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


Cluster = Sequence[Batch]
"""A batch for each core of a block. They share their blocks, memory, counters and monitor."""


def new_cluster(
    cores: Sequence[Core],
    memory: LocalMemory,
    blocks: Array,
    block_count: int,
    wave: Wave,
    registers: list[Any],
    monitor: Monitor | None = None,
    computes: bool = True,
    on_back_edge: Callable[[Batch], None] | None = None,
) -> Cluster:
    counters = Counters(memory.target, cores, wave, monitor)
    return [
        Batch(
            *(core, memory, memory.bound_ops[core.index], blocks, block_count, registers.copy()),
            *(counters, monitor, Synchroniser(monitor, core) if monitor else None),
            *(computes, on_back_edge),
        )
        for core in cores
    ]


def split(cluster: Cluster, labels: Array) -> list[Cluster]:
    """A cluster for each label, in the order of their first blocks."""
    _, firsts = np.unique(labels, return_index=True)
    return [_part(cluster, np.flatnonzero(labels == labels[first])) for first in sorted(firsts)]


def _part(cluster: Cluster, chosen: Array) -> Cluster:
    shared = cluster[0]
    memory, monitor = shared.memory.part(chosen), shared.monitor and shared.monitor.split()
    counters = shared.counters.copy(monitor)
    return [
        replace(
            batch,
            memory=memory,
            bound_ops=memory.bound_ops[batch.core.index],
            blocks=shared.blocks[chosen],
            registers=for_cores(batch.registers, chosen),
            counters=counters,
            monitor=monitor,
            synchroniser=monitor and batch.synchroniser and batch.synchroniser.copy(monitor),
        )
        for batch in cluster
    ]
