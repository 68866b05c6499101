"""Drops the edges that others imply, by replaying a scope with a vector clock for each pipe."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from ptoc.passes.analysis.access_tree import Node, Scope
from ptoc.passes.analysis.footprints import Slot
from ptoc.passes.analysis.ordering import Token, handovers
from ptoc.passes.sync.edges import Distance, Edge
from ptoc.target import PIPES, Pipe


class _Summary(NamedTuple):
    """What the edges inside a node do for the scope around it."""

    follows: dict[Pipe, set[Pipe]]
    """For each pipe that it uses: the pipes whose earlier work is over before that one starts."""
    unseen: set[tuple[Pipe, Pipe]]
    """Pairs whose first pipe has work inside that the second may overtake afterwards."""


class Pruner:
    """Must be shown inner scopes before outer ones."""

    def __init__(self) -> None:
        self._summaries = dict[Node, _Summary]()

    def drop_implied(self, scope: Scope, needed: list[Edge]) -> list[Edge]:
        """Flags go before barriers, and shorter distances before longer, as they can stand in."""
        if not scope.nodes:
            return []
        kept = [edge for edge in needed if edge.source is None]
        written = list(_written_by_author(scope))
        for barriers in (False, True):
            by_distance = defaultdict[Distance, list[Edge]](list)
            for edge in needed:
                if edge.source is not None and edge.is_barrier == barriers:
                    by_distance[edge.distance].append(edge)
            stops = {(edge.sink, edge.pipes[1]) for edge in kept}
            for distance in sorted(
                by_distance, key=lambda distance: 1.5 if isinstance(distance, Slot) else distance
            ):
                usable = [
                    edge for edge in (*written, *kept) if _holds_within(edge.distance, distance)
                ]
                kept += _Replay(scope, usable, self._summaries).add(
                    by_distance[distance], _runs(distance), stops
                )
            kept = kept if barriers else _coalesced(scope, kept)
        if scope.parent is not None:
            self._summarise(scope, scope.parent, [e for e in (*written, *kept) if e.distance == 0])
        return kept

    def _summarise(self, scope: Scope, parent: Node, edges: list[Edge]) -> None:
        follows, unseen = self._summaries.setdefault(parent, _Summary({}, set()))
        for pipe, earlier in _Replay(scope, edges, self._summaries).follows():
            follows[pipe] = follows.get(pipe, earlier) & earlier
        replay = _Replay(scope, edges, self._summaries)
        replay.add([], 0)
        unseen.update(replay.unseen())


def _coalesced(scope: Scope, edges: list[Edge]) -> list[Edge]:
    """Makes one edge of two that guard a slot from op to op. The other slot hides what it costs."""
    slotted = [edge for edge in edges if isinstance(edge.distance, Slot)]
    following = dict[Node | None, Node]()
    for pipe in {pipe for edge in slotted for pipe in edge.pipes}:
        following |= pairwise(node for node in scope.nodes if node.pipe is pipe)
    by_ends: dict[object, Edge] = {(e.source, e.sink, e.distance): e for e in slotted}
    dropped = set[Edge]()
    for edge in slotted:
        ends = following.get(edge.source), following.get(edge.sink), edge.distance
        if edge not in dropped and (other := by_ends.get(ends)):
            edge.source = other.source
            dropped.add(other)
    return [edge for edge in edges if edge not in dropped]


def _runs(distance: Distance) -> int:
    return 1 if isinstance(distance, Slot) else distance


def _holds_within(distance: Distance, span: Distance) -> bool:
    """Whether edges of one distance surely link two runs of the scope that are `span` apart."""
    if isinstance(distance, Slot):
        return distance == span
    return distance <= _runs(span)


def _written_by_author(scope: Scope) -> Iterator[Edge]:
    signals = dict[Token, tuple[Pipe, Node, int]]()
    own = [(node, handover) for node in scope.nodes for handover in handovers(node.op)]
    for run in range(2 if scope.loop else 1):
        for node, handover in own:
            match handover:
                case Pipe() as source, Pipe() as sink if not run:
                    yield Edge((source, sink), None, node)
                case Pipe() as source, Token() as token:
                    signals[token] = source, node, run
                case Token() as token, Pipe() as sink if token in signals:
                    source, signal, earlier = signals[token]
                    yield Edge((source, sink), signal, node, run - earlier)
                case _:
                    pass


class _Replay:
    """A pipe's clock holds, for each pipe, the time up to which its work is known to be over."""

    def __init__(
        self, scope: Scope, edges: Iterable[Edge], summaries: Mapping[Node, _Summary]
    ) -> None:
        self._nodes = scope.nodes
        self._period = scope.nodes[-1].end - scope.nodes[0].start + 1
        self._edges = _by_sink(edges)
        self._summaries = summaries
        self._never = scope.nodes[0].start - 2
        self._clocks = {pipe: [dict.fromkeys(PIPES, self._never)] for pipe in PIPES}
        self._changed_at = {pipe: [self._never] for pipe in PIPES}
        self._last_work = dict[Pipe, int]()

    def add(
        self, needed: list[Edge], runs_before: int, stops: Container[tuple[Node, Pipe]] = ()
    ) -> list[Edge]:
        """Those of the needed edges that are not implied in the last of some runs of the scope.

        `stops` are where a pipe waits for a flag in any case, so that a barrier there is free.
        """
        wanted, added, last_stop = _by_sink(needed), list[Edge](), dict[Pipe, Node]()
        for run in range(runs_before + 1):
            for node in self._nodes:
                self._wait(node, run)
                if run == runs_before:
                    last_stop |= {pipe: node for pipe in self._pipes(node) if (node, pipe) in stops}
                    for edge in self._ordered(wanted.get(node, []), run):
                        if not self._is_implied(edge, run):
                            added.append(self._placed(edge, last_stop, run))
                            self._apply(added[-1], run)
                self._work(node, run * self._period + node.start)
        return added

    def _placed(self, edge: Edge, last_stop: Mapping[Pipe, Node], run: int) -> Edge:
        if not edge.is_barrier:
            return edge
        early = Edge(edge.pipes, None, last_stop.get(edge.pipes[0], edge.sink))
        in_time = self._time(early, run) >= self._time(edge, run)
        return early if in_time else Edge(edge.pipes, None, edge.sink)

    def follows(self) -> Iterator[tuple[Pipe, set[Pipe]]]:
        """For each use of a pipe, the pipes whose work before the scope it comes after."""
        for node in self._nodes:
            self._wait(node, 0)
            for pipe in self._pipes(node):
                inside = self._follows(node, pipe)
                clocks = [self._clocks[other][-1] for other in (pipe, *inside)]
                yield pipe, inside | {p for c in clocks for p in PIPES if c[p] > self._never}

    def unseen(self) -> Iterator[tuple[Pipe, Pipe]]:
        for source, time in self._last_work.items():
            yield from ((source, sink) for sink in PIPES if self._clocks[sink][-1][source] < time)

    def _pipes(self, node: Node) -> Iterable[Pipe]:
        if summary := self._summaries.get(node):
            return summary.follows
        return [access.pipe for access in node.accesses[:1]]

    def _follows(self, node: Node, pipe: Pipe) -> set[Pipe]:
        return self._summaries[node].follows[pipe] if node in self._summaries else set()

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

    def _wait(self, node: Node, run: int) -> None:
        for edge in self._edges.get(node, ()):
            if _runs(edge.distance) <= run:
                self._apply(edge, run)

    def _work(self, node: Node, time: int) -> None:
        summary = self._summaries.get(node)
        for source in self._pipes(node):
            # The node may not run, so it tells a pipe nothing of the work before it.
            before = self._last_work.get(source, self._never)
            for sink in PIPES if summary else ():
                clock = self._clocks[sink][-1]
                if summary and (source, sink) not in summary.unseen and clock[source] >= before:
                    self._advance(sink, clock | {source: time}, time)
            self._last_work[source] = time

    def _time(self, edge: Edge, run: int) -> int:
        if edge.source is None:
            return run * self._period + edge.sink.start - 1
        return (run - _runs(edge.distance)) * self._period + edge.source.start

    def _apply(self, edge: Edge, run: int) -> None:
        (source, sink), time = edge.pipes, self._time(edge, run)
        known = self._clocks[source][bisect_right(self._changed_at[source], time) - 1]
        clock = {pipe: max(own, known[pipe]) for pipe, own in self._clocks[sink][-1].items()}
        clock[source] = max(clock[source], time)
        self._advance(sink, clock, run * self._period + edge.sink.start)

    def _advance(self, pipe: Pipe, clock: dict[Pipe, int], time: int) -> None:
        self._clocks[pipe].append(clock)
        self._changed_at[pipe].append(max(time, self._changed_at[pipe][-1]))


def _by_sink(edges: Iterable[Edge]) -> dict[Node, list[Edge]]:
    grouped = defaultdict[Node, list[Edge]](list)
    for edge in edges:
        grouped[edge.sink].append(edge)
    return grouped
