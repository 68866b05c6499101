"""Works out, as the kernel runs, which slot each generation of a tile is in."""

from collections import deque

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, OpResult, SSAValue, SSAValues

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.pto.ops.buffers import AliasOp
from ptoc.dialects.regions import forwardings
from ptoc.passes.analysis.footprints import is_tile, roots_of
from ptoc.passes.builder import INDEX, Builder, Constants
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
    numbers = _SlotNumbers(alloc.results[0], constants(count), constants)
    taken = [numbers[holder] for holder in holders]
    slot = constants(count - 1)
    for candidate in map(constants, reversed(range(count - 1))):
        choice = candidate
        for number in taken:
            is_taken = builder.insert(arith.CmpiOp(number, candidate, "eq"), "taken").result
            choice = builder.insert(arith.SelectOp(is_taken, slot, choice), "free").result
        slot = choice
    slot = builder.rem(slot, count, "slot")  # Shows the later passes that it is in range.
    numbers.complete(slot)
    return slot


class _SlotNumbers:
    """Sends a slot's number along with each value that may hold a generation of the root."""

    def __init__(self, root: SSAValue, no_slot: SSAValue, constants: Constants) -> None:
        self._root = root
        self._no_slot = no_slot
        self._constants = constants
        self._known = dict[SSAValue, SSAValue]()
        self._owed = deque[tuple[Operation, SSAValue]]()
        """Ops that hand on a tile, and do not yet hand on its number."""

    def __getitem__(self, tile: SSAValue) -> SSAValue:
        op = tile.owner
        if tile in self._known:
            return self._known[tile]
        if self._root not in roots_of(tile):
            return self._no_slot
        if isinstance(op, AliasOp):
            return self[op.aliased]
        if isinstance(op, arith.SelectOp):
            choice = arith.SelectOp(op.cond, self[op.lhs], self[op.rhs])
            self._known[tile] = Builder(self._constants, op).insert(choice, "slot").result
        else:
            self._widen(tile)
        return self._known[tile]

    def complete(self, slot: SSAValue) -> None:
        """Given the slot of the newest generation, hands on every number that is owed."""
        self._known[self._root] = slot
        while self._owed:
            op, tile = self._owed.popleft()
            op.operands = [*op.operands, self[tile]]

    def _widen(self, tile: SSAValue) -> None:
        """Adds a number beside a block argument or result, and the others that get its values."""
        holder = tile.owner.parent_op() if isinstance(tile.owner, Block) else tile.owner
        assert holder is not None
        terminators = (block.last_op for region in holder.regions for block in region.blocks)
        receivers = dict[SSAValue, None]()
        for op in filter(None, (holder, *terminators)):
            ways = forwardings(op)
            for given, taken in ways:
                if tile in taken:
                    position = taken.index(tile)
                    self._owed.append((op, given[position]))
                    receivers |= dict.fromkeys(others[position] for _, others in ways)
        for receiver in receivers:
            owner = receiver.owner
            if isinstance(owner, Block):
                number = owner.insert_arg(INDEX, len(owner.args))
            else:
                number = OpResult(INDEX, owner, len(owner.results))
                owner.results = SSAValues((*owner.results, number))
            set_name(number, f"{receiver.name_hint or 'tile'}.slot")
            self._known[receiver] = number
