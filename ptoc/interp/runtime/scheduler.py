"""Runs whichever core can move, until all have returned or none can."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation

from ptoc.diagnostics import ExecutionError, KernelFault, PtocError
from ptoc.dialects.asm.locations import location_of
from ptoc.interp.machine.batch import Batch, Cluster, split
from ptoc.interp.machine.counters import Blocked
from ptoc.interp.machine.findings import iterations
from ptoc.interp.machine.memory import Spares
from ptoc.interp.machine.values import Diverged
from ptoc.interp.machine.wave import Wave
from ptoc.interp.runtime.deadlocks import deadlock
from ptoc.interp.translate.program import Program


def run_wave(
    program: Program, wave: Wave, clusters: Sequence[Cluster], spares: Spares | None = None
) -> Iterator[Cluster]:
    """Yields the clusters, or the parts that they split into, as they finish.

    The one with the lowest block goes first, so that blocks print in order.
    """
    pending, stalled, meetings = [*clusters], list[Cluster](), 0
    waits = dict[Batch, Blocked]()
    while pending:
        pending.remove(cluster := min(pending, key=lambda cluster: cluster[0].blocks.item(0)))
        if spares:
            memory = spares.exchange(cluster[0].memory)
            for batch in cluster:
                batch.memory, batch.bound_ops = memory, memory.bound_ops[batch.core.index]
        try:
            if _run_cluster(program, cluster, waits):
                _finish(cluster)
                yield cluster
            else:
                stalled.append(cluster)
        except Diverged as divergence:
            with np.errstate(all="ignore"):
                pending += split(cluster, divergence.labels)
        if not pending and wave.completed > meetings:
            pending, stalled, meetings = stalled, [], wave.completed
    if stalled:
        raise deadlock(program, wave, stalled, waits)


def _run_cluster(program: Program, cluster: Cluster, waits: dict[Batch, Blocked]) -> bool:
    """Whether every core has returned. Each in turn runs as far ahead as it can."""
    counters, end, deliveries = cluster[0].counters, len(program.code.instructions), -1
    running = cluster
    while running and deliveries != counters.deliveries:
        deliveries = counters.deliveries
        for batch in running:
            try:
                _run_batch(program, batch)
            except Blocked as blocked:
                waits[batch] = blocked.with_traceback(None)
        running = [batch for batch in running if batch.counter < end]
    return not running


def _run_batch(program: Program, batch: Batch) -> None:
    code, counter, registers = program.code.instructions, batch.counter, batch.registers
    end = len(code)
    try:
        with np.errstate(all="ignore"):
            while counter < end:
                if (target := code[counter](batch, registers)) is None:
                    counter += 1
                else:
                    counter = target
    except OverflowError:
        op = program.code.origins[counter]
        fault = KernelFault("bounds", location_of(op), "an address does not fit in 64 bits")
        raise with_context(fault, op, batch) from None
    except (KernelFault, ExecutionError) as error:
        with_context(error, program.code.origins[counter], batch)
        raise
    finally:
        batch.counter = counter
        batch.memory.console.end_line()


def _finish(cluster: Cluster) -> None:
    for batch in cluster:
        if batch.synchroniser:
            batch.synchroniser.finish(batch)
    shared = cluster[0]
    shared.counters.finish()
    if shared.monitor:
        shared.monitor.finish(shared.blocks)


def with_context(error: PtocError, op: Operation | None, batch: Batch) -> PtocError:
    """Adds which blocks went wrong, and when, unless the report already says."""
    if error.has_context:
        return error
    error.has_context = True
    first, *others = batch.blocks.tolist()
    blocks = f"among blocks {first} to {others[-1]}" if others else f"block {first}"
    when = ", ".join(filter(None, [blocks, batch.core.name, *iterations(batch.loop, op)]))
    error.diagnostic = replace(error.diagnostic, message=f"{error.diagnostic.message} [{when}]")
    return error
