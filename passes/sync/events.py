"""Shares out one pipe pair's event ids among its edges.

When ids run short, edges give way in steps that only add order: two are merged into one, and at
the last an edge becomes a set and a wait side by side, which holds an id for no time at all.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from ptoc.dialects.ops.sections import SectionOp
from ptoc.passes.analysis.outline import Item, Scope
from ptoc.passes.sync.edges import Age, Edge


@dataclass(eq=False)
class Flag:
    edge: Edge
    event: int
    """The first of `edge.lanes` consecutive ids."""
    around: Item | Scope | None = None
    """For an edge between runs: what it is primed before and drained after."""


def assign_events(edges: list[Edge], ids: list[int]) -> list[Flag]:
    """`ids` are those that the pair may use, in order. There is at least one."""
    momentary, *lasting = ids
    flags = list[Flag]()
    taken = defaultdict[Item | Scope, set[int]](set)
    lanes = _longest_run(lasting)
    # Edges within a run take turns, so two ids go a long way for them.
    budget = len(lanes) - min(2, sum(edge.age == 0 and edge.source is not None for edge in edges))
    for around, carried in _carried_groups(edges, budget):
        _shrink(carried, budget)
        free = len(lanes)
        for edge in carried:
            free -= edge.lanes
            flags.append(Flag(edge, lanes[free], around))
        taken[around].update(lanes[free:])
    forward = [edge for edge in edges if edge.age == 0 and edge.source is not None]
    flags += _assign_forward(forward, lasting, taken)
    immediate = {edge.sink: edge for edge in edges if edge.source is None}
    return flags + [Flag(edge, momentary) for edge in immediate.values()]


def _longest_run(ids: list[int]) -> list[int]:
    runs = defaultdict[int, list[int]](list)
    for position, id in enumerate(ids):
        runs[id - position].append(id)
    return max(runs.values(), key=len, default=list[int]())


def _carried_groups(edges: list[Edge], budget: int) -> Iterator[tuple[Item | Scope, list[Edge]]]:
    """Priming at the top of the kernel costs no stall; priming at each loop frees ids between."""
    by_loop = defaultdict[Item, list[Edge]](list)
    for edge in edges:
        if edge.age != 0:
            by_loop[[item for item in edge.sink.scope.ancestors() if item.loop][-1]].append(edge)
    by_kernel = defaultdict[Scope, list[Edge]](list)
    for loop, carried in by_loop.items():
        by_kernel[_kernel_scope(loop.scope)] += carried
    nested = any(scope.parent is None for scope in by_kernel) and len(by_kernel) > 1
    if not nested and all(sum(e.lanes for e in group) <= budget for group in by_kernel.values()):
        yield from by_kernel.items()
    else:
        yield from by_loop.items()


def _kernel_scope(scope: Scope) -> Scope:
    """The body of the function, or of the section that gives the scope a core of its own."""
    outer = [scope, *(item.scope for item in scope.ancestors())]
    sections = [s for s in outer if s.parent and isinstance(s.parent.op, SectionOp)]
    return (sections or outer)[-1]


def _shrink(carried: list[Edge], budget: int) -> None:
    """Removes edges from the list, or ages from edges, until they fit in `budget` ids."""
    excess = sum(edge.lanes for edge in carried) - max(budget, 0)
    while excess > 0:
        if pairs := _mergeable(carried):
            used = set[Edge]()
            for kept, dropped in pairs:
                if excess > 0 and not used & {kept, dropped}:
                    used |= {kept, dropped}
                    _merge(kept, dropped)
                    excess -= kept.lanes
            carried[:] = [edge for edge in carried if edge.age != _MERGED]
            continue
        # The least deeply nested edge runs least often, so it is the one to give way.
        edge = min(carried, key=lambda e: (sum(1 for _ in e.sink.scope.ancestors()), -e.lanes))
        excess -= max(edge.lanes - 1, 1)
        if edge.lanes > 1:
            edge.age = 1
        else:
            edge.source, edge.age = None, 0
            carried.remove(edge)


_MERGED = -1


def _mergeable(carried: list[Edge]) -> list[tuple[Edge, Edge]]:
    """Neighbouring edges of one age in one scope, the closest first."""
    alike = defaultdict[tuple[Scope, Age], list[Edge]](list)
    for edge in sorted(carried, key=lambda edge: edge.sink.start):
        alike[edge.sink.scope, edge.age].append(edge)
    pairs = [pair for group in alike.values() for pair in pairwise(group)]
    return sorted(
        pairs, key=lambda p: p[1].sink.start - p[0].sink.start + abs(_start(p[1]) - _start(p[0]))
    )


def _start(edge: Edge) -> int:
    assert edge.source is not None
    return edge.source.start


def _merge(kept: Edge, dropped: Edge) -> None:
    """Makes `kept`, whose wait is the earlier, stand for both."""
    kept.source = max(kept, dropped, key=_start).source
    dropped.age = _MERGED


def _assign_forward(
    edges: list[Edge], ids: list[int], taken: dict[Item | Scope, set[int]]
) -> Iterator[Flag]:
    holders = dict[int, Edge]()
    order = ids.copy()  # The least recently used first, to keep a flag's uses far apart.
    for edge in sorted(edges, key=_start):
        assert edge.source is not None
        start, end = edge.source.end, edge.sink.start
        blocked = {
            id for around, held in taken.items() if _meets(around, start, end) for id in held
        }
        still_open = {id: other for id, other in holders.items() if other.sink.start > start}
        free = [id for id in order if id not in blocked and id not in still_open]
        alike = [other for other in still_open.values() if other.sink.scope is edge.sink.scope]
        earlier = [other for other in alike if other.sink.start <= end]
        if free:
            holders[free[0]] = edge
            order.append(order.pop(order.index(free[0])))
            yield Flag(edge, free[0])
        elif earlier:
            _merge(max(earlier, key=lambda other: other.sink.start), edge)
        else:
            edge.source = None


def _meets(around: Item | Scope, start: int, end: int) -> bool:
    item = around.parent if isinstance(around, Scope) else around
    return item is None or (item.start < end and start < item.end)
