"""A whole launch: how long it takes, where the time goes, and what would save some."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ptoc.diagnostics import Diagnostic, Location
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import author_name
from ptoc.interp.machine.cores import MIXED
from ptoc.interp.machine.values import Array
from ptoc.interp.timing.contention import settle
from ptoc.interp.timing.hints import Hint, counted, short_rows, unbuffered_loops, uneven_cores
from ptoc.interp.timing.recorder import Recording
from ptoc.interp.timing.shared_memory import Streams
from ptoc.interp.timing.stalls import Stall, stalls_in
from ptoc.interp.timing.tape import RUN, Track
from ptoc.interp.timing.timeline import Timeline, timeline_of
from ptoc.target import PIPES, Pipe, Space

_SHOWN_LINES = 5
_SHOWN_STALLS = 3
_SHOWN_HINTS = 4
_LEAST_GAIN = 0.02
_BAR_WIDTH = 30
_CORE_NAMES = dict(zip(MIXED, ("cube", "vec0", "vec1"), strict=True))

_OpOnThread = tuple[Operation, int]
"""An op, and the thread that runs it."""


class Throughput(NamedTuple):
    """Each second after the launch."""

    achieved: float
    limit: float
    """The whole chip's."""
    unit: str


class LineTime(NamedTuple):
    """For how long the ops of one source line keep a pipe busy."""

    pipe: str
    cycles: float
    times: int
    op: str
    """The name of the one that takes longest, which is the one that `times` counts."""
    location: Location | None


class Profile:
    """The modelled time of a launch. `str` of it is a report."""

    def __init__(self, recording: Recording, blocks: int, remarks: Sequence[Diagnostic]) -> None:
        program, costs = recording.program, recording.costs
        self.kernel = program.function.sym_name.data
        self.target, self.costs, self.blocks = program.target, costs, blocks
        self._tape, self._remarks, self._resident = recording.tape, remarks, program.resident_blocks
        self._at_once = at_once = min(blocks, self._resident)
        self.cores = at_once * len(program.cores)
        self._streams = Streams.of(self._tape.transfers, at_once, self.cores, costs)
        self._running, self._times, _ = settle(self._tape, self._streams, at_once)

        self.launch_cycles = costs.rates["launch"].cycles(self.cores)
        """The part of `cycles` before any block starts."""
        self.cycles = self.launch_cycles + self._running
        self.lanes: Mapping[int, str] = {
            core.thread(pipe): f"{_CORE_NAMES[core]}.{pipe.name}" if core in MIXED else pipe.name
            for core in program.cores
            for pipe in PIPES
        }
        """The name of each thread: its pipe's, after its core's if a block has several."""
        self.busy: Mapping[str, float] = {
            name: float(self._times.busy[thread]) / at_once / (self.cycles or 1)
            for thread, name in self.lanes.items()
        }
        """The share of `cycles` for which each pipe works, in the mean over the cores in use."""
        peak = recording.prices.peak
        self.memory: Mapping[str, int] = {str(s): peak[s] for s in Space if s in peak}
        """The end of the highest tile used in each space."""

    def __repr__(self) -> str:
        return f"<Profile of @{self.kernel}: {self.microseconds:,.2f} us modelled>"

    @property
    def microseconds(self) -> float:
        return self.cycles / self.costs.gigahertz / 1000

    @property
    def bottleneck(self) -> str:
        """The busiest pipe."""
        return max(self.busy, key=self.busy.__getitem__)

    @property
    def saturation(self) -> float:
        """The bottleneck's share of the time after the launch: 1 if it never waits."""
        return self.busy[self.bottleneck] * self.cycles / self._running if self._running else 0

    @cached_property
    def _slowest(self) -> Track:
        return max(self._times.cycles, key=self._times.cycles.__getitem__)

    @cached_property
    def timeline(self) -> Timeline:
        """Of the slowest block."""
        return timeline_of(self._slowest, self._tape, self._times)

    @cached_property
    def stalls(self) -> list[Stall]:
        """Of the slowest block: those that idle the bottleneck first, then the longest."""
        return stalls_in(self.timeline, self.lanes, self.bottleneck)

    @cached_property
    def lines(self) -> list[LineTime]:
        """Of the slowest block, longest first. Where two ops overlap, the first has the time."""
        cycles, times = defaultdict[_OpOnThread, float](float), Counter[_OpOnThread]()
        done = defaultdict[int, float](float)
        for op, thread, start, end, _ in self.timeline.spans:
            cycles[op, thread] += max(end - max(start, done[thread]), 0)
            times[op, thread] += 1
            done[thread] = max(done[thread], end)
        for (thread, ops), count in self._slowest.arithmetic.items():
            for op, each in ops:
                cycles[op, thread] += count * each
                times[op, thread] += count
        found = dict[tuple[int, object], LineTime]()
        for op, thread in sorted(cycles, key=lambda site: -cycles[site]):
            place = location_of(op)
            blank = LineTime(self.lanes[thread], 0, 0, author_name(op), place)
            line = found.get(key := (thread, place and place[:2]), blank)
            count = line.times + times[op, thread] * (author_name(op) == line.op)
            found[key] = line._replace(cycles=line.cycles + cycles[op, thread], times=count)
        return sorted(found.values(), key=lambda line: -line.cycles)

    @cached_property
    def throughput(self) -> dict[str, Throughput]:
        """Of `GM` and `L2` in bytes, and of the `cube` and `vector` units in operations."""
        hertz, memory, streams = self.costs.gigahertz * 1e9, self.costs.memory, self._streams
        useful = streams.blocks * streams.bytes
        amounts = {
            "GM": (float(useful @ streams.misses), memory.gm_bandwidth, "B/s"),
            "L2": (float(useful.sum()), memory.l2_bandwidth, "B/s"),
        }
        for name, pipe, cores in (
            ("cube", Pipe.M, self.target.cube_cores),
            ("vector", Pipe.V, self.target.vector_cores),
        ):
            operations, cycles = self._work[pipe].tolist()
            amounts[name] = operations, cores * operations / (cycles or 1), "op/s"
        return {
            name: Throughput(amount / self._running * hertz, limit * hertz, unit)
            for name, (amount, limit, unit) in amounts.items()
            if amount and self._running
        }

    @cached_property
    def _work(self) -> Mapping[Pipe, Array]:
        """The operations on each pipe in all blocks, and the least cycles that they need."""
        blocks = Counter[Track]()
        for track in self._times.cycles:
            blocks.update(dict.fromkeys(track.lineage(), len(track.blocks)))
        work = defaultdict[Pipe, list[tuple[float, float]]](lambda: [(0, 0)])
        for track, first, stop in self._tape.stretches():
            count, events = blocks[track], self._tape.events[first:stop]
            for price in (event[-1] for event in events if event[0] == RUN and event[-1]):
                work[price.pipe].append((count * price.operations, count * price.ideal_cycles))
        return {pipe: np.sum(work[pipe], axis=0) for pipe in (Pipe.M, Pipe.V)}

    @cached_property
    def hints(self) -> list[Hint]:
        """Changes that the model expects to save at least 2%, best first."""
        cores_each = self.cores // self._at_once
        savings = (
            *short_rows(self._tape, self._streams, self._at_once, self._running),
            *uneven_cores(self._times, self._streams, self._resident, cores_each, self._running),
            *unbuffered_loops(self._remarks, self.timeline, self.stalls, self._running),
        )
        found = [hint._replace(gain=hint.gain / (self.cycles or 1)) for hint in savings]
        return sorted((h for h in found if h.gain >= _LEAST_GAIN), key=lambda hint: -hint.gain)

    def __str__(self) -> str:
        return "\n\n".join("\n".join(part) for part in self._report() if len(part) > 1)

    def _report(self) -> Iterator[list[str]]:
        width, block = max(map(len, self.busy)) + 1, self.timeline.block
        yield [
            f"@{self.kernel} on {self.target}: {self.microseconds:,.2f} us modelled"
            + ("" if self.costs.calibrated else " (uncalibrated)"),
            f"{self.cycles:,.0f} cycles, of which {self.launch_cycles:,.0f} are the launch; "
            f"{counted(self.blocks, 'block')} on {counted(self.cores, 'core')}",
        ]
        yield [
            f"{'pipe':<{width}}   busy",
            *(
                f"{pipe:<{width}}{share:7.1%}  {'#' * round(share * _BAR_WIDTH)}".rstrip()
                for pipe, share in self.busy.items()
                if share
            ),
            f"bottleneck: {self.bottleneck}, busy for {self.saturation:.1%} after the launch",
        ]
        yield ["throughput after the launch"] + [
            f"{name:<8}{achieved / 1e9:>9,.1f} of {limit / 1e9:>7,.0f} {'G' + unit:<6}"
            f"{achieved / limit:5.0%}"
            for name, (achieved, limit, unit) in self.throughput.items()
        ]
        yield [f"busiest lines in block {block}"] + [
            f"{line.cycles:>11,.0f} cycles  {line.location}: {line.pipe} runs {line.op} "
            + counted(line.times, "time")
            for line in self.lines[:_SHOWN_LINES]
        ]
        yield [f"stalls that idle {self.bottleneck} in block {block}"] + [
            f"{stall.cost:>11,.0f} cycles  {stall.location}: {stall.pipe} waits "
            f"{counted(stall.times, 'time')} at {stall.flag}"
            + (f"\n{'':20}{stall.cause_location}: for {stall.cause}" if stall.cause else "")
            for stall in self.stalls[:_SHOWN_STALLS]
            if stall.cost >= 1
        ]
        yield ["hints, with the time that each may save"] + [
            f"{gain:5.0%}  {f'{location}: ' if location else ''}{message}"
            for gain, message, location in self.hints[:_SHOWN_HINTS]
        ]
        width = max(map(len, [Space.SCALING, *self.memory]))
        yield ["peak memory"] + [
            f"{space:<{width}} {size:>8,} of {capacity:>7,} bytes  {size / capacity:4.0%}"
            for space, size in self.memory.items()
            for capacity in [self.target.capacity[Space(space)]]
        ]
