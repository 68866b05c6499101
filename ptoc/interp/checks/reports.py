"""The wording that the checks' reports share."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple, Self, cast

from xdsl.ir import Operation

from ptoc.diagnostics import Diagnostic, FaultKind, KernelFault, PtocError, note
from ptoc.dialects.locations import location_of, name_of
from ptoc.dialects.ops.sync import FlagOp
from ptoc.interp.group import Group, Loop, iterations
from ptoc.interp.steps import Touch
from ptoc.interp.values import Buffer
from ptoc.target import EVENT_IDS, Pipe


class Moment(NamedTuple):
    """One execution of an op."""

    op: Operation
    loop: Loop
    block: int | None = None

    @classmethod
    def of(cls, op: Operation, group: Group) -> Self:
        return cls(op, group.loop, int(group.blocks[0]))

    def says(self, message: str) -> str:
        block = [] if self.block is None else [f"block {self.block}"]
        when = ", ".join(block + iterations(self.loop))
        return f"{self.op.name} {message}" + (f" [{when}]" if when else "")

    def note(self, message: str) -> Diagnostic:
        return note(location_of(self.op), self.says(message))


class Finding(NamedTuple):
    error: PtocError
    ops: tuple[Operation, ...]
    """The op that it is reported at, then any other that takes part."""
    is_between_cores: bool = False

    @property
    def kind(self) -> str | None:
        return self.error.kind if isinstance(self.error, KernelFault) else None

    @property
    def key(self) -> Hashable:
        """The same for two findings of one mistake in the source."""
        return self.kind, self.is_between_cores, *map(location_of, self.ops)


Report = Callable[[Finding], None]
"""Raises the fault, or notes it and lets the run go on."""


def stop(finding: Finding) -> None:
    raise finding.error


def finding(
    kind: FaultKind,
    at: Moment,
    message: str,
    others: Sequence[tuple[Moment, str]] = (),
    help: str = "",
) -> Finding:
    """Each message reads on from the name of its op."""
    notes = [moment.note(text) for moment, text in others]
    fault = KernelFault(kind, location_of(at.op), at.says(message), notes=notes, help=help)
    return Finding(fault, (at.op, *(moment.op for moment, _ in others)))


def name(touch: Touch) -> str:
    """What the author calls the memory."""
    if isinstance(touch.memory, Buffer):
        return touch.memory.name
    return name_of(touch.tile.origin) if touch.tile else "its hidden scratch"


def deed(touch: Touch) -> str:
    """Such as `reads %x`."""
    if touch.scratch and touch.tile:
        return f"overwrites its scratch {name(touch)}"
    return f"{'adds to' if touch.atomic else 'writes' if touch.writes else 'reads'} {name(touch)}"


def byte_range(touch: Touch, shared: range) -> str:
    memory = touch.memory.name if isinstance(touch.memory, Buffer) else touch.memory
    return f"{memory} bytes {shared.start}..{shared.stop}"


def flag_text(source: Pipe, destination: Pipe, event: int) -> str:
    return f"[<{source}>, <{destination}>, <EVENT_ID{event}>]"


class Party(NamedTuple):
    """One side of a race."""

    moment: Moment
    pipe: Pipe
    touch: Touch


@lru_cache(maxsize=1)
def _ids_in_use(module: Operation) -> set[tuple[tuple[Pipe, Pipe], int]]:
    """An id that is computed at run time could be any."""
    return {
        (op.pipes, id)
        for op in module.walk()
        if isinstance(op, FlagOp)
        for id in ([op.event] if isinstance(op.event, int) else range(EVENT_IDS))
    }


def _cure(op: Operation, source: Pipe, destination: Pipe) -> str:
    if source is destination:
        return f"`pto.barrier <{source}>`"
    taken = _ids_in_use(cast(Operation, op.get_toplevel_object()))
    # Between V and S, the hardware library keeps id 0 for itself.
    for id in range({source, destination} == {Pipe.V, Pipe.S}, EVENT_IDS):
        if ((source, destination), id) not in taken:
            flag = flag_text(source, destination, id)
            return f"`pto.set_flag{flag}` and `pto.wait_flag{flag}`"
    return f"a flag from {source} to {destination}, or `pto.barrier <PIPE_ALL>`,"


def race(earlier: Party, later: Party, shared: range) -> Finding:
    """Between two ops of one core."""
    doing = "writing" if earlier.touch.writes else "reading"
    return finding(
        "race",
        later.moment,
        f"on {later.pipe} {deed(later.touch)} while {earlier.pipe} may still be {doing} "
        f"{byte_range(later.touch, shared)}",
        [
            (
                earlier.moment._replace(block=None),
                f"on {earlier.pipe} {deed(earlier.touch)}, and nothing orders the two",
            )
        ],
        f"add {_cure(later.moment.op, earlier.pipe, later.pipe)} just before {later.moment.op.name}"
        ", or compile with --mode auto",
    )


def race_between_cores(other: Party, one: Party, shared: range) -> Finding:
    doing = "writing" if other.touch.writes else "reading"
    cure = "give each block its own bytes, or make every access to them an atomic store"
    if other.touch.memory is not one.touch.memory:
        cure = f"pass arrays that do not overlap as {name(one.touch)} and {name(other.touch)}"
    return finding(
        "race",
        one.moment,
        f"on {one.pipe} {deed(one.touch)} while block {other.moment.block} may be {doing} "
        f"{byte_range(one.touch, shared)}",
        [(other.moment, f"on {other.pipe} {deed(other.touch)}, and nothing orders two cores")],
        cure,
    )._replace(is_between_cores=True)
