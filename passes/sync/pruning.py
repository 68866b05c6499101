"""Drops the edges that others imply, by running a scope's items past a vector clock for each pipe."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ptoc.dialects.ops.sync import AnyBarrierOp, FlagOp
from ptoc.passes.analysis.footprints import Slot
from ptoc.passes.analysis.outline import Item, Scope
from ptoc.passes.sync.edges import Age, Edge
from ptoc.target import PIPES, Pipe

Clock = dict[Pipe, int]
"""For each pipe, the time up to which its work is known to have finished."""


def drop_implied(scope: Scope, needed: list[Edge]) -> list[Edge]:
    """Younger edges are settled first, since they can stand in for older ones."""
    by_age = defaultdict[Age, list[Edge]](list)
    kept = [edge for edge in needed if edge.source is None]
    for edge in needed:
        if edge.source is not None:
            by_age[edge.age].append(edge)
    written = list(_written_by_author(scope)) if by_age else []
    for age in sorted(by_age, key=lambda age: 1.5 if isinstance(age, Slot) else age):
        usable = [edge for edge in (*written, *kept) if _holds_within(edge.age, age)]
        kept += _Replay(scope, usable).add(by_age[age], _runs(age))
    return kept


def _runs(age: Age) -> int:
    return 1 if isinstance(age, Slot) else age


def _holds_within(age: Age, span: Age) -> bool:
    """Whether edges of one age surely link two runs of the scope that are `span` apart."""
    if isinstance(age, Slot):
        return age == span
    return age <= _runs(span)


def _written_by_author(scope: Scope) -> Iterator[Edge]:
    last_set = dict[tuple[tuple[Pipe, Pipe], int], tuple[Item, int]]()
    for run in range(2 if scope.loop else 1):
        for item in scope.items:
            op = item.op
            if isinstance(op, AnyBarrierOp) and not run:
                pipes = PIPES if op.pipe is Pipe.ALL else [op.pipe]
                yield from (Edge((a, b), None, item) for a in pipes for b in pipes)
            elif isinstance(op, FlagOp) and isinstance(op.event, int) and Pipe.ALL not in op.pipes:
                if op.SETS:
                    last_set[op.pipes, op.event] = item, run
                elif source := last_set.get((op.pipes, op.event)):
                    yield Edge(op.pipes, source[0], item, run - source[1])


class _Replay:
    def __init__(self, scope: Scope, edges: Iterable[Edge]) -> None:
        self._items = scope.items
        self._period = scope.items[-1].end - scope.items[0].start + 1
        self._edges = _by_sink(edges)
        never = scope.items[0].start - 2
        # Each pipe's clock, and the times at which it changed.
        self._clocks = {pipe: [dict.fromkeys(PIPES, never)] for pipe in PIPES}
        self._changes = {pipe: [never] for pipe in PIPES}

    def add(self, needed: list[Edge], runs_before: int) -> list[Edge]:
        """Those of the needed edges that are not implied in the last of some runs of the scope."""
        wanted, added = _by_sink(needed), list[Edge]()
        for run in range(runs_before + 1):
            for item in self._items:
                for edge in self._edges.get(item, ()):
                    if _runs(edge.age) <= run:
                        self._apply(edge, run)
                if run < runs_before or item not in wanted:
                    continue
                # The latest source goes first, as it may know of the others. Barriers come last.
                for edge in sorted(wanted[item], key=lambda e: (e.is_barrier, -self._time(e, run))):
                    source, sink = edge.pipes
                    if self._clocks[sink][-1][source] < self._time(edge, run):
                        added.append(Edge(edge.pipes, None, item) if edge.is_barrier else edge)
                        self._apply(added[-1], run)
        return added

    def _time(self, edge: Edge, run: int) -> int:
        if edge.source is None:
            return run * self._period + edge.sink.start - 1
        return (run - _runs(edge.age)) * self._period + edge.source.start

    def _apply(self, edge: Edge, run: int) -> None:
        (source, sink), time = edge.pipes, self._time(edge, run)
        known = self._clocks[source][bisect_right(self._changes[source], time) - 1]
        clock = {pipe: max(own, known[pipe]) for pipe, own in self._clocks[sink][-1].items()}
        clock[source] = max(clock[source], time)
        self._clocks[sink].append(clock)
        self._changes[sink].append(run * self._period + edge.sink.start)


def _by_sink(edges: Iterable[Edge]) -> dict[Item, list[Edge]]:
    grouped = defaultdict[Item, list[Edge]](list)
    for edge in edges:
        grouped[edge.sink].append(edge)
    return grouped
