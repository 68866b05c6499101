"""Runs a program on every block of a launch."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.interp.machine.batch import Batch, Monitor, new_cluster, split
from ptoc.interp.machine.findings import LoopFrame
from ptoc.interp.machine.memory import Spares
from ptoc.interp.machine.values import Array
from ptoc.interp.machine.wave import Wave
from ptoc.interp.runtime.array_uses import ArrayUses
from ptoc.interp.runtime.scheduler import run_wave
from ptoc.interp.translate.program import Program

BATCH_CORES = 64
"""Bounds the memory of a run, whatever its number of blocks."""

_PROGRESS_SECONDS = 0.1

Progress = Callable[[float], None]
"""Is told, about ten times a second, roughly what share of the work is done."""

Results = Array | tuple[Array | None, ...] | None
"""What the function returns: for each scalar, an array with an entry for each block."""


class Launch(NamedTuple):
    values: Sequence[Any]
    """The arguments, as registers hold them."""
    blocks: int
    progress: Progress | None = None
    computes: bool = True
    prints: bool = True
    keeps_block_order: bool = False
    """Whether lock step is known to update each byte of GM in the order of the blocks."""


class Interpreter:
    """Runs one launch of a program at a time."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._spares = Spares(program.target)

    @cached_property
    def arrays(self) -> ArrayUses:
        return ArrayUses(self.program)

    def run(self, launch: Launch, monitor: Callable[[], Monitor] | None = None) -> Results:
        """Each cluster is watched by its own `monitor()`."""
        if launch.computes and (op := self.program.remote_op):
            message = f"{op.name} needs several devices, and ptoc runs one"
            help = "`ptoc check` checks this device's part"
            raise Unsupported(location_of(op), message, help=help)
        results = self.program.new_results(launch.blocks)
        try:
            for batch in self._finished(launch, monitor):
                for array, register in zip(results, self.program.results, strict=True):
                    if array is not None:
                        array[batch.blocks] = batch.registers[register]
        finally:
            self._spares.host.rest()
        return results[0] if len(results) == 1 else tuple(results) or None

    def _finished(self, launch: Launch, monitor: Callable[[], Monitor] | None) -> Iterator[Batch]:
        """Runs the waves, and yields a batch of each cluster as it ends."""
        program, (values, blocks, progress, computes, prints, _) = self.program, launch
        registers, meter = program.registers_for(values), progress and _Meter(progress, blocks)
        self._spares.host.constants = self.arrays.constants(values) if computes else ()
        self._spares.console.is_muted = not prints
        is_serial = computes and program.needs_block_order and not launch.keeps_block_order
        width = program.resident_blocks if program.joins_blocks else 1 if is_serial else BATCH_CORES
        for first in range(0, blocks, width):
            chosen = np.arange(first, min(first + width, blocks))
            memory = self._spares.take(len(chosen))
            wave, watcher = Wave(blocks, program.resident_blocks), monitor() if monitor else None
            whole = new_cluster(
                program.cores, memory, chosen, blocks, wave, registers, watcher, computes, meter
            )
            clusters = split(whole, chosen) if is_serial and len(chosen) > 1 else [whole]
            for cluster in run_wave(program, wave, clusters, self._spares):
                yield cluster[0]
                self._spares.keep(cluster[0].memory)
                if meter:
                    meter.finished(cluster[0])


class _Meter:
    """Estimates progress from the blocks that have finished and the loops that are running."""

    def __init__(self, progress: Progress, blocks: int) -> None:
        self._progress = progress
        self._blocks = blocks
        self._finished = 0
        self._due = time.monotonic() + _PROGRESS_SECONDS

    def finished(self, batch: Batch) -> None:
        self._finished += len(batch)
        self(batch)

    def __call__(self, batch: Batch) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _PROGRESS_SECONDS
            self._progress((self._finished + len(batch) * _share(batch.loop)) / self._blocks)


def _share(loop: LoopFrame) -> float:
    share = 0.0
    while loop is not None:
        _, trip, trips, loop = loop
        share = (trip - 1 + share) / max(trip, trips) if trips else 0.0
    return share
