"""When each op of a block starts and ends.

The scalar pipe issues ops in program order into the queues of the others, and a set always comes
before its wait in that order, so one pass over the execution is a complete simulation.
"""

import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from ptoc.costs import Costs
from ptoc.diagnostics import ExecutionError, KernelFault
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.cost import Cost, cost_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.sync import AnyBarrierOp, BufferLockOp, FlagOp, SyncOp
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import Access, BoundOp
from ptoc.interp.machine.values import Array, TileDescriptor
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

    op: SyncOp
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
    """What the groups of one launch share: the prices of steps, and the results."""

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

    def price(self, step: BoundOp, batch: Batch) -> tuple[Cost, tuple[TouchedRange, ...]]:
        registers = self.program.registers
        accesses = [access for access in step.accesses if access.tile]
        key = step.op, *((access.tile, access.start, access.shape) for access in accesses)
        if key not in self._priced:
            cost = cost_of(
                step.op,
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
    """The monitor that times one group. Cores in lock step take the same time."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tick = Cost(recorder.costs.rates["scalar"].slope, 0)
        self._clocks = {pipe: _PipeClock() for pipe in PIPES}
        self._flags = dict[tuple[Pipe, Pipe, int], _Signal]()
        self._releases = dict[int, _Signal]()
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

    def _hold(self, op: SyncOp, pipe: Pipe, id: int | None, until: _Signal) -> None:
        # Holding the scalar pipe holds them all, as nothing more is issued.
        pipe = Pipe.S if pipe is Pipe.ALL else pipe
        self._run(pipe, self._tick)
        clock = self._clocks[pipe]
        if until.time > clock.drained:
            self._waits.append(Wait(op, pipe, clock.drained, until.time, id, until.cause))
            clock.drained, clock.last = until
        clock.free = clock.drained

    def step(self, step: BoundOp, batch: Batch) -> None:
        if len(self._spans) == MAX_SPANS:
            message = f"a block runs more than {MAX_SPANS:,} ops, the limit for a profile"
            raise ExecutionError(location_of(step.op), message, help="profile a smaller size")
        cost, extents = self._recorder.price(step, batch)
        start = self._run(step.pipe, cost)
        self._clocks[step.pipe].last = step.op
        self._spans.append(Span(step.op, step.pipe, start, start + sum(cost), extents))

    def flag(self, op: FlagOp, event: int, batch: Batch) -> None:
        source, destination = op.pipes
        if op.SETS:
            self._flags[source, destination, event] = self._signal(source)
        elif signal := self._flags.pop((source, destination, event), None):
            self._hold(op, destination, event, signal)
        else:
            message = f"{op.name} waits for flag {event} from {source} to {destination}, never set"
            raise KernelFault("deadlock", location_of(op), message)

    def barrier(self, op: AnyBarrierOp, batch: Batch) -> None:
        until = self._signal(Pipe.ALL) if op.pipe is Pipe.ALL else _Signal(0, None)
        self._hold(op, op.pipe, None, until)

    def lock(self, op: BufferLockOp, buffer: int, batch: Batch) -> None:
        released = self._releases.get(buffer, _Signal(0, None))
        # In mode 0 the get waits for the earlier users. In mode 1 the release does.
        if (op.mode.value.data == 0) == op.ACQUIRES:
            self._hold(op, op.pipe, buffer, released)
        if not op.ACQUIRES:
            self._releases[buffer] = max(released, self._signal(op.pipe), key=lambda s: s.time)

    def finish(self, batch: Batch) -> None:
        recorder, cycles = self._recorder, self._signal(Pipe.ALL).time
        recorder.cycles |= dict.fromkeys(batch.blocks.tolist(), cycles)
        for pipe, clock in self._clocks.items():
            recorder.busy[pipe] += clock.busy * len(batch)
        if cycles > recorder.slowest.cycles:
            recorder.slowest = Timeline(int(batch.blocks[0]), cycles, self._spans, self._waits)

    def split(self, cores: Array) -> Self:
        other = copy.copy(self)
        other._clocks = {pipe: copy.copy(clock) for pipe, clock in self._clocks.items()}
        other._flags, other._releases = self._flags.copy(), self._releases.copy()
        other._spans, other._waits = self._spans.copy(), self._waits.copy()
        return other
