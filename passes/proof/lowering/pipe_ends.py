"""The pipes between cores, as the counters and the transfers that they stand for."""

from collections import defaultdict
from dataclasses import replace
from math import lcm
from typing import NamedTuple, cast

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue

from ptoc.dialects.connections import reservation_of
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import EffectKind
from ptoc.dialects.pto.ops import pipe_traffic as traffic
from ptoc.dialects.pto.ops.pipe_setup import Direction, InitializePipeOp, RingAddressOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp, PipeVerb, Split
from ptoc.dialects.pto.synchronisation import CrossCoreCounter, Reach, SyncKind
from ptoc.dialects.pto.types import Layout, TensorViewType, TileBufType
from ptoc.passes.proof.lowering.core_builder import CoreBuilder
from ptoc.passes.proof.lowering.queues import Queue, QueueEnd, Transfer
from ptoc.passes.proof.lowering.twins import run_alike
from ptoc.passes.proof.model import AwaitRoom, Prime, Synchronise, TileUse, ViewUse
from ptoc.passes.proof.places import (
    SymbolicTile,
    SymbolicView,
    constants,
    dense_strides,
    valid_shape,
)
from ptoc.passes.proof.strided_intervals import NATURAL
from ptoc.passes.proof.terms import (
    ONE,
    ZERO,
    Atom,
    Term,
    at_least,
    constant,
    equal,
    quotient,
    remainder,
    select,
)
from ptoc.target import CROSS_CORE_IDS, Pipe, Space

_NOWHERE = -(1 << 32)


class _PipeUse(NamedTuple):
    op: PipeTrafficOp
    end: InitializePipeOp
    direction: Direction
    done: Atom
    """Counts this end's pushes, or its pops, as far as that makes a difference."""
    pipe: Pipe
    gm: SymbolicView | None
    queue: Queue | None

    @property
    def is_queued(self) -> bool:
        """Whether its credits, and its slots in GM, are left out."""
        return bool(self.queue and self.gm)


class PipeEnds:
    """Those of one core."""

    def __init__(self, out: CoreBuilder) -> None:
        self._out = out
        self._connections = out.shared.connections
        self._target = out.model.target
        self._counts = dict[tuple[InitializePipeOp, bool], Atom]()
        self._open = defaultdict[Block | None, list[InitializePipeOp]](list)

    def lower(self, op: Operation) -> bool:
        """Whether the op is one of a pipe, and so has been dealt with."""
        out = self._out
        match op:
            case RingAddressOp():
                reservation = reservation_of(op.address)
                if reservation is None or reservation.base is None:
                    raise out.obstacle("has no address: run pto-plan-memory first")
                out.values[op.address] = constant(reservation.number("base"))
            case InitializePipeOp():
                self._open[op.parent].append(op)
                for produces in (True, False):
                    self._counts[op, produces] = out.variable(ZERO, NATURAL, mutable=True)
                    out.model.exact.append(self._counts[op, produces])
                self._try_as_queue(op)
            case traffic.DeclareEntryOp():
                self._declare(op.results[0])
            case PipeTrafficOp():
                way = self._traffic(op)
                (self._lower_queued if way.is_queued else self._lower)(way)
            case _:
                return isinstance(op, traffic.SetQuantOp)
        return True

    def _try_as_queue(self, end: InitializePipeOp) -> None:
        out, connection = self._out, self._connections[end]
        if connection in out.shared.hindsight.rings:
            return
        ring, block = end.gm_ring(self._target), cast(Block, end.parent)
        own = [op for op in connection.traffic if self._connections.end_of(op) is end]
        frees = (op for op in own if op.VERB is PipeVerb.FREE and ring)
        entries = (op.entry for op in own if op.VERB is not PipeVerb.FREE)
        is_plain = all(entry and isinstance(entry.type, TileBufType) for entry in entries)
        is_plain &= not any(self._connections.gives_credit(op, self._target) for op in frees)
        if is_plain and all(map(block.is_ancestor, own)) and (not ring or ring in out.values):
            queue = out.shared.queues.setdefault(connection, Queue(connection))
            queue.ends.append(QueueEnd(out.core.number, end, ring and out[ring], bool(out.guards)))
            for way in () if ring else self._pushes(end):
                self._prime(way)
        else:
            out.shared.hindsight.rings.add(connection)
            out.shared.hindsight.has_grown |= bool(out.shared.queues.pop(connection, None))

    def close(self, block: Block) -> None:
        """A producer leaves the scope of its pipe only once every credit that it is owed is in."""
        for end in reversed(self._open.pop(block, [])):
            for way in self._pushes(end):
                self._drain(way)

    def _pushes(self, end: InitializePipeOp) -> list[_PipeUse]:
        """One for each direction in which this core produces."""
        ops = (op for op in self._connections[end].traffic if op.VERB is PipeVerb.PUSH)
        own = (self._traffic(op) for op in ops if self._connections.end_of(op) is end)
        ways = {way.direction: way for way in own}
        return [way for to, way in ways.items() if to.producer is self._out.core.kind]

    def _prime(self, way: _PipeUse) -> None:
        """With a credit in hand for each empty batch, the first pushes are like the rest."""
        for wait in self._syncs(way, SyncKind.WAIT, is_credit=True):
            self._out.emit(Prime(way.op, wait, way.end.slots // way.end.credit_period))

    def _drain(self, way: _PipeUse) -> None:
        self._out.op = way.op
        if way.is_queued:
            return self._await_room(way, 0)
        period, pushed = way.end.credit_period, way.done.term
        first = way.end.slots + -way.end.slots % period
        taken = quotient(pushed - first + period - 1, period)
        taken = taken if way.queue else select(at_least(pushed, first), taken, ZERO)
        for credit in range(1, first // period + 1):
            with self._out.when(at_least(quotient(pushed, period) - taken, credit)):
                self._synchronise(way, SyncKind.WAIT, is_credit=True)
        return None

    def _declare(self, entry: SSAValue) -> None:
        out = self._out
        if isinstance(type := entry.type, TileBufType):
            address = out.variable(constant(_NOWHERE), mutable=True).term
            out.define(entry, SymbolicTile.at(type, address, valid_shape(type, None, None)))
            return
        # A view keeps the one form that all who point it give it, and only its start varies.
        ops = (use.operation for use in entry.uses)
        ways = [self._traffic(op) for op in ops if isinstance(op, PipeTrafficOp)]
        forms = {replace(self._slot_view(way), base=ZERO) for way in ways if way.gm}
        if len(forms) == 1:
            out.values[entry] = replace(forms.pop(), base=out.variable(None, mutable=True).term)

    def _traffic(self, op: PipeTrafficOp) -> _PipeUse:
        connections, target = self._connections, self._target
        end = connections.end_of(op)
        if (done := self._counts.get((end, op.VERB.produces))) is None:
            raise self._out.obstacle("uses a pipe that its core has not initialised")
        ring = end.gm_ring(target)
        pipe, gm = connections.pipe_of(op, target), ring and self._out[ring]
        queue = self._out.shared.queues.get(connections[op])
        return _PipeUse(op, end, connections.direction_of(op), done, pipe, gm, queue)

    def _lower_queued(self, way: _PipeUse) -> None:
        """Only the slots on chip are counted."""
        if way.op.VERB is PipeVerb.PUSH:
            self._await_room(way, way.end.slots - way.end.credit_period)
            self._push_tile(way)
            self._synchronise(way, SyncKind.SIGNAL)
        elif way.op.VERB is PipeVerb.POP:
            self._synchronise(way, SyncKind.WAIT)
            self._pop_tile(way)
            self._out.assign((way.done, remainder(way.done.term + 1, way.end.local_slots)))

    def _await_room(self, way: _PipeUse, entries: int) -> None:
        for signal in self._syncs(way, SyncKind.SIGNAL):
            self._out.emit(AwaitRoom(way.op, signal, entries))

    def _lower(self, way: _PipeUse) -> None:
        op, end, out, done = way.op, way.end, self._out, way.done.term
        has_tiles = op.entry is not None and isinstance(op.entry.type, TileBufType)
        is_due = equal(remainder(done, end.credit_period), 0)
        if op.VERB is PipeVerb.ALLOCATE or (op.VERB is PipeVerb.PUSH and has_tiles):
            with out.when(is_due if way.queue else select(at_least(done, end.slots), is_due, ZERO)):
                self._synchronise(way, SyncKind.WAIT, is_credit=True)
        if op.VERB is PipeVerb.POP:
            self._synchronise(way, SyncKind.WAIT)
        if op.VERB is PipeVerb.PUSH:
            if has_tiles:
                self._push_tile(way)
            self._synchronise(way, SyncKind.SIGNAL)
        elif op.VERB is not PipeVerb.FREE:
            (self._pop_tile if has_tiles else self._point_view)(way)
        if op.VERB in (PipeVerb.PUSH, PipeVerb.POP):
            cycle = lcm(end.slots, end.local_slots, end.credit_period)
            fills = op.VERB.produces and not way.queue
            start = (end.slots + -end.slots % end.credit_period + 1) * fills
            wraps = at_least(done + 1, start + cycle)
            out.assign((way.done, select(wraps, done + 1 - cycle, done + 1)))
        if self._connections.gives_credit(op, self._target):
            with out.when(is_due):
                self._synchronise(way, SyncKind.SIGNAL, is_credit=True)

    def _synchronise(self, way: _PipeUse, kind: SyncKind, is_credit: bool = False) -> None:
        for sync in self._syncs(way, kind, is_credit):
            self._out.emit(sync)

    def _syncs(self, way: _PipeUse, kind: SyncKind, is_credit: bool = False) -> list[Synchronise]:
        connection, counter = self._connections[way.op], CrossCoreCounter(Reach.DIRECT)
        flag = connection.ready_flag(way.direction) + is_credit
        is_cube = self._out.core.kind is KernelKind.CUBE
        has_two = counter.on(self._target) is Reach.DIRECT and connection.is_split and is_cube
        ids, is_queued = constants(flag, flag + CROSS_CORE_IDS)[: 1 + has_two], way.is_queued
        return [Synchronise(way.op, kind, way.pipe, counter, i, is_credit, is_queued) for i in ids]

    def _subblock(self, way: _PipeUse) -> Term | None:
        """Which half of an entry the core has. None for the cube, which has both."""
        if (way.direction is Direction.TO_VECTOR) == way.op.VERB.produces:
            return None
        given = way.op.subblock
        return constant(self._out.core.subblock) if given is None else self._out[given]

    def _part(self, way: _PipeUse, rows: Term, cols: Term) -> tuple[Term, Term]:
        """The start and the pitch, in elements, of the core's part of a slot in GM."""
        split, subblock = way.op.split, self._subblock(way)
        if subblock is None or split is Split.NONE:
            return ZERO, cols
        odd = int(split in (Split.ODD_ROWS, Split.ODD_COLUMNS))
        if split in (Split.ROWS, Split.ODD_ROWS):
            return subblock * (rows + odd) * cols, cols
        return subblock * (cols + odd), cols * 2 + (subblock * 2 - 1) * odd

    def _slot_view(self, way: _PipeUse) -> SymbolicView:
        type = cast(TensorViewType, cast(SSAValue, way.op.entry).type)
        if way.gm is None or way.gm.base is None or None in type.shape:
            raise self._out.obstacle()
        shape, size = constants(*cast(tuple[int, ...], type.shape)), type.dtype.size
        strides = tuple(quotient(stride, way.gm.element) for *_, stride in way.gm.axes)
        strides = strides[-len(shape) :] if len(strides) >= len(shape) else dense_strides(shape)
        start = self._part(way, *(ONE, *shape)[-2:])[0] * size
        slot = remainder(way.done.term, way.end.slots) * way.end.slot_bytes
        return way.gm.moved(slot + start, size).tensor(shape, strides)

    def _point_view(self, way: _PipeUse) -> None:
        out, view, entry = self._out, self._slot_view(way), cast(SSAValue, way.op.entry)
        if way.op.results:
            out.values[entry] = out.frozen(view)
        elif isinstance(entry.owner, traffic.DeclareEntryOp):
            out.assign((out[entry].base.atom, view.base))
        else:
            raise out.obstacle()

    def _window(self, way: _PipeUse, tile: SymbolicTile, dtype: DType) -> ViewUse:
        assert way.gm is not None
        end, valid = way.end, tile.valid
        start, pitch = self._part(way, *valid)
        has_partner = way.op.split and way.op.VERB.produces and self._subblock(way) is not None
        if _is_ragged(tile) and (not has_partner or self._is_half(way, tile)):
            # The whole slot is soon told from another, and no other core may be writing in it.
            start, pitch = ZERO, constant(end.slot_bytes // dtype.size)
            valid = ONE, pitch
        part = way.gm.moved(start * dtype.size, dtype.size)
        part, writes = part.tensor(valid, (pitch, ONE)) if part.base else part, way.op.VERB.produces
        if way.queue:
            core, is_half = self._out.core.number, self._is_half(way, tile)
            way.queue.transfers.append(Transfer(core, part, writes and core > 0, is_half))
            size = constant(len(end.directions) * end.slots * end.slot_bytes)
            return ViewUse(way.gm.moved(ZERO, 1).tensor((size,), (ONE,)), writes, is_queued=True)
        slot = remainder(way.done.term, end.slots) + end.directions.index(way.direction) * end.slots
        return ViewUse(replace(part, base=part.base and part.base + slot * end.slot_bytes), writes)

    def _is_half(self, way: _PipeUse, tile: SymbolicTile) -> bool:
        """Whether a push fills half of a slot, parting at run time just where its twin does."""
        pushes = [op for op in self._connections[way.op].traffic if op.VERB is PipeVerb.PUSH]
        own = [op for op in pushes if self._connections.direction_of(op) is Direction.TO_CUBE]
        is_split = way.op.split is Split.ROWS and way.op.subblock is None
        return (
            is_split
            and way.op in own
            and _is_ragged(tile)
            and run_alike(own, self._out.model.entry)
        )

    def _local_slot(self, way: _PipeUse, slots: int, pitch: int) -> Term:
        if (ring := way.end.local_ring(way.direction)) is None:
            raise self._out.obstacle("moves a tile, but its pipe is given no ring on chip")
        return self._out[ring] + remainder(way.done.term, slots) * pitch

    def _pop_tile(self, way: _PipeUse) -> None:
        op, end, out, entry = way.op, way.end, self._out, cast(SSAValue, way.op.entry)
        type = cast(TileBufType, entry.type)
        pitch = type.size if way.gm and self._target.has_direct_links else end.slot_bytes
        address = self._local_slot(way, end.local_slots if way.gm else end.slots, pitch)
        if op.results:
            rows, cols = [out[v] for v in op.operands if v.type == IndexType()] or (None, None)
            valid = (rows, cols) if rows and cols else valid_shape(type, None, None)
            out.define(entry, SymbolicTile.at(type, out.frozen(address), valid))
        elif isinstance(entry.owner, traffic.DeclareEntryOp):
            out.assign((out[entry].base.atom, address))
        else:
            raise out.obstacle()
        if way.gm:
            window = self._window(way, out[entry], type.dtype)
            out.touch(way.pipe, [out.own(out[entry], EffectKind.WRITE)], [window])

    def _push_tile(self, way: _PipeUse) -> None:
        out, op = self._out, way.op
        reads = [out.own(out[v], kind) for v, kind in self._connections.effects(op, self._target)]
        tile, popped = reads[0].tile, self._connections.popped_tile(op)
        dtype = popped.type.dtype if popped and way.end.acc_push_epilogue else tile.type.dtype
        has_data = select(at_least(tile.valid[0], 1), at_least(tile.valid[1], 1), ZERO)
        if way.gm and has_data.value != 0:
            window = self._window(way, tile, dtype)
            out.touch(way.pipe, reads, [window], is_half=self._is_half(way, tile))
        elif not way.gm:
            with out.when(ONE if op.split and has_data.value is None else has_data):
                arrivals = self._arrivals(way, tile, dtype)
                out.touch(way.pipe, reads + arrivals, is_half=self._is_half(way, tile))

    def _arrivals(self, way: _PipeUse, pushed: SymbolicTile, dtype: DType) -> list[TileUse]:
        """What a push writes in the consumer's own memory."""
        split, (rows, cols) = way.op.split, pushed.type.shape
        if split > Split.COLUMNS or len(self._out.model.cores) == 1:
            raise self._out.obstacle()
        address = self._local_slot(way, way.end.slots, way.end.slot_bytes)
        by_rows, by_cols = split is Split.ROWS, split is Split.COLUMNS
        if (subblock := self._subblock(way)) is None:
            half = TileBufType.full(dtype, rows >> by_rows, cols >> by_cols)
            tile = SymbolicTile.at(half, address, pushed.valid)
            return [TileUse(tile, EffectKind.WRITE, core) for core in (1, 2)[: 1 + bool(split)]]
        type = TileBufType.full(dtype, rows << by_rows, cols << by_cols, Space.MAT)
        type = replace(type, blayout=Layout.COL_MAJOR, slayout=Layout.ROW_MAJOR)
        if self._is_half(way, pushed):
            return [TileUse(SymbolicTile.at(type, address, pushed.valid), EffectKind.WRITE, 0)]
        high = (min(v.bounds.high, n) for v, n in zip(pushed.valid, (rows, cols), strict=True))
        part = replace(type, rows=int(next(high)) or 1, cols=int(next(high)) or 1)
        row, col = subblock * pushed.valid[0] * by_rows, subblock * pushed.valid[1] * by_cols
        tile = SymbolicTile.at(type, address, pushed.valid).part(part, row, col, pushed.valid)
        return [TileUse(tile, EffectKind.WRITE, 0)]


def _is_ragged(tile: SymbolicTile) -> bool:
    return any(extent.value is None for extent in tile.valid)
