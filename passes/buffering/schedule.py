"""A rough schedule of one iteration, to tell which tiles hold a loop back."""

from collections import Counter, defaultdict
from typing import NamedTuple

from xdsl.ir import SSAValue

from ptoc.dialects.pto.cost import static_cycles
from ptoc.dialects.pto.op import PipeOp
from ptoc.passes.analysis.estimate import GUESSED_TRIPS
from ptoc.passes.analysis.outline import Item, Scope
from ptoc.target import Pipe, Target

Load = Counter[Pipe]
"""Cycles of work for each pipe."""


class Schedule(NamedTuple):
    period: float
    """The busiest pipe's work, which no number of slots can hide."""
    held: dict[SSAValue, float]
    """For each root, the time from the start of its first use to the end of its last."""


class Scheduler:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._loads = dict[Item, Load]()

    def schedule(self, body: Scope) -> Schedule:
        """Starts each item as soon as its pipes are free and its tiles are ready."""
        free = defaultdict[Pipe, float](float)
        written, touched = defaultdict[SSAValue, float](float), defaultdict[SSAValue, float](float)
        first = dict[SSAValue, float]()
        for item in body.items:
            load, uses = self._load(item), [(u.writes, p.root) for u, p in item.tile_uses()]
            ready = ((touched if writes else written)[root] for writes, root in uses)
            start = max((*ready, *(free[pipe] for pipe in load)), default=0)
            end = start + max(load.values(), default=0)
            free.update(dict.fromkeys(load, end))
            for writes, root in uses:
                first.setdefault(root, start)
                touched[root] = max(touched[root], end)
                written[root] = end if writes else written[root]
        period = max(self._total(body).values(), default=0)
        return Schedule(max(period, 1), {root: touched[root] - first[root] for root in first})

    def _total(self, scope: Scope) -> Load:
        total = Load()
        for item in scope.items:
            total.update(self._load(item))
        return total

    def _load(self, item: Item) -> Load:
        if item not in self._loads:
            load = Load()
            if isinstance(item.op, PipeOp) and item.pipe:
                load[item.pipe] = round(static_cycles(item.op, self._target))
            for arm in item.arms:
                load |= self._total(arm)
            trips = (item.loop.static_trips or GUESSED_TRIPS) if item.loop else 1
            self._loads[item] = Load({pipe: cycles * trips for pipe, cycles in load.items()})
        return self._loads[item]
