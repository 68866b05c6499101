"""Says where every core stands when none can move, and who could have let them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from xdsl.ir import Operation

from ptoc.diagnostics import PtocError, note
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.placement import kind_of
from ptoc.dialects.pto.ops.cross_core import CrossCoreOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp, PipeVerb
from ptoc.dialects.pto.synchronisation import Reach, SyncKind
from ptoc.interp.machine.batch import Batch, Cluster
from ptoc.interp.machine.counters import Blocked
from ptoc.interp.machine.findings import ExecutionPoint, finding
from ptoc.interp.machine.wave import Wave
from ptoc.interp.translate.program import Program
from ptoc.target import CROSS_CORE_IDS

_SHOWN_CLUSTERS = 3
_SHOWN_SIGNALLERS = 3


def deadlock(
    program: Program, wave: Wave, stalled: Sequence[Cluster], waits: Mapping[Batch, Blocked]
) -> PtocError:
    def point(batch: Batch) -> ExecutionPoint | None:
        op = program.code.origins[batch.counter : batch.counter + 1]
        return ExecutionPoint.of(op[0], batch) if op and op[0] else None

    batches = [batch for cluster in stalled[:_SHOWN_CLUSTERS] for batch in cluster]
    first, at = next((batch, at) for batch in batches if (at := point(batch)))
    blocked = waits[first]
    error = finding(
        "deadlock", at, f"waits for ever for {blocked.awaited}", help=_help(wave, blocked)
    ).error
    notes = [
        other.note(f"waits for {waits[batch].awaited}")
        if (other := point(batch))
        else note(None, f"{batch.core.name} of block {batch.blocks[0]} has returned")
        for batch in batches
        if batch is not first
    ]
    # The copies of an op that the compiler has made are one to its author.
    givers = {location_of(op): op for op in _signallers(program, at.op, first, blocked)}.values()
    notes += [
        ExecutionPoint(op, None).note("could give it") for op in [*givers][:_SHOWN_SIGNALLERS]
    ]
    if not givers and blocked.meeting is None:
        notes.append(note(None, "no op of another core gives it"))
    error.diagnostic = replace(error.diagnostic, notes=notes)
    return error


def _help(wave: Wave, blocked: Blocked) -> str:
    if blocked.meeting is None:
        return "match each wait with a set on every core, and each pop with a push and a free"
    if wave.blocks > wave.resident:
        return f"launch at most {wave.resident} blocks: the rest start only when some have returned"
    return "every core must reach it, on every path"


def _signallers(
    program: Program, op: Operation, batch: Batch, blocked: Blocked
) -> Iterator[Operation]:
    if isinstance(op, PipeTrafficOp):
        pipes = program.connections
        for other in pipes[op].traffic:
            gives = (
                pipes.gives_credit(other, program.target)
                if op.VERB.produces
                else other.VERB is PipeVerb.PUSH
            )
            if gives and pipes.direction_of(other) is pipes.direction_of(op):
                yield other
    for other in program.walk() if blocked.id is not None else ():
        if isinstance(other, CrossCoreOp) and other.KIND is SyncKind.SIGNAL:
            id = other.sync.id
            matches = not isinstance(id, int) or (id - (blocked.id or 0)) % CROSS_CORE_IDS == 0
            if matches and (
                kind_of(other) is not batch.core.kind
                or other.reach in (Reach.CHIP, Reach.VECTOR_PAIR)
            ):
                yield other
