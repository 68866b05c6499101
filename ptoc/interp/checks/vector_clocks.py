"""What each thread knows to have finished, as signals and barriers pass it on.

Time counts the ops that have been issued. A clock holds, for each thread, the time up to which
that thread's ops are known to have finished.
"""

from collections.abc import Sequence

from xdsl.ir import Operation

from ptoc.interp.machine.synchroniser import THREAD
from ptoc.target import PIPES, Pipe

VectorClock = list[int]

_ALL = THREAD[Pipe.ALL]


class VectorClocks:
    """The half of a monitor that follows synchronisation."""

    def __init__(self) -> None:
        self.now: int = 0
        self.known: list[VectorClock] = [[0] * len(PIPES) for _ in PIPES]
        """Each thread's clock."""

    def signal(self, thread: int) -> VectorClock:
        clock = self.known[thread].copy()
        clock[thread] = self.now
        return clock

    def wait(self, op: Operation, thread: int, id: int, signals: Sequence[VectorClock]) -> None:
        for clock in signals:
            pairs = zip(self.known[thread], clock)  # noqa: B905 (a third quicker)
            self.known[thread] = [x if x > y else y for x, y in pairs]

    def barrier(self, op: Operation, thread: int) -> None:
        if thread == _ALL:
            self.known = [[self.now] * len(PIPES) for _ in PIPES]
        else:
            self.known[thread][thread] = self.now
