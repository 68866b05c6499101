"""When each tile holds data that may yet be read.

Time has two points for each item: it reads at the first and writes at the second.
"""

from collections import defaultdict
from collections.abc import Set
from typing import NamedTuple, cast

from xdsl.dialects import arith, scf
from xdsl.ir import SSAValue

from ptoc.dialects.pto.op import EffectKind, TileValue
from ptoc.dialects.pto.ops.buffers import AllocOp, is_resized, static_valid_shape
from ptoc.passes.analysis.affine import Linear, Loop, holds
from ptoc.passes.analysis.footprints import Footprint, roots_of, tile_type_of
from ptoc.passes.analysis.outline import Item, Outline, Scope, Use

Interval = tuple[int, int]
"""From the first point up to, but not including, the second."""

Roots = Set[SSAValue]


class Flow(NamedTuple):
    needs: Roots = frozenset()
    """Roots whose earlier contents may be read."""
    kills: Roots = frozenset()
    """Roots whose earlier contents are surely gone afterwards."""

    def before(self, live_after: Roots) -> Roots:
        return self.needs | (live_after - self.kills)


class Liveness:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        uses = [(use, use.place) for use in outline.uses if isinstance(use.place, Footprint)]
        self._renamed = {place.root for use, place in uses if use.value is not place.root}
        self.written = {place.root for use, place in uses if use.writes}
        self.passed_on = {
            root
            for scope in outline.scopes
            if isinstance(last := scope.block.last_op, scf.YieldOp | scf.ConditionOp)
            for value in last.operands
            for root in roots_of(value)
        }
        """Roots that leave a region as its result."""
        self._flows = dict[Item | tuple[Item | Scope, Loop | None], Flow]()
        self._survivors = dict[Item, Roots]()
        self._spans = defaultdict[SSAValue, list[Interval]](list)
        self._ends = dict[SSAValue, int]()
        """The roots that are live at the point that the walk has reached, and until when."""
        self._walk(outline.body)
        self._mark(-1, set(self._ends), set())
        self._earliest = dict[SSAValue, int]()
        for use, place in uses:
            first = self._first_reach(use.item, place.root)
            self._earliest[place.root] = min(first, self._earliest.get(place.root, first))

    def intervals(self, root: SSAValue) -> list[Interval]:
        earliest, spans = self._earliest.get(root, 0), reversed(self._spans.get(root, []))
        return [(max(start, earliest), end) for start, end in spans if end > earliest]

    def enters(self, root: SSAValue, loop: Item) -> bool:
        """Whether an iteration of the loop may read what the root held before it."""
        return root in self._scope_flow(loop.arms[0], None).needs

    def survives(self, root: SSAValue, loop: Item) -> bool:
        """Whether what the loop leaves in a root that it uses may be read."""
        return root in self._survivors[loop]

    def _overwrites(self, use: Use, place: Footprint) -> bool:
        """Whether nothing that the root held before this write can be read after it."""
        tile = cast(TileValue, use.value)
        if not place.is_whole:
            return False
        if place.root not in self._renamed and not is_resized(tile):
            return True  # Every op sees the same valid region, and none may rely on the rest.
        return (
            use.access is EffectKind.SCRATCH or static_valid_shape(tile) == tile_type_of(tile).shape
        )

    def _first_reach(self, item: Item, root: SSAValue) -> int:
        """The earliest point at which this item may have run, since its root was allocated."""
        home = self._outline.allocations.get(root)
        for outer in item.scope.ancestors():
            if home and outer.start < home.start < outer.end and root not in self.passed_on:
                break
            item = outer if outer.loop else item
        return 2 * item.start

    def _flow(self, item: Item, first_of: Loop | None) -> Flow:
        """What an item needs and kills, in the first iteration of `first_of` or in any."""
        key = (item, first_of) if item.arms else item
        if (flow := self._flows.get(key)) is None:
            flow = self._nested_flow(item, first_of) if item.arms else self._own_flow(item)
            self._flows[key] = flow
        return flow

    def _own_flow(self, item: Item) -> Flow:
        if isinstance(item.op, AllocOp):
            return Flow(kills=set(item.op.results) - self.passed_on)
        needs, kills = set[SSAValue](), set[SSAValue]()
        for use, place in item.tile_uses():
            if use.access in (EffectKind.READ, EffectKind.UPDATE):
                needs.add(place.root)
            elif self._overwrites(use, place):
                kills.add(place.root)
        return Flow(needs, kills)

    def _scope_flow(self, scope: Scope, first_of: Loop | None) -> Flow:
        if (scope, first_of) not in self._flows:
            needs, kills = set[SSAValue](), set[SSAValue]()
            for item in scope.items:
                flow = self._flow(item, first_of)
                needs |= flow.needs - kills
                kills |= flow.kills
            self._flows[scope, first_of] = Flow(needs, kills)
        return self._flows[scope, first_of]

    def _nested_flow(self, item: Item, first_of: Loop | None) -> Flow:
        if isinstance(item.op, scf.ForOp):
            assert item.loop is not None
            first, later = (self._scope_flow(item.arms[0], loop) for loop in (item.loop, None))
            return Flow(first.before(later.needs), first.kills if item.loop.trips[0] else set())
        arms = [self._scope_flow(arm, first_of) for arm in item.arms]
        if isinstance(item.op, scf.WhileOp):
            return Flow(arms[0].before(arms[1].needs), arms[0].kills)
        if not isinstance(item.op, scf.IfOp):
            return arms[0]
        then, otherwise, *_ = *arms, Flow()
        if first_of and (taken := self._in_first_iteration(item.op.cond, first_of)) is not None:
            return then if taken else otherwise
        return Flow(then.needs | otherwise.needs, then.kills & otherwise.kills)

    def _in_first_iteration(self, condition: SSAValue, loop: Loop) -> bool | None:
        """Decides `if k == 0`, which is how a loop starts its accumulator."""
        test = condition.owner
        if not isinstance(test, arith.CmpiOp):
            return None
        integers = self._outline.integers
        gap = integers[test.lhs].plus(integers[test.rhs], -1)
        if gap.plus(Linear.of(loop.iteration), -(gap.increment(loop) or 0)).value != 0:
            return None
        return holds(test, 0)

    def _walk(self, scope: Scope) -> None:
        """Goes backwards. An item changes the state only of the roots that it names."""
        for item in reversed(scope.items):
            flow, uses, point = self._flow(item, None), list(item.tile_uses()), 2 * item.start
            roots = flow.kills | {place.root for _, place in uses}
            after = {root for root in roots if root in self._ends}
            before = flow.before(after)
            if item.arms:
                self._survivors[item] = after
                again = (self._scope_flow(arm, None).needs for arm in item.arms if item.loop)
                at_end = after.union(*again)
                self._mark(2 * item.end, roots, at_end)
                for arm in reversed(item.arms):
                    if arm.items:
                        self._mark(2 * arm.items[-1].end + 1, roots, at_end)
                        self._walk(arm)
                self._mark(point + 1, roots, before)
                continue
            if uses:
                self._mark(point + 1, roots, after | {p.root for use, p in uses if use.writes})
                held = {place.root for use, place in uses if use.access is not EffectKind.WRITE}
                self._mark(point, roots, before | held)
            self._mark(point - 1, roots, before)

    def _mark(self, point: int, roots: Roots, live: Roots) -> None:
        """Records which of some roots are live at a point, and back from it to the next mark."""
        for root in roots:
            if root in live:
                self._ends.setdefault(root, point + 1)
            elif (end := self._ends.pop(root, point + 1)) > point + 1:
                self._spans[root].append((point + 1, end))
