"""When each op of a block starts and ends.

The scalar pipe issues ops in program order into the queues of the others, and a set always comes
before its wait in that order, so one pass over the execution is a complete simulation.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple, Self

from xdsl.ir import Operation

from ptoc.costs import Costs
from ptoc.diagnostics import ExecutionError
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.cost import Cost, cost_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.cores import THREADS_PER_CORE, pipe_of
from ptoc.interp.machine.findings import Finding
from ptoc.interp.machine.values import Array, Pointer, TileDescriptor
from ptoc.interp.machine.wave import Meeting
from ptoc.interp.translate.program import Program
from ptoc.target import Pipe, Space

MAX_SPANS = 2_000_000
"""Bounds the memory of a timeline."""


class TouchedRange(NamedTuple):
    """From the first to the last byte that an op touches in a tile."""

    space: Space
    start: int
    end: int
    writes: bool
    name: str
    owner: int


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
    """The op whose end let the pipe go on."""
    source: int
    """The thread that signalled."""


class _Completion(NamedTuple):
    time: float
    cause: PipeOp | None
    thread: int


class Link(NamedTuple):
    """A signal from one core to another."""

    source: int
    sent: float
    thread: int
    received: float


@dataclass(slots=True)
class _PipeClock:
    free: float = 0
    """When the pipe can start another op."""
    drained: float = 0
    """When all that it has started is finished."""
    busy: float = 0
    last: PipeOp | None = None


@dataclass(frozen=True)
class Timeline:
    """What one block did, in cycles from its start."""

    block: int
    cycles: float
    spans: list[Span]
    waits: list[Wait]
    links: list[Link]


@dataclass
class Recorder:
    """What the batches of one launch share: the prices of steps, and the results."""

    program: Program
    costs: Costs
    cycles: dict[int, float] = field(default_factory=dict[int, float])
    """By block."""
    busy: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))
    """For each thread, summed over the blocks."""
    peak: dict[Space, int] = field(default_factory=dict[Space, int])
    slowest: Timeline = field(default_factory=lambda: Timeline(0, 0, [], [], []))
    _priced: dict[Any, tuple[Cost, tuple[TouchedRange, ...]]] = field(
        default_factory=dict[Any, Any]
    )

    def price(self, bound: BoundOp, batch: Batch) -> tuple[Cost, tuple[TouchedRange, ...]]:
        registers = self.program.registers
        accesses = [access for access in bound.accesses if access.tile]
        key = (
            bound.op,
            bound.thread,
            *((access.tile, access.start, access.shape) for access in accesses),
        )
        if key not in self._priced:
            cost = cost_of(
                bound.op,
                batch.target,
                lambda tile: batch.registers[registers[tile]].valid,
                self.costs,
            )
            extents = tuple(self._extent(access, access.tile) for access in accesses if access.tile)
            self._priced[key] = cost, extents
        return self._priced[key]

    def _extent(self, access: Access, tile: TileDescriptor) -> TouchedRange:
        space, start = tile.type.space, int(access.start)
        last = sum((n - 1) * stride for n, stride in zip(access.shape, access.strides, strict=True))
        end = start + last + access.size
        self.peak[space] = max(self.peak.get(space, 0), end, tile.address + tile.type.size)
        return TouchedRange(space, start, end, access.writes, name_of(tile.origin), access.owner)


class Timer:
    """The monitor that times one batch. Cores in lock step take the same time."""

    def __init__(self, recorder: Recorder, watch: Callable[[BoundOp, Batch], None]) -> None:
        self._recorder = recorder
        self._watch = watch
        self._tick = Cost(recorder.costs.rates["scalar"].slope, 0)
        self._clocks = [_PipeClock() for _ in range(len(recorder.program.cores) * THREADS_PER_CORE)]
        self._spans = list[Span]()
        self._waits = list[Wait]()
        self._links = list[Link]()

    def _run(self, thread: int, cost: Cost) -> float:
        """Queues some work on a pipe, and returns when it starts."""
        clock, scalar = self._clocks[thread], _scalar_of(thread)
        start = clock.free if thread == scalar else max(clock.free, self._run(scalar, self._tick))
        clock.free = start + cost.cycles
        if (end := clock.free + cost.latency) > clock.drained:
            clock.busy += end - max(start, clock.drained)
            clock.drained = end
        return start

    def signal(self, thread: int) -> _Completion:
        """The end of all the work so far on a pipe, or on every pipe of a core."""
        if pipe_of(thread) is Pipe.ALL:
            thread = max(range(_scalar_of(thread), thread), key=lambda t: self._clocks[t].drained)
        else:
            self._run(thread, self._tick)
        return _Completion(self._clocks[thread].drained, self._clocks[thread].last, thread)

    def either(self, choices: Sequence[Sequence[_Completion]]) -> _Completion:
        time = attrgetter("time")
        return min((max(signals, key=time) for signals in choices), key=time)

    def _hold(
        self, op: Operation, thread: int, id: int | None, signals: Sequence[_Completion]
    ) -> None:
        # Holding the scalar pipe holds them all, as nothing more is issued.
        thread = _scalar_of(thread) if pipe_of(thread) is Pipe.ALL else thread
        self._run(thread, self._tick)
        clock, until = self._clocks[thread], max(signals, key=lambda s: s.time, default=None)
        if until and until.time > clock.drained:
            wait = Wait(op, thread, clock.drained, until.time, id, until.cause, until.thread)
            self._waits.append(wait)
            clock.drained, clock.last = until.time, until.cause
        clock.free = clock.drained

    def issue(self, bound: BoundOp, batch: Batch) -> None:
        self._watch(bound, batch)
        if len(self._spans) == MAX_SPANS:
            message = f"a block runs more than {MAX_SPANS:,} ops, the limit for a profile"
            raise ExecutionError(location_of(bound.op), message, help="profile a smaller size")
        cost, extents = self._recorder.price(bound, batch)
        start = self._run(bound.thread, cost)
        self._clocks[bound.thread].last = bound.op
        self._spans.append(Span(bound.op, bound.thread, start, start + sum(cost), extents))

    def wait(self, op: Operation, thread: int, id: int, signals: Sequence[_Completion]) -> None:
        self._hold(op, thread, id, signals)
        held = _scalar_of(thread) if pipe_of(thread) is Pipe.ALL else thread
        for signal in signals:
            if _scalar_of(signal.thread) != _scalar_of(thread):
                self._links.append(Link(signal.thread, signal.time, held, self._clocks[held].free))

    def meet(self, op: Operation, thread: int, meeting: Meeting, block: int) -> None:
        self._hold(op, thread, None, [signal for _, signal in meeting.signals])

    def barrier(self, op: Operation, thread: int) -> None:
        self._hold(op, thread, None, [self.signal(thread)] if pipe_of(thread) is Pipe.ALL else [])

    def flush(self, batch: Batch, pointer: Pointer | None) -> None:
        self._run(batch.core.thread(Pipe.S), self._tick)

    def report(self, finding: Finding) -> None:
        """A faulty kernel can be timed, unless it never ends."""
        if finding.kind == "deadlock":
            raise finding.error

    def renew(self, tile: TileDescriptor, core: int) -> None:
        """What a tile holds changes no time."""

    def finish(self, blocks: Array) -> None:
        recorder, cycles = self._recorder, max(clock.drained for clock in self._clocks)
        recorder.cycles |= dict.fromkeys(blocks.tolist(), cycles)
        for thread, clock in enumerate(self._clocks):
            recorder.busy[thread] += clock.busy * len(blocks)
        if cycles > recorder.slowest.cycles:
            recorder.slowest = Timeline(
                int(blocks[0]), cycles, self._spans, self._waits, self._links
            )

    def split(self) -> Self:
        other = copy.copy(self)
        other._clocks = [*map(copy.copy, self._clocks)]
        other._spans, other._waits = self._spans.copy(), self._waits.copy()
        other._links = self._links.copy()
        return other


def _scalar_of(thread: int) -> int:
    """The thread that issues it."""
    return thread - thread % THREADS_PER_CORE
