"""Runs a launch under every check."""

from collections.abc import Sequence
from typing import Any

from ptoc.diagnostics import PtocError
from ptoc.interp import launch
from ptoc.interp.arguments import bind_arguments
from ptoc.interp.checks.accesses import Atlas
from ptoc.interp.checks.checker import Checker
from ptoc.interp.checks.global_memory import Traffic
from ptoc.interp.checks.reports import stop
from ptoc.interp.program import Program
from ptoc.interp.values import Buffer, Pointer


def _sharing_memory(buffers: Sequence[Buffer]) -> list[list[Buffer]]:
    """Sorts arrays into sets that overlap no other set."""
    sets, reach = list[list[Buffer]](), 0
    for buffer in sorted(buffers, key=lambda buffer: buffer.address):
        if buffer.address >= reach:
            sets.append([])
        sets[-1].append(buffer)
        reach = max(reach, buffer.address + len(buffer.bytes))
    return sets


class CheckedProgram:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._atlas = Atlas(program.target)

    def run(self, arguments: Sequence[Any], blocks: int) -> None:
        program = self._program
        values = bind_arguments(program.function, arguments)
        buffers = [value.buffer for value in values if isinstance(value, Pointer)]
        traffic = Traffic(program.target, _sharing_memory(buffers))
        try:
            launch.run_bound(program, values, blocks, lambda: [Checker(self._atlas, traffic)])
        except PtocError:
            # A race in GM is found late, but it came first and may be the cause.
            for finding in traffic.races():
                stop(finding)
            raise
        for finding in traffic.races():
            stop(finding)
