"""Tries guesses until every loop and branch is covered, or the budget is spent."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation

from ptoc.diagnostics import PtocError, Unsupported
from ptoc.interp.checks.survey.trials import Guesses, GuessingProgram, Trial
from ptoc.interp.checks.survey.unknowns import SMALL_GUESSES, Case
from ptoc.interp.checks.survey.verdicts import Survey, judge
from ptoc.interp.launch import Progress

STEPS = 100_000
"""The tile ops and loop iterations that are spent on one function, unless the caller says."""

_QUICK_STEPS = 20_000
_MAX_TRIALS = 500


def survey(
    function: FuncOp,
    known: Mapping[BlockArgument, Any],
    blocks: int | None = None,
    steps: int = STEPS,
    progress: Progress | None = None,
) -> Survey:
    """`known` holds register values. With no `blocks`, cores are checked one at a time."""
    program = GuessingProgram(function, known, blocks)
    trials, spent = list[Trial](), 0

    def report(spent: int) -> None:
        if progress:
            progress(max(spent / steps, len(trials) / _MAX_TRIALS))

    for trial, spent in _search(program, steps, report):
        trials.append(trial)
        report(spent)
    return judge(program, trials, spent)


def certain_faults(function: FuncOp) -> list[PtocError]:
    """What goes wrong whatever the data and the block count. Quick, and so not thorough."""
    try:
        program = GuessingProgram(function, {}, None)
        search = _search(program, _QUICK_STEPS)
        trials = [next(search)[0]]
        if trials[0].sightings:
            trials += [trial for trial, _ in search]
    except Unsupported:
        return []
    return [problem.error for problem in judge(program, trials, 0).problems if problem.is_certain]


def _search(
    program: GuessingProgram, steps: int, report: Callable[[int], None] = lambda spent: None
) -> Iterator[tuple[Trial, int]]:
    """Each trial, and the steps spent so far. A trial that finds something new is varied."""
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
        trial = program.attempt(
            Trial(guesses, allowance, lambda left, most=spent + allowance: report(most - left))
        )
        tried.add(guesses)
        spent += allowance - max(trial.allowance, 0)
        yield trial, spent
        if not any(map(unknowns.candidates, trial.drawn)) and (
            trial.has_returned or not unknowns.guessed
        ):
            return
        if not (covered >= trial.cases and executed >= trial.executed) or len(tried) == 1:
            variations.append(_variations(program, trial))
        covered |= trial.cases
        executed |= trial.executed
        has_returned |= trial.has_returned


def _variations(program: GuessingProgram, trial: Trial) -> Iterator[Guesses]:
    """Changes one guess at a time, to small values first."""
    for row in zip_longest(*map(program.unknowns.candidates, trial.drawn)):
        for (unknown, old), new in zip(trial.drawn.items(), row, strict=True):
            if new is not None and new != old:
                yield trial.guesses.but(unknown, new)
