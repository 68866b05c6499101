"""The tiles of each loop that could take turns between slots, and why the others cannot."""

from collections import defaultdict
from dataclasses import dataclass, field

from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.provenance import LAG
from ptoc.dialects.pto.ops.buffers import MAX_SLOTS, AllocTileOp, is_resized
from ptoc.dialects.pto.ops.cross_core import CrossCoreOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.pto.types import Compact
from ptoc.dialects.regions import all_ops
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, Node
from ptoc.passes.analysis.dependences import History, Sites
from ptoc.passes.analysis.footprints import lineage, tile_type_of
from ptoc.passes.analysis.liveness import Liveness
from ptoc.passes.analysis.timing import Workloads
from ptoc.passes.analysis.windows import Window
from ptoc.passes.buffering.schedule import pressures
from ptoc.passes.planning.ties import ties
from ptoc.target import Pipe

SLOTS_ATTRIBUTE = "pto.slots"

_FEW_TILES = 6
"""A loop with more candidates than this mostly overlaps with itself."""


@dataclass(eq=False)
class Candidate:
    root: SSAValue
    wanted: int
    """One slot for each pipe that the tile passes through."""
    pressure: float
    """How many iterations' worth of the busiest pipe's time each use of the tile lasts."""
    slots: int = 1


@dataclass(eq=False)
class LoopPlan:
    node: Node
    op: scf.ForOp
    forced: int | None
    """The number of slots that the author asks for."""
    candidates: list[Candidate] = field(default_factory=list[Candidate])
    refusals: list[str] = field(default_factory=list[str])


class Finder:
    def __init__(self, tree: AccessTree, liveness: Liveness) -> None:
        self._tree = tree
        self._liveness = liveness
        self._sites = Sites(tree)
        self._workloads = Workloads(tree.target)
        self._tied = {root for _, roots in ties(tree) for root in roots}
        self._claimed = defaultdict[SSAValue, list[Node]](list)

    def plans(self) -> list[LoopPlan]:
        """Inner loops come first, and have the first claim on a tile."""
        loops = sorted((node for node in self._tree.nodes if node.loop), key=lambda i: i.end)
        return [self._plan(node, node.op) for node in loops if isinstance(node.op, scf.ForOp)]

    def _plan(self, loop: Node, op: scf.ForOp) -> LoopPlan:
        assert loop.loop is not None
        plan = LoopPlan(loop, op, _forced_slots(op))
        if plan.forced == 1:
            plan.refusals.append(f"{SLOTS_ATTRIBUTE} asks for one slot")
        elif loop.loop.trips[1] <= 1:
            plan.refusals.append("it runs at most once")
        elif any(_orders_pipes(inner) for inner in all_ops(op)):
            plan.refusals.append("it holds synchronisation of its own")
        elif any(LAG in op.attributes for op in all_ops(op) if op.parent is not plan.op.body.block):
            pass  # A loop inside it fills and drains its stages each time, which hides as much.
        else:
            self._add_candidates(plan)
        return plan

    def _add_candidates(self, plan: LoopPlan) -> None:
        loop, by_root = plan.node, defaultdict[SSAValue, list[MemoryAccess]](list)
        for access, place in loop.tile_accesses():
            by_root[place.root].append(access)
        dependent = self._dependent_loads(loop)
        eligible = dict[SSAValue, int]()
        for root, accesses in by_root.items():
            pipes = {access.pipe for access in accesses} - {Pipe.S}
            if len(pipes) < 2 or not any(access.writes for access in accesses):
                continue
            claimed = self._claimed[root]
            if not isinstance(root.owner, AllocTileOp) or (
                claimed and claimed[-1].start > loop.start
            ):
                continue
            if reason := self._obstacle(root.owner, accesses, loop, dependent):
                plan.refusals.append(f"{name_of(root)} {reason}")
            else:
                eligible[root] = min(len(pipes), 3)
        if not eligible:
            return
        held = pressures(loop.regions[0], self._workloads)
        for root, wanted in eligible.items():
            pressure = held[root]
            pays = pressure > 0.5 or len(eligible) <= _FEW_TILES
            plan.candidates.append(
                Candidate(root, plan.forced or (wanted if pays else 1), pressure)
            )
            self._claimed[root].append(loop)

    def _obstacle(
        self, alloc: AllocTileOp, accesses: list[MemoryAccess], loop: Node, dependent: set[Node]
    ) -> str:
        root, names = (
            alloc.result,
            [name for access in accesses if access.value for name in lineage(access.value)],
        )
        if alloc.addr is not None:
            return "has an address"
        if root in self._liveness.passed_on or any(
            a.value and lineage(a.value)[-1] is not root for a in accesses
        ):
            return "is passed on as a value"
        if root in self._tree.shared_roots:
            return "is used by another core"
        if root in self._tied:
            return "must be at the same address as another tile"
        if self._liveness.enters(root, loop):
            return "carries its contents from one iteration to the next"
        if self._liveness.survives(root, loop):
            return "is read after the loop"
        if any(access.node in dependent for access in accesses):
            return "is loaded from memory that an earlier store may have written"
        if any(is_resized(name) and not loop.op.is_ancestor(name.owner) for name in names):
            return "keeps a valid shape that changes"
        if varies(alloc, loop.op) and tile_type_of(root).valid != (None, None):
            return "has a valid shape that is only partly dynamic"
        if tile_type_of(root).compact is Compact.ROW_PLUS_ONE:
            return "has a layout that slots cannot have"
        return ""

    def _dependent_loads(self, loop: Node) -> set[Node]:
        in_gm = [access for access in loop.accesses if isinstance(access.place, Window)]
        all_stores = History(self._sites, (access for access in in_gm if access.writes))
        stores_so_far, dependent = History(self._sites), set[Node]()
        for access in in_gm:
            if access.writes:
                stores_so_far.record([access])
            elif any(all_stores.conflicts(access, loop.loop)) or any(
                stores_so_far.conflicts(access, None)
            ):
                dependent.add(access.node)
        return dependent


def _orders_pipes(op: Operation) -> bool:
    return isinstance(op, SyncOp) and not isinstance(op, CrossCoreOp)


def varies(alloc: AllocTileOp, loop: Operation) -> bool:
    """Whether the tile's valid shape is worked out inside the loop."""
    return any(constant_of(v) is None and loop.is_ancestor(v.owner) for v in alloc.operands)


def _forced_slots(op: scf.ForOp) -> int | None:
    match op.attributes.get(SLOTS_ATTRIBUTE):
        case None:
            return None
        case IntegerAttr() as count if 1 <= count.value.data <= MAX_SLOTS:
            return count.value.data
        case other:
            message = f"{SLOTS_ATTRIBUTE} is a number from 1 to {MAX_SLOTS}, not {other}"
            raise CompileError(location_of(op), message)
