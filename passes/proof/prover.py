"""What can be proved of a function, and `pto-verify-sync`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from ptoc.diagnostics import CompileError, Diagnostic, note
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.entries import kernels
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.passes.base import Pass, Remark
from ptoc.passes.proof.blocks import check_blocks
from ptoc.passes.proof.fixed_point import FixedPoint, OutOfSteps
from ptoc.passes.proof.lowering import model_of
from ptoc.passes.proof.model import Model, Obstacle, ObstacleKind
from ptoc.passes.proof.witnesses import Input, Witness, witnesses

_WIDTHS = 1, 48
"""Most kernels are proved with their paths merged. The rest are tried with more kept apart."""

_STEPS = 50_000
_STEPS_IF_MIXED = 250_000
_STEPS_PER_INSTRUCTION = 40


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

    @property
    def resident_blocks(self) -> int | None:
        """The most blocks that a launch may have, if they wait for one another."""
        if self.model is None or not self.model.joins_blocks:
            return None
        target, has_cube = self.model.target, self.model.cores[0].kind is KernelKind.CUBE
        return target.cube_cores if has_cube else target.vector_cores

    def witnesses(self) -> Iterator[Witness]:
        return witnesses(self.model, _budget(self.model) // 4) if self.model else iter(())


def _budget(model: Model) -> int:
    steps = _STEPS if len(model.cores) == 1 else _STEPS_IF_MIXED
    return steps + _STEPS_PER_INSTRUCTION * sum(map(len, model.code))


def prove(
    function: FuncOp,
    known: Mapping[BlockArgument, int] = MappingProxyType({}),
    blocks: int | None = None,
) -> Proof:
    """With no `blocks`, for every number of them."""
    try:
        model = model_of(function, known, blocks)
    except Obstacle as unsupported:
        return Proof(None, unsupported)
    proof = Proof(model, None)
    if blocks and blocks > (proof.resident_blocks or blocks):
        message = f"makes {blocks} blocks wait for one another, which is more than run at once"
        return Proof(model, Obstacle(ObstacleKind.SIGNALS, message, function))
    steps = _budget(model)
    for width in _WIDTHS:
        run = FixedPoint(model, width, steps)
        try:
            obstacle, _ = next(run.obstacles(), (None, None))
        except OutOfSteps:
            message = "has more states than the verifier follows"
            obstacle = proof.obstacle or Obstacle(ObstacleKind.SIZE, message, function)
            return Proof(model, obstacle, inputs=_inputs(model, obstacle, run))
        if obstacle:
            steps = run.steps
            proof = Proof(model, obstacle, inputs=_inputs(model, obstacle, run))
        elif obstacle := check_blocks(model, run.windows):
            return Proof(model, None, obstacle, _inputs(model, obstacle, run))
        else:
            return Proof(model, None)
    return proof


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
