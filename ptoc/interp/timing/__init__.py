"""The timing model: the interpreter's execution, replayed on a clock for each pipe."""

import copy
from collections.abc import Sequence
from typing import Any

from ptoc.costs import Costs, costs_of
from ptoc.interp.launch import Launch
from ptoc.interp.program import Program
from ptoc.interp.timing.clocks import Clocks, Recorder
from ptoc.interp.timing.data import DataWatch, NeedsTileData, bind_with_stand_ins
from ptoc.interp.timing.summary import Profile, summarise

__all__ = ["Profile", "profile"]


def profile(
    program: Program, arguments: Sequence[Any], blocks: int = 1, costs: Costs | None = None
) -> Profile:
    """Models a launch, and leaves the arguments as they were.

    An array may be None, or the scalars may be given alone, unless the kernel's control flow or
    addresses depend on what is left out.
    """
    costs = costs or costs_of(program.target)

    def simulate(given: Sequence[Any], computes: bool) -> Profile:
        watch, recorder = DataWatch(program.flow), Recorder(program, costs)
        launch = Launch(program, bind_with_stand_ins(program.function, given), blocks)
        launch.run(lambda: (watch, Clocks(recorder)), computes)
        return summarise(recorder)

    try:
        return simulate(arguments, computes=False)
    except NeedsTileData:
        return simulate(copy.deepcopy(arguments), computes=True)
