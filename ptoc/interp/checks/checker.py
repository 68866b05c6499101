"""The monitor that checks one group of cores."""

from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self, cast

from ptoc.interp.checks import reports
from ptoc.interp.checks.access_index import AccessIndex, AliasClass, LocalAccess, LocalAccesses
from ptoc.interp.checks.byte_sets import shared_bytes
from ptoc.interp.checks.global_memory import AccessLog
from ptoc.interp.checks.reports import ExecutionPoint, RacingAccess, Report
from ptoc.interp.checks.unwritten import Unwritten
from ptoc.interp.checks.vector_clocks import VectorClocks
from ptoc.interp.machine.batch import Batch, LoopFrame
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.values import Array, HostArray
from ptoc.target import PIPES

_CACHED_STEPS = 1 << 15

_Event = tuple[int, LocalAccesses, LoopFrame]
"""When a plan was carried out."""


@dataclass(eq=False, slots=True)
class _LastAccesses:
    """What one group has done to an area."""

    pipe: int
    access: LocalAccess
    """The last."""
    event: _Event = cast(_Event, (0, None, None))  # noqa: RUF009
    older: dict[LocalAccess, _Event] = field(default_factory=dict[LocalAccess, _Event])
    """The last time of each other access, oldest first."""
    conflicts: list["_LastAccesses"] = field(default_factory=list["_LastAccesses"])


_Route = tuple[LocalAccesses, list[tuple[_LastAccesses, LocalAccess]], list[int]]
"""A plan, the history of each area that it touches, and which of its step's touches are in GM."""


class Checker(VectorClocks):
    """The cores of a group touch the same on-chip bytes, so one check serves them all."""

    def __init__(
        self,
        index: AccessIndex,
        access_log: AccessLog,
        unwritten: Unwritten | None = None,
        report: Report = reports.stop,
    ) -> None:
        super().__init__(index.positions, report)
        self._index = index
        self._access_log = access_log
        self._unwritten = unwritten
        self._histories = dict[AliasClass, _LastAccesses]()
        self._routes = dict[BoundOp, _Route]()

    def split(self, cores: Array) -> Self:
        twin = self.copy()
        twin._routes, twin._histories = {}, {}
        twin._unwritten = self._unwritten and self._unwritten.copy()
        for alias_class, history in self._histories.items():
            twin._enter(alias_class, replace(history, older=history.older.copy(), conflicts=[]))
        return twin

    def step(self, step: BoundOp, batch: Batch) -> None:
        plan, stops, in_gm = self._routes.get(step) or self._meet(step, batch)
        known = self.known[plan.pipe]
        self.now = now = self.now + 1
        if in_gm:
            for position in in_gm:
                self._access_log.record(step, step.accesses[position], batch, now, known)
        for history, access in stops:
            for conflict in history.conflicts:
                if conflict.event[0] > known[conflict.pipe]:
                    self._compare(plan, access, conflict, batch)
        event = now, plan, batch.loop
        for history, access in stops:
            if history.access is not access:
                history.older.pop(access, None)
                history.older[history.access], history.access = history.event, access
            history.event = event

    def _enter(self, alias_class: AliasClass, history: _LastAccesses) -> _LastAccesses:
        self._histories[alias_class] = history
        for conflict in filter(None, map(self._histories.get, alias_class.conflicts)):
            history.conflicts.append(conflict)
            if conflict is not history:
                conflict.conflicts.append(history)
        return history

    def _history(self, access: LocalAccess) -> _LastAccesses:
        alias_class = access.alias_class
        return self._histories.get(alias_class) or self._enter(
            alias_class, _LastAccesses(alias_class.pipe, access)
        )

    def _meet(self, step: BoundOp, batch: Batch) -> _Route:
        """The checks that a step skips when it recurs, unless values have been spoilt since."""
        plan = self._index.plan(step)
        stops = [(self._history(access), access) for access in plan.accesses]
        in_gm = [i for i, touch in enumerate(step.accesses) if isinstance(touch.memory, HostArray)]
        if plan.overlap:
            self.report(plan.overlap.finding(ExecutionPoint.of(step.op, batch)))
        spoils = self._unwritten and self._unwritten.follow(plan, batch)
        if spoils or len(self._routes) >= _CACHED_STEPS:
            self._routes.clear()
        elif step.may_recur:
            self._routes[step] = plan, stops, in_gm
        return plan, stops, in_gm

    def _compare(
        self, plan: LocalAccesses, access: LocalAccess, conflict: _LastAccesses, batch: Batch
    ) -> None:
        """Looks for a race with the accesses to an area that may not have finished."""
        finished = self.known[plan.pipe][conflict.pipe]
        last = conflict.access, conflict.event
        for other, (time, earlier, loop) in chain([last], reversed(conflict.older.items())):
            if time <= finished:
                return
            if other.feeds and other.feeds == access.follows and conflict.pipe == plan.pipe:
                continue
            if shared := shared_bytes(other.footprint, access.footprint):
                then = ExecutionPoint(earlier.op, loop)
                now = ExecutionPoint.of(plan.op, batch)
                self.report(
                    reports.race(
                        RacingAccess(then, PIPES[earlier.pipe], earlier.accesses[other]),
                        RacingAccess(now, PIPES[plan.pipe], plan.accesses[access]),
                        shared,
                    )
                )
                return
