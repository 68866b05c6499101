"""Plain moves between the cube's memories and a vector core's, and their way through GM."""

from dataclasses import replace
from typing import TypeGuard, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import mark_author
from ptoc.dialects.pto.extents import OpaqueExtent, at_least, constant_of, resolved, valid_shape_at
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops.buffers import GetValidShapeOp, SubviewOp
from ptoc.dialects.pto.ops.move import MoveOp, TMovOp
from ptoc.dialects.pto.ops.transfer import TLoadOp, TStoreOp
from ptoc.dialects.pto.ops.views import MakeTensorViewOp, PartitionViewOp
from ptoc.dialects.pto.types import PartitionType, TensorViewType
from ptoc.passes.builder import INDEX, Builder
from ptoc.passes.cores.sequential import SequentialProgram, Worker
from ptoc.target import Space, Target

ENDS = {
    (Space.ACC, Space.VEC): (Worker.CUBE, Worker.VECTOR),
    (Space.VEC, Space.MAT): (Worker.VECTOR, Worker.CUBE),
}
"""The producer and the consumer of each route between cores."""


def is_crossing(op: Operation) -> TypeGuard[MoveOp]:
    return isinstance(op, MoveOp) and op.route in ENDS


def vector_tile(move: TMovOp) -> TileValue:
    return move.src if move.src.type.space is Space.VEC else move.dst


def is_plain_crossing(op: Operation, target: Target) -> TypeGuard[TMovOp]:
    """Not one of the forms that only a direct link can make, which stay as they are."""
    if not isinstance(op, TMovOp) or op.route not in ENDS:
        return False
    is_flat = TileFormat.of(vector_tile(op).type) is TileFormat.ND
    return op.acc_to_vec is None and (is_flat or not target.has_direct_links)


def covers(op: Operation, tile: TileValue, other: TileValue) -> bool:
    """Whether a tile is sure to be valid wherever another is."""
    return all(map(at_least, valid_shape_at(op, tile), valid_shape_at(op, other)))


def valid_extents(builder: Builder, op: Operation, tile: TileValue) -> list[SSAValue]:
    """A tile's valid rows and columns at an op. Every core can work them out."""
    sizes = [resolved(size) for size in valid_shape_at(op, tile)]
    if any(isinstance(size, OpaqueExtent) or size is None for size in sizes):
        query = GetValidShapeOp.create(operands=[tile], result_types=[INDEX, INDEX])
        return [*builder.insert(query).results]
    return [builder.constants(s) if isinstance(s, int) else cast(SSAValue, s) for s in sizes]


def stage(program: SequentialProgram, move: TMovOp) -> None:
    """Makes a move a store to a workspace and a load from it, to be ordered like any others."""
    builder, (producer, consumer) = Builder(program.constants, move), ENDS[move.route]
    src, dst, dtype = move.src, move.dst, move.dst.type.dtype
    rows, cols = src.type.shape
    top = program.at_top(move)
    pointer = program.workspace(top, dtype, rows * cols * dtype.size, "staging")
    shape, strides = ([*map(program.constants, pair)] for pair in ((rows, cols), (cols, 1)))
    tensor = MakeTensorViewOp.build(
        operands=[pointer, shape, strides], result_types=[TensorViewType((None, None), dtype)]
    )
    top.insert(tensor, "staging.view")

    def window(sizes: list[SSAValue]) -> SSAValue:
        type = PartitionType(tuple(constant_of(size) or None for size in sizes), dtype)
        operands = [tensor.result, [program.constants(0)] * 2, sizes]
        return builder.insert(PartitionViewOp.build(operands=operands, result_types=[type])).result

    stored, loaded = (valid_extents(builder, move, tile) for tile in (src, dst))
    if not covers(move, src, dst):
        loaded = [_least(builder, *pair) for pair in zip(stored, loaded, strict=True)]
        dst = with_valid(builder, dst, loaded)
    relu: dict[str, Attribute] = {"reluPreMode": move.relu_mode} if move.relu_mode else {}
    store = TStoreOp.from_parsed(_store_operands(move, window(stored)), relu)
    for op, worker in (store, producer), (TLoadOp.of([window(loaded)], [dst], {}), consumer):
        try:
            op.check(program.target)
        except VerifyException as error:
            message = f"{move.name} must go through GM here, where {op.name} {error}"
            raise CompileError(location_of(move), message) from None
        mark_author(op, move.name)
        program.add(builder, op, worker)
    program.erase(move)


def _store_operands(move: TMovOp, window: SSAValue) -> list[SSAValue | None]:
    return [window if slot.name == "dst" else getattr(move, slot.name) for slot in TStoreOp.slots()]


def _least(builder: Builder, a: SSAValue, b: SSAValue) -> SSAValue:
    if at_least(a, b) or at_least(b, a):
        return b if at_least(a, b) else a
    return builder.insert(arith.MinSIOp(a, b)).result


def with_valid(builder: Builder, tile: TileValue, valid: list[SSAValue]) -> SSAValue:
    view = SubviewOp.build(
        operands=[tile, [builder.constants(0)] * 2, *valid],
        properties={"sizes": ArrayAttr(IntegerAttr(size, i64) for size in tile.type.shape)},
        result_types=[replace(tile.type, valid=tuple(map(constant_of, valid)))],
    )
    return builder.insert(view, tile.name_hint).result
