"""Runs a program on every block of a launch."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ptoc.diagnostics import ExecutionError, KernelFault, PtocError
from ptoc.dialects.locations import location_of
from ptoc.interp.arguments import bind_arguments
from ptoc.interp.group import Chip, Group, Loop, iterations
from ptoc.interp.program import Program
from ptoc.interp.steps import Monitor
from ptoc.interp.values import Array, Diverged

GROUP_CORES = 64
"""Bounds the memory of a run, whatever its number of blocks."""

_PROGRESS_SECONDS = 0.1

Progress = Callable[[float], None]
"""Is told, about ten times a second, roughly what share of the work is done."""

Results = Array | tuple[Array | None, ...] | None
"""What the function returns: for each scalar, an array with an entry for each block."""

_spare = dict[Program, Chip]()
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
        width = 1 if computes and program.is_serial else GROUP_CORES
        chip = _spare.pop(program, None)
        for first in range(0, blocks, width):
            cores = np.arange(first, min(first + width, blocks))
            if chip is None or chip.cores != len(cores):
                chip = Chip(program.target, len(cores))
            chip.clear()
            whole = Group(chip, cores, blocks, registers.copy(), monitors(), computes, meter)
            for group in run_group(program, whole):
                for array, register in zip(results, program.results, strict=True):
                    if array is not None:
                        array[group.blocks] = group.registers[register]
                if group is not whole:
                    chip = None  # Its parts may have used more of it than it knows.
                if meter:
                    meter.finished(group)
        _spare.clear()
        if chip:
            # A window would keep the caller's array alive.
            chip.steps = {key: step for key, step in chip.steps.items() if not step.windows}
            _spare[program] = chip
        return results[0] if len(results) == 1 else tuple(results) or None


def run_group(program: Program, whole: Group) -> Iterator[Group]:
    """Runs a group to the end, and yields the parts that it splits into as they finish."""
    code, pending = program.code.instructions, [whole]
    end = len(code)
    while pending:
        group = pending.pop()
        counter, registers = group.counter, group.registers
        try:
            with np.errstate(all="ignore"):
                while counter < end:
                    if (target := code[counter](group, registers)) is None:
                        counter += 1
                    else:
                        counter = target
        except Diverged as divergence:
            group.counter = counter
            pending += reversed(group.split(divergence.labels))
        except OverflowError:
            location = location_of(program.code.origins[counter])
            fault = KernelFault("bounds", location, "an address does not fit in 64 bits")
            raise dated(fault, group) from None
        except (KernelFault, ExecutionError) as error:
            if not isinstance(error, KernelFault) or error.kind == "bounds":
                dated(error, group)
            raise
        else:
            for monitor in group.monitors:
                monitor.finish(group)
            yield group


def dated(error: PtocError, group: Group) -> PtocError:
    """Adds which blocks went wrong, and when. The checks' own reports already say."""
    first, *others = group.blocks.tolist()
    blocks = f"among blocks {first} to {others[-1]}" if others else f"block {first}"
    when = ", ".join([blocks, *iterations(group.loop)])
    error.diagnostic = replace(error.diagnostic, message=f"{error.diagnostic.message} [{when}]")
    return error


class _Meter:
    """Estimates progress from the blocks that have finished and the loops that are running."""

    def __init__(self, progress: Progress, blocks: int) -> None:
        self._progress = progress
        self._blocks = blocks
        self._finished = 0
        self._due = time.monotonic() + _PROGRESS_SECONDS

    def finished(self, group: Group) -> None:
        self._finished += len(group)
        self(group)

    def __call__(self, group: Group) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _PROGRESS_SECONDS
            self._progress((self._finished + len(group) * _share(group.loop)) / self._blocks)


def _share(loop: Loop) -> float:
    share = 0.0
    while loop is not None:
        _, trip, trips, loop = loop
        share = (trip - 1 + share) / max(trip, trips) if trips else 0.0
    return share
