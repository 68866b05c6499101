"""Tries small guesses, and then those that it is given, until there is no more to learn."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation

from ptoc.diagnostics import PtocError, Unsupported
from ptoc.dialects.pto.ops.cross_core import SyncAllOp
from ptoc.interp.explore.paths import ExecutionPath, Guesses, GuessingProgram
from ptoc.interp.explore.unknowns import Unknown
from ptoc.interp.explore.verdicts import Exploration, judge
from ptoc.interp.machine.findings import Finding
from ptoc.interp.runtime.launch import Progress

STEPS = 100_000
"""The tile ops and loop iterations that are spent on one function, unless the caller says."""

Hints = Callable[[Callable[[Operation], bool]], Iterable[Mapping[Unknown, int]]]
"""Given which ops are still worth reaching, values for some of the unknowns that may lead there."""

Sought = Callable[[Finding], bool]
"""Tells the kind of fault for which all the hints are tried."""

_SMALL_GUESSES = 1, 2, 3, 0, 4, 5, 9
_ROOMY = 1 << 16
"""An extent for a tensor into which any window of a hinted path should fit."""

_QUICK_STEPS = 20_000
_MAX_TRIALS = 200


def explore(
    function: FuncOp,
    known: Mapping[BlockArgument, Any],
    blocks: int | None = None,
    steps: int = STEPS,
    progress: Progress | None = None,
    hints: Hints = lambda is_wanted: (),
    is_sought: Sought | None = None,
) -> Exploration:
    """`known` holds register values. With no `blocks`, those are checked one at a time."""
    program = GuessingProgram(function, known, blocks)

    def report(spent: int) -> None:
        if progress:
            progress(spent / steps)

    return judge(program, list(_search(program, steps, hints, is_sought, report)))


def certain_faults(function: FuncOp, hints: Hints = lambda is_wanted: ()) -> list[PtocError]:
    """What goes wrong whatever the data and the block count. Quick, and so not thorough."""
    try:
        program = GuessingProgram(function, {}, None)
        search = _search(program, _QUICK_STEPS, hints, None)
        paths = [next(search)]
        paths += search if paths[0].findings else ()
    except Unsupported:
        return []
    # A barrier that names its number of cores hangs on every count of blocks but the one meant.
    counts_cores = any(isinstance(op, SyncAllOp) and op.used_cores for op in program.walk())
    return [
        problem.error
        for problem in judge(program, paths).problems
        if problem.is_certain and not (counts_cores and problem.finding.kind == "deadlock")
    ]


def _search(
    program: GuessingProgram,
    steps: int,
    hints: Hints,
    is_sought: Sought | None,
    report: Callable[[int], None] = lambda spent: None,
) -> Iterator[ExecutionPath]:
    unknowns, spent = program.unknowns, 0
    paths, executed = dict[Guesses, ExecutionPath](), set[Operation]()

    def report_left(most: int, left: int) -> None:
        report(most - left)

    def is_seeking() -> bool:
        nonlocal is_sought
        if is_sought and any(path.findings for path in paths.values()):
            problems = judge(program, [*paths.values()]).problems
            if any(is_sought(each.finding) and not each.is_doubtful for each in problems):
                is_sought = None
        return is_sought is not None

    def is_wanted(op: Operation) -> bool:
        return is_sought is not None or (op in program.effectful and op not in executed)

    def hinted() -> Iterator[Guesses]:
        remaining = iter(hints(is_wanted))
        while is_seeking() or not executed >= program.effectful:
            if (hint := next(remaining, None)) is None:
                return
            yield Guesses(1, frozenset({**dict.fromkeys(unknowns.extents, _ROOMY), **hint}.items()))
            if is_seeking():
                yield Guesses(3, frozenset(hint.items()), alternates=True)

    # The hints are owed a share of the steps, however long the paths before them.
    for number, guesses in enumerate(chain(map(Guesses, _SMALL_GUESSES), hinted())):
        is_hint = number >= len(_SMALL_GUESSES)
        if spent >= steps or len(paths) >= _MAX_TRIALS:
            return
        if guesses in paths or (not is_hint and number and spent > steps * 3 // 4):
            continue
        share = steps if not unknowns.steer else steps // 2 if is_hint or not number else steps // 8
        allowance = min(share, steps - spent)
        path = ExecutionPath(guesses, allowance, partial(report_left, spent + allowance))
        paths[guesses] = program.attempt(path)
        spent += allowance - max(path.allowance, 0)
        executed |= path.executed
        yield path
        if not unknowns.matter:
            return
