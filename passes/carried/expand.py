"""`pto-expand-carried`."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.diagnostics import CompileError, Diagnostic
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.buffers import (
    AllocMultiTileOp,
    AllocOp,
    AllocTileOp,
    MultiTileGetOp,
)
from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.pto.types import MAX_SLOTS, MultiTileBufType
from ptoc.passes.analysis.access_tree import AccessTree, blocks_in
from ptoc.passes.analysis.footprints import passed_on
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants
from ptoc.passes.carried.generations import Loss, carriers, losses
from ptoc.passes.carried.slot_numbers import free_slot, holders_of
from ptoc.passes.planning.ties import ties
from ptoc.passes.slots import ring_for, take_slot


@dataclass(frozen=True)
class ExpandCarriedPass(Pass):
    """Give slots to each tile of which a loop needs several generations at once."""

    name = "pto-expand-carried"

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        if not passed_on(blocks_in(function)):
            return []
        tree = AccessTree(function)
        found = losses(tree)
        if _untie(tree, found):
            tree = AccessTree(function)
            found = losses(tree)
        for op, roots in ties(tree):
            if loss := next((loss for loss in found if loss.root in roots), None):
                raise _tied(loss, op)
        first = {loss.root: loss for loss in reversed(found)}
        loops = {root: carriers(root, tree) for root in tree.allocations if root in first}
        constants = Constants(function)
        return [_expand(first[root], own[-1].op, constants) for root, own in loops.items()]


def _untie(tree: AccessTree, found: list[Loss]) -> bool:
    """Makes one tile of an accumulator and its results, so that they share each slot.

    Says whether there were any such tiles among the losses.
    """
    by_root = {loss.root: loss for loss in found}
    affected, tied = list[PipeOp](), list(ties(tree))
    while near := [(op, roots) for op, roots in tied if not by_root.keys().isdisjoint(roots)]:
        for op, roots in near:
            tied.remove((op, roots))
            loss = next(by_root[root] for root in roots if root in by_root)
            loss = next((each for each in found if each.write.op is op), loss)
            source, result = op.tied_operands()
            if loss.write.op is op or not (source is result or _continues(op, source, result)):
                raise _tied(loss, op)
            by_root = dict.fromkeys(roots, loss) | by_root
            affected.append(op)
    for op in affected:
        source, result = op.tied_operands()
        if source is not result and isinstance(result.owner, Operation):
            Rewriter.replace_op(result.owner, [], [source])
    return bool(affected)


def _tied(loss: Loss, op: PipeOp) -> CompileError:
    problem = f"but {op.name} works in place, which makes it one buffer with another tile"
    return loss.error(problem, "accumulate into one tile, or finish with the old one first")


def _continues(op: PipeOp, source: SSAValue, result: SSAValue) -> bool:
    """Whether a tied result is no more than a new name for its source, from this op on."""
    block, alloc = op.parent, result.owner
    if not isinstance(alloc, AllocTileOp) or alloc.operands or result.type != source.type:
        return False
    assert block is not None
    users = (block.find_ancestor_op_in_block(use.operation) for use in result.uses)
    return alloc.parent is block and not any(u and u.is_before_in_block(op) for u in users)


def _expand(loss: Loss, loop: Operation, constants: Constants) -> Diagnostic:
    """Replaces an allocation with a free slot of a ring, which it makes before the loop."""
    alloc, name = loss.root.owner, name_of(loss.root)
    assert isinstance(alloc, AllocOp)
    holders = holders_of(alloc)
    generations = len(holders) + 1
    if (count := generations * alloc.slot_count) > MAX_SLOTS:
        problem = f"which would take {count} slots, but a tile has {MAX_SLOTS} at most"
        raise loss.error(problem, "carry fewer generations of it")
    if alloc.slot_count > 1 and not _can_interleave(alloc):
        problem = (
            "but a ring that is itself passed on, or changes shape, cannot be given more slots"
        )
        raise loss.error(problem, "allocate the ring before the loop")
    generation = free_slot(alloc, holders, constants)
    before = Builder(constants, loop, alloc)
    if alloc.slot_count > 1:
        _interleave(alloc, generation, generations, before)
    else:
        take_slot(alloc, ring_for(alloc, generations, before), generation, constants, is_fresh=True)
    return Diagnostic(location_of(loop), f"carried round: {name} {count} slots", "remark")


def _can_interleave(ring: AllocOp) -> bool:
    is_only_indexed = all(isinstance(use.operation, MultiTileGetOp) for use in ring.results[0].uses)
    return is_only_indexed and None not in map(constant_of, ring.operands)


def _interleave(old: AllocOp, generation: SSAValue, generations: int, before: Builder) -> None:
    """Makes one ring of all the generations of one. A slot that was out of range still is."""
    sizes = map(constant_of, (old.valid_row, old.valid_col))
    valid = [None if size is None else before.constants(size) for size in sizes]
    type = MultiTileBufType(old.tile_type, generations * old.slot_count)
    ring = AllocMultiTileOp.build(operands=[None, *valid], result_types=[type])
    before.insert(ring, old.results[0].name_hint)
    for get in [use.operation for use in old.results[0].uses]:
        builder = Builder(before.constants, get)
        slot = builder.add(generation, builder.mul(get.operands[1], generations), "slot")
        get.operands = [ring.result, slot]
    Rewriter.erase_op(old)
