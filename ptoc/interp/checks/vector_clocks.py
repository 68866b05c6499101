"""What each thread knows to have finished, as signals and barriers pass it on.

Time counts the ops that have been issued. A clock holds, for each thread, the time up to which
that thread's ops are known to have finished.
"""

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import Operation

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.interp.machine.cores import THREAD, THREADS_PER_CORE
from ptoc.interp.machine.wave import Meeting
from ptoc.interp.translate.program import Program
from ptoc.target import Pipe

VectorClock = list[int]
"""If blocks can meet, it ends with an epoch for each kind of core: the last meeting known of."""

EPOCHS = len(KernelKind)

_ALL = THREAD[Pipe.ALL]


def _threads(program: Program) -> int:
    return len(program.cores) * THREADS_PER_CORE - 1  # The last is a PIPE_ALL, which runs nothing.


def clock_size(program: Program) -> int:
    return _threads(program) + EPOCHS * program.joins_blocks


def _later(a: VectorClock, b: VectorClock) -> VectorClock:
    return [x if x > y else y for x, y in zip(a, b)]  # noqa: B905 (a third quicker)


class VectorClocks:
    """The half of a monitor that follows synchronisation."""

    def __init__(self, program: Program) -> None:
        threads = _threads(program)
        self._is_alone = len(program.cores) == 1 and not program.joins_blocks
        self.now: int = 0
        self.known: list[VectorClock] = [[0] * clock_size(program) for _ in range(threads)]
        """Each thread's clock."""

    def signal(self, thread: int) -> VectorClock:
        if thread % THREADS_PER_CORE == _ALL:
            return reduce(_later, map(self.signal, range(thread - _ALL, thread)))
        clock = self.known[thread].copy()
        clock[thread] = self.now
        return clock

    def either(self, choices: Sequence[Sequence[VectorClock]]) -> VectorClock:
        return [*map(min, *(reduce(_later, signals) for signals in choices))]

    def wait(self, op: Operation, thread: int, id: int, signals: Sequence[VectorClock]) -> None:
        if thread % THREADS_PER_CORE == _ALL:
            signals = [reduce(_later, signals)]
            for each in range(thread - _ALL, thread):
                self.wait(op, each, id, signals)
            return
        for clock in signals:
            pairs = zip(self.known[thread], clock)  # noqa: B905 (a third quicker)
            self.known[thread] = [x if x > y else y for x, y in pairs]

    def barrier(self, op: Operation, thread: int) -> None:
        if thread % THREADS_PER_CORE != _ALL:
            self.known[thread][thread] = self.now
        elif self._is_alone:
            self.known = [[self.now] * _ALL for _ in range(_ALL)]
        else:
            drained = self.signal(thread)
            self.known[thread - _ALL : thread] = (drained.copy() for _ in range(_ALL))

    def meet(self, op: Operation, thread: int, meeting: Meeting, block: int) -> None:
        """Times mean nothing outside their block. What others have done is known by epoch."""
        own = [clock for blocks, clock in meeting.signals if block in blocks]
        epochs = [meeting.number * (kind in meeting.kinds) for kind in KernelKind]
        epochs = reduce(_later, (clock[-EPOCHS:] for _, clock in meeting.signals), epochs)
        self.wait(op, thread, 0, [*own, [0] * len(self.known) + epochs])
