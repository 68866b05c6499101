"""The timing model: the interpreter's execution, replayed on a clock for each pipe."""

import copy
from collections.abc import Sequence
from typing import Any

from ptoc.costs import Costs, costs_of
from ptoc.diagnostics import Diagnostic
from ptoc.interp.runtime.launch import Interpreter, Launch
from ptoc.interp.timing.data import DataWatch, NeedsTileData, bind_with_placeholders
from ptoc.interp.timing.recorder import Recorder, Recording, with_probes
from ptoc.interp.timing.summary import Profile
from ptoc.interp.translate.program import Program

__all__ = ["Profile", "profile"]


def profile(
    program: Program,
    arguments: Sequence[Any],
    blocks: int = 1,
    costs: Costs | None = None,
    remarks: Sequence[Diagnostic] = (),
) -> Profile:
    """Models a launch, and leaves the arguments as they were.

    An array may be None, or the scalars may be given alone, unless the kernel's control flow or
    addresses depend on what is left out. The passes' remarks explain some of the hints.
    """
    costs = costs or costs_of(program.target)

    def simulate(given: Sequence[Any], computes: bool) -> Profile:
        recording = Recording(program, costs, DataWatch(program.flow))
        values = bind_with_placeholders(program.function, given, blocks)
        launch = Launch(values, blocks, computes=computes)
        Interpreter(with_probes(program, costs)).run(launch, lambda: Recorder(recording))
        return Profile(recording, blocks, remarks)

    try:
        return simulate(arguments, computes=False)
    except NeedsTileData:
        return simulate(copy.deepcopy(arguments), computes=True)
