"""`pto-double-buffer`."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import Diagnostic
from ptoc.dialects.asm.locations import clone, location_of, name_of
from ptoc.dialects.module import target_of
from ptoc.dialects.pto.ops.buffers import AllocTileOp, is_resized
from ptoc.dialects.pto.ops.cross_core import CrossCoreOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp
from ptoc.dialects.purity import is_pure
from ptoc.dialects.regions import all_ops
from ptoc.passes.analysis.access_tree import AccessTree, Node
from ptoc.passes.analysis.footprints import tile_type_of
from ptoc.passes.analysis.liveness import Liveness
from ptoc.passes.analysis.windows import Window
from ptoc.passes.base import Pass
from ptoc.passes.buffering.budget import share_out
from ptoc.passes.buffering.candidates import Finder, LoopPlan
from ptoc.passes.buffering.rewrite import Rotation
from ptoc.passes.builder import Builder, Constants
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.planning.problem import fits, problems
from ptoc.passes.scratch import require_scratch
from ptoc.passes.trials import is_incumbent, is_trial
from ptoc.target import Pipe

_LONG_LOOP = 16
"""An inner loop with fewer iterations is not split, since it would drain each time it ends."""

_RESERVES = (0, 1 / 8, 1 / 2, 1)
"""Shares of memory to leave unused, in turn, if a rewritten function turns out not to fit."""


@dataclass(frozen=True)
class DoubleBufferPass(Pass):
    """Give a loop's tiles several slots, so that one iteration can overlap the next."""

    name = "pto-double-buffer"

    mode: Mode | None = None
    split: bool = True
    """Whether loops may be split, so that each load is issued an iteration ahead."""

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        ops = all_ops(function)
        if is_manual(function, self.mode) or not any(isinstance(op, scf.ForOp) for op in ops):
            return []
        require_scratch(ops, target_of(function))
        # Splitting can slow a short loop down, and those of placed functions are mostly short.
        split = self.split and not (is_trial(function) or is_incumbent(function))
        remarks = list[Diagnostic]()
        for reserve in _RESERVES:
            tree = AccessTree(function)
            if not tree.is_structured:
                return []
            plans, is_tight = _decide(tree, reserve)
            original = clone(function, {}) if is_tight and reserve < 1 else None
            constants = Constants(function)
            loads = {plan: _loads_to_move(plan) if split else [] for plan in plans}
            remarks = [r for plan in plans for r in _apply(plan, loads[plan], constants)]
            if original is None or fits(function):
                break
            function.detach_region(0)
            function.add_region(original.detach_region(0))
        return remarks


def _decide(tree: AccessTree, reserve: float) -> tuple[list[LoopPlan], bool]:
    """The slots for each loop, and whether they leave some space short of room."""
    liveness = Liveness(tree)
    plans, is_tight = Finder(tree, liveness).plans(), False
    candidates = [candidate for plan in plans for candidate in plan.candidates]
    for problem in problems(tree, liveness) if candidates else ():
        if added := share_out(plans, problem, int(reserve * problem.capacity)):
            crowded = added + problem.peak()[0] > problem.capacity / 2
            is_tight |= crowded or problem.buffers != problem.unplaced
    return plans, is_tight


def _apply(plan: LoopPlan, loads: list[Operation], constants: Constants) -> list[Diagnostic]:
    slots = {c.root: c.slots for c in plan.candidates if c.slots > 1}
    messages = [f"left alone: {reason}" for reason in plan.refusals]
    for candidate in plan.candidates:
        if candidate.slots == 1 < candidate.wanted:
            space = tile_type_of(candidate.root).space
            messages.append(
                f"left alone: {name_of(candidate.root)} has no room in {space} for more slots"
            )
    if slots:
        given = ", ".join(f"{name_of(root)} {count} slots" for root, count in slots.items())
        how = "split into prologue, main loop and epilogue" if loads else "rotated in place"
        messages.insert(0, f"{how}: {given}")
        rotation = Rotation(plan.op, slots, constants)
        if loads:
            rotation.split(loads)
        else:
            rotation.in_place(_earlier_iterations(plan.node, set(slots.values()), constants))
    return [Diagnostic(location_of(plan.op), message, "remark") for message in messages]


def _earlier_iterations(loop: Node, counts: set[int], constants: Constants) -> SSAValue | None:
    """How often an inner loop's body has run before, where slots would not line up without it."""
    assert loop.loop is not None
    trips, outer = loop.loop.static_trips, loop.scope.loop
    if trips is None or all(trips % count == 0 for count in counts):
        return None
    if outer is None or not isinstance(outer.op, scf.ForOp):
        return None
    builder = Builder(constants, loop.op)
    return builder.mul(builder.iteration(outer.op), trips)


def _loads_to_move(plan: LoopPlan) -> list[Operation]:
    """The loop's loads, if all can run an iteration early. One left behind would wait for them."""
    loop = plan.node
    assert loop.loop is not None
    is_short = loop.loop.parent is not None and loop.loop.trips[0] < _LONG_LOOP
    if is_short or any(map(_holds_loads_back, plan.op.body.walk())):
        return []
    untouched = {candidate.root for candidate in plan.candidates if candidate.slots > 1}
    early = _known_early(plan.op, untouched)
    loads = list[Operation]()
    for node in loop.regions[0].nodes:
        roots = {place.root for _, place in node.tile_accesses()}
        is_load = roots and all(
            access.writes != isinstance(access.place, Window) for access in node.accesses
        )
        is_load = (
            is_load and not node.regions and any(not access.writes for access in node.accesses)
        )
        if is_load and roots <= untouched and all(early(value) for value in node.op.operands):
            loads.append(node.op)
        elif any(
            isinstance(a.place, Window) and not a.writes and a.pipe is not Pipe.S
            for a in node.accesses
        ):
            return []
        else:
            untouched -= roots
    return loads


def _holds_loads_back(op: Operation) -> bool:
    """An inner loop does, and so does what may be waiting for another core's stores."""
    pops = isinstance(op, PipeTrafficOp) and not op.VERB.produces
    return pops or isinstance(op, scf.ForOp | scf.WhileOp | CrossCoreOp)


def _known_early(loop: scf.ForOp, rotating: set[SSAValue]) -> Callable[[SSAValue], bool]:
    """Tells the values that follow from the loop's index alone, whatever earlier iterations did."""
    body = loop.body.block
    late = set[SSAValue](body.args[1:])
    for op in body.ops:
        movable = is_pure(op) or (isinstance(op, AllocTileOp) and op.result in rotating)
        if not movable or not late.isdisjoint(op.operands) or any(map(is_resized, op.results)):
            late.update(op.results)
    return lambda value: value not in late
