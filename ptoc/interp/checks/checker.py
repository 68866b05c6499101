"""The monitor that checks one cluster."""

from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self, cast

from xdsl.ir import Operation

from ptoc.interp.checks import reports
from ptoc.interp.checks.access_index import AccessIndex, AliasClass, LocalAccess, LocalAccesses
from ptoc.interp.checks.byte_sets import shared_bytes
from ptoc.interp.checks.definedness import Definedness
from ptoc.interp.checks.global_memory import AccessLog
from ptoc.interp.checks.reports import racing_access
from ptoc.interp.checks.suspects import Suspects
from ptoc.interp.checks.vector_clocks import VectorClocks
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.findings import ExecutionPoint, Finding, LoopFrame, Report, finding, stop
from ptoc.interp.machine.values import Array, HostArray, Pointer, TileDescriptor
from ptoc.interp.machine.wave import Meeting

_CACHED_OPS = 1 << 15

_Event = tuple[int, LocalAccesses, LoopFrame]
"""When an op made its accesses."""


@dataclass(eq=False, slots=True)
class _LastAccesses:
    """What one batch has done to an alias class."""

    thread: int
    access: LocalAccess
    """The last."""
    event: _Event = cast(_Event, (0, None, None))  # noqa: RUF009
    older: dict[LocalAccess, _Event] = field(default_factory=dict[LocalAccess, _Event])
    """The last time of each other access, oldest first."""
    conflicts: list["_LastAccesses"] = field(default_factory=list["_LastAccesses"])


@dataclass(eq=False, slots=True)
class _Prepared:
    """What need not be worked out again when a bound op recurs."""

    summary: LocalAccesses
    histories: list[tuple[_LastAccesses, LocalAccess]]
    in_gm: list[int]
    """The positions of its accesses to GM."""
    version: int = -1
    """That of the definedness, when it last ran."""


class Checker(VectorClocks):
    """The blocks of a cluster touch the same on-chip bytes, so one check serves them all."""

    def __init__(
        self,
        index: AccessIndex,
        log: AccessLog,
        suspects: Suspects | None = None,
        report: Report = stop,
    ) -> None:
        """With no `suspects`, what the memories hold is not followed."""
        super().__init__(index.program)
        self._index = index
        self._log = log
        self._suspects = suspects
        self._report = report
        self._definedness = Definedness()
        self._histories = dict[AliasClass, _LastAccesses]()
        self._prepared = dict[BoundOp, _Prepared]()

    def split(self) -> Self:
        twin = copy(self)
        twin.known = [clock.copy() for clock in self.known]
        twin._prepared, twin._histories, twin._definedness = {}, {}, self._definedness.copy()
        for alias_class, history in self._histories.items():
            twin._enter(alias_class, replace(history, older=history.older.copy(), conflicts=[]))
        return twin

    def report(self, finding: Finding) -> None:
        self._report(finding)

    def renew(self, tile: TileDescriptor, core: int) -> None:
        self._definedness.renew(tile, core)

    def flush(self, batch: Batch, pointer: Pointer | None) -> None:
        self.now += 1
        self._log.flush(batch, pointer, self.now)

    def poll(self, op: Operation, count: Pointer, batch: Batch) -> None:
        self._log.poll(op, count, batch)

    def finish_flushes(self, batch: Batch) -> None:
        self.now += 1
        self._log.finish_flushes(batch, self.now)

    def meet(self, op: Operation, thread: int, meeting: Meeting, block: int) -> None:
        self._log.meetings[meeting] = None
        super().meet(op, thread, meeting, block)

    def finish(self, blocks: Array) -> None:
        """Races in GM are found when the whole launch has ended."""

    def issue(self, bound: BoundOp, batch: Batch) -> None:
        prepared = self._prepared.get(bound) or self._prepare(bound, batch)
        summary, histories = prepared.summary, prepared.histories
        known = self.known[summary.thread]
        self.now = now = self.now + 1
        if prepared.version != self._definedness.version:
            self._follow(prepared, batch)
        for history, access in histories:
            for other in history.conflicts:
                if other.event[0] > known[other.thread]:
                    self._compare(summary, access, other, batch)
        event = now, summary, batch.loop
        for history, access in histories:
            if history.access is not access:
                history.older.pop(access, None)
                history.older[history.access], history.access = history.event, access
            history.event = event
        if prepared.in_gm:
            for position in prepared.in_gm:
                self._log.record(bound, position, batch, now, known)

    def _follow(self, prepared: _Prepared, batch: Batch) -> None:
        prepared.version, suspects = self._definedness.version, self._suspects
        if suspects is not None:
            op = prepared.summary.op
            looks = op not in suspects.found or op in suspects.poisoned
            for read in self._definedness.follow(op, prepared.summary.uses, looks):
                suspects.add(op, read, batch)

    def _enter(self, alias_class: AliasClass, history: _LastAccesses) -> _LastAccesses:
        self._histories[alias_class] = history
        for other in filter(None, map(self._histories.get, alias_class.conflicts)):
            history.conflicts.append(other)
            if other is not history:
                other.conflicts.append(history)
        return history

    def _history(self, access: LocalAccess) -> _LastAccesses:
        found = self._histories.get(alias_class := access.alias_class)
        return found or self._enter(alias_class, _LastAccesses(alias_class.thread, access))

    def _prepare(self, bound: BoundOp, batch: Batch) -> _Prepared:
        summary = self._index.summarise(bound)
        prepared = _Prepared(
            summary,
            [(self._history(access), access) for access in summary.by_local],
            [i for i, access in enumerate(bound.accesses) if isinstance(access.memory, HostArray)],
        )
        for message, help in bound.breaches:
            self.report(finding("device", ExecutionPoint.of(bound.op, batch), message, help=help))
        if summary.overlap:
            self.report(summary.overlap.finding(ExecutionPoint.of(bound.op, batch)))
        if len(self._prepared) >= _CACHED_OPS:
            self._prepared.clear()
        if bound.may_recur:
            self._prepared[bound] = prepared
        return prepared

    def _compare(
        self, later: LocalAccesses, access: LocalAccess, history: _LastAccesses, batch: Batch
    ) -> None:
        """Looks for a race with the accesses to an alias class that may not have finished."""
        finished = self.known[later.thread][history.thread]
        last = history.access, history.event
        for other, (time, earlier, loop) in chain([last], reversed(history.older.items())):
            if time <= finished:
                return
            if other.feeds and other.feeds == access.follows and history.thread == later.thread:
                continue
            if shared := shared_bytes(other.bytes, access.bytes):
                program, block = self._index.program, int(batch.blocks[0])
                first, second = (
                    racing_access(program, made.op, made.thread, when, block, made.by_local[local])
                    for made, when, local in ((earlier, loop, other), (later, batch.loop, access))
                )
                self.report(reports.race(first, second, shared, program))
                return
