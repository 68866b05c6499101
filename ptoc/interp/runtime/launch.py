"""Runs a program on every block of a launch."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.interp.machine.batch import Batch, Monitor, new_cluster, split
from ptoc.interp.machine.findings import LoopFrame
from ptoc.interp.machine.memory import LocalMemory
from ptoc.interp.machine.values import Array
from ptoc.interp.machine.wave import Wave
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


class Interpreter:
    """Runs one launch of a program at a time."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._spare: LocalMemory | None = None
        """That of the last launch, with its pages mapped and its ops bound."""

    def run(self, launch: Launch, monitor: Callable[[], Monitor] | None = None) -> Results:
        """Each cluster is watched by its own `monitor()`."""
        program, (values, blocks, progress, computes, prints) = self.program, launch
        if computes and (op := program.remote_op):
            message = f"{op.name} needs several devices, and ptoc runs one"
            raise Unsupported(
                location_of(op), message, help="`ptoc check` checks this device's part"
            )
        registers, results = program.registers_for(values), program.new_results(blocks)
        meter = _Meter(progress, blocks) if progress else None
        is_serial = computes and program.is_serial
        width = program.resident_blocks if program.joins_blocks else 1 if is_serial else BATCH_CORES
        memory, self._spare = self._spare, None
        for first in range(0, blocks, width):
            chosen = np.arange(first, min(first + width, blocks))
            if memory is None or memory.blocks != len(chosen):
                memory = LocalMemory(program.target, len(chosen))
            memory.clear()
            memory.console.is_muted = not prints
            wave, watcher = Wave(blocks, program.resident_blocks), monitor() if monitor else None
            whole = new_cluster(
                program.cores, memory, chosen, blocks, wave, registers, watcher, computes, meter
            )
            clusters = split(whole, chosen) if is_serial and len(chosen) > 1 else [whole]
            for cluster in run_wave(program, wave, clusters):
                batch = cluster[0]
                for array, register in zip(results, program.results, strict=True):
                    if array is not None:
                        array[batch.blocks] = batch.registers[register]
                if cluster is not whole:
                    memory = None  # Its parts may have used more of it than it knows.
                if meter:
                    meter.finished(batch)
        if memory:
            # A window would keep the caller's array alive.
            for core, bound in memory.bound_ops.items():
                memory.bound_ops[core] = {key: op for key, op in bound.items() if not op.windows}
            self._spare = memory
        return results[0] if len(results) == 1 else tuple(results) or None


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
