"""Writes hand-overs as cross-core flags."""

from collections.abc import Iterable

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.entries import add_workspace
from ptoc.dialects.module import target_of
from ptoc.dialects.pto.attributes import AddressSpaceAttr
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops import cross_core
from ptoc.dialects.pto.ops.cross_core import CrossCoreOp, SetFftsOp
from ptoc.dialects.pto.ops.remote import CallStyleOp
from ptoc.dialects.pto.ops.sync import BarrierOp
from ptoc.dialects.pto.types import PtrType
from ptoc.passes.analysis.access_tree import AccessTree
from ptoc.passes.analysis.affine import Bounds
from ptoc.passes.builder import Builder, Constants
from ptoc.passes.cores.handovers import OTHER, HandoverRoute, Handovers
from ptoc.passes.cores.sequential import SequentialProgram, Worker
from ptoc.target import CROSS_CORE_IDS, Pipe, Space

_USER_IDS = 11
"""The vendor's library takes the rest."""

_STORE_PIPES = {Worker.CUBE: Pipe.FIX, Worker.VECTOR: Pipe.MTE3}


def free_ids(program: SequentialProgram) -> list[int]:
    """Those that the author cannot be using."""
    used = [op.sync.id for op in program.workers if isinstance(op, CrossCoreOp)]
    taken: set[Bounds] = {(id, id) for id in used if isinstance(id, int)}
    if computed := [id for id in used if not isinstance(id, int)]:
        integers = AccessTree(program.function).integers
        taken |= {integers[id].bounds for id in computed}
    return [id for id in range(_USER_IDS) if not any(low <= id <= high for low, high in taken)]


def lacks_flag_base(function: FuncOp) -> bool:
    """A3's cores must be told where the counters are, in each function that uses them."""
    is_needed = not target_of(function).has_direct_links
    return is_needed and not any(isinstance(op, SetFftsOp) for op in function.walk())


def give_flag_base(function: FuncOp) -> None:
    if lacks_flag_base(function):
        base = add_workspace(function, PtrType(DType.I64), DType.I64.size, "ffts")
        constants = Constants(function)
        Builder(constants, constants.following, function).insert(SetFftsOp.create(operands=[base]))


class Signals:
    def __init__(self, program: SequentialProgram, ids: list[int]) -> None:
        """Orders a program's cores with these flags."""
        self._program = program
        self._is_direct = program.target.has_direct_links
        # Where the cube can signal one vector core alone, it leaves out a second that does nothing.
        self._reaches_both = (
            not self._is_direct
            or program.uses_both_vector_cores()
            or bool(program.slice_of(Worker.IDLE))
        )
        # A call into the library may start on any of several pipes.
        has_calls = any(isinstance(op, CallStyleOp | CallOp) for op in program.workers)
        by_pipe = not (program.target.waits_stall_core or has_calls)
        tree = AccessTree(program.function)
        handovers = Handovers(program, tree, by_pipe)
        if by_pipe and len({*handovers.channels}) > len(ids):
            handovers = Handovers(program, tree, by_pipe=False)
        self._scalar_readers = handovers.scalar_readers
        self._ids = self._share_out(handovers.channels, ids)
        self.count = len(handovers.channels)
        self.ops = list[Operation]()
        for op, own in handovers.before.items():
            builder = Builder(program.constants, op)
            for channel in own:
                self._wait(builder, channel, self._signal(builder, channel))
            self.ops += builder.inserted

    def _share_out(
        self, channels: Iterable[HandoverRoute], ids: list[int]
    ) -> dict[HandoverRoute, int]:
        """One pipe could overtake another, so each channel has an id of its own while they last."""
        used = dict.fromkeys(map(_as_signalled, channels))
        if len(used) > len(ids):
            essential = dict.fromkeys(HandoverRoute(c.source, _STORE_PIPES[c.source]) for c in used)
            if len(essential) > len(ids):
                message = "no cross-core flag is left with which to order the cores"
                help = f"leave two of the ids below {_USER_IDS} unused"
                raise CompileError(location_of(self._program.function), message, help=help)
            used = essential | used
        return dict(zip(used, ids, strict=False))

    def _signal(self, builder: Builder, channel: HandoverRoute) -> int:
        source, signalled = channel.source, _as_signalled(channel)
        if channel.pipe is Pipe.S:
            self._add(builder, source, _flush(), cross_core.FenceOp.on_gm())
        elif signalled not in self._ids:
            self._add(builder, source, BarrierOp.on(Pipe.ALL))
            signalled = HandoverRoute(source, _STORE_PIPES[source])
        kind = cross_core.SetIntraBlockOp if self._is_direct else cross_core.SyncSetOp
        for id in self._spelt(self._ids[signalled], source):
            self._add(builder, source, kind.on(signalled.pipe, id))
        return self._ids[signalled]

    def _wait(self, builder: Builder, channel: HandoverRoute, id: int) -> None:
        worker, holds_all = OTHER[channel.source], channel.held is Pipe.ALL
        kind = cross_core.WaitIntraBlockOp if self._is_direct else cross_core.SyncWaitOp
        for each in self._spelt(id, worker):
            self._add(builder, worker, kind.on(Pipe.MTE2 if holds_all else channel.held, each))
        if holds_all and not self._program.target.waits_stall_core:
            self._add(builder, worker, BarrierOp.on(Pipe.ALL))
        if worker in self._scalar_readers:
            self._add(builder, worker, _flush())

    def _spelt(self, id: int, worker: Worker) -> list[int]:
        names_both = self._is_direct and self._reaches_both and worker is Worker.CUBE
        return [id, id + CROSS_CORE_IDS] if names_both else [id]

    def _add(self, builder: Builder, worker: Worker, *ops: Operation) -> None:
        joins = worker is Worker.VECTOR and self._reaches_both
        for op in ops:
            self._program.add(builder, op, worker, *[Worker.IDLE] * joins)


def _as_signalled(channel: HandoverRoute) -> HandoverRoute:
    """The scalar unit cannot signal, but after a fence any pipe can for it."""
    return (
        channel._replace(pipe=_STORE_PIPES[channel.source]) if channel.pipe is Pipe.S else channel
    )


def _flush() -> Operation:
    return cross_core.CacheFlushOp.create(properties={"space": AddressSpaceAttr(Space.GM)})
