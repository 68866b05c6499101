"""When each tile holds data that may yet be read.

Time has two points for each node: it reads at the first and writes at the second.
"""

from collections import defaultdict
from collections.abc import Set
from typing import NamedTuple, cast

from xdsl.dialects import arith, scf
from xdsl.ir import SSAValue

from ptoc.dialects.pto.op import EffectKind, TileValue
from ptoc.dialects.pto.ops.buffers import AllocOp, is_resized, static_valid_shape
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, Node, Scope
from ptoc.passes.analysis.affine import Linear, Loop, holds
from ptoc.passes.analysis.footprints import Footprint, passed_on, tile_type_of
from ptoc.passes.analysis.intervals import Interval

Roots = Set[SSAValue]


class GenKill(NamedTuple):
    needs: Roots = frozenset()
    """Roots whose earlier contents may be read."""
    kills: Roots = frozenset()
    """Roots whose earlier contents are surely gone afterwards."""

    def before(self, live_after: Roots) -> Roots:
        return self.needs | (live_after - self.kills)


class Liveness:
    def __init__(self, tree: AccessTree) -> None:
        self._tree = tree
        accesses = [
            (access, access.place)
            for access in tree.accesses
            if isinstance(access.place, Footprint)
        ]
        self._renamed = {place.root for access, place in accesses if access.value is not place.root}
        self.written = {place.root for access, place in accesses if access.writes}
        self.passed_on = passed_on(scope.block for scope in tree.scopes)
        """Roots that leave a region as its result."""
        self._summaries = dict[Node | tuple[Node | Scope, Loop | None], GenKill]()
        self._survivors = dict[Node, Roots]()
        self._spans = defaultdict[SSAValue, list[Interval]](list)
        self._ends = dict[SSAValue, int]()
        """The roots that are live at the point that the walk has reached, and until when."""
        self._walk(tree.body)
        self._mark(-1, set(self._ends), set())
        self._earliest = dict[SSAValue, int]()
        for access, place in accesses:
            first = self._first_reach(access.node, place.root)
            self._earliest[place.root] = min(first, self._earliest.get(place.root, first))

    def intervals(self, root: SSAValue) -> list[Interval]:
        earliest, spans = self._earliest.get(root, 0), reversed(self._spans.get(root, []))
        return [(max(start, earliest), end) for start, end in spans if end > earliest]

    def enters(self, root: SSAValue, loop: Node) -> bool:
        """Whether an iteration of the loop may read what the root held before it."""
        return root in self._scope_summary(loop.regions[0], None).needs

    def survives(self, root: SSAValue, loop: Node) -> bool:
        """Whether what the loop leaves in a root that it uses may be read."""
        return root in self._survivors[loop]

    def replaces(self, root: SSAValue, node: Node) -> bool:
        """Whether nothing that the root held before the node can be read in it or after it."""
        summary = self._summary(node, None)
        return root in summary.kills and root not in summary.needs

    def _overwrites(self, access: MemoryAccess, place: Footprint) -> bool:
        """Whether nothing that the root held before this write can be read after it."""
        tile = cast(TileValue, access.value)
        if not place.is_whole:
            return False
        if place.root not in self._renamed and not is_resized(tile):
            return True  # Every op sees the same valid region, and none may rely on the rest.
        return (
            access.kind is EffectKind.SCRATCH
            or static_valid_shape(tile) == tile_type_of(tile).shape
        )

    def _first_reach(self, node: Node, root: SSAValue) -> int:
        """The earliest point at which this node may have run, since its root was allocated."""
        home = self._tree.allocations.get(root)
        for outer in node.scope.ancestors():
            if home and outer.start < home.start < outer.end and root not in self.passed_on:
                break
            node = outer if outer.loop else node
        return 2 * node.start

    def _summary(self, node: Node, first_of: Loop | None) -> GenKill:
        """What a node needs and kills, in the first iteration of `first_of` or in any."""
        key = (node, first_of) if node.regions else node
        if (summary := self._summaries.get(key)) is None:
            summary = (
                self._nested_summary(node, first_of) if node.regions else self._own_summary(node)
            )
            self._summaries[key] = summary
        return summary

    def _own_summary(self, node: Node) -> GenKill:
        if isinstance(node.op, AllocOp):
            return GenKill(kills=set(node.op.results) - self.passed_on)
        needs, kills = set[SSAValue](), set[SSAValue]()
        for access, place in node.tile_accesses():
            if access.kind in (EffectKind.READ, EffectKind.UPDATE):
                needs.add(place.root)
            elif self._overwrites(access, place):
                kills.add(place.root)
        return GenKill(needs, kills)

    def _scope_summary(self, scope: Scope, first_of: Loop | None) -> GenKill:
        if (scope, first_of) not in self._summaries:
            needs, kills = set[SSAValue](), set[SSAValue]()
            for node in scope.nodes:
                summary = self._summary(node, first_of)
                needs |= summary.needs - kills
                kills |= summary.kills
            self._summaries[scope, first_of] = GenKill(needs, kills)
        return self._summaries[scope, first_of]

    def _nested_summary(self, node: Node, first_of: Loop | None) -> GenKill:
        if isinstance(node.op, scf.ForOp):
            assert node.loop is not None
            first, later = (
                self._scope_summary(node.regions[0], loop) for loop in (node.loop, None)
            )
            return GenKill(first.before(later.needs), first.kills if node.loop.trips[0] else set())
        regions = [self._scope_summary(region, first_of) for region in node.regions]
        if isinstance(node.op, scf.WhileOp):
            return GenKill(regions[0].before(regions[1].needs), regions[0].kills)
        if not isinstance(node.op, scf.IfOp):
            return regions[0]
        then, otherwise, *_ = *regions, GenKill()
        if first_of and (taken := self._in_first_iteration(node.op.cond, first_of)) is not None:
            return then if taken else otherwise
        return GenKill(then.needs | otherwise.needs, then.kills & otherwise.kills)

    def _in_first_iteration(self, condition: SSAValue, loop: Loop) -> bool | None:
        """Decides `if k == 0`, which is how a loop starts its accumulator."""
        test = condition.owner
        if not isinstance(test, arith.CmpiOp):
            return None
        integers = self._tree.integers
        gap = integers[test.lhs].plus(integers[test.rhs], -1)
        if gap.plus(Linear.of(loop.iteration), -(gap.increment(loop) or 0)).value != 0:
            return None
        return holds(test, 0)

    def _walk(self, scope: Scope) -> None:
        """Goes backwards. A node changes the state only of the roots that it names."""
        for node in reversed(scope.nodes):
            summary, accesses, point = (
                self._summary(node, None),
                list(node.tile_accesses()),
                2 * node.start,
            )
            roots = summary.kills | {place.root for _, place in accesses}
            after = {root for root in roots if root in self._ends}
            before = summary.before(after)
            if node.regions:
                self._survivors[node] = after
                again = (
                    self._scope_summary(region, None).needs for region in node.regions if node.loop
                )
                at_end = after.union(*again)
                self._mark(2 * node.end, roots, at_end)
                for region in reversed(node.regions):
                    if region.nodes:
                        self._mark(2 * region.nodes[-1].end + 1, roots, at_end)
                        self._walk(region)
                self._mark(point + 1, roots, before)
                continue
            if accesses:
                self._mark(
                    point + 1, roots, after | {p.root for access, p in accesses if access.writes}
                )
                held = {
                    place.root for access, place in accesses if access.kind is not EffectKind.WRITE
                }
                self._mark(point, roots, before | held)
            self._mark(point - 1, roots, before)

    def _mark(self, point: int, roots: Roots, live: Roots) -> None:
        """Records which of some roots are live at a point, and back from it to the next mark."""
        for root in roots:
            if root in live:
                self._ends.setdefault(root, point + 1)
            elif (end := self._ends.pop(root, point + 1)) > point + 1:
                self._spans[root].append((point + 1, end))
