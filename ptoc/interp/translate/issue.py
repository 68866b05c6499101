"""The instructions that hand ops to the pipes, and show them to the monitor."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ptoc.dialects.pto.arch import target_of
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.fixpipe import FRACTAL_ROWS
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.synchronisation import Sync, SyncKind
from ptoc.dialects.pto.types import PtrType, ShapedType, TileBufType
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.cores import THREADS_PER_CORE
from ptoc.interp.machine.findings import ExecutionPoint
from ptoc.interp.machine.synchroniser import Synchroniser, prepare
from ptoc.interp.machine.values import uniform
from ptoc.interp.semantics.arith import element_reader
from ptoc.interp.semantics.binder import Binder
from ptoc.interp.translate.code import Code, Instruction
from ptoc.target import Pipe, Space, Target

_CACHED_OPS = 1 << 15
_LEGAL_KEYS = 64
_LOOKAHEAD = 32
_BOX_BYTES = 1024


def _key_function(
    code: Code, site: int, operands: Sequence[SSAValue]
) -> Callable[[list[Any]], Hashable]:
    """What decides how an op is bound, given the registers: all but where its windows lie."""
    tiles = code.registers([value for value in operands if isinstance(value.type, TileBufType)])
    views = code.registers([value for value in operands if isinstance(value.type, ShapedType)])
    scalars = [register for register in code.registers(operands) if register not in tiles + views]
    of_tiles = itemgetter(site, *tiles)

    def key(r: list[Any]) -> Hashable:
        numbers: tuple[Any, ...] = (*map(r.__getitem__, scalars),) if scalars else ()
        for view in views:
            numbers += r[view].shape + r[view].strides
        if np.ndarray in map(type, numbers):
            numbers = tuple(n if type(n) is int else n.tobytes() for n in numbers)
        return of_tiles(r), numbers

    return key if views or scalars else of_tiles


class BindingCache:
    """Binds an op to its operands, or finds how they were bound before."""

    def __init__(self, code: Code, op: PipeOp) -> None:
        self._code = code
        self._op = op
        self.site = code.fresh()
        code.constant(self.site, self.site)
        self._registers: dict[SSAValue, int] = {v: code.register(v) for v in op.operands}
        self.varying = [value for value, r in self._registers.items() if r not in code.constants]
        self._deciding = [value for value in self.varying if isinstance(value.type, TileBufType)]
        self.key_of = _key_function(code, self.site, self._deciding)
        self._legal = set[Hashable]()
        """Keys that meet the device's conditions. Each part of a batch binds its ops anew."""

    def find(self, batch: Batch, r: list[Any]) -> BoundOp:
        bound = batch.bound_ops.get(self.key_of(r))
        if bound is None:
            return self._bind(batch, r)
        bound.accesses = bound.accesses.copy()  # A monitor may have kept the list.
        for position, window in bound.windows:
            bound.accesses[position] = window.move(r)
        for register, elements in bound.scalars:
            elements[:] = np.asarray(r[register])
        return bound

    def _bind(self, batch: Batch, r: list[Any]) -> BoundOp:
        binder = Binder(self._op, batch, self._registers, self.varying)
        bound, cache = binder.bind(self.key_of(r) in self._legal), batch.bound_ops
        if more := [v for v in self.varying if v in binder.inspected and v not in self._deciding]:
            self._deciding += more
            self.key_of = _key_function(self._code, self.site, self._deciding)
            self._legal.clear()
        if not bound.breaches and len(self._legal) < _LEGAL_KEYS:
            self._legal.add(self.key_of(r))
        if len(cache) >= _CACHED_OPS:
            cache.clear()
        if not any(window.is_pinned for _, window in bound.windows):
            cache[self.key_of(r)], bound.may_recur = bound, True
        return bound


def pipe_op(code: Code, op: PipeOp) -> Instruction:
    cache = BindingCache(code, op)
    find, key_of, results = cache.find, cache.key_of, code.registers(op.results)
    scalar = element_reader(op.results[0].type) if results else None

    def execute(batch: Batch, r: list[Any]) -> None:
        bound = find(batch, r)
        if batch.monitor:
            batch.monitor.issue(bound, batch)
        if scalar:
            r[results[0]] = scalar(bound.action())
        elif batch.computes:
            bound.action()

    def execute_on_chip(batch: Batch, r: list[Any]) -> None:
        """The same, with one call fewer, which is a tenth of a small op's time."""
        bound = batch.bound_ops.get(key_of(r) if varies else site) or find(batch, r)
        if batch.monitor:
            batch.monitor.issue(bound, batch)
        if batch.computes:
            bound.action()

    site, varies = cache.site, bool(cache.varying)
    in_gm = any(isinstance(value.type, PtrType | ShapedType) for value in op.operands)
    has_scalars = any(not isinstance(value.type, TileBufType) for value in cache.varying)
    chosen = execute if results or in_gm or has_scalars else execute_on_chip
    return with_own_synchronisation(code, op, chosen)


def with_own_synchronisation(code: Code, op: PipeOp, execute: Instruction) -> Instruction:
    """Adds what the library or the hardware does inside an op. Every way of issuing needs it."""
    return _with_internal_flags(op, _with_handshake(code, op, _with_drains(op, execute)))


def _with_drains(op: PipeOp, execute: Instruction) -> Instruction:
    def drain_and_execute(batch: Batch, r: list[Any]) -> None:
        if batch.monitor:
            batch.monitor.barrier(op, batch.core.thread(Pipe.ALL))
        execute(batch, r)
        if batch.monitor:
            batch.monitor.barrier(op, batch.core.thread(Pipe.ALL))

    return drain_and_execute if op.drains_core else execute


def _with_handshake(code: Code, op: PipeOp, execute: Instruction) -> Instruction:
    if (use := op.handshake) is None:
        return execute
    register, capacity = code.register(use.accumulator), target_of(op).capacity[Space.ACC]

    def wait_and_execute(batch: Batch, r: list[Any]) -> None:
        tile = r[register]
        boxes = _boxes_of(tile.type, tile.layout) << tile.address % capacity // _BOX_BYTES
        if batch.synchroniser:
            batch.synchroniser.await_unit_flags(op, use, boxes, batch)
        execute(batch, r)
        if batch.synchroniser and use.is_final:
            batch.synchroniser.flip_unit_flags(op, use, boxes, batch)

    return wait_and_execute


@lru_cache(maxsize=256)
def _boxes_of(tile: TileBufType, layout: TileBufType) -> int:
    """A bit for each box of an accumulator at address 0."""
    corners = product(*(range(0, size, FRACTAL_ROWS) for size in tile.shape))
    return sum({1 << layout.offset(*corner) // _BOX_BYTES for corner in corners})


def _with_internal_flags(op: PipeOp, execute: Instruction) -> Instruction:
    flags = op.internal_flags(target_of(op))
    sites = [prepare(op, Sync(SyncKind.SIGNAL, flag.source, flag))[1] for flag in flags]

    def check_and_execute(batch: Batch, r: list[Any]) -> None:
        if batch.synchroniser:
            for site in sites:
                batch.synchroniser.check_lowered(site, 0, batch)
        execute(batch, r)

    return check_and_execute if sites else execute


def announcement(op: PipeOp) -> Instruction:
    """Tells the console who is about to print. Blocks that print go on one at a time."""

    def execute(batch: Batch, r: list[Any]) -> None:
        if batch.computes and not batch.memory.console.is_muted:
            uniform(batch.blocks)
        batch.memory.console.speaker = ExecutionPoint.of(op, batch)

    return execute


def sync_op(code: Code, op: SyncOp) -> Instruction:
    """For one that concerns only its own core."""
    transition, site = prepare(op, op.sync)
    id = code.holding(site.sync.id)

    def execute(batch: Batch, r: list[Any]) -> None:
        if batch.synchroniser:
            number = r[id]
            transition(
                batch.synchroniser, site, number if type(number) is int else uniform(number), batch
            )

    def drain(batch: Batch, r: list[Any]) -> None:
        """A barrier has no state to hold to any rule, and may follow every op."""
        if batch.monitor:
            batch.monitor.barrier(op, batch.core.index * THREADS_PER_CORE + site.thread)

    return drain if transition is Synchroniser.barrier else execute


def is_overwritten_at_once(maker: Operation, target: Target) -> bool:
    """Whether the first thing done to a new tile is to write all of it, and so to renew it."""
    op, tile = maker, maker.results[0]
    for _ in range(_LOOKAHEAD):
        if (op := op.next_op) is None or op.regions:
            break
        if tile in op.operands:
            effects = op.effects(target) if isinstance(op, PipeOp) else ()
            kinds = [kind for value, kind in effects if value is tile]
            is_full = isinstance(tile.type, TileBufType) and tile.type.valid == tile.type.shape
            return is_full and kinds == [EffectKind.WRITE]
    return False


def renewal(code: Code, tile: SSAValue) -> Instruction:
    register = code.register(tile)

    def execute(batch: Batch, r: list[Any]) -> None:
        if batch.monitor:
            batch.monitor.renew(r[register], batch.core.index)

    return execute
