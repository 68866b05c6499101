"""Translates the pipes between cores into counters, and into the transfers that they stand for.

Each end keeps its own count of pushes or pops in a register, as the vendor's library does.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import IndexType, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ptoc.diagnostics import CompileError, FaultKind, KernelFault
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.connections import Connections, reservation_of
from ptoc.dialects.provenance import mark_author
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import TileOp
from ptoc.dialects.pto.ops import pipe_traffic as traffic
from ptoc.dialects.pto.ops.fixpipe import ReluAttr
from ptoc.dialects.pto.ops.move import AccToVec, AccToVecAttr, TMovOp
from ptoc.dialects.pto.ops.part_move import TInsertOp
from ptoc.dialects.pto.ops.pipe_setup import Direction, InitializePipeOp, RingAddressOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp, PipeVerb, Split
from ptoc.dialects.pto.ops.transfer import TLoadOp, TStoreOp
from ptoc.dialects.pto.synchronisation import CrossCoreCounter, Reach
from ptoc.dialects.pto.types import PartitionType, TensorViewType, TileBufType
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.counters import Blocked
from ptoc.interp.machine.findings import ExecutionPoint, finding
from ptoc.interp.machine.values import TileDescriptor, View, uniform
from ptoc.interp.semantics import rings, views
from ptoc.interp.semantics.views import checked_valid, interned
from ptoc.interp.translate.code import Code, Label
from ptoc.target import CROSS_CORE_IDS, Pipe, Space, Target

_HALVES = {
    Split.NONE: AccToVec.FIRST,
    Split.ROWS: AccToVec.SPLIT_ROWS,
    Split.COLUMNS: AccToVec.SPLIT_COLUMNS,
}
_SIGNED_RESULT = 1 << 46


class _StandIn(NamedTuple):
    """Of a transfer that stands for a push or a pop."""

    type: Attribute
    register: int
    sources: Sequence[SSAValue | None]
    """The values that it follows from."""


class _Way(NamedTuple):
    """One direction of a pipe, as one op uses it."""

    op: PipeTrafficOp
    end: InitializePipeOp
    direction: Direction
    counter: int
    """The register that counts this end's pushes, or its pops."""
    ready: int
    """The flag. The next one gives credits."""
    is_split: bool
    gm: SSAValue | None
    pipe: Pipe


class Pipes:
    def __init__(
        self,
        code: Code,
        connections: Connections,
        target: Target,
        visit: Callable[[Operation], None],
    ) -> None:
        self._code = code
        self._connections = connections
        self._target = target
        self._visit = visit
        self._reach = CrossCoreCounter(Reach.DIRECT).on(target)
        self._state = defaultdict[tuple[Operation, object], int](code.fresh)
        self._open = defaultdict[Block | None, list[InitializePipeOp]](list)
        self.dependents = defaultdict[SSAValue, list[SSAValue]](list)
        """For a value, the operands of stand-in transfers that follow from it."""

    def translate(self, op: Operation) -> bool:
        """Whether the op is one of a pipe, and so has been translated."""
        code = self._code
        match op:
            case RingAddressOp():
                code.constant(code.register(op.address), _base(op))
            case InitializePipeOp():
                self._open[op.parent].append(op)
                for produces in (True, False):
                    code.assign(self._state[op, produces], 0)
            case traffic.DeclareEntryOp():
                code.assign(code.register(op.results[0]), views.without_memory(op.results[0]))
            case traffic.SetQuantOp():
                state = self._state[self._connections.end_of(op), type(op)]
                code.move(op.operands, [state])
            case PipeTrafficOp():
                self._traffic(self._way(op))
            case _:
                return False
        return True

    def close(self, block: Block) -> None:
        """A producer leaves the scope of its pipe only once every credit that it is owed is in."""
        for end in reversed(self._open.pop(block, [])):
            pushes = (op for op in self._connections[end].traffic if op.VERB is PipeVerb.PUSH)
            own = {
                self._way(op).direction: op for op in pushes if self._connections.end_of(op) is end
            }
            for way in map(self._way, own.values()):
                self._drain(way)

    def _way(self, op: PipeTrafficOp) -> _Way:
        end, connection = self._connections.end_of(op), self._connections[op]
        direction = self._connections.direction_of(op)
        count, ready = self._state[end, op.VERB.produces], connection.ready_flag(direction)
        gm, pipe = end.gm_ring(self._target), self._connections.pipe_of(op, self._target)
        return _Way(op, end, direction, count, ready, connection.is_split, gm, pipe)

    def _traffic(self, way: _Way) -> None:
        op, entry = way.op, way.op.entry
        has_tiles = entry is not None and isinstance(entry.type, TileBufType)

        def require_open(batch: Batch, r: list[Any]) -> None:
            if r[way.counter] is None:
                raise _fault("uninit", way, "uses a pipe that this core has not initialised")

        self._code.emit(require_open)
        if op.VERB is PipeVerb.ALLOCATE:
            self._await_credit(way)
            self._point_view(way)
        elif op.VERB is PipeVerb.PUSH:
            if has_tiles:
                self._await_credit(way)
                (self._store if way.gm else self._move)(way)
            self._announce(way, has_tiles)
        elif op.VERB is PipeVerb.POP:
            self._await_entry(way)
            (self._point_tile if has_tiles else self._point_view)(way)
            self._advance(way)
        if self._connections.gives_credit(op, self._target):
            self._give_credit(way)

    def _ids(self, way: _Way, flag: int, batch: Batch) -> list[int]:
        has_two = (
            self._reach is Reach.DIRECT and way.is_split and batch.core.kind is KernelKind.CUBE
        )
        return [flag, flag + CROSS_CORE_IDS] if has_two else [flag]

    def _wait(self, way: _Way, flag: int, awaited: str, batch: Batch) -> list[Any]:
        try:
            ids = self._ids(way, flag, batch)
            return batch.counters.wait(way.op, self._reach, way.pipe, ids, batch)
        except Blocked:
            raise Blocked(awaited, flag) from None

    def _signal(self, way: _Way, flag: int, batch: Batch, message: object = None) -> None:
        ids = self._ids(way, flag, batch)
        batch.counters.signal(way.op, self._reach, way.pipe, ids, batch, message)

    def _await_credit(self, way: _Way) -> None:
        slots, period = way.end.slots, way.end.credit_period

        def execute(batch: Batch, r: list[Any]) -> None:
            if (pushed := r[way.counter]) >= slots and pushed % period == 0:
                self._wait(
                    way, way.ready + 1, f"room in a pipe whose {slots} slots are full", batch
                )

        self._code.emit(execute)

    def _give_credit(self, way: _Way) -> None:
        def execute(batch: Batch, r: list[Any]) -> None:
            if r[way.counter] % way.end.credit_period == 0:
                self._signal(way, way.ready + 1, batch)

        self._code.emit(execute)

    def _drain(self, way: _Way) -> None:
        slots, period, owed = way.end.slots, way.end.credit_period, self._code.fresh()

        def count(batch: Batch, r: list[Any]) -> None:
            pushed = r[way.counter] if batch.core.kind is way.direction.producer else 0
            r[owed] = pushed // period - len(range(slots + -slots % period, pushed, period))

        def collect(batch: Batch, r: list[Any]) -> None:
            while r[owed] > 0:
                self._wait(
                    way, way.ready + 1, "the slots of its last pushes, before it returns", batch
                )
                r[owed] -= 1

        outer, self._code.origin = self._code.origin, way.op
        self._code.emit(count)
        self._code.emit(collect)
        self._code.origin = outer

    def _advance(self, way: _Way) -> None:
        def execute(batch: Batch, r: list[Any]) -> None:
            r[way.counter] += 1

        self._code.emit(execute)

    def _announce(self, way: _Way, has_tiles: bool) -> None:
        assert way.op.entry is not None
        entry, subblock = self._code.register(way.op.entry), self._subblock(way)

        def execute(batch: Batch, r: list[Any]) -> None:
            part = (
                rings.part_of(way.op.split, r[entry].valid, subblock(batch, r))
                if has_tiles
                else None
            )
            self._signal(way, way.ready, batch, (way.op.split, part))

        self._code.emit(execute)
        self._advance(way)

    def _await_entry(self, way: _Way) -> None:
        heard = self._state[way.op, "pushes"]

        def execute(batch: Batch, r: list[Any]) -> None:
            r[heard] = self._wait(way, way.ready, "an entry of its pipe", batch)
            for signal in r[heard]:
                if signal.message and signal.message[0] is not way.op.split:
                    message = (
                        f"has split {way.op.split:d}, and so takes the wrong part of the entry"
                    )
                    other = signal.point, f"pushed it with split {signal.message[0]:d}"
                    _breach(way, batch, message, "give both ends one split", other)

        self._code.emit(execute)

    def _subblock(self, way: _Way) -> Callable[[Batch, list[Any]], int | None]:
        """Which half of an entry a core has. None for the cube, which has both."""
        given = way.op.subblock and self._code.register(way.op.subblock)
        if (way.direction is Direction.TO_VECTOR) == way.op.VERB.produces:
            return lambda batch, r: None
        return lambda batch, r: batch.core.subblock if given is None else uniform(r[given])

    def _point_view(self, way: _Way) -> None:
        entry = way.op.entry
        assert entry is not None
        view = cast(TensorViewType, entry.type)
        if way.gm is None or None in view.shape:
            message = f"{way.op.name} needs a pipe through GM, and a view with a static shape"
            raise CompileError(location_of(way.op), message)
        shape, result = cast(tuple[int, ...], view.shape), self._code.register(entry)
        ring, subblock = self._code.register(way.gm), self._subblock(way)
        self.dependents[way.gm].append(entry)

        def execute(batch: Batch, r: list[Any]) -> None:
            slot = r[way.counter] % way.end.slots * way.end.slot_bytes
            r[result] = rings.slot_view(
                r[ring], slot, shape, view.dtype, way.op.split, subblock(batch, r)
            )

        self._code.emit(execute)

    def _window(self, way: _Way, tile: int, dtype: DType, skip: Label) -> _StandIn:
        """Emits the finding of this core's part of the slot in GM. With none, it jumps."""
        assert way.gm is not None
        end, ring, window = way.end, self._code.register(way.gm), self._code.fresh()
        first = end.directions.index(way.direction) * end.slots
        subblock, heard = self._subblock(way), self._state[way.op, "pushes"]

        def execute(batch: Batch, r: list[Any]) -> int | None:
            if 0 in (valid := r[tile].valid):
                return skip.position
            part = rings.part_of(way.op.split, valid, subblock(batch, r))
            _check_fits(way, (part.start + (valid[0] - 1) * part.pitch + valid[1]) * dtype.size)
            for signal in r[heard] or () if valid[0] > 1 else ():
                pushed = signal.message and signal.message[1]
                if pushed and pushed.rows > 1 and 0 < pushed.pitch != part.pitch:
                    message = f"reads rows {part.pitch} elements apart, and so skews them"
                    other = signal.point, f"packed them {pushed.pitch} apart, by its valid shape"
                    _breach(way, batch, message, "give both ends matching valid shapes", other)
            slot = (first + r[way.counter] % end.slots) * end.slot_bytes
            offset = r[ring].offset + slot + part.start * dtype.size
            r[window] = View(r[ring].buffer, offset, valid, (part.pitch, 1))
            return None

        self._code.emit(execute)
        sources = way.gm, way.op.entry, *way.op.operands
        return _StandIn(PartitionType((None, None), dtype), window, sources)

    def _tile(self, way: _Way) -> _StandIn:
        entry = way.op.entry
        assert entry is not None
        return _StandIn(entry.type, self._code.register(entry), [entry])

    def _arrival_dtype(self, way: _Way, pushed: TileBufType) -> DType:
        popped = self._connections.popped_tile(way.op)
        return popped.type.dtype if popped and way.end.acc_push_epilogue else pushed.dtype

    def _store(self, way: _Way) -> None:
        tile, done = self._tile(way), Label()
        dtype = self._arrival_dtype(way, cast(TileBufType, tile.type))
        window = self._window(way, tile.register, dtype, done)
        self._transfer(way, TStoreOp, {"src": tile, "dst": window} | self._quantisers(way, dtype))
        self._code.place(done)

    def _point_tile(self, way: _Way) -> None:
        op, tile, end = way.op, self._tile(way), way.end
        type, entry, base = cast(TileBufType, tile.type), op.entry, self._local_ring(way)
        extents = self._code.registers([v for v in op.operands if v.type == IndexType()])
        # A5 packs the tiles that it pops from GM.
        pitch = type.size if way.gm and self._target.has_direct_links else end.slot_bytes
        slots, room = end.local_slots if way.gm else end.slots, _room(way)
        assert entry is not None

        @interned
        def place(address: int, *valid: int) -> TileDescriptor:
            return TileDescriptor(type, address, checked_valid(op, type, *valid), type, entry)

        def execute(batch: Batch, r: list[Any]) -> None:
            offset = r[way.counter] % slots * pitch
            room(offset + type.size)
            declared = type.at_most(type.valid) if op.results else r[tile.register].valid
            r[tile.register] = place(r[base] + offset, *([r[e] for e in extents] or declared))

        self._code.emit(execute)
        if way.gm:
            window = self._window(way, tile.register, type.dtype, done := Label())
            self._transfer(way, TLoadOp, {"src": window, "dst": tile})
            self._code.place(done)

    def _move(self, way: _Way) -> None:
        """A push straight into the consumer's memory."""
        op, src, code = way.op, self._tile(way), self._code
        pushed, base, room = cast(TileBufType, src.type), self._local_ring(way), _room(way)
        to_vector, dtype = way.direction is Direction.TO_VECTOR, self._arrival_dtype(way, pushed)
        if not self._target.has_direct_links:
            message = (
                f"{op.name} goes through GM on {self._target}, but its pipe has no slots there"
            )
            raise CompileError(location_of(op), message, help="give the pipe a gm_slot_buffer")
        if op.split not in _HALVES or (pushed.space is Space.ACC) != to_vector:
            raise CompileError(location_of(op), f"{op.name} cannot make this push on chip")
        type = rings.arrival_type(pushed, dtype, op.split, way.end.epilogue.layout)
        dst, corner = _StandIn(type, code.fresh(), [op.entry]), (code.fresh(), code.fresh())
        subblock, done = self._subblock(way), Label()
        origin = self._connections.popped_tile(op) or op.entry
        assert origin is not None

        @interned
        def place(address: int) -> TileDescriptor:
            return TileDescriptor(type, address, type.shape, type, origin)

        def execute(batch: Batch, r: list[Any]) -> int | None:
            _check_fits(way, type.size)
            if not to_vector and cast(TileBufType, origin.type).is_boxed and not pushed.is_boxed:
                message = "copies the rows as they lie, but the cube takes them for boxes"
                _breach(way, batch, message, "first `pto.tmov` the tile into a boxed vec tile")
            room((offset := r[way.counter] % way.end.slots * way.end.slot_bytes) + type.size)
            r[dst.register], valid = place(r[base] + offset), r[src.register].valid
            if to_vector and (rule := rings.broken_split(op.split, pushed, valid)):
                _breach(
                    way,
                    batch,
                    f"can be halved on chip only with {rule}",
                    "push it whole, or round its valid shape up",
                )
            r[corner[0]], r[corner[1]] = rings.corner_of(op.split, valid, subblock(batch, r) or 0)
            return done.position if 0 in valid else None

        code.emit(execute)
        if to_vector:
            operands = {"src": src, "dst": dst} | self._quantisers(way, dtype)
            self._transfer(way, TMovOp, operands, accToVecMode=AccToVecAttr(_HALVES[op.split]))
        else:
            row, col = (_StandIn(IndexType(), each, [op.entry]) for each in corner)
            self._transfer(way, TInsertOp, {"src": src, "row": row, "col": col, "dst": dst})
        code.place(done)

    def _local_ring(self, way: _Way) -> int:
        if (address := way.end.local_ring(way.direction)) is None:
            message = f"{way.op.name} moves a tile, but its pipe is given no ring on chip"
            raise CompileError(location_of(way.op), message)
        return self._code.register(address)

    def _quantisers(self, way: _Way, dtype: DType) -> dict[str, _StandIn]:
        """The operands with which a push's epilogue quantises."""
        quant, code = way.end.epilogue.quant, self._code
        kind = traffic.SetQuantVectorOp if quant.takes_vector else traffic.SetQuantScalarOp
        if not (quant.takes_vector or quant.takes_scalar):
            return {}
        state, parameter = self._state[way.end, kind], code.fresh()
        setters = [op for op in self._connections.users(way.end) if isinstance(op, kind)]
        sign = _SIGNED_RESULT * (dtype.size == 1 and dtype.is_integer and not dtype.is_unsigned)

        def execute(batch: Batch, r: list[Any]) -> None:
            if (given := r[state]) is None:
                raise _fault("uninit", way, f"quantises before any {kind.name} has run")
            r[parameter] = (
                given if quant.takes_vector else given.view(np.uint32).astype(np.int64) | sign
            )

        code.emit(execute)
        sources = [op.operands[0] for op in setters]
        if quant.takes_vector:
            return {"fp": _StandIn(sources[0].type, parameter, sources)} if sources else {}
        return {"pre_quant": _StandIn(i64, parameter, sources)}

    def _transfer(
        self, way: _Way, kind: type[TileOp], operands: dict[str, _StandIn], **entries: Attribute
    ) -> None:
        """Translates an op that is in no function, and goes by the name of the push or pop."""
        block = Block(arg_types=[operand.type for operand in operands.values()])
        for value, operand in zip(block.args, operands.values(), strict=True):
            self._code.register_of[value] = operand.register
            for source in filter(None, operand.sources):
                self.dependents[source].append(value)
        if way.op.VERB.produces and way.direction is Direction.TO_VECTOR:
            entries["reluPreMode"] = ReluAttr(way.end.epilogue.relu)
        given = dict(zip(operands, block.args, strict=True))
        block.add_op(op := kind.from_parsed([given.get(s.name) for s in kind.slots()], entries))
        op.location = way.op.location
        mark_author(op, way.op.name)
        self._visit(op)


def _base(op: RingAddressOp) -> int:
    reservation = reservation_of(op.address)
    if reservation is None or reservation.base is None:
        raise CompileError(location_of(op), "this ring has no address", help="run pto-plan-memory")
    return reservation.number("base")


def _fault(kind: FaultKind, way: _Way, message: str) -> KernelFault:
    return KernelFault(kind, location_of(way.op), f"{way.op.name} {message}")


def _breach(
    way: _Way, batch: Batch, message: str, help: str, *others: tuple[ExecutionPoint, str]
) -> None:
    if batch.monitor:
        batch.monitor.report(
            finding("device", ExecutionPoint.of(way.op, batch), message, others, help)
        )


def _check_fits(way: _Way, size: int) -> None:
    if size > way.end.slot_bytes:
        message = f"needs {size} bytes in a slot, but its pipe's slot_size is {way.end.slot_bytes}"
        raise _fault("bounds", way, message)


def _room(way: _Way) -> Callable[[int], None]:
    """Checks that so many bytes lie within the reserved ring."""
    reservation = reservation_of(way.end.local_ring(way.direction))

    def check(end: int) -> None:
        if reservation is not None and end > (size := reservation.number("size")):
            message = f"reaches byte {end} of the ring {reservation.buffer_name}, which has {size}"
            raise _fault("bounds", way, message)

    return check
