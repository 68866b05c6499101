"""`pto-lower`."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import StringAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.lifetimes import buffer_of, is_fresh, mark_buffer, mark_fresh
from ptoc.dialects.pto.ops.buffers import (
    AllocMultiTileOp,
    AllocOp,
    AllocTileOp,
    CarveOp,
    MultiTileGetOp,
    SubviewOp,
)
from ptoc.dialects.pto.ops.cross_core import CrossCoreOp
from ptoc.dialects.pto.ops.pipe_setup import LoweredPipeOp, ReserveBufferOp
from ptoc.dialects.pto.ops.sync import BarrierOp, BarrierSyncOp, EventOp, FlagOp, flag_op
from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.regions import all_ops
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants, replace_op
from ptoc.passes.carried.subviews import anchor_subviews
from ptoc.passes.cores.outline import replace_branching_sections
from ptoc.passes.cores.sections import name_core
from ptoc.passes.cores.signals import lacks_flag_base
from ptoc.passes.modes import MODE_ATTRIBUTE


@dataclass(frozen=True)
class LowerPass(Pass):
    """Reduce a placed function to tiles at addresses, plain flags and plain barriers."""

    name = "pto-lower"

    def rewrite(self, function: FuncOp) -> None:
        rings, carved, constants = list[AllocMultiTileOp](), list[CarveOp](), Constants(function)
        for op in (ops := all_ops(function)):
            if isinstance(op, AllocOp) and op.addr is None:
                message = f"{name_of(op.results[0])} has no address"
                raise CompileError(location_of(op), message, help="run pto-plan-memory first")
            if isinstance(op, AllocMultiTileOp):
                rings.append(op)
            elif isinstance(op, CarveOp):
                carved.append(op)
            elif isinstance(op, EventOp):
                replace_op(op, flag_op(op.SETS, op.pipes, op.event))
            elif isinstance(op, BarrierSyncOp):
                replace_op(op, BarrierOp.on(op.pipe))
            elif isinstance(op, ReserveBufferOp):
                _lower_reservation(op, constants)
        if rings:
            _lower_rings(rings, constants)
        _lower_carves(carved, constants)
        anchor_subviews(function, (op for op in ops if isinstance(op, SubviewOp)), constants)
        for loop in (op for op in ops if isinstance(op, scf.ForOp)):
            _copy_before_yield(loop, constants)
        if any(isinstance(op, FlagOp) for op in ops):
            name_core(function)
        if any(isinstance(op, CrossCoreOp) for op in ops) and lacks_flag_base(function):
            message = f"@{function.sym_name.data} signals between cores, but has no pto.set_ffts"
            help = "give it an argument for the base of the flags, or compile with --mode auto"
            raise CompileError(location_of(function), message, help=help)
        replace_branching_sections(function)
        if function.attributes.get(MODE_ATTRIBUTE) == StringAttr("auto"):
            # ptoas takes the flags as they now stand, so edits to them must be checked, not mended.
            del function.attributes[MODE_ATTRIBUTE]


def _lower_reservation(op: ReserveBufferOp, constants: Constants) -> None:
    """ptoas looks for the two ends of a reserved ring in two functions."""
    ends = [use.operation for use in op.address.uses]
    has_flags = all(isinstance(end, LoweredPipeOp) and end.flag_base is not None for end in ends)
    if len(ends) > 1 and has_flags and (base := op.placed_base) is not None:
        Rewriter.replace_op(op, [], [constants(base, op.address.type)])


def _copy_before_yield(loop: scf.ForOp, constants: Constants) -> None:
    """ptoas assigns a loop's carried values one by one, so a later one would see an earlier's new
    value. A select that always takes the old one is a copy that it does not fold away.
    """
    (index, *carried), yielding = loop.body.block.args, loop.body.block.last_op
    assert yielding is not None
    builder, assigned, always = Builder(constants, yielding, loop), set[SSAValue](), None
    for position, (target, value) in enumerate(zip(carried, [*yielding.operands], strict=True)):
        source = value
        while isinstance(source.owner, arith.IndexCastOp):  # These may be no more than a name.
            source = source.owner.input
        if source in assigned:
            always = always or builder.insert(arith.CmpiOp(index, loop.ub, "slt"), "always").result
            copy = builder.insert(arith.SelectOp(always, value, target), "copy")
            yielding.operands[position] = copy.result
        if value is not target:
            assigned.add(target)


def _lower_carves(carves: list[CarveOp], constants: Constants) -> None:
    offsets = defaultdict[SSAValue, set[int]](set)
    for op in carves:
        offsets[op.source].add(op.offset.value.data)
    for op in carves:
        whole = op.source.owner
        if not isinstance(whole, AllocTileOp) or whole.addr is None:
            raise CompileError(location_of(op), f"{op.name} expects a tile from pto.alloc_tile")
        # A run tells buffers apart by address too, so tiles at several offsets are left unmarked.
        number = buffer_of(whole) if offsets[op.source] == {0} else None
        _allocate(op, Builder(constants, op).add(whole.addr, op.offset.value.data), op, number)
        if whole.result.first_use is None:
            Rewriter.erase_op(whole)


def _allocate(
    old: Operation, address: SSAValue, shaped: AllocOp | CarveOp, buffer: int | None
) -> None:
    operands = [address, shaped.valid_row, shaped.valid_col]
    tile = AllocTileOp.build(operands=operands, result_types=old.result_types)
    if buffer is not None:
        mark_buffer(tile, buffer)
        if is_fresh(old):
            mark_fresh(tile)
    replace_op(old, tile)


def _lower_rings(rings: list[AllocMultiTileOp], constants: Constants) -> None:
    for ring in rings:
        assert ring.addr is not None
        for get in [use.operation for use in ring.result.uses]:
            if not isinstance(get, MultiTileGetOp):
                continue
            if not _is_in_range(get.slot, ring.slot_count):
                continue  # Left as it is, so that a slot out of range is caught when it runs.
            builder = Builder(constants, get)
            offset = builder.cast(builder.mul(get.slot, ring.result.type.stride), i64)
            _allocate(get, builder.add(offset, ring.addr), ring, buffer_of(ring))
        if ring.result.first_use is None:
            Rewriter.erase_op(ring)


def _is_in_range(slot: SSAValue, count: int) -> bool:
    if isinstance(slot.owner, arith.RemUIOp):
        return 0 < (constant_of(slot.owner.rhs) or 0) <= count
    return constant_of(slot) in range(count)
