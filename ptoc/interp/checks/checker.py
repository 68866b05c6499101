"""The monitor that checks one group of cores."""

from collections import defaultdict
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

_NEVER = cast(_Event, (0, None, None))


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
        self._originals = dict[Step, Plan]()
        self._plans = dict[Step, Plan]()
        """Of the steps that need only be checked for races on chip."""
        self._current = dict[Area, Access]()
        """The last access to each area."""
        self._latest = defaultdict[Area, _Event](lambda: _NEVER)
        """When that was."""
        self._older = defaultdict[Area, dict[Access, _Event]](dict)
        """The last time of each other access, oldest first."""

    def split(self, cores: Array) -> Self:
        twin = self.copy()
        twin._plans, twin._originals = {}, {}
        twin._unwritten = self._unwritten and self._unwritten.copy()
        twin._current, twin._latest = self._current.copy(), self._latest.copy()
        twin._older = defaultdict(dict, {area: old.copy() for area, old in self._older.items()})
        return twin

    def step(self, step: Step, group: Group) -> None:
        plan = self._plans.get(step) or self._meet(step, group)
        known, latest = self.known[plan.pipe], self._latest
        for area, access in plan.placed:
            for rival in area.rivals:
                if latest[rival][0] > known[rival.pipe]:
                    self._compare(plan, access, rival, group)
        self.now += 1
        event = self.now, plan, group.loop
        for area, access in plan.placed:
            if self._current.get(area) is not access:
                self._displace(area, access)
            latest[area] = event

    def _displace(self, area: Area, access: Access) -> None:
        older = self._older[area]
        older.pop(access, None)
        if area in self._current:
            older[self._current[area]] = self._latest[area]
        self._current[area] = access

    def _meet(self, step: Step, group: Group) -> Plan:
        """The checks that a step skips when it recurs, unless it touches GM or spoils values."""
        if len(self._plans) >= _CACHED_STEPS:
            self._plans.clear()
            self._originals.clear()
        original = step.original or step
        if (plan := self._originals.get(original)) is None:
            plan = self._atlas.plan(step)
            if original.may_recur:
                self._originals[original] = plan
            if plan.overlap:
                self.report(plan.overlap.finding(Moment.of(step.op, group)))
            if self._unwritten and self._unwritten.follow(plan, group):
                self._plans.clear()
                self._originals.clear()
        on_chip = True
        for touch in step.touches:
            if isinstance(touch.memory, Buffer):
                self._traffic.record(step, touch, group, self.now + 1, self.known[plan.pipe])
                on_chip = False
        if on_chip and original in self._originals:
            self._plans[step] = plan
        return plan

    def _compare(self, plan: Plan, access: Access, rival: Area, group: Group) -> None:
        """Looks for a race with the accesses to an area that may not have finished."""
        finished = self.known[plan.pipe][rival.pipe]
        last = self._current[rival], self._latest[rival]
        for other, (time, earlier, loop) in chain([last], reversed(self._older[rival].items())):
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
