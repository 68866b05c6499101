"""Gives a tile several slots, of which each of its generations takes one."""

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import SSAValue

from ptoc.dialects.pto.lifetimes import mark_fresh
from ptoc.dialects.pto.ops.buffers import AllocMultiTileOp, AllocOp, CarveOp, MultiTileGetOp
from ptoc.dialects.pto.types import Compact, MultiTileBufType
from ptoc.passes.analysis.footprints import bytes_type
from ptoc.passes.builder import Builder, Constants, replace_op


def ring_for(alloc: AllocOp, count: int, builder: Builder) -> AllocMultiTileOp:
    """A ring cannot have every type, nor a valid shape for each slot. It then holds plain bytes."""
    tile = alloc.tile_type
    is_plain = not alloc.operands and tile.compact is not Compact.ROW_PLUS_ONE
    type = MultiTileBufType(tile if is_plain else bytes_type(tile.size, tile.space), count)
    ring = AllocMultiTileOp.build(operands=[None, None, None], result_types=[type])
    return builder.insert(ring, f"{alloc.results[0].name_hint or 'tile'}.slots")


def take_slot(
    alloc: AllocOp, ring: AllocMultiTileOp, slot: SSAValue, constants: Constants, is_fresh: bool
) -> SSAValue:
    """Replaces an allocation. A slot that is not fresh keeps what it was last given."""
    tile = alloc.tile_type
    new = MultiTileGetOp.create(operands=[ring.result, slot], result_types=[ring.tile_type])
    if ring.tile_type != tile:
        whole = Builder(constants, alloc).insert(new, "bytes").result
        operands, offset = [whole, alloc.valid_row, alloc.valid_col], IntegerAttr(0, i64)
        new = CarveOp.build(operands=operands, result_types=[tile], properties={"offset": offset})
    if is_fresh:
        mark_fresh(new)
    replace_op(alloc, new)
    return new.results[0]
