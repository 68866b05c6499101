"""Runs a program on every block of a launch."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ptoc.diagnostics import ExecutionError, KernelFault, PtocError
from ptoc.dialects.asm.locations import location_of
from ptoc.interp.machine.batch import Batch, LocalMemory, LoopFrame, iterations
from ptoc.interp.machine.bound_op import Monitor
from ptoc.interp.machine.values import Array, Diverged
from ptoc.interp.runtime.arguments import bind_arguments
from ptoc.interp.translate.program import Program

BATCH_CORES = 64
"""Bounds the memory of a run, whatever its number of blocks."""

_PROGRESS_SECONDS = 0.1

Progress = Callable[[float], None]
"""Is told, about ten times a second, roughly what share of the work is done."""

Results = Array | tuple[Array | None, ...] | None
"""What the function returns: for each scalar, an array with an entry for each block."""

_spare = dict[Program, LocalMemory]()
"""The chip of the last launch, with its pages mapped and its ops bound, in case of a repeat."""


def run(
    program: Program,
    arguments: Sequence[Any],
    blocks: int,
    *,
    monitors: Callable[[], Sequence[Monitor]] = tuple,
    computes: bool = True,
    progress: Progress | None = None,
) -> Results:
    """Runs `blocks` blocks, with no checks. Each group is watched by its own `monitors()`."""
    values = bind_arguments(program.function, arguments)
    return Launch(program, values, blocks, progress).run(monitors, computes)


@dataclass
class Launch:
    program: Program
    values: Sequence[Any]
    """The arguments, as registers hold them."""
    blocks: int
    progress: Progress | None = None

    def run(self, monitors: Callable[[], Sequence[Monitor]], computes: bool = True) -> Results:
        program, blocks = self.program, self.blocks
        registers = program.registers_for(self.values)
        results = program.new_results(blocks)
        meter = _Meter(self.progress, blocks) if self.progress else None
        width = 1 if computes and program.is_serial else BATCH_CORES
        memory = _spare.pop(program, None)
        for first in range(0, blocks, width):
            cores = np.arange(first, min(first + width, blocks))
            if memory is None or memory.cores != len(cores):
                memory = LocalMemory(program.target, len(cores))
            memory.clear()
            whole = Batch(memory, cores, blocks, registers.copy(), monitors(), computes, meter)
            for batch in run_batch(program, whole):
                for array, register in zip(results, program.results, strict=True):
                    if array is not None:
                        array[batch.blocks] = batch.registers[register]
                if batch is not whole:
                    memory = None  # Its parts may have used more of it than it knows.
                if meter:
                    meter.finished(batch)
        _spare.clear()
        if memory:
            # A window would keep the caller's array alive.
            memory.steps = {key: step for key, step in memory.steps.items() if not step.windows}
            _spare[program] = memory
        return results[0] if len(results) == 1 else tuple(results) or None


def run_batch(program: Program, whole: Batch) -> Iterator[Batch]:
    """Runs a group to the end, and yields the parts that it splits into as they finish."""
    code, pending = program.code.instructions, [whole]
    end = len(code)
    while pending:
        batch = pending.pop()
        counter, registers = batch.counter, batch.registers
        try:
            with np.errstate(all="ignore"):
                while counter < end:
                    if (target := code[counter](batch, registers)) is None:
                        counter += 1
                    else:
                        counter = target
        except Diverged as divergence:
            batch.counter = counter
            pending += reversed(batch.split(divergence.labels))
        except OverflowError:
            location = location_of(program.code.origins[counter])
            fault = KernelFault("bounds", location, "an address does not fit in 64 bits")
            raise with_context(fault, batch) from None
        except (KernelFault, ExecutionError) as error:
            if not isinstance(error, KernelFault) or error.kind == "bounds":
                with_context(error, batch)
            raise
        else:
            for monitor in batch.monitors:
                monitor.finish(batch)
            yield batch


def with_context(error: PtocError, batch: Batch) -> PtocError:
    """Adds which blocks went wrong, and when. The checks' own reports already say."""
    first, *others = batch.blocks.tolist()
    blocks = f"among blocks {first} to {others[-1]}" if others else f"block {first}"
    when = ", ".join([blocks, *iterations(batch.loop)])
    error.diagnostic = replace(error.diagnostic, message=f"{error.diagnostic.message} [{when}]")
    return error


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
