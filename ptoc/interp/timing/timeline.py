"""What one block did, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.timing import tape as kinds
from ptoc.interp.timing.prices import TouchedRange
from ptoc.interp.timing.tape import Tape, Times, Track, scalar_of


class Span(NamedTuple):
    """One execution of an op."""

    op: PipeOp
    thread: int
    start: float
    end: float
    extents: tuple[TouchedRange, ...]


class Wait(NamedTuple):
    """A time for which a pipe stood idle at a wait, a barrier or a lock."""

    op: Operation
    thread: int
    start: float
    end: float
    id: int | None
    cause: PipeOp | None
    """The op whose end let the pipe go on, if it is one of this block."""


class Link(NamedTuple):
    """A signal from one core to another."""

    source: int
    sent: float
    thread: int
    received: float


@dataclass(frozen=True)
class Timeline:
    """In cycles from the block's start."""

    block: int
    cycles: float
    spans: list[Span]
    waits: list[Wait]
    links: list[Link]


class _Completion(NamedTuple):
    time: float
    cause: PipeOp | None
    thread: int


def timeline_of(track: Track, tape: Tape, times: Times) -> Timeline:
    result = Timeline(track.blocks[0], times.cycles[track], [], [], [])
    starts, ends, lineage = times.starts, times.ends, {*track.lineage()}
    last = [_Completion(0, None, thread) for thread in range(tape.threads)]
    signalled = dict[int, _Completion]()

    def deciding(signals: Sequence[int], kind: int) -> _Completion | None:
        return signalled.get(
            (min if kind == kinds.EARLIEST else max)(signals, key=ends.__getitem__)
        )

    own = (range(first, stop) for each, first, stop in tape.stretches() if each in lineage)
    for position in (position for positions in own for position in positions):
        kind, thread, _, _, signals, subject = tape.events[position]
        start, end = starts[position], ends[position]
        if kind <= kinds.TRANSFER:
            if subject:
                result.spans.append(Span(subject.op, thread, start, end, subject.extents))
                last[thread] = _Completion(end, subject.op, thread)
        elif kind == kinds.SIGNAL:
            signalled[position] = last[thread]
        elif kind == kinds.SIGNAL_ALL:
            signalled[position] = max(last[scalar_of(thread) : thread], key=lambda c: c.time)
        elif kind > kinds.DRAIN:
            signalled[position] = deciding(signals, kind) or last[thread]
        else:
            op, id = subject
            if end > start:
                cause = (found := deciding(signals, kind)) and found.cause
                result.waits.append(Wait(op, thread, start, end, id, cause))
                last[thread] = _Completion(end, cause, thread)
            for signal in signals if id is not None else ():
                if scalar_of(source := signalled[signal].thread) != scalar_of(thread):
                    result.links.append(Link(source, ends[signal], thread, end))
    return result
