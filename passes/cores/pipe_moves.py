"""Makes pipes of plain moves between cores: one for each move, so that each holds one type."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, StringAttr, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue

from ptoc.dialects.provenance import mark_author
from ptoc.dialects.pto.attributes import AddressSpaceAttr
from ptoc.dialects.pto.extents import constant_of, equal, valid_shape_at
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.op import PipeOp, TileValue
from ptoc.dialects.pto.ops import pipe_setup, pipe_traffic
from ptoc.dialects.pto.ops.buffers import AllocOp, AllocTileOp, GetValidShapeOp, SetValidShapeOp
from ptoc.dialects.pto.ops.fixpipe import Relu
from ptoc.dialects.pto.ops.move import TMovOp
from ptoc.dialects.pto.ops.pipe_setup import Direction, PipeHandleType
from ptoc.dialects.pto.ops.pipe_traffic import Split
from ptoc.dialects.pto.types import Compact, TileBufType
from ptoc.passes.analysis.footprints import size_of, tile_type_of
from ptoc.passes.builder import Builder
from ptoc.passes.cores.moves import (
    ENDS,
    covers,
    is_crossing,
    valid_extents,
    vector_tile,
    with_valid,
)
from ptoc.passes.cores.sequential import SequentialProgram, Worker
from ptoc.target import PerTarget, Space

_GM_SLOTS = 6
"""Half come back at a time, so a producer may always be three entries ahead."""

_LOCAL_SLOTS = PerTarget(a3=2, a5=3)
"""The most on chip. A ring of three gives its slots back one by one, and one of two in pairs."""


def readers(moves: Sequence[TMovOp]) -> dict[TMovOp, list[Operation]] | None:
    """For all the moves into one tile, the ops that use what each brings, in order.

    None unless those can work on the entry where it lies in the ring, and the tile is not needed.
    """
    tile = moves[0].dst
    if not isinstance(alloc := tile.owner, AllocTileOp) or alloc.addr or alloc.parent is None:
        return None
    users = {use.operation for use in tile.uses}
    found, latest = {move: list[Operation]() for move in moves}, None
    for op in (op for op in alloc.parent.walk() if op in users):
        if isinstance(op, TMovOp) and op in found:
            held = _beside(latest, found[latest][-1]) if latest and found[latest] else None
            if (held and held.is_ancestor(op)) or not covers(op, op.src, tile):
                return None
            latest = op
        elif is_crossing(op) and op.destination is tile:
            return None  # The other core cannot name the entry.
        elif not isinstance(op, GetValidShapeOp | SetValidShapeOp):
            if not (isinstance(op, PipeOp) and latest and _beside(latest, op)):
                return None
            if not all(map(equal, valid_shape_at(latest, tile), valid_shape_at(op, tile))):
                return None
            found[latest].append(op)
    return found


def _beside(move: Operation, op: Operation) -> Operation | None:
    """The op in the move's block that is or holds another."""
    return move.parent and move.parent.find_ancestor_op_in_block(op)


def fits_a_pipe(moves: Sequence[TMovOp]) -> bool:
    """Whether pipes can carry all the moves into one tile. No op copies from L1 to L1."""
    dst = moves[0].dst.type
    if dst.space is Space.MAT and not (TileFormat.of(dst) is TileFormat.NZ and readers(moves)):
        return False
    return all(
        (move.src.type.dtype, move.src.type.shape) == (dst.dtype, dst.shape)
        and not (move.quantises or move.relu is not Relu.NONE)
        and TileFormat.of(vector_tile(move).type) is TileFormat.ND
        and Compact.ROW_PLUS_ONE not in (move.src.type.compact, dst.compact)
        and covers(move, move.dst, move.src)
        for move in moves
    )


def make_pipes(
    program: SequentialProgram,
    moves: list[TMovOp],
    in_place: dict[TMovOp, list[Operation]],
    flags: list[int],
    split: Split,
) -> list[Operation]:
    """Takes the moves, any `readers` of theirs, and each one's first flag. Returns the pushes."""
    slots = _local_slots(program, moves, {move.dst for move in in_place})
    pipes = [
        _MovePipe(program, move, flag, split, slots[move.dst.type.space])
        for move, flag in zip(moves, flags, strict=True)
    ]
    pushes: dict[Operation, list[Operation]] = {pipe.move: pipe.push() for pipe in pipes}
    for pipe in pipes:
        # A reader that is itself a move is done with its source once it has pushed.
        ops = in_place.get(pipe.move)
        pipe.pop(ops and [op for reader in ops for op in pushes.get(reader, [reader])])
    for move in moves:
        program.erase(move)
    return [ops[-1] for ops in pushes.values()]


def _local_slots(
    program: SequentialProgram, moves: list[TMovOp], replaced: set[TileValue]
) -> dict[Space, int]:
    """As many as fit beside all the tiles, with room left for scratch as large as any."""
    sizes = defaultdict[Space, list[int]](list)
    for op in program.function.walk():
        if isinstance(op, AllocOp) and (root := op.results[0]) not in replaced:
            sizes[tile_type_of(root).space].append(size_of(root))
    slots = dict[Space, int]()
    for space in Space.VEC, Space.MAT:
        own = [move for move in moves if move.dst.type.space is space]
        entries = [move.dst.type.size for move in own]
        taken = sum(sizes[space]) + sum(entries) + max([*sizes[space], *entries], default=0)
        pitch = sum(max(move.src.type.size, move.dst.type.size) for move in own)
        more = (program.target.plannable(space) - taken) // max(pitch, 1)
        slots[space] = min(1 + max(more, 0), _LOCAL_SLOTS[program.target])
    return slots


@dataclass
class _MovePipe:
    program: SequentialProgram
    move: TMovOp
    flag: int
    split: Split
    local_slots: int

    def __post_init__(self) -> None:
        program, move = self.program, self.move
        self._builder = Builder(program.constants, move)
        self._producer, self._consumer = ENDS[move.route]
        self._is_in_gm = not program.target.has_direct_links
        self._idles = self._is_in_gm and self.split is Split.NONE
        """Whether the second vector core must take part, with entries of no rows."""
        # The source of a split entry has other rows than the entry.
        shaped = move.src if self.split is Split.NONE else move.dst
        self._is_static = None not in shaped.type.valid
        self._extents = valid_extents(self._builder, move, shaped)
        valid = shaped.type.valid if self._is_static else (None, None)
        self._entry = replace(move.dst.type, valid=valid)
        self._ends = self._initialise(program.at_top(move))

    def _initialise(self, top: Builder) -> dict[Worker, SSAValue]:
        program, dst = self.program, self.move.dst.type
        slot_bytes = max(self.move.src.type.size, dst.size)
        name = f"{self.move.dst.name_hint or 'moved'}.ring"
        reservation = pipe_setup.ReserveBufferOp.create(
            result_types=[i32],
            properties={
                "name": StringAttr(f"pipe{self.flag // 2}"),
                "size": IntegerAttr((self.local_slots - 1) * slot_bytes + dst.size, i32),
                "location": AddressSpaceAttr(dst.space),
                "autoAlloc": BoolAttr.from_bool(True),
            },
        )
        operands: list[SSAValue | None] = [top.insert(reservation, name).address, None]
        direction = Direction.TO_VECTOR if dst.space is Space.VEC else Direction.TO_CUBE
        fields: dict[str, Attribute] = {
            "dir_mask": IntegerAttr(int(direction), i8),
            "slot_size": IntegerAttr(slot_bytes, i32),
            "slot_num": IntegerAttr(_GM_SLOTS if self._is_in_gm else self.local_slots, i32),
            "flag_base": IntegerAttr(self.flag, i32),
            "nosplit": BoolAttr.from_bool(self.split is Split.NONE),
        }
        kind = pipe_setup.InitializeLocalPipeOp
        if self._is_in_gm:
            kind = pipe_setup.InitializeGmPipeOp
            operands.insert(0, program.workspace(top, dst.dtype, _GM_SLOTS * slot_bytes, name))
            fields["local_slot_num"] = IntegerAttr(self.local_slots, i32)
        ends = dict[Worker, SSAValue]()
        for worker in Worker.CUBE, Worker.VECTOR:
            end = kind.from_parsed(operands, fields, [PipeHandleType()])
            ends[worker] = top.insert(end, "pipe").pipe
        return ends | {Worker.IDLE: ends[Worker.VECTOR]}

    def _traffic(
        self,
        kind: type[pipe_traffic.PipeTrafficOp],
        tile: SSAValue | None,
        worker: Worker,
        builder: Builder | None = None,
    ) -> Operation:
        op = kind.create(
            operands=[*filter(None, [tile]), self._ends[worker]],
            properties={"split": IntegerAttr(int(self.split), i8)},
        )
        return self._add(op, worker, builder)

    def _add(self, op: Operation, worker: Worker, builder: Builder | None = None) -> Operation:
        mark_author(op, self.move.name)
        self.program.add(builder or self._builder, op, worker)
        return op

    def _allocate(self, type: TileBufType, valid: list[SSAValue], name: str) -> SSAValue:
        sizes = [
            size if static is None else None for size, static in zip(valid, type.valid, strict=True)
        ]
        alloc = AllocTileOp.build(operands=[None, *sizes], result_types=[type])
        return self._builder.insert(alloc, name).result

    def _declare(self, type: TileBufType, valid: list[SSAValue]) -> SSAValue:
        declared = pipe_traffic.DeclareTileOp.create(result_types=[type])
        tile = self._builder.insert(declared, self.move.dst.name_hint).result
        if None in type.valid:
            self._builder.insert(SetValidShapeOp.create(operands=[tile, *valid]))
        return tile

    def push(self) -> list[Operation]:
        """Returns the ops that read the source, with the push last."""
        src, ops = self.move.src, list[Operation]()
        if self._producer is Worker.VECTOR and self._idles:
            nothing = [self.program.constants(0)] * 2
            empty = self._allocate(replace(src.type, valid=(None, None)), nothing, "empty")
            self._traffic(pipe_traffic.TPushOp, empty, Worker.IDLE)
        elif self._producer is Worker.VECTOR and not self._is_in_gm:
            blayout, slayout = TileFormat.NZ.value
            type = replace(src.type, blayout=blayout, slayout=slayout, fractal=self._entry.fractal)
            boxed = self._allocate(type, valid_extents(self._builder, self.move, src), "boxed")
            ops.append(self._add(TMovOp.of([src], [boxed], {}), Worker.VECTOR))
            src = cast(TileValue, boxed)
        elif self.split is Split.ROWS and not self._is_in_gm:
            # On chip, only an even number of rows can be split.
            rows, cols = valid_extents(self._builder, self.move, src)
            if (count := constant_of(rows)) is None or count % 2:
                even = self._builder.mul(self._extents[0], 2, "even")
                src = with_valid(self._builder, src, [even, cols])
        return [*ops, self._traffic(pipe_traffic.TPushOp, src, self._producer)]

    def pop(self, readers: list[Operation] | None) -> None:
        """The entry stands in for the destination in its readers. Without any, it is copied."""
        dst = self.move.dst
        if self._consumer is Worker.VECTOR and self._idles:
            nothing = [self.program.constants(0)] * 2
            empty = self._declare(replace(self._entry, valid=(None, None)), nothing)
            self._traffic(pipe_traffic.TPopOp, empty, Worker.IDLE)
            self._traffic(pipe_traffic.TFreeOp, None, Worker.IDLE)
        entry = self._declare(self._entry, self._extents)
        self._traffic(pipe_traffic.TPopOp, entry, self._consumer)
        if readers is None:
            self._add(TMovOp.of([entry], [dst], {}), self._consumer)
        for op in readers or ():
            op.operands = [entry if value is dst else value for value in op.operands]
        last = _beside(self.move, readers[-1]) if readers else None
        after = last and Builder.after(self.program.constants, last)
        self._traffic(pipe_traffic.TFreeOp, None, self._consumer, after)
