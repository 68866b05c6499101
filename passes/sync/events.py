"""Shares out one pipe pair's event ids among its edges.

When ids run short, edges give way in steps that only add order: they share an id, two merge into
one, and at the last an edge becomes a set and a wait side by side, which holds an id for no time.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from ptoc.passes.analysis.access_tree import Scope
from ptoc.passes.sync.edges import Distance, Edge


class AssignedEdge(NamedTuple):
    edge: Edge
    event: int
    """The first of `edge.event_count` consecutive ids."""

    @property
    def events(self) -> range:
        return range(self.event, self.event + self.edge.event_count)


def assign_events(edges: list[Edge], ids: list[int]) -> list[AssignedEdge]:
    """`edges` has those of inner scopes first. `ids`, of which there is one at least, ascend."""
    momentary, *lasting = ids
    forward = [edge for edge in edges if edge.distance == 0 and edge.source is not None]
    # Edges within a run take turns, so two ids go a long way for them.
    pool = _longest_run(lasting[min(len(forward), 2) :])
    flags = _assign_carried([edge for edge in edges if edge.distance != 0], pool[::-1])
    primed = {event for flag in flags for event in flag.events}
    flags += _assign_forward(forward, [id for id in lasting if id not in primed])
    immediate = {edge.sink: edge for edge in edges if edge.source is None}
    return flags + [AssignedEdge(edge, momentary) for edge in immediate.values()]


def _longest_run(ids: list[int]) -> list[int]:
    runs = defaultdict[int, list[int]](list)
    for position, id in enumerate(ids):
        runs[id - position].append(id)
    return max(runs.values(), key=len, default=list[int]())


def _start(edge: Edge) -> int:
    assert edge.source is not None
    return edge.source.start


def _assign_carried(edges: list[Edge], pool: list[int]) -> list[AssignedEdge]:
    """The flag of an edge between runs is up from end to end of the kernel, but for its own span.

    Edges in scopes that do not nest can therefore share one.
    """
    by_scope = defaultdict[Scope, list[Edge]](list)
    for edge in edges:
        by_scope[edge.sink.scope].append(edge)
    shares = sum(edge.event_count for edge in edges) > len(pool)
    flags, used, inside = list[AssignedEdge](), 0, defaultdict[Scope, int](int)
    for scope, own in by_scope.items():
        used = inside[scope] if shares else used
        for edge in _shrunk(own, len(pool) - used):
            used += edge.event_count
            flags.append(AssignedEdge(edge, pool[used - 1]))
        for node in scope.ancestors():
            inside[node.scope] = max(inside[node.scope], used)
    return flags


def _shrunk(edges: list[Edge], budget: int) -> list[Edge]:
    """What is left of a scope's edges between runs, once they fit in so many ids."""
    while (excess := sum(edge.event_count for edge in edges) - budget) > 0:
        if pairs := _mergeable(edges):
            kept, dropped = set[Edge](), set[Edge]()
            for first, second in pairs:
                if excess > 0 and not any(e in kept or e in dropped for e in (first, second)):
                    _merge(first, second)
                    kept.add(first)
                    dropped.add(second)
                    excess -= first.event_count
            edges = [edge for edge in edges if edge not in dropped]
        elif (widest := max(edges, key=lambda edge: edge.event_count)).event_count > 1:
            widest.distance = 1
        else:
            widest.source, widest.distance = None, 0
            edges.remove(widest)
    return edges


def _mergeable(edges: list[Edge]) -> list[tuple[Edge, Edge]]:
    """Neighbouring edges of one distance, the closest first."""
    alike = defaultdict[Distance, list[Edge]](list)
    for edge in sorted(edges, key=lambda edge: edge.sink.start):
        alike[edge.distance].append(edge)

    def gap(pair: tuple[Edge, Edge]) -> int:
        first, second = pair
        return second.sink.start - first.sink.start + abs(_start(second) - _start(first))

    return sorted((pair for group in alike.values() for pair in pairwise(group)), key=gap)


def _merge(kept: Edge, dropped: Edge) -> None:
    """Makes `kept`, whose wait is the earlier, stand for both."""
    kept.source = max(kept, dropped, key=_start).source


def _assign_forward(edges: list[Edge], ids: list[int]) -> Iterator[AssignedEdge]:
    holders = dict[int, Edge]()
    order = ids.copy()  # The least recently used first, to keep a flag's uses far apart.
    for edge in sorted(edges, key=lambda edge: edge.source.end if edge.source else 0):
        assert edge.source is not None
        up = {id: other for id, other in holders.items() if other.sink.start > edge.source.end}
        alike = [other for other in up.values() if other.sink.scope is edge.sink.scope]
        earlier = [other for other in alike if other.sink.start <= edge.sink.start]
        if free := [id for id in order if id not in up]:
            holders[free[0]] = edge
            order.append(order.pop(order.index(free[0])))
            yield AssignedEdge(edge, free[0])
        elif earlier:
            _merge(max(earlier, key=lambda other: other.sink.start), edge)
        else:
            edge.source = None
