"""Tries guesses until every loop and branch is covered, or the budget is spent."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation

from ptoc.diagnostics import PtocError, Unsupported
from ptoc.interp.explore.paths import ExecutionPath, Guesses, GuessingProgram
from ptoc.interp.explore.unknowns import SMALL_GUESSES, Case
from ptoc.interp.explore.verdicts import Exploration, judge
from ptoc.interp.runtime.launch import Progress

STEPS = 100_000
"""The tile ops and loop iterations that are spent on one function, unless the caller says."""

_QUICK_STEPS = 20_000
_MAX_TRIALS = 500


def explore(
    function: FuncOp,
    known: Mapping[BlockArgument, Any],
    blocks: int | None = None,
    steps: int = STEPS,
    progress: Progress | None = None,
) -> Exploration:
    """`known` holds register values. With no `blocks`, cores are checked one at a time."""
    program = GuessingProgram(function, known, blocks)
    paths, spent = list[ExecutionPath](), 0

    def report(spent: int) -> None:
        if progress:
            progress(max(spent / steps, len(paths) / _MAX_TRIALS))

    for path, spent in _search(program, steps, report):
        paths.append(path)
        report(spent)
    return judge(program, paths, spent)


def certain_faults(function: FuncOp) -> list[PtocError]:
    """What goes wrong whatever the data and the block count. Quick, and so not thorough."""
    try:
        program = GuessingProgram(function, {}, None)
        search = _search(program, _QUICK_STEPS)
        paths = [next(search)[0]]
        if paths[0].findings:
            paths += [path for path, _ in search]
    except Unsupported:
        return []
    return [problem.error for problem in judge(program, paths, 0).problems if problem.is_certain]


def _search(
    program: GuessingProgram, steps: int, report: Callable[[int], None] = lambda spent: None
) -> Iterator[tuple[ExecutionPath, int]]:
    """Each path, and the steps spent so far. A path that finds something new is varied."""
    unknowns, spent = program.unknowns, 0
    seeds = deque(map(Guesses, SMALL_GUESSES))
    variations = deque[Iterator[Guesses]]()
    tried, covered, executed = set[Guesses](), set[Case](), set[Operation]()
    has_returned = False
    while spent < steps and len(tried) < _MAX_TRIALS:
        if seeds:
            guesses = seeds.popleft()
        elif not variations or (has_returned and covered >= unknowns.cases):
            return
        elif (guesses := next(variations[0], None)) is None:
            variations.popleft()
            continue
        else:
            variations.rotate(-1)
        if guesses in tried:
            continue
        share = steps // 8 if tried else steps // 2 if unknowns.cases else steps
        allowance = min(share, steps - spent)
        path = program.attempt(
            ExecutionPath(
                guesses, allowance, lambda left, most=spent + allowance: report(most - left)
            )
        )
        tried.add(guesses)
        spent += allowance - max(path.allowance, 0)
        yield path, spent
        if not any(map(unknowns.candidates, path.drawn)) and (
            path.has_returned or not unknowns.guessed
        ):
            return
        if not (covered >= path.cases and executed >= path.executed) or len(tried) == 1:
            variations.append(_variations(program, path))
        covered |= path.cases
        executed |= path.executed
        has_returned |= path.has_returned


def _variations(program: GuessingProgram, path: ExecutionPath) -> Iterator[Guesses]:
    """Changes one guess at a time, to small values first."""
    for row in zip_longest(*map(program.unknowns.candidates, path.drawn)):
        for (unknown, old), new in zip(path.drawn.items(), row, strict=True):
            if new is not None and new != old:
                yield path.guesses.but(unknown, new)
