"""Sends a number along with a tile, through selects, loops and branches."""

from collections import deque
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue, SSAValues

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.pto.ops.buffers import AliasOp
from ptoc.dialects.regions import forwardings
from ptoc.passes.builder import Builder, Constants


class Companions:
    def __init__(
        self,
        name: str,
        type: Attribute,
        own: Callable[[SSAValue], SSAValue | None],
        constants: Constants,
    ) -> None:
        """`own` gives the number of a tile that need not be traced further, and otherwise None."""
        self._name = name
        self._type = type
        self._own = own
        self._constants = constants
        self._known = dict[SSAValue, SSAValue]()
        self._owed = deque[tuple[Operation, SSAValue]]()
        """Ops that hand on a tile, and do not yet hand on its number."""

    def __getitem__(self, tile: SSAValue) -> SSAValue:
        op = tile.owner
        if (number := self._known.get(tile) or self._own(tile)) is not None:
            return number
        if isinstance(op, AliasOp):
            return self[op.aliased]
        if isinstance(op, arith.SelectOp):
            choice = arith.SelectOp(op.cond, self[op.lhs], self[op.rhs])
            self._known[tile] = Builder(self._constants, op).insert(choice, self._name).result
        else:
            self._widen(tile)
        return self._known[tile]

    def define(self, tile: SSAValue, number: SSAValue) -> None:
        self._known[tile] = number

    def complete(self) -> None:
        """Hands on every number that is owed. Until then, the function does not verify."""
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
                number = owner.insert_arg(self._type, len(owner.args))
            else:
                number = OpResult(self._type, owner, len(owner.results))
                owner.results = SSAValues((*owner.results, number))
            set_name(number, f"{receiver.name_hint or 'tile'}.{self._name}")
            self._known[receiver] = number
