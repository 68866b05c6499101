"""The orderings that each scope needs between its nodes.

A dependence is served in the innermost scope that holds both of its ends, between the two nodes
that hold them. Its set and its wait are therefore in one block, and alternate on every path.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp, PipeVerb
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, Node, Scope
from ptoc.passes.analysis.affine import Loop
from ptoc.passes.analysis.dependences import History, Sites
from ptoc.passes.analysis.footprints import Footprint, Slot
from ptoc.passes.analysis.windows import Window
from ptoc.passes.sync.exemptions import Exemptions
from ptoc.target import Pipe

Distance = int | Slot
"""A dependence distance: so many runs of the scope, or back to the last with the same slot."""


@dataclass(eq=False)
class Edge:
    """The work of `pipes[0]` up to `source` must finish before that of `pipes[1]` from `sink`."""

    pipes: tuple[Pipe, Pipe]
    source: Node | None
    """None stands for everything before the sink."""
    sink: Node
    distance: Distance = 0

    @property
    def is_barrier(self) -> bool:
        return self.pipes[0] is self.pipes[1]

    @property
    def event_count(self) -> int:
        """How many ids it takes."""
        return self.distance.count if isinstance(self.distance, Slot) else max(self.distance, 1)


class Needs:
    def __init__(self, tree: AccessTree, sites: Sites) -> None:
        self._tree = tree
        self._sites = sites
        self._exemptions = Exemptions(tree, self._sites)
        self._shifted = dict[Node, set[SSAValue | None]]()

    def of(self, scope: Scope) -> list[Edge]:
        """Every edge that the scope needs, though some will be implied by others."""
        holder = {access: node for node in scope.nodes for access in node.accesses}
        found = dict[tuple[tuple[Pipe, Pipe], Node, Distance], Edge]()

        def need(earlier: MemoryAccess, later: MemoryAccess, distance: Distance | None) -> None:
            if distance is None or self._exemptions.apply(earlier, later, adjacent=distance == 0):
                return
            source, sink, pipes = holder[earlier], holder[later], (earlier.pipe, later.pipe)
            edge = found.setdefault((pipes, sink, distance), Edge(pipes, source, sink, distance))
            if edge.source is not None and edge.source.start < source.start:
                edge.source = source

        history = History(self._sites)
        for node in scope.nodes:
            for earlier, later in _conflicts(history, node.accesses, None):
                need(earlier, later, None if self._in_other_slots(earlier, later) else 0)
            history.record(node.accesses)
        # The history now stands for the scope's earlier runs.
        for node in scope.nodes if scope.loop and not _is_lone_branch(scope) else ():
            for earlier, later in _conflicts(history, node.accesses, scope.loop):
                if not node.regions or holder[earlier] is not node:
                    need(earlier, later, self._distance(earlier, later, holder[earlier], node))
                elif isinstance(later.place, Window):
                    # A scan of GM ends at its first conflict, which may hide others.
                    need(earlier, later, 1)
            for before, after in self._left_by(node):
                for earlier, later in _conflicts(History(self._sites, before), after, scope.loop):
                    rotates = node.loop is None and self._slots(earlier, later)
                    need(
                        earlier, later, self._distance(earlier, later, node, node) if rotates else 1
                    )
        return [*found.values(), *self._from_other_region(scope)]

    def _slots(self, a: MemoryAccess, b: MemoryAccess) -> tuple[Slot, Slot] | None:
        """The slots of two accesses to one ring, if they follow one counter."""
        first, second = self._sites[a], self._sites[b]
        if first and second and first.slot and second.slot and first.ring is second.ring:
            return (first.slot, second.slot) if first.slot.counter == second.slot.counter else None
        return None

    def _in_other_slots(self, a: MemoryAccess, b: MemoryAccess) -> bool:
        slots = self._slots(a, b)
        return slots is not None and slots[0] != slots[1]

    def _distance(
        self, earlier: MemoryAccess, later: MemoryAccess, source: Node, sink: Node
    ) -> Distance | None:
        """How long before `later` a conflicting `earlier` can have run, if that needs an edge."""
        slots, site, holder = self._slots(earlier, later), self._sites[later], sink.scope.parent
        if slots is None:
            return 2 if self._pop_in_turn(earlier, later, sink.scope) else 1
        old, new = slots
        assert site and holder and isinstance(later.place, Footprint) and later.place.slot
        increment = _increment(new, sink.scope)
        if increment is not None and site.ring in self._shifted_rings(holder):
            distances = range(1, new.count + 1)
            return next(
                (a for a in distances if (new.offset + a * increment) % new.count == old.offset),
                None,
            )
        if old != new:
            return 1
        if source.start < sink.start:
            return None  # The edge within each run orders the runs too.
        own = later.place.slot
        return 1 if sink.op.is_ancestor(own.value.owner) else own

    def _pop_in_turn(self, a: MemoryAccess, b: MemoryAccess, body: Scope) -> bool:
        """Whether both are to the one tile that a loop pops from GM, into each slot in turn."""
        tile = a.value
        if not (tile and tile is b.value and tile in self._tree.popped and body.parent):
            return False
        connections, loop = self._tree.connections, body.loop and body.loop.op
        if not isinstance(loop, scf.ForOp) or loop not in (
            body.parent.op,
            body.parent.op.parent_op(),
        ):
            return False
        pops = [
            op for op in loop.walk() if isinstance(op, PipeTrafficOp) and op.VERB is PipeVerb.POP
        ]
        own = next((pop for pop in pops if pop.entry is tile), None)
        if own is None or own.parent is not body.block:
            return False
        end, is_fresh = connections.end_of(own), body.parent.op.is_ancestor(tile.owner)
        is_alone = [pop for pop in pops if connections.end_of(pop) is end] == [own]
        return (
            is_fresh and is_alone and end.local_slots > 1 and bool(end.gm_ring(self._tree.target))
        )

    def _shifted_rings(self, loop: Node) -> set[SSAValue | None]:
        """The rings of which one iteration uses more than one slot, as a prefetch does."""
        if loop not in self._shifted:
            slots = {
                (site.ring, site.slot) for access in loop.accesses if (site := self._sites[access])
            }
            rings = Counter(ring for ring, slot in slots if slot)
            self._shifted[loop] = {ring for ring, count in rings.items() if count > 1}
        return self._shifted[loop]

    def _left_by(self, node: Node) -> Iterable[tuple[list[MemoryAccess], list[MemoryAccess]]]:
        """Accesses in one run of a node and in the next that the edges inside it do not order."""
        if node.loop is None:
            lone = map(_accesses, filter(_is_lone_branch, node.regions))
            return [*permutations(map(_accesses, node.regions), 2), *((own, own) for own in lone)]
        # Inside, these were told apart only within one run of the loop.
        shifted = self._shifted_rings(node)
        sites = ((access, self._sites[access]) for access in node.accesses)
        restarting = [access for access, site in sites if site is None or site.ring in shifted]
        return [(restarting, restarting)]

    def _from_other_region(self, scope: Scope) -> Iterator[Edge]:
        """A `while` leaves from its first region, so no flag can stay up between the two."""
        parent = scope.parent
        if parent is None or not isinstance(parent.op, scf.WhileOp) or not scope.nodes:
            return
        (other,) = (region for region in parent.regions if region is not scope)
        pairs = _conflicts(History(self._sites, _accesses(other)), _accesses(scope), parent.loop)
        pipes = [(a.pipe, b.pipe) for a, b in pairs if not self._exemptions.apply(a, b)]
        yield from (Edge(pair, None, scope.nodes[0]) for pair in dict.fromkeys(pipes))


def _conflicts(
    history: History, accesses: list[MemoryAccess], carrier: Loop | None
) -> Iterator[tuple[MemoryAccess, MemoryAccess]]:
    return (
        (earlier, access) for access in accesses for earlier in history.conflicts(access, carrier)
    )


def _is_lone_branch(scope: Scope) -> bool:
    """One op under an `if`. The scope outside orders its runs, and often has done so already."""
    is_branch = scope.parent is not None and isinstance(scope.parent.op, scf.IfOp)
    return is_branch and len(scope.nodes) == 1 and not scope.nodes[0].regions


def _accesses(scope: Scope) -> list[MemoryAccess]:
    return [access for node in scope.nodes for access in node.accesses]


def _increment(slot: Slot, scope: Scope) -> int | None:
    """How far the slot moves on from one run of the scope to the next, if it is a loop's body."""
    if scope.loop is None or scope.parent is None or not isinstance(scope.parent.op, scf.ForOp):
        return None
    return slot.counter.increment(scope.loop)
