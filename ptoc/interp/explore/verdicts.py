"""Tells the faults that are certain from those that need certain inputs, or only a bad guess."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import Diagnostic, PtocError, note
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.types import PtrType, ShapedType
from ptoc.interp.explore.paths import ExecutionPath, GuessingProgram
from ptoc.interp.explore.unknowns import MANY, Case, Unknowns, describe

_SHOWN_GUESSES = 6
_SHOWN_GAPS = 5


class RatedFinding(NamedTuple):
    error: PtocError
    is_certain: bool
    """It happens whenever its op runs. Otherwise its report says for which inputs it does."""
    is_doubtful: bool = False
    """It needs a guessed shape, address or id, which real callers may never give."""


@dataclass(frozen=True)
class Exploration:
    """What checking one function found, and what it covered."""

    function: FuncOp
    problems: Sequence[RatedFinding]
    paths: int
    steps: int
    gaps: Sequence[str]
    """What was not covered."""

    @property
    def errors(self) -> list[PtocError]:
        """All but the doubtful problems, with the certain ones first."""
        ranked = sorted(self.problems, key=lambda problem: not problem.is_certain)
        return [problem.error for problem in ranked if not problem.is_doubtful]

    def __str__(self) -> str:
        certain = sum(problem.is_certain for problem in self.problems)
        doubtful = sum(problem.is_doubtful for problem in self.problems)
        counts = {
            "certain": certain,
            "for some inputs": len(self.problems) - certain - doubtful,
            "doubtful": doubtful,
        }
        found = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        verdict = f"{_count(len(self.problems), 'fault')} ({found})" if found else "no fault found"
        effort = f"{_count(self.paths, 'path')}, {_count(self.steps, 'step')}"
        lines = [f"@{self.function.sym_name.data}: {verdict} in {effort}"]
        return "\n".join(lines + [f"  not covered: {gap}" for gap in self.gaps])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def judge(program: GuessingProgram, paths: Sequence[ExecutionPath], steps: int) -> Exploration:
    missed = program.unknowns.cases.difference(*(path.cases for path in paths))
    witnesses = defaultdict[Hashable, list[ExecutionPath]](list)
    for path in paths:
        for key in path.findings:
            witnesses[key].append(path)
    problems = (
        _problem(program.unknowns, key, seen, paths, is_thorough=not missed)
        for key, seen in witnesses.items()
    )
    gaps = list(_gaps(program, paths, missed))
    return Exploration(program.function, [*filter(None, problems)], len(paths), steps, gaps)


def _problem(
    unknowns: Unknowns,
    key: Hashable,
    seen: Sequence[ExecutionPath],
    paths: Sequence[ExecutionPath],
    is_thorough: bool,
) -> RatedFinding | None:
    finding = seen[0].findings[key].finding
    # These say that a number is out of range, which a guess may well be.
    is_numeric = finding.kind in ("bounds", None) or finding.is_between_cores
    is_guessed = any(map(unknowns.places if is_numeric else unknowns.places_on_chip, finding.ops))
    reached = [path for path in paths if finding.ops and finding.ops[0] in path.executed]
    always = is_thorough and set(reached) <= set(seen) and not (is_numeric and unknowns.cases)
    if not is_guessed and (always or any(t.findings[key].is_unconditional for t in seen)):
        return RatedFinding(finding.error, is_certain=True)
    if is_numeric:
        return None
    report, is_doubtful = finding.error.diagnostic, unknowns.is_doubtful(finding.ops)
    finding.error.diagnostic = replace(
        report,
        severity="warning" if is_doubtful else "error",
        notes=[*report.notes, _inputs(unknowns, seen[0])],
    )
    return RatedFinding(finding.error, is_certain=False, is_doubtful=is_doubtful)


def _inputs(unknowns: Unknowns, path: ExecutionPath) -> Diagnostic:
    chosen = dict(path.guesses.chosen)
    deciding = sorted(filter(unknowns.candidates, path.drawn), key=lambda u: u not in chosen)
    shown = [f"{describe(u)} is {path.drawn[u]}" for u in deciding[:_SHOWN_GUESSES]]
    if len(deciding) > _SHOWN_GUESSES:
        shown.append(f"other unknowns are {path.guesses.default}")
    listed = " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
    return note(None, f"this happens when {listed or 'open extents are full'}")


def _gaps(
    program: GuessingProgram, paths: Sequence[ExecutionPath], missed: set[Case]
) -> Iterator[str]:
    if cut := sum(path.allowance < 0 for path in paths):
        yield f"the end of {_count(cut, 'path')}, too long for the budget (see --steps)"
    elif not any(path.has_returned for path in paths):
        yield "the end of the function, which no path reached"
    missed_ops = {op for op, _ in missed}
    ops = [op for op in program.walk() if op in missed_ops]
    for op in ops[:_SHOWN_GAPS]:
        yield _gap(op, sorted(case for other, case in missed if other is op))
    if len(ops) > _SHOWN_GAPS:
        yield f"some cases of {len(ops) - _SHOWN_GAPS} more loops and branches"
    if any(
        isinstance(value.type, PtrType | ShapedType) and value in program.unknowns.guessed
        for op in program.walk()
        if isinstance(op, PipeOp)
        for value in op.operands
    ):
        yield "bounds and races at GM addresses that depend on unknowns (see --in)"
    if program.blocks is None:
        yield "races between blocks (see --blocks)"


def _gap(op: Operation, cases: Sequence[int]) -> str:
    place = f"{op.name} at line {location.line}" if (location := location_of(op)) else op.name
    if isinstance(op, scf.ForOp):
        trips = ", ".join(f"{MANY} or more" if case == MANY else str(case) for case in cases)
        return f"{place} with a trip count of {trips}"
    return f"{place} with its condition {' or '.join(str(bool(c)).lower() for c in cases)}"
