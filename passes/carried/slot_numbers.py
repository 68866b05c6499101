"""Works out, as the kernel runs, which slot each generation of a tile is in."""

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from ptoc.passes.analysis.footprints import is_tile, roots_of
from ptoc.passes.builder import INDEX, Builder, Constants
from ptoc.passes.carried.companions import Companions
from ptoc.passes.carried.generations import names_of


def holders_of(alloc: Operation) -> list[SSAValue]:
    """The values that may hold an earlier generation when an allocation runs, and are live."""
    used, holders, op = set[SSAValue](), list[SSAValue](), alloc

    def note_uses(ops: list[Operation]) -> None:
        operands = (value for outer in ops for inner in outer.walk() for value in inner.operands)
        used.update(name for value in operands if is_tile(value) for name in names_of(value))

    while op.parent and (parent := op.parent_op()):
        ops = list(op.parent.ops)
        position = ops.index(op)
        note_uses(ops[position + 1 :])
        visible = (*op.parent.args, *(value for each in ops[:position] for value in each.results))
        holders += (v for v in visible if v in used and alloc.results[0] in roots_of(v))
        if isinstance(parent, scf.ForOp | scf.WhileOp):
            note_uses([each for region in parent.regions for each in region.ops])
        op = parent
    return holders


def free_slot(alloc: Operation, holders: list[SSAValue], constants: Constants) -> SSAValue:
    """The lowest slot that no holder is in. One more slot than there are holders is enough."""
    count, builder = len(holders) + 1, Builder(constants, alloc)
    root, no_slot = alloc.results[0], constants(count)
    numbers = Companions(
        "slot", INDEX, lambda tile: None if root in roots_of(tile) else no_slot, constants
    )
    taken = [numbers[holder] for holder in holders]
    slot = constants(count - 1)
    for candidate in map(constants, reversed(range(count - 1))):
        choice = candidate
        for number in taken:
            is_taken = builder.insert(arith.CmpiOp(number, candidate, "eq"), "taken").result
            choice = builder.insert(arith.SelectOp(is_taken, slot, choice), "free").result
        slot = choice
    slot = builder.rem(slot, count, "slot")  # Shows the later passes that it is in range.
    numbers.define(root, slot)
    numbers.complete()
    return slot
