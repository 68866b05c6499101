"""The monitor that checks one group of cores."""

from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self, cast

from ptoc.interp.checks import reports
from ptoc.interp.checks.accesses import Access, Area, Atlas, Plan
from ptoc.interp.checks.clocks import Clocks
from ptoc.interp.checks.footprints import shared_bytes
from ptoc.interp.checks.global_memory import Traffic
from ptoc.interp.checks.reports import Moment, Party, Report
from ptoc.interp.checks.unwritten import Unwritten
from ptoc.interp.group import Group, Loop
from ptoc.interp.steps import Step
from ptoc.interp.values import Array, Buffer
from ptoc.target import PIPES

_CACHED_STEPS = 1 << 15

_Event = tuple[int, Plan, Loop]
"""When a plan was carried out."""


@dataclass(eq=False, slots=True)
class _History:
    """What one group has done to an area."""

    pipe: int
    access: Access
    """The last."""
    event: _Event = cast(_Event, (0, None, None))  # noqa: RUF009
    older: dict[Access, _Event] = field(default_factory=dict[Access, _Event])
    """The last time of each other access, oldest first."""
    rivals: list["_History"] = field(default_factory=list["_History"])


_Route = tuple[Plan, list[tuple[_History, Access]], list[int]]
"""A plan, the history of each area that it touches, and which of its step's touches are in GM."""


class Checker(Clocks):
    """The cores of a group touch the same on-chip bytes, so one check serves them all."""

    def __init__(
        self,
        atlas: Atlas,
        traffic: Traffic,
        unwritten: Unwritten | None = None,
        report: Report = reports.stop,
    ) -> None:
        super().__init__(atlas.positions, report)
        self._atlas = atlas
        self._traffic = traffic
        self._unwritten = unwritten
        self._histories = dict[Area, _History]()
        self._routes = dict[Step, _Route]()

    def split(self, cores: Array) -> Self:
        twin = self.copy()
        twin._routes, twin._histories = {}, {}
        twin._unwritten = self._unwritten and self._unwritten.copy()
        for area, history in self._histories.items():
            twin._enter(area, replace(history, older=history.older.copy(), rivals=[]))
        return twin

    def step(self, step: Step, group: Group) -> None:
        plan, stops, in_gm = self._routes.get(step) or self._meet(step, group)
        known = self.known[plan.pipe]
        self.now = now = self.now + 1
        if in_gm:
            for position in in_gm:
                self._traffic.record(step, step.touches[position], group, now, known)
        for history, access in stops:
            for rival in history.rivals:
                if rival.event[0] > known[rival.pipe]:
                    self._compare(plan, access, rival, group)
        event = now, plan, group.loop
        for history, access in stops:
            if history.access is not access:
                history.older.pop(access, None)
                history.older[history.access], history.access = history.event, access
            history.event = event

    def _enter(self, area: Area, history: _History) -> _History:
        self._histories[area] = history
        for rival in filter(None, map(self._histories.get, area.rivals)):
            history.rivals.append(rival)
            if rival is not history:
                rival.rivals.append(history)
        return history

    def _history(self, access: Access) -> _History:
        area = access.area
        return self._histories.get(area) or self._enter(area, _History(area.pipe, access))

    def _meet(self, step: Step, group: Group) -> _Route:
        """The checks that a step skips when it recurs, unless values have been spoilt since."""
        plan = self._atlas.plan(step)
        stops = [(self._history(access), access) for access in plan.accesses]
        in_gm = [i for i, touch in enumerate(step.touches) if isinstance(touch.memory, Buffer)]
        if plan.overlap:
            self.report(plan.overlap.finding(Moment.of(step.op, group)))
        spoils = self._unwritten and self._unwritten.follow(plan, group)
        if spoils or len(self._routes) >= _CACHED_STEPS:
            self._routes.clear()
        elif step.may_recur:
            self._routes[step] = plan, stops, in_gm
        return plan, stops, in_gm

    def _compare(self, plan: Plan, access: Access, rival: _History, group: Group) -> None:
        """Looks for a race with the accesses to an area that may not have finished."""
        finished = self.known[plan.pipe][rival.pipe]
        last = rival.access, rival.event
        for other, (time, earlier, loop) in chain([last], reversed(rival.older.items())):
            if time <= finished:
                return
            if other.feeds and other.feeds == access.follows and rival.pipe == plan.pipe:
                continue
            if shared := shared_bytes(other.footprint, access.footprint):
                then = Moment(earlier.op, loop)
                now = Moment.of(plan.op, group)
                self.report(
                    reports.race(
                        Party(then, PIPES[earlier.pipe], earlier.accesses[other]),
                        Party(now, PIPES[plan.pipe], plan.accesses[access]),
                        shared,
                    )
                )
                return
