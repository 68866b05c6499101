"""Gives out slots while they fit, first to the tiles that hold their loops back most."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ptoc.passes.analysis.access_tree import Node
from ptoc.passes.analysis.footprints import size_of, tile_type_of
from ptoc.passes.analysis.intervals import Interval
from ptoc.passes.buffering.candidates import Candidate, LoopPlan
from ptoc.passes.planning.problem import Buffer, Problem

Claim = tuple[Candidate, LoopPlan]


def share_out(plans: list[LoopPlan], problem: Problem, reserve: int) -> int:
    """Sets `slots` in the candidates of one space, leaving `reserve` bytes of it unused.

    Returns the most bytes that slots add in any one nest of loops.
    """
    nests = defaultdict[Node, list[Claim]](list)
    for plan in plans:
        outermost = [plan.node, *(node for node in plan.node.scope.ancestors() if node.loop)][-1]
        for candidate in plan.candidates:
            if tile_type_of(candidate.root).space is problem.space:
                candidate.slots = candidate.wanted
                nests[outermost].append((candidate, plan))
    for nest, buffers in _buffers_by_nest(list(nests), problem.buffers):
        if reserve:
            buffers.append(Buffer(None, reserve, [_span(nest)]))
        _trim(nests[nest], replace(problem, buffers=buffers))
    added = ([c.slots * size_of(c.root) for c, _ in nest if c.slots > 1] for nest in nests.values())
    return max(map(sum, added), default=0)


def _span(loop: Node) -> Interval:
    return 2 * loop.start, 2 * loop.end + 2


def _buffers_by_nest(
    nests: list[Node], buffers: list[Buffer]
) -> Iterator[tuple[Node, list[Buffer]]]:
    waiting = sorted(buffers, key=lambda buffer: -buffer.lifetime[0][0])
    started = list[Buffer]()
    for nest in sorted(nests, key=lambda nest: nest.start):
        top, bottom = _span(nest)
        while waiting and waiting[-1].lifetime[0][0] < bottom:
            started.append(waiting.pop())
        started = [buffer for buffer in started if buffer.lifetime[-1][1] > top]
        within = (replace(t, lifetime=_overlapping(t.lifetime, top, bottom)) for t in started)
        yield nest, [buffer for buffer in within if buffer.lifetime]


def _overlapping(lifetime: list[Interval], top: int, bottom: int) -> list[Interval]:
    first = bisect_right(lifetime, top, key=lambda span: span[1])
    return lifetime[first : bisect_left(lifetime, bottom, key=lambda span: span[0])]


def _trim(claims: list[Claim], problem: Problem) -> None:
    optional = [c for c, plan in claims if plan.forced is None and c.slots > 1]
    if not optional or _fits(claims, problem):
        return
    for candidate in optional:
        candidate.slots = 1
    if not _fits(claims, problem):
        return
    # With n slots, a tile lets an iteration start every `pressure / n` periods at best.
    steps = [(c.pressure / slots, slots, c) for c in optional for slots in range(1, c.wanted)]
    for _, slots, candidate in sorted(steps, key=lambda step: -step[0]):
        if candidate.slots == slots:
            candidate.slots += 1
            candidate.slots -= not _fits(claims, problem)


def _fits(claims: list[Claim], problem: Problem) -> bool:
    """Whether each candidate can have its slots to itself throughout its loop.

    A tile that had to share would stall the loop as surely as a missing slot.
    """
    lifetimes = {buffer: buffer.lifetime for buffer in problem.buffers}
    by_root = {buffer.root: buffer for buffer in problem.buffers}
    for candidate, plan in claims:
        if buffer := by_root.get(candidate.root):
            top, bottom = _span(plan.node)
            lifetimes[buffer] = [(s, e) for s, e in lifetimes[buffer] if s < top or e > bottom]
            lifetimes[Buffer(None, candidate.slots * buffer.size, [])] = [(top, bottom)]
    return replace(problem, buffers=list(lifetimes)).fit(lifetimes) is not None
