"""Runs a program on every block of a launch."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from threading import get_ident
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

THREADS = 1

_THREADED_BYTES = 1 << 18
"""A group's ops must move this much, or threads spend longer taking turns than NumPy gains."""

_PROGRESS_SECONDS = 0.1

Progress = Callable[[float], None]
"""Is told, about ten times a second, roughly what share of the work is done."""

Results = Array | tuple[Array | None, ...] | None
"""What the function returns: for each scalar, an array with an entry for each block."""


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
    return Launch(program, values, blocks, progress).run(
        monitors, computes, THREADS if monitors is tuple else 1
    )


@dataclass
class Launch:
    program: Program
    values: Sequence[Any]
    """The arguments, as registers hold them."""
    blocks: int
    progress: Progress | None = None

    def run(
        self, monitors: Callable[[], Sequence[Monitor]], computes: bool = True, threads: int = 1
    ) -> Results:
        """Heavy work is shared among `threads` threads, so the monitors must allow that."""
        program, blocks = self.program, self.blocks
        registers = program.registers_for(self.values)
        results = program.new_results(blocks)
        meter = _Meter(self.progress, blocks)
        width = 1 if computes and program.is_serial else min(blocks, GROUP_CORES)
        if width * program.typical_bytes < _THREADED_BYTES or width == 1 or _cpus() == 1:
            threads = 1
        width = min(width, -(-blocks // threads))
        pulse = meter if self.progress or threads > 1 else None
        chips = dict[int, Chip]()

        def run_from(first: int) -> None:
            cores, lane = np.arange(first, min(first + width, blocks)), first // width % threads
            chip = chips.pop(lane, None)
            if chip is None or chip.cores != len(cores):
                chip = Chip(program.target, len(cores))
            chip.clear()
            whole = Group(chip, cores, blocks, registers.copy(), monitors(), computes, pulse)
            for group in run_group(program, whole):
                for array, register in zip(results, program.results, strict=True):
                    if array is not None:
                        array[group.blocks] = group.registers[register]
                if group is whole:  # Its parts might have used more of the chip than it knows.
                    chips[lane] = chip
                else:
                    group.chip.release()
                meter.finished(group)

        firsts = range(0, blocks, width)
        if threads == 1:
            for first in firsts:
                run_from(first)
        else:
            _in_rounds(run_from, firsts, threads, meter)
        return results[0] if len(results) == 1 else tuple(results) or None


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_rounds(work: Callable[[int], None], items: range, threads: int, meter: "_Meter") -> None:
    """Each round is finished even after an error, so that the error never depends on timing."""
    with ThreadPoolExecutor(threads - 1) as pool:
        for start in range(0, len(items), threads):
            ours, *theirs = items[start : start + threads]
            futures = [pool.submit(work, item) for item in theirs]
            try:
                work(ours)
                for future in futures:
                    future.result()
            except KeyboardInterrupt:
                meter.is_interrupted = True
                raise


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
                    target = code[counter](group, registers)
                    counter = counter + 1 if target is None else target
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

    def __init__(self, progress: Progress | None, blocks: int) -> None:
        self.is_interrupted = False
        self._progress = progress
        self._blocks = blocks
        self._finished = 0
        self._thread = get_ident()
        self._due = time.monotonic() + _PROGRESS_SECONDS

    def finished(self, group: Group) -> None:
        self._finished += len(group)
        self(group)

    def __call__(self, group: Group) -> None:
        if self.is_interrupted:
            raise KeyboardInterrupt
        if (
            self._progress
            and (now := time.monotonic()) >= self._due
            and get_ident() == self._thread
        ):
            self._due = now + _PROGRESS_SECONDS
            self._progress((self._finished + len(group) * _share(group.loop)) / self._blocks)


def _share(loop: Loop) -> float:
    share = 0.0
    while loop is not None:
        _, trip, trips, loop = loop
        share = (trip - 1 + share) / max(trip, trips) if trips else 0.0
    return share
