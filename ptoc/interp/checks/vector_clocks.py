"""What each pipe knows to have finished, as flags, barriers and buffer locks pass it on.

Time counts the ops that a core has issued. A clock holds, for each pipe, the time up to which
that pipe's ops are known to have finished.
"""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any, Self

from xdsl.ir import Operation

from ptoc.dialects.pto.ops.sync import BUFFER_IDS, AnyBarrierOp, BufferLockOp, FlagOp
from ptoc.interp.checks.reports import ExecutionPoint, Report, finding, flag_text
from ptoc.interp.machine.batch import Batch, LoopFrame
from ptoc.target import EVENT_IDS, PIPES, Pipe

VectorClock = list[int]

POSITION = {pipe: position for position, pipe in enumerate((*PIPES, Pipe.ALL))}
"""Of each pipe in a clock."""

_S, _ALL = POSITION[Pipe.S], POSITION[Pipe.ALL]
_BY_POSITION = tuple(POSITION)


def positions_of(ops: Iterable[Operation]) -> dict[int, Any]:
    """The positions of the pipes of flags and barriers, by the op's `id`, which hashes fast."""
    return {
        id(op): tuple(POSITION[p] for p in op.pipes)
        if isinstance(op, FlagOp)
        else POSITION[op.pipe]
        for op in ops
        if isinstance(op, FlagOp | AnyBarrierOp)
    }


def _later(a: VectorClock, b: VectorClock) -> VectorClock:
    return [x if x > y else y for x, y in zip(a, b)]  # noqa: B905 (a third quicker)


class VectorClocks:
    """The half of a monitor that follows synchronisation."""

    def __init__(self, positions: Mapping[int, Any], report: Report) -> None:
        self._positions = positions
        self.report = report
        self.now: int = 0
        self.known: list[VectorClock] = [[0] * len(PIPES) for _ in PIPES]
        """Each pipe's clock."""
        self._raised = dict[tuple[int, int, int], tuple[VectorClock, FlagOp, LoopFrame]]()
        self._released = dict[int, VectorClock]()
        self._held = dict[tuple[int, int], ExecutionPoint]()

    def copy(self) -> Self:
        twin = copy(self)
        twin.known = [clock.copy() for clock in self.known]
        twin._raised, twin._released = self._raised.copy(), self._released.copy()
        twin._held = self._held.copy()
        return twin

    def _drained(self, pipe: int) -> VectorClock:
        """What is known once the pipe has finished all that it was given."""
        clock = self.known[pipe].copy()
        clock[pipe] = self.now
        return clock

    def flag(self, op: FlagOp, event: int, batch: Batch) -> None:
        pipes: tuple[int, int] = self._positions[id(op)]
        source, destination = pipes
        key = source, destination, event
        if not op.SETS and key in self._raised:
            clock = self._raised.pop(key)[0]
            self.known[destination] = _later(self.known[destination], clock)
        elif not 0 <= event < EVENT_IDS:
            message = f"is given id {event}, but ids run from 0 to {EVENT_IDS - 1}"
            self.report(finding("flag", ExecutionPoint.of(op, batch), message))
        elif source == _ALL or destination == _ALL:
            message = "names PIPE_ALL, but a flag joins two single pipes"
            help = "`pto.barrier <PIPE_ALL>` orders all the pipes"
            self.report(finding("flag", ExecutionPoint.of(op, batch), message, help=help))
        elif source == destination == _S:
            self._refuse_barrier_on_s(op, batch)
        elif op.SETS:
            if key in self._raised:
                self._report_second_set(op, key, batch)
            self._raised[key] = self._drained(source), op, batch.loop
        else:
            flag = flag_text(*op.pipes, event)
            message = f"stalls {op.pipes[1]} for ever: flag {flag} is not up"
            help = f"every path must run `pto.set_flag{flag}` once before each wait"
            self.report(finding("deadlock", ExecutionPoint.of(op, batch), message, help=help))

    def _report_second_set(self, op: FlagOp, key: tuple[int, int, int], batch: Batch) -> None:
        flag, (_, first, loop) = flag_text(*op.pipes, key[2]), self._raised[key]
        self.report(
            finding(
                "flag",
                ExecutionPoint.of(op, batch),
                f"sets flag {flag} twice, which may hang the core",
                [(ExecutionPoint(first, loop), "set it first, and no wait has lowered it")],
                f"put `pto.wait_flag{flag}` between the two, or give one another id",
            )
        )

    def barrier(self, op: AnyBarrierOp, batch: Batch) -> None:
        pipe = self._positions[id(op)]
        if pipe == _ALL:
            self.known = [[self.now] * len(PIPES) for _ in PIPES]
        elif pipe == _S:
            self._refuse_barrier_on_s(op, batch)
        else:
            self.known[pipe][pipe] = self.now

    def _refuse_barrier_on_s(self, op: FlagOp | AnyBarrierOp, batch: Batch) -> None:
        message = "makes PIPE_S wait for itself, which is a hardware error"
        help = "remove it: scalar ops already run in order"
        self.report(finding("flag", ExecutionPoint.of(op, batch), message, help=help))

    def lock(self, op: BufferLockOp, buffer: int, batch: Batch) -> None:
        pipe, at = POSITION[op.pipe], ExecutionPoint.of(op, batch)
        holder = self._held.pop((pipe, buffer), None)
        released = self._released.get(buffer, [0] * len(PIPES))
        deferred = op.mode.value.data == 1
        if not 0 <= buffer < BUFFER_IDS:
            message = f"is given id {buffer}, but ids run from 0 to {BUFFER_IDS - 1}"
            self.report(finding("flag", at, message))
        elif op.ACQUIRES:
            if holder is not None:
                message = f"stalls {op.pipe} for ever: it already holds buffer id {buffer}"
                first = holder, "took it, and nothing has released it"
                self.report(finding("deadlock", at, message, [first]))
            self._held[pipe, buffer] = at
            if not deferred:
                self.known[pipe] = _later(self.known[pipe], released)
        else:
            if holder is None:
                message = f"releases buffer id {buffer}, which {op.pipe} does not hold"
                self.report(finding("flag", at, message))
            others = [user for user, held in self._held if held == buffer] if deferred else []
            for user in (pipe, *others):
                released = _later(released, self._drained(user))
            self._released[buffer] = released

    def finish(self, batch: Batch) -> None:
        for (_, _, event), (_, op, loop) in self._raised.items():
            flag = flag_text(*op.pipes, event)
            message = f"raises flag {flag}, which is still up when the kernel returns"
            help = f"add `pto.wait_flag{flag}` before the return, or the next kernel finds it up"
            at = ExecutionPoint(op, loop, int(batch.blocks[0]))
            self.report(finding("leak", at, message, help=help))
        for (pipe, buffer), at in self._held.items():
            message = f"takes buffer id {buffer}, which {_BY_POSITION[pipe]} never releases"
            self.report(finding("leak", at, message, help="add `pto.rls_buf` before the return"))
