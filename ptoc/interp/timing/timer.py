"""When each op of a block starts and ends.

The scalar pipe issues ops in program order into the queues of the others, and a set always comes
before its wait in that order, so one pass over the execution is a complete simulation.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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
from ptoc.interp.machine.findings import Finding
from ptoc.interp.machine.synchroniser import PIPE_OF
from ptoc.interp.machine.values import TileDescriptor
from ptoc.interp.translate.program import Program
from ptoc.target import PIPES, Pipe, Space

MAX_SPANS = 2_000_000
"""Bounds the memory of a timeline."""


class TouchedRange(NamedTuple):
    """From the first to the last byte that an op touches in a tile."""

    space: Space
    start: int
    end: int
    writes: bool
    name: str


class Span(NamedTuple):
    """One execution of an op."""

    op: PipeOp
    pipe: Pipe
    start: float
    end: float
    extents: tuple[TouchedRange, ...]


class Wait(NamedTuple):
    """A time for which a pipe stood idle at a wait, a barrier or a lock."""

    op: Operation
    pipe: Pipe
    start: float
    end: float
    id: int | None
    cause: PipeOp | None
    """The op whose end let the pipe go on."""


class _Signal(NamedTuple):
    time: float
    cause: PipeOp | None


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


@dataclass
class Recorder:
    """What the batches of one launch share: the prices of steps, and the results."""

    program: Program
    costs: Costs
    cycles: dict[int, float] = field(default_factory=dict[int, float])
    """By block."""
    busy: dict[Pipe, float] = field(default_factory=lambda: dict.fromkeys(PIPES, 0.0))
    """Summed over the blocks."""
    peak: dict[Space, int] = field(default_factory=dict[Space, int])
    slowest: Timeline = field(default_factory=lambda: Timeline(0, 0, [], []))
    _priced: dict[Any, tuple[Cost, tuple[TouchedRange, ...]]] = field(
        default_factory=dict[Any, Any]
    )

    def price(self, bound: BoundOp, batch: Batch) -> tuple[Cost, tuple[TouchedRange, ...]]:
        registers = self.program.registers
        accesses = [access for access in bound.accesses if access.tile]
        key = bound.op, *((access.tile, access.start, access.shape) for access in accesses)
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
        return TouchedRange(space, start, end, access.writes, name_of(tile.origin))


class Timer:
    """The monitor that times one batch. Cores in lock step take the same time."""

    def __init__(self, recorder: Recorder, watch: Callable[[BoundOp, Batch], None]) -> None:
        self._recorder = recorder
        self._watch = watch
        self._tick = Cost(recorder.costs.rates["scalar"].slope, 0)
        self._clocks = {pipe: _PipeClock() for pipe in PIPES}
        self._spans = list[Span]()
        self._waits = list[Wait]()

    def _run(self, pipe: Pipe, cost: Cost) -> float:
        """Queues some work on a pipe, and returns when it starts."""
        clock = self._clocks[pipe]
        start = clock.free if pipe is Pipe.S else max(clock.free, self._run(Pipe.S, self._tick))
        clock.free = start + cost.cycles
        if (end := clock.free + cost.latency) > clock.drained:
            clock.busy += end - max(start, clock.drained)
            clock.drained = end
        return start

    def _signal(self, pipe: Pipe) -> _Signal:
        """The end of all the work so far on a pipe, or on every pipe."""
        if pipe is Pipe.ALL:
            clock = max(self._clocks.values(), key=lambda clock: clock.drained)
        else:
            clock = self._clocks[pipe]
            self._run(pipe, self._tick)
        return _Signal(clock.drained, clock.last)

    def _hold(self, op: Operation, pipe: Pipe, id: int | None, until: _Signal) -> None:
        # Holding the scalar pipe holds them all, as nothing more is issued.
        pipe = Pipe.S if pipe is Pipe.ALL else pipe
        self._run(pipe, self._tick)
        clock = self._clocks[pipe]
        if until.time > clock.drained:
            self._waits.append(Wait(op, pipe, clock.drained, until.time, id, until.cause))
            clock.drained, clock.last = until
        clock.free = clock.drained

    def issue(self, bound: BoundOp, batch: Batch) -> None:
        self._watch(bound, batch)
        if len(self._spans) == MAX_SPANS:
            message = f"a block runs more than {MAX_SPANS:,} ops, the limit for a profile"
            raise ExecutionError(location_of(bound.op), message, help="profile a smaller size")
        cost, extents = self._recorder.price(bound, batch)
        start = self._run(bound.pipe, cost)
        self._clocks[bound.pipe].last = bound.op
        self._spans.append(Span(bound.op, bound.pipe, start, start + sum(cost), extents))

    def signal(self, thread: int) -> _Signal:
        return self._signal(PIPE_OF[thread])

    def wait(self, op: Operation, thread: int, id: int, signals: Sequence[_Signal]) -> None:
        latest = max(signals, key=lambda signal: signal.time, default=_Signal(0, None))
        self._hold(op, PIPE_OF[thread], id, latest)

    def barrier(self, op: Operation, thread: int) -> None:
        pipe = PIPE_OF[thread]
        self._hold(op, pipe, None, self._signal(pipe) if pipe is Pipe.ALL else _Signal(0, None))

    def report(self, finding: Finding) -> None:
        """A faulty kernel can be timed, unless it never ends."""
        if finding.kind == "deadlock":
            raise finding.error

    def renew(self, tile: TileDescriptor) -> None:
        """What a tile holds changes no time."""

    def finish(self, batch: Batch) -> None:
        recorder, cycles = self._recorder, self._signal(Pipe.ALL).time
        recorder.cycles |= dict.fromkeys(batch.blocks.tolist(), cycles)
        for pipe, clock in self._clocks.items():
            recorder.busy[pipe] += clock.busy * len(batch)
        if cycles > recorder.slowest.cycles:
            recorder.slowest = Timeline(int(batch.blocks[0]), cycles, self._spans, self._waits)

    def split(self) -> Self:
        other = copy.copy(self)
        other._clocks = {pipe: copy.copy(clock) for pipe, clock in self._clocks.items()}
        other._spans, other._waits = self._spans.copy(), self._waits.copy()
        return other
