"""When each tile holds data that may yet be read.

Sets of roots are the bits of an integer. Time has two points for each item: it reads at the first
and writes at the second.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

from xdsl.dialects import arith, scf
from xdsl.ir import SSAValue

from ptoc.dialects.op import Access, Tile
from ptoc.dialects.ops.buffers import AllocOp, is_resized, static_valid_shape
from ptoc.passes.analysis.affine import Linear, Loop, holds
from ptoc.passes.analysis.footprints import Footprint, roots_of, tile_type_of
from ptoc.passes.analysis.outline import Item, Outline, Scope, Use

Interval = tuple[int, int]
"""From the first point up to, but not including, the second."""


class Flow(NamedTuple):
    needs: int = 0
    """Roots whose earlier contents may be read."""
    kills: int = 0
    """Roots whose earlier contents are surely gone afterwards."""

    def before(self, live_after: int) -> int:
        return self.needs | live_after & ~self.kills


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class Liveness:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        uses = [(use, use.place) for use in outline.uses if isinstance(use.place, Footprint)]
        self._roots = list(dict.fromkeys(place.root for _, place in uses))
        self._index = {root: index for index, root in enumerate(self._roots)}
        self._renamed = {place.root for use, place in uses if use.value is not place.root}
        self.passed_on = {
            root
            for item in outline.items
            for arm in item.arms
            if (last := arm.block.last_op) and not last.regions and not last.results
            for value in (last.operands if isinstance(last, scf.YieldOp | scf.ConditionOp) else ())
            for root in roots_of(value)
        }
        """Roots that leave a region as its result."""
        self._flows = dict[tuple[Item, Loop | None], Flow]()
        self._live_after = dict[Item, int]()
        self._spans: list[list[Interval]] = [[] for _ in self._roots]
        self._ends = dict[int, int]()
        self._live = 0
        self._walk(outline.body, 0)
        self._mark(-1, 0)
        self._earliest = dict[SSAValue, int]()
        for use, place in uses:
            first = self._first_reach(use.item, place.root)
            self._earliest[place.root] = min(first, self._earliest.get(place.root, first))

    def intervals(self, root: SSAValue) -> list[Interval]:
        if root not in self._index:
            return []
        earliest = self._earliest[root]
        spans = reversed(self._spans[self._index[root]])
        return [(max(start, earliest), end) for start, end in spans if end > earliest]

    def enters(self, root: SSAValue, loop: Item) -> bool:
        """Whether an iteration of the loop may read what the root held before it."""
        return bool(self._scope_flow(loop.arms[0], None).needs & self._bit(root))

    def survives(self, root: SSAValue, item: Item) -> bool:
        """Whether what the root holds after the item may be read."""
        return bool(self._live_after[item] & self._bit(root))

    def overwrites(self, use: Use) -> bool:
        """Whether nothing that the root held before this use can be read after it."""
        place, tile = use.place, use.value
        if use.access not in (Access.WRITE, Access.SCRATCH) or tile is None:
            return False
        if not isinstance(place, Footprint) or not place.is_whole:
            return False
        if place.root not in self._renamed and not is_resized(tile):
            return True  # Every op sees the same valid region, and none may rely on the rest.
        is_full = static_valid_shape(cast(Tile, tile)) == tile_type_of(tile).shape
        return is_full or use.access is Access.SCRATCH

    def _bit(self, root: SSAValue) -> int:
        return 1 << self._index[root] if root in self._index else 0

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
        key = item, first_of if item.arms else None
        if key not in self._flows:
            self._flows[key] = (
                self._nested_flow(item, first_of) if item.arms else self._own_flow(item)
            )
        return self._flows[key]

    def _own_flow(self, item: Item) -> Flow:
        if isinstance(item.op, AllocOp):
            root = item.op.results[0]
            return Flow(kills=0 if root in self.passed_on else self._bit(root))
        needs = kills = 0
        for use, place in item.tile_uses():
            if use.access in (Access.READ, Access.UPDATE):
                needs |= self._bit(place.root)
            elif self.overwrites(use):
                kills |= self._bit(place.root)
        return Flow(needs, kills)

    def _scope_flow(self, scope: Scope, first_of: Loop | None) -> Flow:
        needs = kills = 0
        for item in scope.items:
            flow = self._flow(item, first_of)
            needs |= flow.needs & ~kills
            kills |= flow.kills
        return Flow(needs, kills)

    def _nested_flow(self, item: Item, first_of: Loop | None) -> Flow:
        if isinstance(item.op, scf.ForOp):
            assert item.loop is not None
            first, later = (self._scope_flow(item.arms[0], loop) for loop in (item.loop, None))
            needs = first.needs | later.needs & ~first.kills
            return Flow(needs, first.kills if item.loop.trips[0] else 0)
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

    def _walk(self, scope: Scope, live: int) -> None:
        for item in reversed(scope.items):
            self._live_after[item] = live
            flow = self._flow(item, None)
            if item.arms:
                self._mark(2 * item.end + 1, live)
                at_end = live
                for arm in item.arms if item.loop else ():
                    at_end |= self._scope_flow(arm, None).needs
                self._mark(2 * item.end, at_end)
                for arm in reversed(item.arms):
                    self._walk(arm, at_end)
                self._mark(2 * item.start + 1, flow.before(live))
            elif item.uses:
                written = held = 0
                for use, place in item.tile_uses():
                    written |= self._bit(place.root) if use.writes else 0
                    held |= 0 if use.access is Access.WRITE else self._bit(place.root)
                self._mark(2 * item.start + 1, live | written)
                self._mark(2 * item.start, flow.before(live) | held)
            else:
                self._mark(2 * item.start + 1, live)
            live = flow.before(live)

    def _mark(self, point: int, live: int) -> None:
        """Records what is live at a point, and back from it until the next mark."""
        for index in _members(live ^ self._live):
            if index in self._ends:
                self._spans[index].append((point + 1, self._ends.pop(index)))
            else:
                self._ends[index] = point + 1
        self._live = live
