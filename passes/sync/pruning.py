"""Drops the edges that others imply, by replaying a scope with a vector clock for each pipe."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from ptoc.dialects.pto.ops.sync import AnyBarrierOp, FlagOp
from ptoc.passes.analysis.footprints import Slot
from ptoc.passes.analysis.outline import Item, Scope
from ptoc.passes.sync.edges import Age, Edge
from ptoc.target import PIPES, Pipe


class _Summary(NamedTuple):
    """What the edges inside an item do for the scope around it."""

    follows: dict[Pipe, set[Pipe]]
    """For each pipe that it uses: the pipes whose earlier work is over before that one starts."""
    unseen: set[tuple[Pipe, Pipe]]
    """Pairs whose first pipe has work inside that the second may overtake afterwards."""


class Pruner:
    """Must be shown inner scopes before outer ones."""

    def __init__(self) -> None:
        self._summaries = dict[Item, _Summary]()

    def drop_implied(self, scope: Scope, needed: list[Edge]) -> list[Edge]:
        """Flags go before barriers, and younger edges before older, as they can stand in."""
        if not scope.items:
            return []
        kept = [edge for edge in needed if edge.source is None]
        written = list(_written_by_author(scope))
        for barriers in (False, True):
            by_age = defaultdict[Age, list[Edge]](list)
            for edge in needed:
                if edge.source is not None and edge.is_barrier == barriers:
                    by_age[edge.age].append(edge)
            stops = {(edge.sink, edge.pipes[1]) for edge in kept}
            for age in sorted(by_age, key=lambda age: 1.5 if isinstance(age, Slot) else age):
                usable = [edge for edge in (*written, *kept) if _holds_within(edge.age, age)]
                kept += _Replay(scope, usable, self._summaries).add(by_age[age], _runs(age), stops)
            kept = kept if barriers else _coalesced(scope, kept)
        if scope.parent is not None:
            self._summarise(scope, scope.parent, [e for e in (*written, *kept) if e.age == 0])
        return kept

    def _summarise(self, scope: Scope, parent: Item, edges: list[Edge]) -> None:
        follows, unseen = self._summaries.setdefault(parent, _Summary({}, set()))
        for pipe, earlier in _Replay(scope, edges, self._summaries).follows():
            follows[pipe] = follows.get(pipe, earlier) & earlier
        replay = _Replay(scope, edges, self._summaries)
        replay.add([], 0)
        unseen.update(replay.unseen())


def _coalesced(scope: Scope, edges: list[Edge]) -> list[Edge]:
    """Makes one edge of two that guard a slot from op to op. The other slot hides what it costs."""
    slotted = [edge for edge in edges if isinstance(edge.age, Slot)]
    following = dict[Item | None, Item]()
    for pipe in {pipe for edge in slotted for pipe in edge.pipes}:
        following |= pairwise(item for item in scope.items if item.pipe is pipe)
    by_ends: dict[object, Edge] = {(e.source, e.sink, e.age): e for e in slotted}
    dropped = set[Edge]()
    for edge in slotted:
        ends = following.get(edge.source), following.get(edge.sink), edge.age
        if edge not in dropped and (other := by_ends.get(ends)):
            edge.source = other.source
            dropped.add(other)
    return [edge for edge in edges if edge not in dropped]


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
    """A pipe's clock holds, for each pipe, the time up to which its work is known to be over."""

    def __init__(
        self, scope: Scope, edges: Iterable[Edge], summaries: Mapping[Item, _Summary]
    ) -> None:
        self._items = scope.items
        self._period = scope.items[-1].end - scope.items[0].start + 1
        self._edges = _by_sink(edges)
        self._summaries = summaries
        self._never = scope.items[0].start - 2
        self._clocks = {pipe: [dict.fromkeys(PIPES, self._never)] for pipe in PIPES}
        self._changed_at = {pipe: [self._never] for pipe in PIPES}
        self._last_work = dict[Pipe, int]()

    def add(
        self, needed: list[Edge], runs_before: int, stops: Container[tuple[Item, Pipe]] = ()
    ) -> list[Edge]:
        """Those of the needed edges that are not implied in the last of some runs of the scope.

        `stops` are where a pipe waits for a flag in any case, so that a barrier there is free.
        """
        wanted, added, last_stop = _by_sink(needed), list[Edge](), dict[Pipe, Item]()
        for run in range(runs_before + 1):
            for item in self._items:
                self._wait(item, run)
                if run == runs_before:
                    last_stop |= {pipe: item for pipe in self._pipes(item) if (item, pipe) in stops}
                    for edge in self._ordered(wanted.get(item, []), run):
                        if not self._is_implied(edge, run):
                            added.append(self._placed(edge, last_stop, run))
                            self._apply(added[-1], run)
                self._work(item, run * self._period + item.start)
        return added

    def _placed(self, edge: Edge, last_stop: Mapping[Pipe, Item], run: int) -> Edge:
        if not edge.is_barrier:
            return edge
        early = Edge(edge.pipes, None, last_stop.get(edge.pipes[0], edge.sink))
        in_time = self._time(early, run) >= self._time(edge, run)
        return early if in_time else Edge(edge.pipes, None, edge.sink)

    def follows(self) -> Iterator[tuple[Pipe, set[Pipe]]]:
        """For each use of a pipe, the pipes whose work before the scope it comes after."""
        for item in self._items:
            self._wait(item, 0)
            for pipe in self._pipes(item):
                inside = self._follows(item, pipe)
                clocks = [self._clocks[other][-1] for other in (pipe, *inside)]
                yield pipe, inside | {p for c in clocks for p in PIPES if c[p] > self._never}

    def unseen(self) -> Iterator[tuple[Pipe, Pipe]]:
        for source, time in self._last_work.items():
            yield from ((source, sink) for sink in PIPES if self._clocks[sink][-1][source] < time)

    def _pipes(self, item: Item) -> Iterable[Pipe]:
        if summary := self._summaries.get(item):
            return summary.follows
        return [use.pipe for use in item.uses[:1]]

    def _follows(self, item: Item, pipe: Pipe) -> set[Pipe]:
        return self._summaries[item].follows[pipe] if item in self._summaries else set()

    def _ordered(self, edges: list[Edge], run: int) -> list[Edge]:
        """Edges that may imply others come first: into the pipes that lead, from late sources."""
        return sorted(
            edges,
            key=lambda e: (
                e.is_barrier,
                len(self._follows(e.sink, e.pipes[1])),
                -self._time(e, run),
            ),
        )

    def _is_implied(self, edge: Edge, run: int) -> bool:
        (source, sink), time = edge.pipes, self._time(edge, run)
        inside = self._follows(edge.sink, sink)
        return source in inside or any(self._clocks[p][-1][source] >= time for p in (sink, *inside))

    def _wait(self, item: Item, run: int) -> None:
        for edge in self._edges.get(item, ()):
            if _runs(edge.age) <= run:
                self._apply(edge, run)

    def _work(self, item: Item, time: int) -> None:
        summary = self._summaries.get(item)
        for source in self._pipes(item):
            # The item may not run, so it tells a pipe nothing of the work before it.
            before = self._last_work.get(source, self._never)
            for sink in PIPES if summary else ():
                clock = self._clocks[sink][-1]
                if summary and (source, sink) not in summary.unseen and clock[source] >= before:
                    self._advance(sink, clock | {source: time}, time)
            self._last_work[source] = time

    def _time(self, edge: Edge, run: int) -> int:
        if edge.source is None:
            return run * self._period + edge.sink.start - 1
        return (run - _runs(edge.age)) * self._period + edge.source.start

    def _apply(self, edge: Edge, run: int) -> None:
        (source, sink), time = edge.pipes, self._time(edge, run)
        known = self._clocks[source][bisect_right(self._changed_at[source], time) - 1]
        clock = {pipe: max(own, known[pipe]) for pipe, own in self._clocks[sink][-1].items()}
        clock[source] = max(clock[source], time)
        self._advance(sink, clock, run * self._period + edge.sink.start)

    def _advance(self, pipe: Pipe, clock: dict[Pipe, int], time: int) -> None:
        self._clocks[pipe].append(clock)
        self._changed_at[pipe].append(max(time, self._changed_at[pipe][-1]))


def _by_sink(edges: Iterable[Edge]) -> dict[Item, list[Edge]]:
    grouped = defaultdict[Item, list[Edge]](list)
    for edge in edges:
        grouped[edge.sink].append(edge)
    return grouped
