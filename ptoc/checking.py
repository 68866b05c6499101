"""`check`: the verifier tries for a proof, and runs on guesses look for a fault."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation

from ptoc.diagnostics import Diagnostic, PtocError
from ptoc.dialects.entries import identity_of
from ptoc.dialects.module import target_of
from ptoc.dialects.placement import reachable
from ptoc.dialects.pto.ops.scalar import GetBlockIdxOp, GetBlockNumOp
from ptoc.interp import explore
from ptoc.interp.explore import STEPS, RatedFinding, errors_of
from ptoc.interp.machine.findings import Finding
from ptoc.interp.runtime.arguments import argument_name
from ptoc.interp.runtime.launch import Progress
from ptoc.passes.proof.model import ObstacleKind
from ptoc.passes.proof.prover import Proof, explain, prove
from ptoc.passes.proof.witnesses import Witness
from ptoc.target import Pipe

_SETTLED_BY_A_RUN = ObstacleKind.RACE_IN_CORE, ObstacleKind.RACE_BETWEEN_CORES, ObstacleKind.SIZE

_HINTS_FOR_TWO_BLOCKS = 3

_ALWAYS_ASSUMED = (
    "arguments do not overlap, accesses stay in bounds, 64-bit integers do not overflow"
)


@dataclass(frozen=True)
class Verdict:
    """What checking one function came to."""

    function: FuncOp
    problems: Sequence[RatedFinding]
    obstacle: Diagnostic | None
    """Why there is no proof."""
    scope: str
    """The launches that a proof is for."""
    assumptions: Sequence[str]
    was_cut_short: bool = False

    @property
    def errors(self) -> list[PtocError]:
        """The faults, with the certain ones first. Doubtful ones are left out."""
        return errors_of(self.problems)

    @property
    def proved(self) -> bool:
        """Whether no input can give a race, a flag fault, a leak or a deadlock."""
        return self.obstacle is None and not self.errors

    @property
    def diagnostics(self) -> list[Diagnostic]:
        shown = [problem.error.diagnostic for problem in self.problems]
        return [*shown, self.obstacle] if self.obstacle and not self.errors else shown

    def __str__(self) -> str:
        return "\n".join([f"@{self.function.sym_name.data}: {self._headline()}", *self._details()])

    def _headline(self) -> str:
        if self.proved:
            return f"proved: no input gives a race, flag fault, leak or deadlock {self.scope}"
        if not (faults := len(self.errors)):
            return f"not proved, and no {'sure ' * bool(self.problems)}fault found"
        certain = sum(problem.is_certain for problem in self.problems)
        counts = {"certain": certain, "for some inputs": faults - certain}
        found = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        return f"{faults} fault{'s' * (faults > 1)} ({found})"

    def _details(self) -> Iterator[str]:
        if self.proved:
            yield from (f"  assumes: {assumption}" for assumption in self.assumptions)
            if not self.problems:
                yield "  outside the proof: no fault found in bounds, aliases or device rules"
            yield "  left to a run: uninitialised reads, and other faults that depend on data"
        if self.was_cut_short and not self.errors:
            yield "  not run to its end: a path too long for the budget (see --steps)"

    def as_json(self) -> dict[str, Any]:
        return {
            "function": self.function.sym_name.data,
            "verdict": "proved" if self.proved else "fault" if self.errors else "not proved",
            "scope": self.scope if self.proved else None,
            "assumptions": self.assumptions if self.proved else [],
            "findings": [*map(_finding_json, self.problems)],
            "obstacle": None if self.errors else self.obstacle and diagnostic_json(self.obstacle),
        }


def diagnostic_json(report: Diagnostic) -> dict[str, Any]:
    place = dict(zip(("file", "line", "column"), report.location or (None,) * 3, strict=False))
    notes = [*map(diagnostic_json, report.notes)]
    return {**place, "message": report.message, "notes": notes, "help": report.help}


def _finding_json(problem: RatedFinding) -> dict[str, Any]:
    rating = "doubtful" if problem.is_doubtful else "for some inputs"
    return {
        "kind": problem.finding.kind,
        "rating": "certain" if problem.is_certain else rating,
        **diagnostic_json(problem.error.diagnostic),
        "inputs": dict(problem.inputs),
        "others_with_this_cure": problem.others,
    }


def check(
    function: FuncOp,
    known: Mapping[BlockArgument, Any],
    blocks: int | None = None,
    steps: int = STEPS,
    progress: Progress | None = None,
) -> Verdict:
    """`known` holds register values."""
    proof = prove(function, {a: value for a, value in known.items() if type(value) is int}, blocks)
    obstacle = proof.obstacle or (proof.between_blocks if blocks else None)
    is_sought = _is_within_block if proof.obstacle else obstacle and _is_between_blocks
    found = explore.explore(function, known, blocks, steps, progress, proof.witnesses, is_sought)
    problems, assumptions = [*found.problems], [_ALWAYS_ASSUMED]
    if obstacle and obstacle.kind in _SETTLED_BY_A_RUN and found.is_exhaustive:
        obstacle = None
    if blocks:
        scope = f"in a launch of {blocks:,} block{'s' * (blocks > 1)}"
    elif proof.between_blocks is None and proof.obstacle is None:
        scope = "in a launch of any size"
    elif _asks_its_block(function):
        scope = "within any one block"
        assumptions.append("no block touches bytes of GM that another writes (see --blocks)")
        if GetBlockIdxOp in proof.inputs and not errors_of(problems):
            problems += _races_of_two_blocks(function, known, proof, steps)
    else:
        scope = "in a launch of 1 block"
    if not blocks and proof.resident_blocks:
        assumptions.append(f"a launch has at most {proof.resident_blocks} blocks, as they meet")
    report = obstacle and replace(explain(obstacle), help=_help(proof, blocks))
    return Verdict(function, problems, report, scope, assumptions, found.was_cut_short)


def _is_within_block(finding: Finding) -> bool:
    return finding.kind in ("race", "flag", "leak", "deadlock") and not finding.is_between_cores


def _is_between_blocks(finding: Finding) -> bool:
    return finding.is_between_cores


def _asks_its_block(function: FuncOp) -> bool:
    return GetBlockIdxOp in {*map(identity_of, function.args), *map(type, reachable(function))}


def _races_of_two_blocks(
    function: FuncOp, known: Mapping[BlockArgument, Any], proof: Proof, steps: int
) -> Iterator[RatedFinding]:
    """A kernel whose windows move with the block's index is meant for more than one."""

    def hints(is_wanted: Callable[[Operation], bool]) -> Iterator[Witness]:
        return islice(proof.witnesses(is_wanted), _HINTS_FOR_TWO_BLOCKS)

    found = explore.explore(function, known, 2, steps // 16, None, hints, _is_between_blocks)
    for problem in found.problems:
        if _is_between_blocks(problem.finding) and not problem.is_doubtful:
            inputs = [*problem.inputs, ("the block count", 2)]
            # Scalar stores often share a cache line in kernels that are only run on one block.
            is_mild = {*problem.finding.pipes(target_of(function))} == {Pipe.S}
            yield problem._replace(is_certain=False, is_doubtful=is_mild, inputs=inputs)


def _help(proof: Proof, blocks: int | None) -> str:
    if proof.model is None:
        return ""
    scalars = [source for source in proof.inputs if isinstance(source, BlockArgument)]
    options = [f"--in {argument_name(scalar)}=N" for scalar in scalars]
    if not blocks and not {GetBlockIdxOp, GetBlockNumOp}.isdisjoint(proof.inputs):
        options.append("--blocks N")
    is_loaded = bool(proof.model.loads) or any(isinstance(s, Operation) for s in proof.inputs)
    if options:
        return f"`{' '.join(options)}` {'may' if is_loaded else 'would'} settle it"
    return "it turns on what the kernel loads, so run it on real data" if is_loaded else ""


def refusals(function: FuncOp, is_automatic: bool) -> tuple[list[PtocError], list[Diagnostic]]:
    """The faults for which no C++ is emitted, and any warnings.

    What auto mode has synchronised must be right for every input, and not only for some.
    """
    attempt = cache(partial(prove, function))

    def hints(is_wanted: Callable[[Operation], bool]) -> Iterator[Witness]:
        yield from attempt().witnesses(is_wanted)

    if faults := explore.certain_faults(function, hints):
        return faults, []
    if not (is_automatic and (proof := attempt()).obstacle):
        return [], []
    if proof.model is not None:
        found = explore.explore(function, {}, hints=hints, is_sought=_is_within_block)
        if races := [e for e in errors_of(found.problems) if getattr(e, "kind", "") == "race"]:
            return races, []
    return [], [explain(proof.obstacle)]
