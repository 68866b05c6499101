"""The monitor that writes a launch on a tape, and the probes that show it scalar arithmetic."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Self, cast

from xdsl.dialects.arith import DivfOp
from xdsl.ir import Operation

from ptoc.costs import Costs
from ptoc.diagnostics import ExecutionError
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.purity import may_trap
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.cores import THREADS_PER_CORE, pipe_of
from ptoc.interp.machine.findings import Finding
from ptoc.interp.machine.values import Array, HostArray, Integer, Pointer, TileDescriptor
from ptoc.interp.machine.wave import Meeting
from ptoc.interp.timing import tape as kinds
from ptoc.interp.timing.prices import Price, PriceList
from ptoc.interp.timing.tape import ScalarWork, Tape, TapeEntry, Track, Transfer, scalar_of
from ptoc.interp.translate.code import Instruction
from ptoc.interp.translate.program import Program
from ptoc.target import CACHE_LINE_BYTES, Pipe

MAX_OPS = 2_000_000
"""In one block. Bounds the memory of a timeline."""

_Line = tuple[int, HostArray, int]
"""A core, and a line of an array that its scalar cache holds."""


@dataclass(eq=False)
class Recording:
    """What the batches of one launch share."""

    program: Program
    costs: Costs
    watch: Callable[[BoundOp, Batch], None]
    tape: Tape = field(init=False)
    prices: PriceList = field(init=False)

    def __post_init__(self) -> None:
        threads = len(self.program.cores) * THREADS_PER_CORE
        self.tape = Tape(threads, self.costs.rates["scalar"].slope)
        self.prices = PriceList(self.program, self.costs)


class Recorder:
    """Watches one batch. Cores in lock step take the same time. A signal is a position."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._tape = recording, recording.tape
        self._events, self._tick = recording.tape.events, recording.tape.tick
        self._rates = recording.costs.rates
        self._track = Track()
        self._ops = 0
        self._lines = set[_Line]()
        self._recurring = dict[BoundOp, TapeEntry]()

    def _take_turn(self) -> None:
        self._tape.track = self._track
        self._tape.turns.append((self._track, len(self._events)))

    def _add(self, event: TapeEntry) -> int:
        if self._tape.track is not self._track:
            self._take_turn()
        self._events.append(event)
        return len(self._events) - 1

    def issue(self, bound: BoundOp, batch: Batch) -> None:
        self._recording.watch(bound, batch)
        if self._ops == MAX_OPS:
            message = f"a block runs more than {MAX_OPS:,} ops, the limit for a profile"
            raise ExecutionError(location_of(bound.op), message, help="profile a smaller size")
        self._ops += 1
        if (event := self._recurring.get(bound)) is None:
            price = self._recording.prices.of(bound, batch)
            is_transfer = price.traffic and (price.pipe is not Pipe.S or price.traffic.is_indexed)
            kind = kinds.TRANSFER if is_transfer else kinds.RUN
            event = kind, bound.thread, price.cost.cycles, price.cost.latency, (), price
            if bound.may_recur:
                self._recurring[bound] = event
        price: Price = event[-1]
        if traffic := price.traffic:
            access = bound.accesses[traffic.position]
            if event[0] == kinds.TRANSFER:
                array = cast(HostArray, access.memory).name
                transfer = Transfer(traffic, array, access.start, batch.blocks, self._ops, bound.op)
                self._tape.transfers.append(transfer)
            elif self._misses_cache(batch, access):
                event = kinds.RUN, bound.thread, self._rates["cache miss"].fixed, 0, (), price
        self._add(event)

    def _misses_cache(self, batch: Batch, access: Access) -> bool:
        line = _line(batch, cast(HostArray, access.memory), access.start)
        misses = line not in self._lines
        self._lines.add(line)
        return misses

    def flush(self, batch: Batch, pointer: Pointer | None) -> None:
        if pointer:
            self._lines.discard(_line(batch, *pointer))
        else:
            self._lines = {line for line in self._lines if line[0] != batch.core.index}
        self._add((kinds.RUN, batch.core.thread(Pipe.S), self._tick, 0, (), None))

    def poll(self, op: Operation, count: Pointer, batch: Batch) -> None:
        """Its time is part of the barrier's."""

    def finish_flushes(self, batch: Batch) -> None:
        """The fence itself takes the time."""

    def compute(self, batch: Batch, ops: ScalarWork, cycles: float) -> None:
        """A loop of nothing else adds a single event."""
        thread = batch.core.index * THREADS_PER_CORE
        self._track.arithmetic[thread, ops] += 1
        last = self._events[-1] if self._tape.track is self._track else None
        if last and last[-1] is None and last[0] == kinds.RUN and last[1] == thread:
            self._events[-1] = kinds.RUN, thread, last[2] + cycles, 0, (), None
        else:
            self._add((kinds.RUN, thread, cycles, 0, (), None))

    def signal(self, thread: int) -> int:
        kind = kinds.SIGNAL_ALL if pipe_of(thread) is Pipe.ALL else kinds.SIGNAL
        return self._add((kind, thread, self._tick, 0, (), None))

    def either(self, choices: Sequence[Sequence[int]]) -> int:
        thread = self._events[choices[0][0]][1]
        latest = [self._add((kinds.LATEST, thread, 0, 0, choice, None)) for choice in choices]
        return self._add((kinds.EARLIEST, thread, 0, 0, latest, None))

    def _hold(
        self, op: Operation, thread: int, id: int | None, signals: Sequence[int], latency: float = 0
    ) -> None:
        pipe = pipe_of(thread)
        # Holding the scalar pipe holds them all, as nothing more is issued.
        thread = scalar_of(thread) if pipe is Pipe.ALL else thread
        kind = kinds.DRAIN if id is None or pipe is Pipe.V else kinds.WAIT
        self._add((kind, thread, self._tick, latency, signals, (op, id)))

    def wait(self, op: Operation, thread: int, id: int, signals: Sequence[int]) -> None:
        latency, core = 0, thread // THREADS_PER_CORE
        for signal in signals:
            if self._events[signal][1] // THREADS_PER_CORE != core:
                latency = self._rates["core signal"].latency
        self._hold(op, thread, id, signals, latency)

    def meet(self, op: Operation, thread: int, meeting: Meeting, block: int) -> None:
        signals = [signal for _, signal in meeting.signals]
        self._hold(op, thread, None, signals, self._rates["block signal"].latency)

    def barrier(self, op: Operation, thread: int) -> None:
        self._hold(op, thread, None, [self.signal(thread)] if pipe_of(thread) is Pipe.ALL else ())

    def report(self, finding: Finding) -> None:
        """A faulty kernel can be timed, unless it never ends."""
        if finding.kind == "deadlock":
            raise finding.error

    def renew(self, tile: TileDescriptor, core: int) -> None:
        """What a tile holds changes no time."""

    def finish(self, blocks: Array) -> None:
        self._take_turn()
        self._track.blocks = blocks.tolist()

    def split(self) -> Self:
        self._take_turn()
        other = copy.copy(self)
        other._track = Track(self._track, arithmetic=self._track.arithmetic.copy())
        other._lines, other._recurring = self._lines.copy(), {}
        return other


def _line(batch: Batch, array: HostArray, offset: Integer) -> _Line:
    """The first block stands for the others."""
    first = offset if isinstance(offset, int) else int(offset[0])
    return batch.core.index, array, first // CACHE_LINE_BYTES


def with_probes(program: Program, costs: Costs) -> Program:
    """A copy that tells its recorder of scalar arithmetic. Other runs pay nothing for that."""
    probed = copy.copy(program)
    probed.code = code = copy.copy(program.code)
    code.instructions = code.instructions.copy()

    def block_of(position: int) -> object:
        op = code.origins[position]
        return op.parent if op and op.dialect_name() == "arith" else None

    def cycles_of(op: Operation) -> float:
        # A C++ compiler multiplies or shifts where the divisor is a constant.
        divides = may_trap(op) or isinstance(op, DivfOp)
        divides = divides and code.register(op.operands[1]) not in code.constants
        return costs.rates["division" if divides else "arithmetic"].slope

    for block, group in groupby(range(len(code.instructions)), block_of):
        if block:
            positions = [*group]
            ops = dict.fromkeys(filter(None, map(code.origins.__getitem__, positions)))
            last = code.instructions[positions[-1]]
            code.instructions[positions[-1]] = _probe(last, (*((o, cycles_of(o)) for o in ops),))
    return probed


def _probe(instruction: Instruction, ops: ScalarWork) -> Instruction:
    cycles = sum(each for _, each in ops)

    def execute(batch: Batch, r: list[Any]) -> int | None:
        following = instruction(batch, r)
        cast(Recorder, batch.monitor).compute(batch, ops, cycles)
        return following

    return execute
