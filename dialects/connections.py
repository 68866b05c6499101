"""Which ends of pipes belong together, who uses them, and which flags they take."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.module import functions
from ptoc.dialects.placement import declared_kind
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.ops.pipe_setup import (
    Direction,
    ImportReservedBufferOp,
    InitializePipeOp,
    LoweredPipeOp,
    NumberedPipeOp,
    ReserveBufferOp,
)
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp, PipeUserOp, PipeVerb, Split
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import CROSS_CORE_IDS, Space


@dataclass(eq=False)
class Connection:
    """A pipe between the cores of a block."""

    ends: list[InitializePipeOp] = field(default_factory=list[InitializePipeOp])
    traffic: list[PipeTrafficOp] = field(default_factory=list[PipeTrafficOp])
    flag_base: int = 0

    @property
    def flags(self) -> range:
        return range(self.flag_base, self.flag_base + 2 * len(self.ends[0].directions))

    def ready_flag(self, direction: Direction) -> int:
        """The next one gives credits."""
        return self.flag_base + 2 * self.ends[0].directions.index(direction)

    @property
    def is_split(self) -> bool:
        if any(end.number("nosplit") for end in self.ends):
            return False
        return all(op.split is not Split.NONE for op in self.traffic)


class Connections:
    def __init__(self, ops: Iterable[Operation]) -> None:
        """Takes all that is reachable from an entry. Raises CompileError."""
        relevant = [op for op in ops if isinstance(op, InitializePipeOp | PipeUserOp)]
        ends = [op for op in relevant if isinstance(op, InitializePipeOp)]
        by_key = dict[Hashable, Connection]()
        self._of = {end: by_key.setdefault(_pairing(end), Connection()) for end in ends}
        self._numbered = {
            (_function_of(end), end.KIND, end.number("id")): end
            for end in ends
            if isinstance(end, NumberedPipeOp)
        }
        for op in relevant:
            if isinstance(op, InitializePipeOp):
                self._of[op].ends.append(op)
            elif isinstance(op, PipeTrafficOp):
                self[op].traffic.append(op)
        self.all = list(by_key.values())
        _assign_flags(self.all)

    def __getitem__(self, op: InitializePipeOp | PipeUserOp) -> Connection:
        return self._of[op if isinstance(op, InitializePipeOp) else self.end_of(op)]

    def end_of(self, op: PipeUserOp) -> InitializePipeOp:
        if op.handle is not None:
            end = op.handle.owner
        else:
            end = op.KIND and self._numbered.get((_function_of(op), op.KIND, op.number("id")))
        if not isinstance(end, InitializePipeOp):
            message = f"{op.name} uses a pipe that its function does not initialise"
            raise CompileError(location_of(op), message)
        return end

    def direction_of(self, op: PipeTrafficOp) -> Direction:
        directions = self.end_of(op).directions
        kind = op.KIND or declared_kind(op) or _kind_by_entry(op.entry)
        for direction in directions:
            if kind is None or (kind is direction.producer) == op.VERB.produces:
                return direction
        raise CompileError(location_of(op), f"{op.name} goes against the dir_mask of its pipe")

    def popped_type(self, push: PipeTrafficOp) -> TileBufType | None:
        """The type of the tile that a push arrives as."""
        pops = (op for op in self[push].traffic if op.VERB is PipeVerb.POP)
        entries = (op.entry for op in pops if self.direction_of(op) is self.direction_of(push))
        return next((e.type for e in entries if e and isinstance(e.type, TileBufType)), None)


def reservation_of(address: SSAValue | None) -> ReserveBufferOp | None:
    """Raises CompileError for an import of what is not reserved."""
    op = address and address.owner
    if not isinstance(op, ImportReservedBufferOp):
        return op if isinstance(op, ReserveBufferOp) else None
    module = op.get_toplevel_object()
    peer = op.peer_func.string_value()
    for function in functions(module) if isinstance(module, ModuleOp) else ():
        for reserving in function.walk() if function.sym_name.data == peer else ():
            if isinstance(reserving, ReserveBufferOp) and reserving.buffer_name == op.buffer_name:
                return reserving
    message = f"{op.name} asks for {op.buffer_name}, which @{peer} does not reserve"
    raise CompileError(location_of(op), message)


def _function_of(op: Operation) -> Operation:
    parent = op.parent_op()
    return op if isinstance(op, FuncOp) or parent is None else _function_of(parent)


def _kind_by_entry(entry: SSAValue | None) -> KernelKind | None:
    if entry is None or not isinstance(entry.type, TileBufType):
        return None
    return KernelKind.VECTOR if entry.type.space is Space.VEC else KernelKind.CUBE


def _pairing(end: InitializePipeOp) -> Hashable:
    """The same for both ends: their flags, or else their reserved ring, or else their id."""
    if isinstance(end, LoweredPipeOp) and end.flag_base is not None:
        return "flags", end.number("flag_base")
    rings = (reservation_of(end.local_ring(direction)) for direction in end.directions)
    return next(filter(None, rings), None) or ("id", end.number("id"), end.number("dir_mask"))


def _assign_flags(connections: Sequence[Connection]) -> None:
    fixed = [c for c in connections if "flag_base" in c.ends[0].properties]
    for connection in fixed:
        connection.flag_base = connection.ends[0].number("flag_base")
    taken = {flag for connection in fixed for flag in connection.flags}
    for connection in (c for c in connections if c not in fixed):
        while not taken.isdisjoint(connection.flags):
            connection.flag_base += 2
        if connection.flags.stop > CROSS_CORE_IDS:
            message = f"the pipes need more than the {CROSS_CORE_IDS} flags between cores"
            raise CompileError(location_of(connection.ends[0]), message, help="each way takes two")
        taken.update(connection.flags)
