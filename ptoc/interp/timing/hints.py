"""Changes that would save time. Each function gives its gains in cycles."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects import scf
from xdsl.ir import Operation

from ptoc.diagnostics import Diagnostic, Location
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import author_name
from ptoc.interp.timing.contention import settle
from ptoc.interp.timing.shared_memory import Streams
from ptoc.interp.timing.stalls import Stall
from ptoc.interp.timing.tape import Tape, Times
from ptoc.interp.timing.timeline import Timeline

_REFUSAL = "left alone: "
"""How a remark starts that says why a loop's tiles have one slot."""

_WASTEFUL = 1.25
"""Rounding up to requests is worth a hint from this factor."""


class Hint(NamedTuple):
    gain: float
    """In a profile, the share of the whole time that it may save."""
    message: str
    location: Location | None = None


def short_rows(tape: Tape, streams: Streams, cores: int, running: float) -> Iterator[Hint]:
    """Times the launch again, with a charge for nothing but the bytes that are wanted."""
    request = max(streams.costs.memory.requests)
    wasteful = streams.requested[1] > np.maximum(_WASTEFUL * streams.bytes, request)
    if wasteful.any():
        dense = streams._replace(
            charged=np.where(wasteful, streams.bytes, streams.charged),
            requested=np.where(wasteful, streams.bytes, streams.requested),
        )
        waste = defaultdict[tuple[Operation, int, bool], float](float)
        for transfer in map(tape.transfers.__getitem__, np.flatnonzero(wasteful).tolist()):
            traffic = transfer.traffic
            kind = transfer.op, traffic.burst, traffic.is_aligned
            waste[kind] += traffic.requested[1] - traffic.bytes
        op, burst, is_aligned = max(waste, key=waste.__getitem__)
        others = len({location_of(op) for op, *_ in waste}) - 1
        message = f"{author_name(op)} moves rows of {counted(burst, 'byte')}"
        message += " at an unaligned pitch" * (not is_aligned)
        message += f" (and short ones move in {counted(others, 'more place')})" * bool(others)
        message += ": make them contiguous, or " if is_aligned else ": pad the pitch to "
        message += f"a multiple of {request} bytes"
        yield Hint(running - settle(tape, dense, cores).cycles, message, location_of(op))


def uneven_cores(
    times: Times, streams: Streams, resident: int, cores_each: int, running: float
) -> Iterator[Hint]:
    """Spreads the same work evenly over the chip, as far as its bandwidths allow."""
    blocks = sum(len(track.blocks) for track in times.cycles)
    total = sum(len(track.blocks) * cycles for track, cycles in times.cycles.items())
    if blocks < resident:
        message = f"the chip has room for {resident} blocks, and the launch has {blocks}"
        message += ": divide the work among more"
    elif blocks % resident:
        message = f"the last wave has {counted(blocks % resident, 'block')}"
        message += f", with room for {resident}: launch a multiple of that"
    else:
        ratio = max(times.cycles.values()) * blocks / (total or 1)
        message = f"the slowest block takes {ratio:.2f} times the mean: divide the work evenly"
    starting = max(resident - blocks, 0) * cores_each * streams.costs.rates["launch"].slope
    yield Hint(running - starting - max(total / resident, streams.least_cycles), message)


def unbuffered_loops(
    remarks: Sequence[Diagnostic], timeline: Timeline, stalls: Sequence[Stall], running: float
) -> Iterator[Hint]:
    """Takes away what the bottleneck loses at the waits in the loop."""
    reasons = defaultdict[Location | None, list[str]](list)
    for remark in remarks:
        if remark.message.startswith(_REFUSAL):
            reasons[remark.location].append(remark.message.removeprefix(_REFUSAL))
    lost = defaultdict[Location | None, float](float)
    for stall in stalls:
        if loop := next((place for place in _loops_round(stall.op) if place in reasons), None):
            lost[loop] += stall.cost
    for loop, cycles in lost.items():
        message = f"this loop could not be buffered: {'; '.join(reasons[loop][:2])}"
        yield Hint(running * min(cycles / timeline.cycles, 1), message, loop)


def _loops_round(op: Operation | None) -> Iterator[Location | None]:
    while op := op and op.parent_op():
        if isinstance(op, scf.ForOp):
            yield location_of(op)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
