"""A launch as a list of events, from which its times follow.

The scalar pipe issues ops in program order into the queues of the others, and the interpreter runs
each set before its wait. So one pass over the tape is a complete simulation, and is cheap enough
to repeat with other costs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from ptoc.interp.machine.cores import THREADS_PER_CORE
from ptoc.interp.machine.values import Array, Integer
from ptoc.interp.timing.prices import Traffic

# The kinds of event. Those up to DRAIN take their turn on a pipe.
RUN = 0
TRANSFER = 1
"""Runs for as much longer as the shared memory makes it."""
SIGNAL = 2
"""Ends with all the work so far on its pipe."""
WAIT = 3
"""Holds its pipe until the latest of its signals, and then for its latency."""
DRAIN = 4
"""A wait that also lets the pipe's own work end."""
SIGNAL_ALL = 5
"""Ends with all the work so far on its core."""
LATEST = 6
EARLIEST = 7
"""These two end with one of their signals."""

TapeEntry = tuple[int, int, float, float, Sequence[int], Any]
"""A kind, a thread, cycles, a latency, the positions of some signals, and what it stands for."""

ScalarWork = tuple[tuple[Operation, float], ...]
"""Scalar ops that run one after another, each with its cycles."""


@dataclass(eq=False, slots=True)
class Track:
    """Some blocks, for as long as they run in lock step. Where they part, it has children."""

    parent: "Track | None" = None
    blocks: Sequence[int] = ()
    """Empty until they have returned."""
    arithmetic: Counter[tuple[int, ScalarWork]] = field(default_factory=Counter[Any])
    """How often each thread has run each, with its ancestors' counts."""

    def lineage(self) -> Iterator["Track"]:
        track = self
        while track:
            yield track
            track = track.parent


class Transfer(NamedTuple):
    traffic: Traffic
    array: str
    """Its name, so that a profile keeps no array alive."""
    start: Integer
    blocks: Array
    turn: int
    """How many ops its blocks had run."""
    op: Operation


@dataclass(eq=False)
class Tape:
    threads: int
    tick: float
    """What it costs to issue anything."""
    events: list[TapeEntry] = field(default_factory=list[TapeEntry])
    transfers: list[Transfer] = field(default_factory=list[Transfer])
    """One for each event of that kind."""
    turns: list[tuple[Track, int]] = field(default_factory=list[tuple[Track, int]])
    """Whose the events are, from each of these positions."""
    track: Track | None = None
    """Of the last turn."""

    def stretches(self) -> Iterator[tuple[Track, int, int]]:
        stops = [start for _, start in self.turns[1:]] + [len(self.events)]
        return ((*turn, stop) for turn, stop in zip(self.turns, stops, strict=True))


class _Clocks(NamedTuple):
    """Each has an entry for each thread."""

    free: list[float]
    """When it can start another op."""
    drained: list[float]
    """When all that it has started is finished."""
    busy: list[float]


class Times(NamedTuple):
    """In cycles from the start of a block."""

    starts: list[float]
    ends: list[float]
    """Of each event. A wait starts when its pipe falls idle."""
    cycles: dict[Track, float]
    """Of each track that returned."""
    busy: Array
    """For each thread, summed over the blocks."""


def replay(tape: Tape, holds: Sequence[float], latencies: Sequence[float]) -> Times:
    """Given what each transfer adds to its cycles and to its latency."""
    starts, ends, tick = list[float](), list[float](), tape.tick
    added = zip(holds, latencies, strict=True)
    clocks: dict[Track | None, _Clocks] = {None: _Clocks(*[[0.0] * tape.threads] * 3)}
    for track, first, stop in tape.stretches():
        if track not in clocks:
            clocks[track] = _Clocks(*map(list[float], clocks[track.parent]))
        free, drained, busy = clocks[track]
        # Nearly all of a replay is spent here, so it compares where `max` would be clearer.
        for kind, thread, cycles, latency, signals, _ in tape.events[first:stop]:
            if kind > DRAIN:
                times = drained[scalar_of(thread) : thread] if kind == SIGNAL_ALL else []
                times += map(ends.__getitem__, signals)
                starts.append(end := (min if kind == EARLIEST else max)(times))
                ends.append(end)
                continue
            start, scalar = free[thread], thread - thread % THREADS_PER_CORE
            if thread != scalar:
                if (issued := free[scalar]) > start:
                    start = issued
                free[scalar] = drained[scalar] = issued + tick
                busy[scalar] += tick
            if kind == TRANSFER:
                hold, delay = next(added)
                cycles, latency = cycles + hold, latency + delay
            end = start + cycles
            if kind <= TRANSFER:
                free[thread], end = (end + latency if thread == scalar else end), end + latency
            else:
                free[thread] = end
            if end > (done := drained[thread]):
                busy[thread] += end - (start if start > done else done)
                drained[thread] = done = end
            if kind == SIGNAL:
                end = done
            elif kind >= WAIT:
                start, end = done, done if kind == DRAIN else end
                for signal in signals:
                    if (arrival := ends[signal] + latency) > end:
                        end = arrival
                free[thread] = end
                if end > done:
                    drained[thread] = end
            starts.append(start)
            ends.append(end)
    returned = [(t, len(t.blocks), c) for t, c in clocks.items() if t and t.blocks]
    total = sum((count * np.array(c.busy) for _, count, c in returned), np.zeros(tape.threads))
    return Times(starts, ends, {track: max(c.drained) for track, _, c in returned}, total)


def scalar_of(thread: int) -> int:
    """The thread that issues it."""
    return thread - thread % THREADS_PER_CORE
