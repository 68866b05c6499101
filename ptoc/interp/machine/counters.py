"""The counters and barriers through which cores wait for one another.

Unlike a core's own flags these decide when each core may run, so they are followed in every run.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

from xdsl.ir import Operation

from ptoc.diagnostics import FaultKind
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.ops.cross_core import SyncAllOp
from ptoc.dialects.pto.synchronisation import Reach
from ptoc.interp.machine.cores import CUBE, VECTORS, Core
from ptoc.interp.machine.findings import ExecutionPoint, Position, finding
from ptoc.interp.machine.synchroniser import SyncListener
from ptoc.interp.machine.wave import Meeting, Wave
from ptoc.target import CROSS_CORE_IDS, MAX_CROSS_CORE_COUNT, Pipe, Target


class Blocked(Exception):
    """The core cannot go on yet. Raised before the op has any effect."""

    def __init__(self, awaited: str, id: int | None = None, meeting: Meeting | None = None) -> None:
        self.awaited = awaited
        self.id = id
        self.meeting = meeting


class Signal(NamedTuple):
    point: ExecutionPoint
    thread: int
    carried: Any
    """The listener's own."""
    message: Any = None
    """What a push tells the pop."""


_Count = tuple[Core, bool, int]
"""The core that waits, whether the counter is a direct one, and its id."""

_Venue = tuple[Hashable, ...]
"""Where cores of every block meet: the kinds of core, or a kind and an id."""


class Counters:
    """Those of one block, and so of every block in lock step with it."""

    def __init__(
        self, target: Target, cores: Sequence[Core], wave: Wave, listener: SyncListener | None
    ) -> None:
        self._target = target
        self._cores = cores
        self._wave = wave
        self._listener = listener
        self._counts = defaultdict[_Count, deque[list[Signal]]](deque)
        self._halves = defaultdict[tuple[Reach, int, Core], deque[list[Signal]]](deque)
        """The signals of one vector core that await the other's."""
        self._rounds = Counter[tuple[Core, _Venue]]()
        self._meetings = defaultdict[tuple[Core, _Venue], deque[tuple[Meeting, Signal]]](deque)
        """Those that a core has signalled, and has yet to wait for."""
        self._signallers = dict[tuple[bool, int], ExecutionPoint]()
        """The first op to signal each counter, by whether it is a direct one and its id."""
        self._barriers = dict[SyncAllOp, ExecutionPoint]()
        self.deliveries = 0
        """While it stays the same, no core that is blocked can move."""

    def copy(self, listener: SyncListener | None) -> Self:
        twin = copy(self)
        twin._listener, twin._rounds = listener, self._rounds.copy()
        twin._counts, twin._halves = _copied(self._counts), _copied(self._halves)
        twin._meetings = _copied(self._meetings)
        twin._signallers, twin._barriers = self._signallers.copy(), self._barriers.copy()
        return twin

    def signal(
        self,
        op: Operation,
        reach: Reach,
        pipe: Pipe,
        ids: Sequence[int],
        at: Position,
        message: Any = None,
    ) -> None:
        core, signal = at.core, self._send(op, pipe, at, message)
        for id in ids:
            self._check_id(op, reach, id, at)
            self._signallers.setdefault((reach is Reach.DIRECT, id % CROSS_CORE_IDS), signal.point)
            if reach is Reach.CHIP:
                self._arrive((core.kind, id), (core.kind,), 0, signal, at)
            elif reach is Reach.DIRECT and core.kind is KernelKind.CUBE:
                self._deliver((VECTORS[id // CROSS_CORE_IDS], True, id % CROSS_CORE_IDS), [signal])
            elif reach is Reach.DIRECT:
                self._deliver((CUBE, True, id + core.subblock * CROSS_CORE_IDS), [signal])
            elif core.kind is KernelKind.CUBE:
                for vector in VECTORS:
                    self._deliver((vector, False, id), [signal])
            else:
                self._signal_as_pair(reach, id, core, signal)

    def _send(self, op: Operation, pipe: Pipe, at: Position, message: Any = None) -> Signal:
        thread = at.core.thread(pipe)
        carried = self._listener and self._listener.signal(thread)
        return Signal(ExecutionPoint.of(op, at), thread, carried, message)

    def _take(self, queue: deque[list[Signal]]) -> list[Signal]:
        """Signals from different pipes arrive in any order, so only the last wait has them all."""
        first = queue.popleft()
        rivals = [other for other in queue if other[0].thread != first[0].thread]
        if not (rivals and self._listener):
            return first
        queue[-1] = [*queue[-1], *first]
        choices = [[signal.carried for signal in choice] for choice in (first, *rivals)]
        return [first[0]._replace(carried=self._listener.either(choices))]

    def _signal_as_pair(self, reach: Reach, id: int, core: Core, signal: Signal) -> None:
        self._queue(self._halves[reach, id, core], [signal], signal, id)
        halves = [self._halves[reach, id, vector] for vector in VECTORS]
        if all(halves):
            both = [signal for half in halves for signal in self._take(half)]
            for receiver in [CUBE] if reach is Reach.BLOCK else VECTORS:
                self._deliver((receiver, False, id), both)

    def _deliver(self, count: _Count, signals: list[Signal]) -> None:
        self._queue(self._counts[count], signals, signals[-1], count[-1])
        self.deliveries += 1

    def _queue(self, queue: deque[Any], item: Any, signal: Signal, id: Hashable) -> None:
        queue.append(item)
        if len(queue) == MAX_CROSS_CORE_COUNT + 1:
            message = (
                f"may signal cross-core flag {id} {len(queue)} times before a wait, "
                f"but its counter holds {MAX_CROSS_CORE_COUNT}"
            )
            self._report("flag", signal.point, message, "make this core wait for the other in turn")

    def wait(
        self, op: Operation, reach: Reach, pipe: Pipe, ids: Sequence[int], at: Position
    ) -> list[Signal]:
        """Raises Blocked unless every id has been signalled."""
        core, is_direct = at.core, reach is Reach.DIRECT
        thread = core.thread(Pipe.ALL if self._target.waits_stall_core else pipe)
        for id in ids:
            self._check_id(op, reach, id, at)
            if self._counts[core, is_direct, id]:
                continue
            if not is_direct and self._meetings.get((core, (core.kind, id))):
                self._leave(op, (core.kind, id), thread, at)
                return []
            raise Blocked(f"cross-core flag {id}", id)
        signals = [signal for id in ids for signal in self._take(self._counts[core, is_direct, id])]
        if self._listener:
            self._listener.wait(op, thread, ids[0], [signal.carried for signal in signals])
        return signals

    def arrive(self, op: SyncAllOp, kinds: tuple[KernelKind, ...], count: int, at: Position) -> int:
        """At a barrier of `count` cores, or of all. Returns how many that is."""
        if self._listener:
            self._listener.barrier(op, at.core.thread(Pipe.ALL))
        signal = self._send(op, Pipe.ALL, at)
        self._barriers.setdefault(op, signal.point)
        meeting = self._arrive(kinds, kinds, count, signal, at)
        if meeting.arrived > meeting.expected:
            message = f"is for {meeting.expected} cores, but at least {meeting.arrived} reach it"
            self._report("flag", signal.point, message, "let only the cores that it counts run it")
        return meeting.expected

    def leave(self, op: Operation, kinds: tuple[KernelKind, ...], at: Position) -> None:
        """Raises Blocked until all have arrived."""
        self._leave(op, kinds, at.core.thread(Pipe.ALL), at)

    def _arrive(
        self, key: _Venue, kinds: tuple[KernelKind, ...], count: int, signal: Signal, at: Position
    ) -> Meeting:
        each = sum(core.kind in kinds for core in self._cores)
        first = Meeting(kinds, count or each * self._wave.blocks)
        meeting = self._wave.arrive(
            key, self._rounds[at.core, key], first, at.blocks, signal.carried
        )
        self._rounds[at.core, key] += 1
        self._queue(self._meetings[at.core, key], (meeting, signal), signal, key[-1])
        self.deliveries += 1
        return meeting

    def _leave(self, op: Operation, key: _Venue, thread: int, at: Position) -> None:
        meeting, _ = self._meetings[at.core, key][0]
        if not meeting.number:
            missing = meeting.expected - meeting.arrived
            raise Blocked(f"{missing} of {meeting.expected} cores", meeting=meeting)
        self._meetings[at.core, key].popleft()
        if self._listener:
            self._listener.meet(op, thread, meeting, int(at.blocks[0]))

    def finish(self) -> None:
        """Every core of the block has returned."""
        for barrier, point in self._barriers.items():
            for counter in sorted(barrier.own_counters(self._target) & self._signallers.keys()):
                message = f"signals cross-core flag {counter[1]}, and so may open a barrier early"
                help = "use ids from 0 to 10 beside a hard pto.syncall, or make that a soft one"
                self._report(
                    "flag", self._signallers[counter], message, help, (point, "uses it inside")
                )
        left = [(id, queue[0][0]) for (_, _, id), queue in self._counts.items() if queue]
        left += [(id, queue[0][0]) for (_, id, _), queue in self._halves.items() if queue]
        left += [(key[-1], queue[0][1]) for (_, key), queue in self._meetings.items() if queue]
        for id, signal in left:
            message = f"signals cross-core flag {id}, and no wait takes that before the kernel ends"
            help = (
                "match each set with a wait, and each push with a pop: this launch may give the "
                "right values, but the count outlives it, and lets a wait of the next pass too soon"
            )
            self._report("leak", signal.point, message, help)

    def _check_id(self, op: Operation, reach: Reach, id: int, at: Position) -> None:
        is_wide = reach is Reach.DIRECT and at.core.kind is KernelKind.CUBE
        if not 0 <= id < (count := CROSS_CORE_IDS * (1 + is_wide)):
            message = f"is given id {id}, but ids run from 0 to {count - 1}"
            raise finding("flag", ExecutionPoint.of(op, at), message).error

    def _report(
        self,
        kind: FaultKind,
        point: ExecutionPoint,
        message: str,
        help: str,
        *others: tuple[ExecutionPoint, str],
    ) -> None:
        if self._listener:
            self._listener.report(finding(kind, point, message, others, help))


def _copied(queues: defaultdict[Any, deque[Any]]) -> defaultdict[Any, deque[Any]]:
    return defaultdict(deque[Any], {key: queue.copy() for key, queue in queues.items() if queue})
