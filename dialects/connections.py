"""Which ends of pipes belong together, who uses them, and which flags they take."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.module import functions
from ptoc.dialects.pto.arch import target_of
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.op import Effect, EffectKind, TileValue
from ptoc.dialects.pto.ops.pipe_setup import (
    Direction,
    ImportReservedBufferOp,
    InitializePipeOp,
    LoweredPipeOp,
    NumberedPipeOp,
    ReserveBufferOp,
)
from ptoc.dialects.pto.ops.pipe_traffic import (
    PipeTrafficOp,
    PipeUserOp,
    PipeVerb,
    SetQuantVectorOp,
    Split,
)
from ptoc.dialects.pto.ops.sections import declared_kind
from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import CROSS_CORE_IDS, Pipe, Space, Target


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
        if direction not in self.ends[0].directions:
            message = "the ends of this pipe do not have the same dir_mask"
            raise CompileError(location_of(self.ends[0]), message)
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
        self._users = [op for op in relevant if isinstance(op, PipeUserOp)]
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

    def pipe_of(self, op: PipeTrafficOp, target: Target) -> Pipe:
        """The pipe of its own core on which the op waits, moves its tile and signals."""
        to_vector = self.direction_of(op) is Direction.TO_VECTOR
        if op.VERB.produces:
            return Pipe.FIX if to_vector else Pipe.MTE3
        return Pipe.MTE2 if self.end_of(op).gm_ring(target) else Pipe.V if to_vector else Pipe.MTE1

    def popped(self, op: PipeTrafficOp) -> list[SSAValue]:
        """The tiles or views that the op's direction of its pipe is popped into."""
        pops = (other for other in self[op].traffic if other.VERB is PipeVerb.POP)
        own = (pop for pop in pops if self.direction_of(pop) is self.direction_of(op))
        return [pop.entry for pop in own if pop.entry]

    def gives_credit(self, op: PipeTrafficOp, target: Target) -> bool:
        """A free does, unless the pops copy tiles out of GM: then they do, and it does nothing."""
        copies = self.end_of(op).gm_ring(target) and self.popped_tile(op)
        return op.VERB is (PipeVerb.POP if copies else PipeVerb.FREE)

    def effects(self, op: PipeTrafficOp, target: Target) -> Iterator[Effect]:
        """On its own core. To hand a slot to another core is as good as to overwrite it."""
        if op.VERB is PipeVerb.FREE:
            entries = self.popped(op) if self.gives_credit(op, target) else []
            yield from (Effect(entry, EffectKind.SCRATCH) for entry in entries)
        elif op.entry and op.VERB is PipeVerb.PUSH and isinstance(op.entry.type, TileBufType):
            setters = (o for o in self.users(self.end_of(op)) if isinstance(o, SetQuantVectorOp))
            yield Effect(op.entry, EffectKind.READ)
            yield from (Effect(setter.parameters, EffectKind.READ) for setter in setters)
        elif op.entry:
            yield Effect(op.entry, EffectKind.WRITE)

    def local_bytes(self, op: PipeTrafficOp) -> range | None:
        """Where the consumer keeps the slots of the op's direction, if that is settled."""
        end = self.end_of(op)
        address = end.local_ring(self.direction_of(op))
        if reservation := reservation_of(address):
            base, size = reservation.placed_base, reservation.number("size")
        else:
            slots = end.local_slots if end.gm_ring(target_of(op)) else end.slots
            types = (entry.type for entry in self.popped(op))
            last = max(
                (t.size for t in types if isinstance(t, TileBufType)), default=end.slot_bytes
            )
            base, size = constant_of(address), (slots - 1) * end.slot_bytes + last
        return None if base is None else range(base, base + size)

    def users(self, end: InitializePipeOp) -> list[PipeUserOp]:
        return [op for op in self._users if self.end_of(op) is end]

    def popped_tile(self, push: PipeTrafficOp) -> TileValue | None:
        """A tile that a push arrives as."""
        tiles = (entry for entry in self.popped(push) if isinstance(entry.type, TileBufType))
        return cast(TileValue | None, next(tiles, None))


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
