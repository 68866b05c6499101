"""Tells the faults that are certain from those that need certain inputs, or only a bad guess."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

from ptoc.diagnostics import Diagnostic, PtocError, note
from ptoc.interp.explore.paths import ExecutionPath, GuessingProgram
from ptoc.interp.explore.unknowns import describe
from ptoc.interp.machine.findings import Finding
from ptoc.interp.semantics.device import written_breaches

_SHOWN_GUESSES = 6


class RatedFinding(NamedTuple):
    finding: Finding
    is_certain: bool
    """It happens whenever its op runs. Otherwise it does for `inputs`."""
    is_doubtful: bool = False
    """It needs a guessed shape, address or id, which real callers may never give."""
    inputs: Sequence[tuple[str, int]] = ()
    others: int = 0
    """How many more faults have the same cure."""

    @property
    def error(self) -> PtocError:
        error = copy(self.finding.error)
        notes = [*error.diagnostic.notes]
        if self.others:
            more = f"{self.others} more {'race has' if self.others == 1 else 'races have'}"
            notes.append(note(None, f"{more} the same cure, a flag or barrier between these pipes"))
        notes += [] if self.is_certain else [_inputs_note(self.inputs)]
        severity = "warning" if self.is_doubtful else "error"
        error.diagnostic = replace(error.diagnostic, severity=severity, notes=notes)
        return error


@dataclass(frozen=True)
class Exploration:
    """What the runs of one function found."""

    problems: Sequence[RatedFinding]
    is_exhaustive: bool
    """Whether nothing that matters was guessed, so that its one run speaks for all."""
    was_cut_short: bool


def errors_of(problems: Sequence[RatedFinding]) -> list[PtocError]:
    """All but the doubtful ones, with the certain ones first."""
    ranked = sorted(problems, key=lambda problem: not problem.is_certain)
    return [problem.error for problem in ranked if not problem.is_doubtful]


def judge(program: GuessingProgram, paths: Sequence[ExecutionPath]) -> Exploration:
    witnesses = defaultdict[Hashable, list[ExecutionPath]](list)
    for path in paths:
        for key in path.findings:
            witnesses[key].append(path)
    is_thorough = not program.effectful.difference(*(path.executed for path in paths))
    by_cure = defaultdict[Hashable, list[RatedFinding]](list)
    for key, seen in witnesses.items():
        if problem := _problem(program, key, seen, paths, is_thorough):
            by_cure[problem.finding.cure(program.target)].append(problem)
    problems = [
        min(alike, key=lambda p: (p.is_doubtful, not p.is_certain))._replace(others=len(alike) - 1)
        for alike in by_cure.values()
    ]
    is_exact = all(path.has_returned and path.is_exact and not path.findings for path in paths)
    is_exhaustive = is_exact and not program.unknowns.matter
    return Exploration(problems, is_exhaustive, any(path.allowance < 0 for path in paths))


def _problem(
    program: GuessingProgram,
    key: Hashable,
    seen: Sequence[ExecutionPath],
    paths: Sequence[ExecutionPath],
    is_thorough: bool,
) -> RatedFinding | None:
    finding, unknowns = seen[0].findings[key].finding, program.unknowns
    is_written = finding.kind == "device" and any(
        written_breaches(op, program.target) for op in finding.ops
    )
    if is_written and not all(path.is_impossible for path in seen):
        return RatedFinding(finding, is_certain=True)
    # These say that a number is out of range, which a guess may well be.
    is_numeric = finding.kind in ("bounds", None)
    is_on_chip = not (is_numeric or finding.is_in_gm or finding.kind == "device")
    places = unknowns.places_on_chip if is_on_chip else unknowns.places
    is_guessed = any(map(places, finding.ops))
    reached = [path for path in paths if finding.ops and finding.ops[0] in path.executed]
    always = is_thorough and set(reached) <= set(seen)
    always &= any(not path.guesses.chosen for path in seen)  # A hint leads to just one case.
    always &= not ((is_numeric or finding.is_between_cores) and unknowns.steer)
    if not is_guessed and (always or any(t.findings[key].is_unconditional for t in seen)):
        return RatedFinding(finding, is_certain=True)
    if is_numeric:
        return None
    seen = sorted(seen, key=lambda path: path.is_impossible)
    finding = seen[0].findings[key].finding
    is_doubtful = unknowns.is_doubtful(finding) or seen[0].is_impossible
    chosen = dict(seen[0].guesses.chosen)
    drawn = sorted(seen[0].drawn.items(), key=lambda pair: pair[0] not in chosen)
    inputs = [(describe(unknown), value) for unknown, value in drawn if unknowns.decides(unknown)]
    return RatedFinding(finding, False, is_doubtful, inputs)


def _inputs_note(inputs: Sequence[tuple[str, int]]) -> Diagnostic:
    shown = [f"{name} is {value}" for name, value in inputs[:_SHOWN_GUESSES]]
    if hidden := inputs[_SHOWN_GUESSES:]:
        shown.append(f"{len(hidden)} other unknowns are as `--json` gives them")
    listed = " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
    return note(None, f"this happens when {listed or 'open extents are full'}")
