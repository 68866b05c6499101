"""Runs a program on every block of a launch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ptoc.interp.arguments import bind_arguments
from ptoc.interp.group import Group
from ptoc.interp.program import Program
from ptoc.interp.steps import Monitor
from ptoc.interp.values import Diverged

GROUP_CORES = 64
"""Bounds the memory of a run, whatever its number of blocks."""


def run(
    program: Program,
    arguments: Sequence[Any],
    blocks: int,
    *,
    monitors: Callable[[], Sequence[Monitor]] = tuple,
    computes: bool = True,
) -> None:
    """Runs `blocks` blocks. Each group of cores is watched by its own `monitors()`."""
    run_bound(program, bind_arguments(program.function, arguments), blocks, monitors, computes)


def run_bound(
    program: Program,
    values: Sequence[Any],
    blocks: int,
    monitors: Callable[[], Sequence[Monitor]] = tuple,
    computes: bool = True,
) -> None:
    registers = program.code.initial_registers.copy()
    for register, value in zip(program.arguments, values, strict=True):
        registers[register] = value
    with np.errstate(all="ignore"):
        for first in range(0, blocks, GROUP_CORES):
            cores = np.arange(first, min(first + GROUP_CORES, blocks))
            run_group(
                program,
                Group(program.target, cores, blocks, registers.copy(), monitors(), computes),
            )


def run_group(program: Program, whole: Group) -> None:
    code, end, pending = program.code.instructions, len(program.code.instructions), [whole]
    while pending:
        group = pending.pop()
        counter, registers = group.counter, group.registers
        try:
            while counter < end:
                target = code[counter](group, registers)
                counter = counter + 1 if target is None else target
        except Diverged as divergence:
            group.counter = counter
            pending += reversed(group.split(divergence.labels))
        else:
            for monitor in group.monitors:
                monitor.finish(group)
