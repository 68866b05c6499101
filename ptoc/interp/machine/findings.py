"""Where in a run something happened, and how a fault there is reported."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Protocol, Self

from xdsl.ir import Operation

from ptoc.diagnostics import Diagnostic, FaultKind, KernelFault, Location, PtocError, note
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import LoopStage, author_iteration, author_name, shift_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.machine.cores import Core
from ptoc.interp.machine.values import Array
from ptoc.target import Pipe, Target

LoopFrame = tuple[Operation, int, int, "LoopFrame"] | None
"""The innermost loop, its iteration from 1, its least trip count (0 if unknown), and the next."""


def iterations(loop: LoopFrame, op: Operation | None) -> list[str]:
    """Such as `iteration 2 of the loop at line 14`, outermost first, as the op's author counts."""
    frames = list[tuple[Location | None, int]]()
    while loop is not None:
        frames.append((location_of(loop[0]), author_iteration(loop[0], loop[1], op)))
        loop = loop[3]
    shift = None if op is None else shift_of(op)
    if shift and shift.stage is LoopStage.PROLOGUE:
        frames.insert(0, (shift.loop, 1))
    elif shift and shift.stage is LoopStage.AHEAD and frames:
        frames[0] = frames[0][0], frames[0][1] + 1
    return [
        f"iteration {trip} of {f'the loop at line {place.line}' if place else 'a loop'}"
        for place, trip in reversed(frames)
    ]


class Position(Protocol):
    """How far some cores have come."""

    blocks: Array
    core: Core
    loop: LoopFrame


class ExecutionPoint(NamedTuple):
    """One execution of an op."""

    op: Operation
    loop: LoopFrame
    block: int | None = None
    core: str = ""

    @classmethod
    def of(cls, op: Operation, position: Position) -> Self:
        return cls(op, position.loop, int(position.blocks[0]), position.core.name)

    @property
    def when(self) -> str:
        block = [] if self.block is None else [f"block {self.block}"]
        return ", ".join(filter(None, [*block, self.core, *iterations(self.loop, self.op)]))

    def says(self, message: str) -> str:
        return f"{author_name(self.op)} {message}" + (f" [{when}]" if (when := self.when) else "")

    def note(self, message: str) -> Diagnostic:
        return note(location_of(self.op), self.says(message))


class Finding(NamedTuple):
    error: PtocError
    ops: tuple[Operation, ...]
    """The op that it is reported at, then any other that takes part."""
    is_between_cores: bool = False
    is_in_gm: bool = False

    @property
    def kind(self) -> str | None:
        return self.error.kind if isinstance(self.error, KernelFault) else None

    @property
    def key(self) -> Hashable:
        """The same for two findings of one mistake in the source."""
        return self.kind, self.is_between_cores, *map(location_of, self.ops)

    def pipes(self, target: Target) -> list[Pipe]:
        """Those of its ops, if each has one of its own."""
        pipes = [op.pipe(target) for op in self.ops if isinstance(op, PipeOp)]
        return pipes if len(pipes) == len(self.ops) else []

    def cure(self, target: Target) -> Hashable:
        """The same for two findings that one kind of flag or barrier would cure."""
        is_curable = self.kind == "race" and not self.is_between_cores
        return (is_curable and tuple(self.pipes(target))) or self.key


Report = Callable[[Finding], None]
"""Raises the fault, or notes it and lets the run go on."""


def stop(finding: Finding) -> None:
    raise finding.error


def finding(
    kind: FaultKind,
    at: ExecutionPoint,
    message: str,
    others: Sequence[tuple[ExecutionPoint, str]] = (),
    help: str = "",
) -> Finding:
    """Each message reads on from the name of its op."""
    notes = [point.note(text) for point, text in others]
    fault = KernelFault(kind, location_of(at.op), at.says(message), notes=notes, help=help)
    fault.has_context = True
    return Finding(fault, (at.op, *(point.op for point, _ in others)))
