"""The instructions for flags and barriers between cores, and for the scalar cache."""

from typing import Any

import numpy as np

from ptoc.dialects.pto.ops.cross_core import CacheFlushOp, CrossCoreOp, SyncAllOp
from ptoc.dialects.pto.synchronisation import CrossCoreCounter, SyncKind
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.findings import ExecutionPoint, finding
from ptoc.interp.machine.values import Pointer, View, extremes, uniform
from ptoc.interp.translate.code import Code, Instruction
from ptoc.target import Target


def counter_op(code: Code, op: CrossCoreOp, target: Target) -> Instruction:
    kind, pipe, counter, given = op.sync
    assert isinstance(counter, CrossCoreCounter)
    reach, id = counter.on(target), code.holding(given)

    def execute(batch: Batch, r: list[Any]) -> None:
        act = batch.counters.signal if kind is SyncKind.SIGNAL else batch.counters.wait
        act(op, reach, pipe, [uniform(r[id])], batch)

    return execute


def rendezvous(code: Code, op: SyncAllOp) -> list[Instruction]:
    count = code.holding(op.sync.id)
    workspace = op.workspace and code.register(op.workspace)

    def arrive(batch: Batch, r: list[Any]) -> None:
        if batch.core.kind in op.kinds:
            cores = batch.counters.arrive(op, op.kinds, max(uniform(r[count]), 0), batch)
            if workspace is not None:
                _check_workspace(op, r[workspace], cores, batch)

    def leave(batch: Batch, r: list[Any]) -> None:
        if batch.core.kind in op.kinds:
            batch.counters.leave(op, op.kinds, batch)

    return [arrive, leave]


def _check_workspace(op: SyncAllOp, place: Pointer | View, cores: int, batch: Batch) -> None:
    """Each core adds one to a count, and leaves at the next multiple of the number of cores."""
    array, (first, last), point = place.buffer, extremes(place.offset), ExecutionPoint.of(op, batch)
    if first < 0 or last + 4 > array.size:
        raise finding("bounds", point, f"counts at byte {last} of {array.name}, outside it").error
    if batch.monitor:
        batch.monitor.poll(op, Pointer(array, first), batch)
    held = array.bytes[first : first + 4].view(np.int32) if array.size == len(array.bytes) else [0]
    if batch.monitor and held[0] % cores:
        message = f"finds {held[0]} in {array.name}, and so lets cores go before all {cores} arrive"
        batch.monitor.report(finding("flag", point, message, help="zero it before the launch"))


def cache_flush(code: Code, op: CacheFlushOp) -> Instruction:
    address = op.address and code.register(op.address)

    def execute(batch: Batch, r: list[Any]) -> None:
        if batch.monitor:
            batch.monitor.flush(batch, None if address is None else Pointer(*r[address][:2]))

    return execute


def finish_flushes(batch: Batch, r: list[Any]) -> None:
    if batch.monitor:
        batch.monitor.finish_flushes(batch)
