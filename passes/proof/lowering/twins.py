"""Which ops the two vector cores of a block are sure to run alike."""

from collections.abc import Iterable

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator

from ptoc.dialects.calls import Callees
from ptoc.dialects.entries import identity_of
from ptoc.dialects.placement import reachable
from ptoc.dialects.pto.extents import resizers
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.scalar import GetSubblockIdxOp
from ptoc.dialects.regions import sources_of


def run_alike(ops: Iterable[Operation], entry: Operation) -> bool:
    """Whether both run these ops in one order, on the same numbers and valid shapes.

    They do if none of that follows from the sub-block, from memory or from a call's result.
    """
    callees = Callees()
    calls = [op for op in reachable(entry) if isinstance(op, CallOp)]
    pending = list[Operation | SSAValue](ops)
    seen = {*pending, entry}
    for item in pending:
        if isinstance(item, GetSubblockIdxOp | PipeOp) or _differs(item):
            return False
        if isinstance(item, FuncOp):
            needs = [call for call in calls if callees.of(call) is item]
        elif isinstance(item, Operation):
            blocks = [block for region in item.regions for block in region.blocks]
            if (block := item.parent) is None or block.next_block or block.prev_block:
                return False
            ends = (op for b in blocks if (op := b.last_op) and op.has_trait(IsTerminator))
            needs = [item.parent_op(), *item.operands, *ends]
        else:
            maker = item.owner.parent_op() if isinstance(item.owner, Block) else item.owner
            needs = [maker, *sources_of(item), *resizers(item)]
        pending += (fresh := [need for need in dict.fromkeys(needs) if need and need not in seen])
        seen.update(fresh)
    return True


def _differs(item: Operation | SSAValue) -> bool:
    if isinstance(item, BlockArgument):
        return identity_of(item) is GetSubblockIdxOp
    return isinstance(item, OpResult) and isinstance(item.owner, CallOp)
