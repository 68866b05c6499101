"""Software pipelining across the cores: a loop's later stages lag some iterations behind.

The result is still one sequential program, in which every pop follows its push and every push finds
room. So the cores, which each run their part of it in order, cannot hang.
"""

from collections import Counter

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.diagnostics import Diagnostic
from ptoc.dialects.asm.locations import clone, location_of, set_name
from ptoc.dialects.provenance import mark_lag
from ptoc.dialects.pto.ops.buffers import AllocMultiTileOp, AllocTileOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp
from ptoc.dialects.pto.types import MAX_SLOTS
from ptoc.passes.analysis.access_tree import AccessTree, Node
from ptoc.passes.analysis.footprints import is_tile, lineage
from ptoc.passes.analysis.liveness import Liveness
from ptoc.passes.builder import INDEX, Builder, Constants, guard
from ptoc.passes.cores.sequential import SequentialProgram
from ptoc.passes.cores.stages import Generation, Stages, can_cut
from ptoc.passes.planning.problem import problems
from ptoc.passes.slots import ring_for, take_slot
from ptoc.target import PerTarget, Space

_LAGS = PerTarget(a3=3, a5=1)
"""Iterations between one stage and the next: enough to hide a round trip between the cores."""


def overlap_cores(program: SequentialProgram) -> list[Diagnostic]:
    if not any(isinstance(op, PipeTrafficOp) for op in program.workers):
        return []
    tree = AccessTree(program.function)
    loops = [node for node in tree.nodes if node.loop and can_cut(node, tree)]
    # A loop that holds another would only make that one's stages longer.
    outer = {node for loop in loops for node in loop.scope.ancestors()}
    if not (loops := [loop for loop in loops if loop not in outer]):
        return []
    liveness, remarks = Liveness(tree), list[Diagnostic]()
    room = _room(tree, liveness)
    for loop, stages in [(loop, Stages(loop, tree, liveness)) for loop in loops]:
        assert isinstance(loop.op, scf.ForOp)
        count, location = len({*stages.of.values()}), location_of(loop.op)
        if count < 2:
            message = "the cores take turns, as each iteration needs what the last one left"
        elif lag := _longest_lag(loop, stages, room, _LAGS[tree.target]):
            message = f"overlapped the cores: {count} stages, with a lag of {lag}"
            _stagger(loop.op, stages, lag, program.constants)
        else:
            message = "the cores take turns, as the loop is too short or has no room for more slots"
        remarks.append(Diagnostic(location, message, "remark"))
    return remarks


def _room(tree: AccessTree, liveness: Liveness) -> dict[Space, int]:
    """The bytes that are never in use, less enough for scratch as large as any tile."""
    room = dict[Space, int]()
    for problem in problems(tree, liveness):
        tiles = [buffer.size for buffer in problem.unplaced if buffer.root]
        scratch = max(tiles, default=0) * (problem.space is Space.VEC)
        room[problem.space] = problem.capacity - problem.peak()[0] - scratch
    return room


def _span(generation: Generation, stages: Stages) -> range:
    own = [stages.of[op] for op in generation.users]
    return range(min(own), max(own))


def _longest_lag(loop: Node, stages: Stages, room: dict[Space, int], wanted: int) -> int:
    """That the pipes have slots for, and that leaves room for the tiles that outlast a stage."""

    def fits(lag: int) -> bool:
        needed = Counter[Space]()
        for generation in stages.generations:
            if span := _span(generation, stages):
                if (slots := lag * len(span) + 1) > MAX_SLOTS:
                    return False
                tile = generation.alloc.tile_type
                needed[tile.space] += slots * tile.size
        # Slots come back in batches, so a push is only sure of room with a batch to spare.
        return all(size <= room[space] for space, size in needed.items()) and all(
            lag * (stages.of[pop] - stages.of[push]) <= end.slots - end.credit_period
            for pipe, (push, pop) in stages.pipes.items()
            for end in pipe.ends
        )

    assert loop.loop is not None
    longest = int(min(wanted, loop.loop.trips[1] - 1))
    return next(filter(fits, range(longest, 0, -1)), 0)


def _stagger(loop: scf.ForOp, stages: Stages, lag: int, constants: Constants) -> None:
    """Makes a loop of steps. In each, every stage that has an iteration left to do runs one."""
    guard(loop, constants)
    before, rings = Builder(constants, loop), dict[Operation, tuple[AllocMultiTileOp, int]]()
    for generation in stages.generations:
        alloc = _give_own_tile(generation, constants)
        if span := _span(generation, stages):
            ring = ring_for(alloc, lag * len(span) + 1, Builder(constants, loop, alloc))
            rings[alloc] = ring, span.start
    trips, last = _trips(before, loop), max(stages.of.values())
    body = Block([end := scf.YieldOp()], arg_types=[INDEX])
    set_name(step := body.args[0], "step")
    steps = scf.ForOp(constants(0), before.add(trips, last * lag, "steps"), constants(1), [], body)
    before.insert(steps).attributes |= loop.attributes
    (index,), (*ops, _) = loop.body.block.args, loop.body.block.ops
    for stage in sorted({*stages.of.values()}):
        outside, behind = Builder(constants, end, loop), stage * lag
        iteration = outside.sub(step, behind, "iteration")
        tests = [arith.CmpiOp(step, constants(behind), "sge")] if stage else []
        tests += [arith.CmpiOp(iteration, trips, "slt")] if stage < last else []
        inside = Builder(constants, _when(outside, tests, behind), loop)
        travelled = inside.mul(inside.cast(iteration, index.type), loop.step)
        names: dict[SSAValue, SSAValue] = {index: inside.add(travelled, loop.lb, index.name_hint)}
        for op in (op for op in ops if stages.of.get(op, stage) == stage):
            if op in stages.of:
                op.detach()
                _rename(inside.place(op), names)
                continue
            copy = inside.place(clone(op, names))
            if isinstance(copy, AllocTileOp) and op in rings:
                (ring, first), at = rings[op], Builder(constants, copy)
                # The iteration's remainder, in a form that is plainly not negative.
                slot = at.rem(at.add(step, -behind % ring.slot_count), ring.slot_count, "slot")
                names[op.results[0]] = take_slot(copy, ring, slot, constants, stage == first)
    Rewriter.erase_op(loop)


def _when(builder: Builder, tests: list[arith.CmpiOp], behind: int) -> Operation:
    """Makes the branch for a stage, and returns its end."""
    due, *others = (builder.insert(test, "due").result for test in tests)
    for other in others:
        due = builder.insert(arith.AndIOp(due, other), "due").result
    mark_lag(builder.insert(scf.IfOp(due, [], Region(Block([end := scf.YieldOp()])))), behind)
    return end


def _trips(builder: Builder, loop: scf.ForOp) -> SSAValue:
    """Of a loop that runs."""
    span = builder.sub(builder.sub(loop.ub, loop.lb), 1)
    return builder.cast(builder.add(builder.div(span, loop.step), 1, "trips"), INDEX)


def _give_own_tile(generation: Generation, constants: Constants) -> AllocTileOp:
    """Makes a tile in the loop for one generation alone, and views of it where they are used."""
    names, root = dict[SSAValue, SSAValue](), generation.alloc.result
    alloc = Builder(constants, generation.users[0]).place(clone(generation.alloc, names))
    for user in generation.users:
        for tile in [value for op in user.walk() for value in op.operands if is_tile(value)]:
            if (views := lineage(tile))[-1] is root:
                for view in reversed(views):
                    if view not in names and not user.is_ancestor(view.owner):
                        assert isinstance(view.owner, Operation)
                        Builder(constants, user).place(clone(view.owner, names))
        _rename(user, names)
    return alloc


def _rename(op: Operation, names: dict[SSAValue, SSAValue]) -> None:
    for inner in op.walk():
        inner.operands = [names.get(value, value) for value in inner.operands]
