"""The one engine for flags, barriers and buffer locks. `counters` has its half between cores.

It holds each resource to its rules, and tells a listener which signals each wait has met. What a
signal carries, such as a vector clock or a time, is the listener's own.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from xdsl.ir import Operation

from ptoc.diagnostics import FaultKind
from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.pto.ops.sync import BUFFER_IDS
from ptoc.dialects.pto.synchronisation import BufferLock, Fence, Flag, Handshake, Sync, SyncKind
from ptoc.interp.machine.cores import THREAD, Core, pipe_of
from ptoc.interp.machine.findings import ExecutionPoint, Finding, LoopFrame, Position, finding
from ptoc.interp.machine.wave import Meeting
from ptoc.target import EVENT_IDS, Pipe


class SyncListener(Protocol):
    def signal(self, thread: int) -> Any:
        """What a wait learns from a signal that follows the thread's work so far."""
        ...

    def either(self, choices: Sequence[Sequence[Any]]) -> Any:
        """What a wait learns if it meets all the signals of one of these, but who knows which."""
        ...

    def wait(self, op: Operation, thread: int, id: int, signals: Sequence[Any]) -> None: ...

    def barrier(self, op: Operation, thread: int) -> None: ...

    def meet(self, op: Operation, thread: int, meeting: Meeting, block: int) -> None:
        """Like `wait`, for the signals of other blocks too."""

    def report(self, finding: Finding) -> None:
        """Raises the fault, or notes it and lets the run go on."""


@dataclass(frozen=True, slots=True)
class SyncSite:
    """An op's declaration, with what can be worked out from it beforehand."""

    op: Operation
    sync: Sync
    thread: int
    resource: int
    """The number of its first flag."""


class _Flip(NamedTuple):
    boxes: int
    """A bit for each box of the accumulators' memory."""
    is_up: bool
    signal: Any
    point: ExecutionPoint


def flag_text(source: Pipe, destination: Pipe, event: int) -> str:
    return f"[<{source}>, <{destination}>, <EVENT_ID{event}>]"


class Synchroniser:
    """The resources of one core."""

    def __init__(self, listener: SyncListener, core: Core) -> None:
        self._listener = listener
        self._first = core.thread(Pipe.S)
        self._raised = dict[int, tuple[tuple[Any], SyncSite, LoopFrame]]()
        """By the sum of a site's `resource` and an id."""
        self._releases = dict[int, dict[int, Any]]()
        """For each lock, the last signal of each thread that a taker must wait for."""
        self._held = dict[tuple[int, int], ExecutionPoint]()
        self._flips: Sequence[_Flip] = ()
        """The last to flip each unit flag."""

    def copy(self, listener: SyncListener) -> Self:
        twin = copy(self)
        twin._listener, twin._raised, twin._held = listener, self._raised.copy(), self._held.copy()
        twin._releases = {id: signals.copy() for id, signals in self._releases.items()}
        return twin

    def set_flag(self, site: SyncSite, id: int, at: Position) -> None:
        if not 0 <= id < EVENT_IDS:
            return self._refuse_id(site, id, EVENT_IDS, at)
        if (key := site.resource + id) in self._raised:
            flag, (_, first, loop) = _flag(site, id), self._raised[key]
            self._fault(
                *("flag", site, at, f"sets flag {flag} twice, which may hang the core"),
                f"put `pto.wait_flag{flag}` between the two, or give one another id",
                (ExecutionPoint(first.op, loop), "set it first, and no wait has lowered it"),
            )
        self._raised[key] = (self._listener.signal(self._first + site.thread),), site, at.loop
        return None

    def wait_flag(self, site: SyncSite, id: int, at: Position) -> None:
        if not 0 <= id < EVENT_IDS:
            self._refuse_id(site, id, EVENT_IDS, at)
        elif raised := self._raised.pop(site.resource + id, None):
            self._listener.wait(site.op, self._first + site.thread, id, raised[0])
        else:
            flag = _flag(site, id)
            message = f"stalls {site.sync.pipe} for ever: flag {flag} is not up"
            help = f"every path must run `pto.set_flag{flag}` once before each wait"
            self._fault("deadlock", site, at, message, help)

    def barrier(self, site: SyncSite, id: int, at: Position) -> None:
        self._listener.barrier(site.op, self._first + site.thread)

    def fence(self, site: SyncSite, id: int, at: Position) -> None:
        assert isinstance(site.sync.resource, Fence)
        signals = [self._listener.signal(at.core.thread(p)) for p in site.sync.resource.drained]
        self._listener.wait(site.op, self._first + site.thread, id, signals)

    def check_lowered(self, site: SyncSite, id: int, at: Position) -> None:
        """For a flag that the library raises and lowers inside an op."""
        if raised := self._raised.get(site.resource + id):
            self._fault(
                *("flag", site, at, f"sets flag {_flag(site, id)} inside, which is already up"),
                "give that flag another id",
                (ExecutionPoint(raised[1].op, raised[2]), "set it, and no wait has lowered it"),
            )

    def await_unit_flags(self, op: Operation, use: Handshake, boxes: int, at: Position) -> None:
        flips = [flip for flip in self._flips if flip.boxes & boxes]
        raised = [(flip.point, "handed it to the stores") for flip in flips if flip.is_up]
        if bool(raised) != use.is_product:
            self._listener.wait(op, self._unit_thread(use), 0, [flip.signal for flip in flips])
            return
        awaited = "store" if use.is_product else "product"
        message = (
            f"waits for ever for a {awaited} with the phase `final` on {name_of(use.accumulator)}"
        )
        help = "give `final` to the last product into an accumulator, and to the last store from it"
        point = ExecutionPoint.of(op, at)
        self._listener.report(finding("deadlock", point, message, raised[:1], help))

    def flip_unit_flags(self, op: Operation, use: Handshake, boxes: int, at: Position) -> None:
        signal = self._listener.signal(self._unit_thread(use))
        others = (
            flip._replace(boxes=left) for flip in self._flips if (left := flip.boxes & ~boxes)
        )
        self._flips = *others, _Flip(boxes, use.is_product, signal, ExecutionPoint.of(op, at))

    def _unit_thread(self, use: Handshake) -> int:
        return self._first + THREAD[Pipe.M if use.is_product else Pipe.FIX]

    def take_lock(self, site: SyncSite, id: int, at: Position) -> None:
        if not 0 <= id < BUFFER_IDS:
            return self._refuse_id(site, id, BUFFER_IDS, at)
        if holder := self._held.get((site.thread, id)):
            message = f"stalls {site.sync.pipe} for ever: it already holds buffer id {id}"
            self._fault(
                "deadlock", site, at, message, "", (holder, "took it, and nothing has released it")
            )
        self._held[site.thread, id] = ExecutionPoint.of(site.op, at)
        if site.sync.resource == BufferLock(is_deferred=False):
            self._listener.wait(
                site.op, self._first + site.thread, id, [*self._releases.get(id, {}).values()]
            )
        return None

    def release_lock(self, site: SyncSite, id: int, at: Position) -> None:
        if not 0 <= id < BUFFER_IDS:
            return self._refuse_id(site, id, BUFFER_IDS, at)
        if self._held.pop((site.thread, id), None) is None:
            message = f"releases buffer id {id}, which {site.sync.pipe} does not hold"
            self._fault("flag", site, at, message)
        is_deferred = site.sync.resource == BufferLock(is_deferred=True)
        others = [thread for thread, held in self._held if held == id and is_deferred]
        for thread in (site.thread, *others):
            self._releases.setdefault(id, {})[thread] = self._listener.signal(self._first + thread)
        return None

    def refuse_flag_on_all(self, site: SyncSite, id: int, at: Position) -> None:
        message = "names PIPE_ALL, but a flag joins two single pipes"
        self._fault("flag", site, at, message, "`pto.barrier <PIPE_ALL>` orders all the pipes")

    def refuse_barrier_on_s(self, site: SyncSite, id: int, at: Position) -> None:
        message = "makes PIPE_S wait for itself, which is a hardware error"
        self._fault("flag", site, at, message, "remove it: scalar ops already run in order")

    def finish(self, at: Position) -> None:
        for key, (_, site, loop) in self._raised.items():
            flag = _flag(site, key - site.resource)
            message = f"raises flag {flag}, which is still up when the kernel returns"
            help = f"add `pto.wait_flag{flag}` before the return, or the next kernel finds it up"
            point = ExecutionPoint.of(site.op, at)._replace(loop=loop)
            self._listener.report(finding("leak", point, message, help=help))
        for (thread, id), point in self._held.items():
            message = f"takes buffer id {id}, which {pipe_of(thread)} never releases"
            help = "add `pto.rls_buf` before the return"
            self._listener.report(finding("leak", point, message, help=help))

    def _refuse_id(self, site: SyncSite, id: int, count: int, at: Position) -> None:
        self._fault("flag", site, at, f"is given id {id}, but ids run from 0 to {count - 1}")

    def _fault(
        self,
        kind: FaultKind,
        site: SyncSite,
        at: Position,
        message: str,
        help: str = "",
        *others: tuple[ExecutionPoint, str],
    ) -> None:
        point = ExecutionPoint.of(site.op, at)
        self._listener.report(finding(kind, point, message, others, help))


def _flag(site: SyncSite, id: int) -> str:
    assert isinstance(site.sync.resource, Flag)
    return flag_text(*site.sync.resource, id)


Transition = Callable[[Synchroniser, SyncSite, int, Position], None]

_TRANSITIONS: dict[tuple[type, SyncKind], Transition] = {
    (Flag, SyncKind.SIGNAL): Synchroniser.set_flag,
    (Flag, SyncKind.WAIT): Synchroniser.wait_flag,
    (BufferLock, SyncKind.WAIT): Synchroniser.take_lock,
    (BufferLock, SyncKind.SIGNAL): Synchroniser.release_lock,
    (Fence, SyncKind.BARRIER): Synchroniser.fence,
    (type(None), SyncKind.BARRIER): Synchroniser.barrier,
}


def prepare(op: Operation, sync: Sync) -> tuple[Transition, SyncSite]:
    """What to call each time that the op runs, and what to give it."""
    pipes = sync.resource if isinstance(sync.resource, Flag) else (sync.pipe, sync.pipe)
    pair = THREAD[pipes[0]] * len(THREAD) + THREAD[pipes[1]]
    site = SyncSite(op, sync, THREAD[sync.pipe], pair * EVENT_IDS)
    if isinstance(sync.resource, Flag) and Pipe.ALL in pipes:
        return Synchroniser.refuse_flag_on_all, site
    if not isinstance(sync.resource, BufferLock) and {*pipes} == {Pipe.S}:
        return Synchroniser.refuse_barrier_on_s, site
    return _TRANSITIONS[type(sync.resource), sync.kind], site
