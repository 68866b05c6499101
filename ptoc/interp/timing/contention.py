"""Times a whole launch: its blocks on the cores, and its transfers in the memory that they share.

Each transfer gets an equal share of the bandwidth with those that are in flight, on average, over
the launch. That number depends on the launch's time, and the time on it, so the two are solved for.
"""

import heapq
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from ptoc.interp.timing.shared_memory import Streams
from ptoc.interp.timing.tape import Tape, Times, Track, replay

_MAX_REPLAYS = 12
_TOLERANCE = 1e-3


class Outcome(NamedTuple):
    cycles: float
    """From the start of the first block to the end of the last."""
    times: Times
    streaming: float
    """The cycles for which transfers move bytes, summed."""


def settle(tape: Tape, streams: Streams, cores: int) -> Outcome:
    def streaming(crowd: float) -> float:
        return float(streams.blocks @ streams.cycles(crowd))

    def attempt(crowd: float) -> Outcome:
        times = replay(tape, *streams.added(crowd))
        return Outcome(_makespan(times.cycles, cores), times, streaming(crowd))

    def excess(new: Outcome, slope: float, crowd: float) -> float:
        """Of the crowd over the one that it would lead to, going by a secant of the time."""
        total = streaming(crowd)
        return crowd * (new.cycles + slope * (total - new.streaming)) - total

    low, high, slope = 1.0, float(cores * tape.threads), 0.0
    new = attempt(crowd := low)
    for _ in range(_MAX_REPLAYS):
        if not new.streaming:
            break
        implied = new.streaming / new.cycles
        is_settled = abs(implied - crowd) <= _TOLERANCE * crowd
        if is_settled or streaming(max(implied, 1)) == new.streaming:
            break
        low, high = (crowd, high) if implied > crowd else (low, crowd)
        guess = _root(partial(excess, new, slope), low, high)
        old, new = new, attempt(crowd := guess if low < guess < high else (low * high) ** 0.5)
        if new.streaming != old.streaming:
            slope = (new.cycles - old.cycles) / (new.streaming - old.streaming)
    return new


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a rising function is zero. `high` if it never is."""
    while high - low > _TOLERANCE / 4 * low:
        middle = (low * high) ** 0.5
        low, high = (middle, high) if function(middle) < 0 else (low, middle)
    return high


def _makespan(tracks: Mapping[Track, float], cores: int) -> float:
    """Each block in turn goes to the core that is free first."""
    cycles = {block: length for track, length in tracks.items() for block in track.blocks}
    ends = [0.0] * cores
    for block in range(len(cycles)):
        heapq.heapreplace(ends, ends[0] + cycles[block])
    return max(ends)
