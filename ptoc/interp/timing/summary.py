"""A whole launch: its blocks on the target's cores, and where the time went."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ptoc.costs import Costs
from ptoc.diagnostics import Location
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.ops.sync import AnyBarrierOp, BufferLockOp, FlagOp
from ptoc.interp.machine.cores import MIXED, THREADS_PER_CORE
from ptoc.interp.timing.timer import Recorder, Timeline, Wait
from ptoc.target import PIPES, Space, Target

_SHOWN_STALLS = 5
_BAR_WIDTH = 30
_CORE_NAMES = dict(zip(MIXED, ("cube", "vec0", "vec1"), strict=True))


class Stall(NamedTuple):
    """All the times that one source line held up a pipe for the same cause."""

    pipe: str
    cycles: float
    times: int
    flag: str
    location: Location | None
    cause: str
    """The name of the op that was waited for."""
    cause_location: Location | None


@dataclass(frozen=True)
class Profile:
    """The modelled time of a launch. `str` of it is a report."""

    kernel: str
    target: Target = field(repr=False)
    costs: Costs = field(repr=False)
    blocks: int
    cores: int
    cycles: float
    launch_cycles: float
    """The part of `cycles` before any block starts."""
    busy: Mapping[str, float]
    """The share of `cycles` for which each pipe works, in the mean over the cores in use."""
    memory: Mapping[str, int]
    """The end of the highest tile used in each space."""
    timeline: Timeline = field(repr=False)
    """Of the slowest block."""
    lanes: Mapping[int, str] = field(repr=False)
    """The name of each thread: its pipe's, after its core's if a block has several."""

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
        running = self.cycles - self.launch_cycles
        return self.busy[self.bottleneck] * self.cycles / running if running else 0

    @cached_property
    def stalls(self) -> list[Stall]:
        """Of the slowest block, longest first."""
        alike = defaultdict[Any, list[Wait]](list)
        last_starts = {span.thread: span.start for span in self.timeline.spans}
        for thread, start in [*last_starts.items()]:
            scalar = thread - thread % THREADS_PER_CORE
            last_starts[scalar] = max(last_starts.get(scalar, 0), start)
        for wait in self.timeline.waits:
            # A wait that only sees the block out holds up no work.
            if wait.end <= last_starts.get(wait.thread, 0):
                alike[wait.thread, location_of(wait.op), location_of(wait.cause)].append(wait)
        return sorted(
            (_stall(waits, self.lanes) for waits in alike.values()), key=lambda stall: -stall.cycles
        )

    def __str__(self) -> str:
        width = max(map(len, self.busy)) + 1
        lines = [
            f"@{self.kernel} on {self.target}: {self.microseconds:,.2f} us modelled"
            + ("" if self.costs.calibrated else " (uncalibrated)"),
            f"{self.cycles:,.0f} cycles, of which {self.launch_cycles:,.0f} are the launch; "
            f"{_count(self.blocks, 'block')} on {_count(self.cores, 'core')}",
            "",
            f"{'pipe':<{width}}   busy",
            *(
                f"{pipe:<{width}}{share:7.1%}  {'#' * round(share * _BAR_WIDTH)}".rstrip()
                for pipe, share in self.busy.items()
                if share
            ),
            f"bottleneck: {self.bottleneck}, busy for {self.saturation:.1%} after the launch",
        ]
        if self.stalls:
            lines += ["", f"longest stalls in block {self.timeline.block}"]
        # The longest are often an idle pipe's. The bottleneck's is the one that costs time.
        costly = [stall for stall in self.stalls if stall.pipe == self.bottleneck][:1]
        for stall in dict.fromkeys(self.stalls[:_SHOWN_STALLS] + costly):
            lines += [
                f"{stall.cycles:>11,.0f} cycles  {stall.location}: {stall.pipe} waits "
                f"{_count(stall.times, 'time')} at {stall.flag}",
                f"{'':20}{stall.cause_location}: for {stall.cause or 'a set'}",
            ]
        if self.memory:
            lines += ["", "peak memory"]
        for space, size in self.memory.items():
            capacity = self.target.capacity[Space(space)]
            lines.append(f"{space:<8}{size:>8,} of {capacity:>7,} bytes  {size / capacity:4.0%}")
        return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def flag_name(waits: Sequence[Wait]) -> str:
    """Such as `flag MTE2->V 0,1`, for waits at one op."""
    op, ids = waits[0].op, ",".join(map(str, sorted({w.id for w in waits if w.id is not None})))
    if isinstance(op, FlagOp):
        return f"flag {op.pipes[0].name}->{op.pipes[1].name} {ids}"
    if isinstance(op, AnyBarrierOp):
        return "barrier ALL"
    return f"buffer lock {ids}" if isinstance(op, BufferLockOp) else op.name.removeprefix("pto.")


def _stall(waits: Sequence[Wait], lanes: Mapping[int, str]) -> Stall:
    first = waits[0]
    return Stall(
        lanes[first.thread],
        sum(wait.end - wait.start for wait in waits),
        len(waits),
        flag_name(waits),
        location_of(first.op),
        author_name(first.cause) if first.cause else "",
        location_of(first.cause),
    )


def summarise(recorder: Recorder) -> Profile:
    program, blocks = recorder.program, len(recorder.cycles)
    on_cube = program.cores[0].kind is KernelKind.CUBE
    lanes = {
        core.thread(pipe): f"{_CORE_NAMES[core]}.{pipe.name}" if core in MIXED else pipe.name
        for core in program.cores
        for pipe in PIPES
    }
    cores = min(blocks, program.resident_blocks)
    launch = recorder.costs.rates["cube launch" if on_cube else "vector launch"].fixed
    # Each block in turn goes to the core that is free first.
    ends = [float(launch)] * cores
    for block in range(blocks):
        heapq.heapreplace(ends, ends[0] + recorder.cycles[block])
    cycles = max(ends)
    return Profile(
        program.function.sym_name.data,
        program.target,
        recorder.costs,
        blocks,
        cores * len(program.cores),
        cycles,
        float(launch),
        {name: recorder.busy[thread] / cores / (cycles or 1) for thread, name in lanes.items()},
        {str(space): recorder.peak[space] for space in Space if space in recorder.peak},
        recorder.slowest,
        lanes,
    )
