"""Where pipes stand idle, and how much of that the busiest one pays for."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from ptoc.diagnostics import Location
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.ops.sync import AnyBarrierOp, BufferLockOp, FlagOp
from ptoc.interp.timing.tape import scalar_of
from ptoc.interp.timing.timeline import Timeline, Wait


class Stall(NamedTuple):
    """All the times that one source line held up a pipe for the same cause."""

    pipe: str
    cycles: float
    cost: float
    """The part of `cycles` for which it left the bottleneck idle."""
    times: int
    flag: str
    op: Operation
    location: Location | None
    cause: str
    """The name of the op that was waited for."""
    cause_location: Location | None


def stalls_in(timeline: Timeline, lanes: Mapping[int, str], bottleneck: str) -> list[Stall]:
    last_starts = {span.thread: span.start for span in timeline.spans}
    for thread, start in [*last_starts.items()]:
        last_starts[scalar_of(thread)] = max(last_starts.get(scalar_of(thread), 0), start)
    by_op, alike = defaultdict[Any, list[Wait]](list), defaultdict[Any, list[Wait]](list)
    for wait in timeline.waits:
        # A wait that only sees the block out holds up no work.
        if wait.end <= last_starts.get(wait.thread, 0):
            by_op[wait.thread, wait.op, wait.cause].append(wait)
    for (thread, op, cause), waits in by_op.items():
        alike[thread, location_of(op), location_of(cause)] += waits
    busiest = next(thread for thread, name in lanes.items() if name == bottleneck)
    idle = _idle_during(timeline, busiest)
    stalls = [
        Stall(
            lanes[thread],
            sum(wait.end - wait.start for wait in waits),
            idle(waits) if thread in (busiest, scalar_of(busiest)) else 0,
            len(waits),
            flag_name(waits),
            waits[0].op,
            location,
            author_name(waits[0].cause) if waits[0].cause else "",
            cause_location,
        )
        for (thread, location, cause_location), waits in alike.items()
    ]
    return sorted(stalls, key=lambda stall: (-stall.cost, -stall.cycles))


def _idle_during(timeline: Timeline, thread: int) -> Callable[[Sequence[Wait]], float]:
    """Measures how much of some waits passes with no op on a thread."""
    spans = [(0, 0), *((s.start, s.end) for s in timeline.spans if s.thread == thread)]
    starts, ends = np.transpose([*spans, (timeline.cycles, timeline.cycles)])
    ends = np.maximum.accumulate(ends)
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    edges = np.ravel([starts, ends], order="F")
    idle_before = np.repeat(np.cumsum(starts - np.append(0, ends[:-1])), 2)

    def measure(waits: Sequence[Wait]) -> float:
        first, last = np.interp(np.transpose([(w.start, w.end) for w in waits]), edges, idle_before)
        return float(np.sum(last - first))

    return measure


def flag_name(waits: Sequence[Wait]) -> str:
    """Such as `flag MTE2->V 0,1`, for waits at one op."""
    op, ids = waits[0].op, ",".join(map(str, sorted({w.id for w in waits if w.id is not None})))
    if isinstance(op, FlagOp):
        return f"flag {op.pipes[0].name}->{op.pipes[1].name} {ids}"
    if isinstance(op, AnyBarrierOp):
        return "barrier ALL"
    return f"buffer lock {ids}" if isinstance(op, BufferLockOp) else op.name.removeprefix("pto.")
