"""`pto-fence-devices`."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ptoc.dialects.pto.ops.cross_core import CacheFlushOp, FenceOp
from ptoc.dialects.pto.ops.remote import CallStyleOp, RemoteTransferOp
from ptoc.dialects.pto.ops.scalar import LoadOp, StoreOp
from ptoc.dialects.pto.ops.sync import BarrierOp
from ptoc.passes.analysis.access_tree import blocks_in
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants
from ptoc.passes.modes import Mode, is_manual
from ptoc.target import Pipe


@dataclass(frozen=True)
class FenceDevicesPass(Pass):
    """Keep a core's own work on its side of each op between devices."""

    name = "pto-fence-devices"

    mode: Mode | None = None

    def rewrite(self, function: FuncOp) -> None:
        ops = [op for block in blocks_in(function) for op in block.ops]
        fenced = [op for op in ops if isinstance(op, CallStyleOp)]
        if not fenced or is_manual(function, self.mode):
            return
        constants, kinds = Constants(function), set(map(type, ops))
        for op in fenced:
            sides = (
                (Builder(constants, op), _before(op, StoreOp in kinds), op.prev_op),
                (Builder.after(constants, op), _after(op, LoadOp in kinds), op.next_op),
            )
            for builder, needed, neighbour in sides:
                if len(needed) != 1 or not _is_like(neighbour, needed[0]):
                    for each in needed:
                        builder.insert(each)


def _before(op: CallStyleOp, has_scalar_stores: bool) -> list[Operation]:
    if op.RELEASES:
        return [*[CacheFlushOp.of(None)] * has_scalar_stores, FenceOp.on_gm()]
    return [BarrierOp.on(Pipe.ALL)] if isinstance(op, RemoteTransferOp) else []


def _after(op: CallStyleOp, has_scalar_loads: bool) -> list[Operation]:
    """The barrier also keeps a loop's loads from being issued an iteration early."""
    if op.ACQUIRES:
        return [BarrierOp.on(Pipe.ALL), *[CacheFlushOp.of(None)] * has_scalar_loads]
    return [BarrierOp.on(Pipe.ALL)] if isinstance(op, RemoteTransferOp) else []


def _is_like(written: Operation | None, wanted: Operation) -> bool:
    return isinstance(written, type(wanted)) and written.properties == wanted.properties
