"""Barriers that are needed only if two subviews overlap, as a test ahead of the loop can tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product, starmap

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, Region, SSAValue

from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.buffers import SubviewOp
from ptoc.dialects.pto.ops.sync import BarrierOp
from ptoc.dialects.pto.rules import constant_of
from ptoc.passes.analysis.access_tree import MemoryAccess, Node, Scope
from ptoc.passes.analysis.dependences import Sites
from ptoc.passes.builder import Builder, Constants
from ptoc.target import Pipe

_MAX_ACCESSES = 16
"""On either side of a barrier."""

_ViewPairs = list[tuple[SubviewOp, SubviewOp]]


def conditional_barriers(
    barriers: Sequence[tuple[Node, Pipe]], sites: Sites
) -> dict[Node, _ViewPairs]:
    """Those on V that order nothing but some pairs of subviews, between two others that stay."""
    by_scope, found = defaultdict[Scope, set[Node]](set), dict[Node, _ViewPairs]()
    for node, pipe in barriers:
        if pipe is Pipe.V and node.scope.loop:
            by_scope[node.scope].add(node)
    for scope, stops in by_scope.items():
        if not any(
            _has_run_time_corner(access.value) for node in scope.nodes for access in node.accesses
        ):
            continue
        stretches: list[list[Node]] = [[]]
        for node in scope.nodes:
            stretches += [[]] * (node in stops)
            stretches[-1].append(node)
        start, *stretches = stretches
        if any(access.pipe is Pipe.V for node in start for access in node.accesses):
            del stretches[-1]  # Its barrier also serves the scope's next run.
        for before, after in pairwise(stretches):
            if before[0] not in found and (overlaps := _overlaps(before, after, sites)):
                found[after[0]] = overlaps
    return found


def _has_run_time_corner(tile: SSAValue | None) -> bool:
    view = tile and tile.owner
    return isinstance(view, SubviewOp) and None in map(constant_of, view.offsets)


def _overlaps(before: list[Node], after: list[Node], sites: Sites) -> _ViewPairs | None:
    loop, overlaps = before[0].scope.loop, _ViewPairs()
    sides = [
        [a for node in nodes for a in node.accesses if a.pipe is Pipe.V]
        for nodes in (before, after)
    ]
    if loop is None or max(map(len, sides)) > _MAX_ACCESSES:
        return None
    for a, b in product(*sides):
        if a not in sites.number or b not in sites.number:
            return None
        if (a.writes or b.writes) and sites.number[a] in sites.neighbours[sites.number[b]]:
            first, second = _steady_view(a, loop.op), _steady_view(b, loop.op)
            if not (first and second and first.source is second.source and [*_gaps(first, second)]):
                return None
            overlaps.append((first, second))
    return [*dict.fromkeys(overlaps)]


def _steady_view(access: MemoryAccess, loop: Operation) -> SubviewOp | None:
    """The subview that an access keeps to, if it has one corner throughout a loop."""
    op, view = access.node.op, access.value and access.value.owner
    keeps_to_rows = isinstance(op, PipeOp) and op.IN_PLACE and access.kind is not EffectKind.SCRATCH
    if not (keeps_to_rows and isinstance(view, SubviewOp)) or view.result.type.is_boxed:
        return None
    moves = (constant_of(at) is None and loop.is_ancestor(at.owner) for at in view.offsets)
    return None if any(moves) else view


def _gaps(a: SubviewOp, b: SubviewOp) -> Iterator[tuple[SSAValue, int, SSAValue]]:
    """The ways in which they may lie apart: if one offset, plus a size, is at most another."""
    for (first, second), axis in product(((a, b), (b, a)), (0, 1)):
        ours, theirs = first.offsets[axis], second.offsets[axis]
        size, furthest = first.result.type.shape[axis], constant_of(theirs)
        if furthest is None:
            furthest = second.source.type.shape[axis] - second.result.type.shape[axis]
        if ours is not theirs and (constant_of(ours) or 0) + size <= furthest:
            yield ours, size, theirs


def insert_conditional_barrier(node: Node, overlaps: _ViewPairs, constants: Constants) -> None:
    assert node.scope.loop is not None
    ahead = Builder(constants, node.scope.loop.op, node.op)

    def outside(offset: SSAValue) -> SSAValue:
        return offset if (value := constant_of(offset)) is None else constants(value)

    def joined(kind: type[arith.AndIOp | arith.OrIOp], tests: Iterable[SSAValue]) -> SSAValue:
        total, *others = tests
        for other in others:
            total = ahead.insert(kind(total, other), "overlap").result
        return total

    def reaches(ours: SSAValue, size: int, theirs: SSAValue) -> SSAValue:
        test = arith.CmpiOp(outside(theirs), ahead.add(outside(ours), size), "slt")
        return ahead.insert(test, "overlap").result

    meetings = (joined(arith.AndIOp, starmap(reaches, _gaps(*pair))) for pair in overlaps)
    needed = joined(arith.OrIOp, meetings)
    branch = scf.IfOp(needed, [], Region(Block([end := scf.YieldOp()])))
    Builder(constants, node.op).insert(branch)
    Builder(constants, end, node.op).insert(BarrierOp.on(Pipe.V))
