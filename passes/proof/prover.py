"""What can be proved of a function, and `pto-verify-sync`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from types import MappingProxyType

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation

from ptoc.diagnostics import CompileError, Diagnostic, note
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.entries import kernels
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.passes.base import Pass, Remark
from ptoc.passes.proof.abstraction import Precision, is_pop
from ptoc.passes.proof.blocks import check_blocks
from ptoc.passes.proof.constraints import Constraints
from ptoc.passes.proof.fixed_point import FixedPoint, OutOfSteps
from ptoc.passes.proof.lowering import model_of
from ptoc.passes.proof.model import Model, Obstacle, ObstacleKind
from ptoc.passes.proof.witnesses import LATER, Input, Lead, Witness, search, witnesses

_STEPS = 200_000
_STEPS_IF_MIXED = 400_000
_STEPS_TO_SEEK_A_FAULT = 15_000
_STEPS_TO_SEEK_AN_OP = 4_000

_GROWTH = 3
"""A finer attempt is made only if it can take this many times the steps of the last."""


@dataclass(frozen=True)
class Proof:
    """An attempt at one."""

    model: Model | None
    """None if the function has something that the verifier does not understand."""
    obstacle: Obstacle | None
    """Within one block."""
    between_blocks: Obstacle | None = None
    inputs: Sequence[Input] = ()
    """Those that the obstacle may turn on."""
    reached: Mapping[Operation, Constraints] = field(default_factory=dict[Operation, Constraints])
    """As in `FixedPoint`. If there is no obstacle, no other op can run."""

    @property
    def resident_blocks(self) -> int | None:
        """The most blocks that a launch may have, if they wait for one another."""
        if self.model is None or not self.model.joins_blocks:
            return None
        target, has_cube = self.model.target, self.model.cores[0].kind is KernelKind.CUBE
        return target.cube_cores if has_cube else target.vector_cores

    def witnesses(self, is_wanted: Callable[[Operation], bool]) -> Iterator[Witness]:
        """Inputs that may lead a run to the obstacle, or to an op for as long as that is wanted."""
        if self.model is None:
            return
        steps = self.model.budget(_STEPS_TO_SEEK_A_FAULT if self.obstacle else _STEPS_TO_SEEK_AN_OP)
        leads = search(self.model, steps)
        if self.obstacle is None:
            leads = self._shortcuts_and(leads, is_wanted)
        yield from witnesses(self.model, (lead for lead in leads if is_wanted(lead.op)), steps)

    def _shortcuts_and(
        self, leads: Iterator[Lead], is_wanted: Callable[[Operation], bool]
    ) -> Iterator[Lead]:
        """The proof has forgotten some inputs on its way to each op, but costs no search."""
        for op in self.between_blocks.ops if self.between_blocks else ():
            yield Lead(op, self.reached[op], LATER)
        yield from starmap(Lead, self.reached.items())
        if any(map(is_wanted, self.reached)):
            yield from leads


def prove(
    function: FuncOp,
    known: Mapping[BlockArgument, int] = MappingProxyType({}),
    blocks: int | None = None,
    steps: int | None = None,
) -> Proof:
    """With no `blocks`, for every number of them. `steps` replaces the usual budget."""
    try:
        model = model_of(function, known, blocks, queues=True)
    except Obstacle as unsupported:
        return Proof(None, unsupported)
    if blocks and blocks > (Proof(model, None).resident_blocks or blocks):
        message = f"makes {blocks} blocks wait for one another, which is more than run at once"
        return Proof(model, Obstacle(ObstacleKind.SIGNALS, message, function))
    steps = model.budget(steps or (_STEPS if len(model.cores) == 1 else _STEPS_IF_MIXED))
    proof, steps = _attempt(model, steps)
    if proof.obstacle and model.has_queues and steps:
        # The credits may order more than the ring, or show a fault that is truly there.
        exact, _ = _attempt(model_of(function, known, blocks), steps)
        return proof if exact.obstacle and exact.obstacle.kind is ObstacleKind.SIZE else exact
    return proof


def _attempt(model: Model, steps: int) -> tuple[Proof, int]:
    """With ever more states kept apart. Also returns the steps left, or 0 if they are too few."""
    proof, precision, last_resort = Proof(model, None), Precision.COARSE, steps // 4
    while True:
        run = FixedPoint(model, precision, steps)
        try:
            obstacle, _ = next(run.obstacles(), (None, None))
        except OutOfSteps:
            message = "has more states than the verifier follows"
            obstacle = proof.obstacle or Obstacle(ObstacleKind.SIZE, message, model.entry)
        if obstacle is None:
            between = check_blocks(model, run.windows)
            inputs = _inputs(model, between, run) if between else ()
            return Proof(model, None, between, inputs, run.reached), 0
        proof = Proof(model, obstacle, inputs=_inputs(model, obstacle, run))
        if (steps := steps - run.spent) < _GROWTH * run.spent:
            if Precision.FINE in precision:
                return proof, 0
            # Knowing what loops carry can rule out so many paths that it is the quickest.
            finer, steps = precision | Precision.COUNTERS | Precision.FINE, last_resort
        elif (finer := _refined(precision, obstacle)) is None:
            return proof, steps
        precision = finer


def _refined(precision: Precision, obstacle: Obstacle) -> Precision | None:
    is_at_pop = obstacle.kind is ObstacleKind.RACE_IN_CORE and is_pop(obstacle.ops[0])
    cures = *[Precision.ORDER] * is_at_pop, Precision.COUNTERS, Precision.FINE
    return next((precision | cure for cure in cures if cure not in precision), None)


def _inputs(model: Model, obstacle: Obstacle, run: FixedPoint) -> list[Input]:
    symbols = obstacle.symbols | run.branches
    return list({source: 0 for symbol, source in model.inputs.items() if symbol.symbols & symbols})


def explain(obstacle: Obstacle) -> Diagnostic:
    op, *others = obstacle.ops
    name = f"@{op.sym_name.data}" if isinstance(op, FuncOp) else author_name(op)
    notes = [note(location_of(other), f"{author_name(other)} is the other op") for other in others]
    return Diagnostic(location_of(op), f"not proved: {name} {obstacle.message}", "warning", notes)


@dataclass(frozen=True)
class VerifySyncPass(Pass):
    """Prove that no input gives a block a race, a flag fault, a leak or a deadlock."""

    name = "pto-verify-sync"

    def run(self, module: ModuleOp) -> list[Remark]:
        return [(kernel, remark) for kernel in kernels(module) for remark in self.rewrite(kernel)]

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        if obstacle := prove(function).obstacle:
            report = explain(obstacle)
            raise CompileError(report.location, report.message, notes=report.notes)
        return [Diagnostic(location_of(function), "proved", "remark")]
