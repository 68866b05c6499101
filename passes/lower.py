"""`pto-lower`."""

from dataclasses import dataclass

from xdsl.dialects.builtin import i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from ptoc.diagnostics import CompileError
from ptoc.dialects.locations import location_of, name_of, set_name
from ptoc.dialects.ops.buffers import AllocMultiTileOp, AllocOp, AllocTileOp, MultiTileGetOp
from ptoc.dialects.ops.sync import BarrierOp, BarrierSyncOp, EventOp, flag_op
from ptoc.passes.analysis.outline import Outline
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants


@dataclass(frozen=True)
class LowerPass(Pass):
    """Reduce a placed function to tiles at addresses, plain flags and plain barriers."""

    name = "pto-lower"

    def rewrite(self, function: FuncOp) -> None:
        rings = list[AllocMultiTileOp]()
        for op in list(function.walk()):
            if isinstance(op, AllocOp) and op.addr is None:
                message = f"{name_of(op.results[0])} has no address"
                raise CompileError(location_of(op), message, help="run pto-plan-memory first")
            if isinstance(op, AllocMultiTileOp):
                rings.append(op)
            elif isinstance(op, EventOp):
                _replace(op, flag_op(op.SETS, op.pipes, op.event))
            elif isinstance(op, BarrierSyncOp):
                _replace(op, BarrierOp.on(op.pipe))
        if rings:
            _lower_rings(function, rings)


def _replace(old: Operation, new: Operation) -> None:
    new.location = old.location
    Rewriter.replace_op(old, new)


def _lower_rings(function: FuncOp, rings: list[AllocMultiTileOp]) -> None:
    integers, constants = Outline(function).integers, Constants(function)
    for ring in rings:
        assert ring.addr is not None
        for get in [use.operation for use in ring.result.uses]:
            if not isinstance(get, MultiTileGetOp):
                continue
            lowest, highest = integers[get.slot].bounds
            if lowest < 0 or highest >= ring.slot_count:
                continue  # Left as it is, so that a slot out of range is caught when it runs.
            builder = Builder(constants, get)
            offset = builder.cast(builder.mul(get.slot, ring.tile_type.size), i64)
            operands = [builder.add(offset, ring.addr), ring.valid_row, ring.valid_col]
            tile = AllocTileOp.build(operands=operands, result_types=[ring.tile_type])
            set_name(tile.result, get.result.name_hint)
            _replace(get, tile)
        if ring.result.first_use is None:
            Rewriter.erase_op(ring)
