"""Rewrites vector code so that each of the two cores works on its half of some tiles."""

from dataclasses import replace
from functools import cache, partial
from typing import cast

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.pto.extents import constant_of, resizers, resolved, valid_shape_at
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops.buffers import AllocTileOp, GetValidShapeOp
from ptoc.dialects.pto.ops.scalar import GetSubblockIdxOp
from ptoc.dialects.pto.ops.transfer import TLoadOp, TStoreOp
from ptoc.dialects.pto.ops.views import PartitionViewOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.passes.builder import Builder
from ptoc.passes.cores.moves import valid_extents, with_valid
from ptoc.passes.cores.rows import Halvings
from ptoc.passes.cores.sequential import SequentialProgram


def halve(program: SequentialProgram, halvings: Halvings) -> None:
    constants, half_of = program.constants, cache(partial(_half, program))
    subblock = program.identity(program.at_top(program.function), GetSubblockIdxOp, "subblock")
    users = [(use.operation, tile) for tile in halvings for use in tile.uses]
    axes = {op: halvings[tile].axis for op, tile in users if isinstance(op, TLoadOp | TStoreOp)}
    for op, tile in users:
        if isinstance(op, GetValidShapeOp):  # The author asks about the whole.
            axis = halvings[tile].axis
            rows = cast(int | SSAValue, resolved(valid_shape_at(op, op.source)[axis]))
            op.results[axis].replace_all_uses_with(
                constants(rows) if isinstance(rows, int) else rows
            )
    for tile, (axis, _) in halvings.items():
        extents: list[tuple[Operation, int]] = [(op, 1 + axis) for op in resizers(tile)]
        if isinstance(alloc := tile.owner, AllocTileOp) and alloc.given_extents()[axis]:
            extents.append((alloc, -axis))  # It has no address, and may have one extent alone.
        for op, position in extents:
            position %= len(op.operands)
            op.operands[position] = half_of(op.operands[position])
        name, type = tile.name_hint, _halved(cast(TileBufType, tile.type), axis)
        set_name(Rewriter.replace_value_with_new_type(tile, type), name)
    for op, axis in axes.items():
        _transfer_half(Builder(constants, op), op, axis, subblock)


def _half(program: SequentialProgram, rows: SSAValue) -> SSAValue:
    """Rounded up, and worked out where the rows are."""
    constants, maker = program.constants, rows.owner
    if (count := constant_of(rows)) is not None:
        return constants((count + 1) // 2)
    if isinstance(maker, Operation):
        builder = Builder.after(constants, maker)
    elif maker is program.function.body.block:
        builder = program.at_top(program.function)
    else:
        builder = Builder(constants, cast(Operation, maker.first_op))
    lower = builder.insert(arith.DivSIOp(rows, constants(2))).result
    return builder.sub(rows, lower, "half")  # Out of range if the whole is.


def _halved(tile: TileBufType, axis: int) -> TileBufType:
    def half(pair: tuple[int | None, int | None]) -> tuple[int | None, ...]:
        return tuple(
            size and (size + 1) // 2 if at == axis else size for at, size in enumerate(pair)
        )

    rows, cols = half(tile.shape)
    return replace(tile, rows=rows, cols=cols, valid=half(tile.valid))


def _transfer_half(builder: Builder, op: TLoadOp | TStoreOp, axis: int, subblock: SSAValue) -> None:
    view, valid = cast(PartitionViewOp, op.window.owner), valid_extents(builder, op, op.tile)
    offsets, sizes, tile = [*view.offsets], [*view.sizes], cast(SSAValue, op.tile)
    rows, half = sizes[axis - 2], valid[axis]
    if (count := constant_of(rows)) is None:
        # The tile has no more and no fewer, but the analyses would not know that of the window.
        limits = map(builder.constants, (0, 2 * op.tile.type.shape[axis]))
        for bound, limit in zip((arith.MaxSIOp, arith.MinSIOp), limits, strict=True):
            rows = builder.insert(bound(rows, limit)).result
        half = builder.div(builder.add(rows, 1), 2, "half")
    offsets[axis - 2] = builder.add(builder.mul(subblock, half), offsets[axis - 2])
    if count is None or count % 2:
        extra = builder.sub(builder.mul(half, 2), rows)
        valid[axis] = builder.sub(half, builder.mul(subblock, extra), "own")
        if not (count and count > 1):
            _only_if_positive(builder, op, valid[axis])
        tile = with_valid(builder, cast(TileValue, tile), valid)
    sizes[axis - 2] = valid[axis]
    shape = [*view.result.type.shape]
    shape = shape if len(shape) == len(sizes) else [*map(constant_of, sizes)]
    shape[axis - 2] = constant_of(valid[axis])
    window = PartitionViewOp.build(
        operands=[view.source, offsets, sizes],
        result_types=[replace(view.result.type, shape=tuple(shape))],
        attributes=view.attributes,
    )
    names: dict[SSAValue, SSAValue] = {op.tile: tile}
    names[op.window] = builder.insert(window, op.window.name_hint).result
    op.operands = [names.get(value, value) for value in op.operands]


def _only_if_positive(builder: Builder, op: Operation, rows: SSAValue) -> None:
    """The library asserts that a transfer is not empty, and one row leaves the second core none."""
    test = builder.insert(arith.CmpiOp(rows, builder.constants(0), "sgt"), "has_rows")
    builder.insert(scf.IfOp(test, [], Region(block := Block())))
    op.detach()
    block.add_ops([op, scf.YieldOp()])
