"""Which ops the two vector cores of a block are sure to run alike."""

from collections.abc import Iterable

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ptoc.dialects.pto.extents import resizers
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.scalar import GetSubblockIdxOp
from ptoc.dialects.regions import sources_of


def run_alike(ops: Iterable[Operation], entry: Operation) -> bool:
    """Whether both run these ops in one order, on the same numbers and valid shapes.

    They do if none of that follows from the sub-block, from memory or from a call.
    """
    pending = list[Operation | SSAValue](ops)
    seen = {*pending, entry}
    for item in pending:
        if isinstance(item, GetSubblockIdxOp | PipeOp | CallOp | FuncOp):
            return False
        if isinstance(item, Operation):
            blocks = [block for region in item.regions for block in region.blocks]
            if (block := item.parent) is None or block.next_block or block.prev_block:
                return False
            needs = [item.parent_op(), *item.operands, *(block.last_op for block in blocks)]
        else:
            maker = item.owner.parent_op() if isinstance(item.owner, Block) else item.owner
            needs = [maker, *sources_of(item), *resizers(item)]
        pending += (fresh := [need for need in dict.fromkeys(needs) if need and need not in seen])
        seen.update(fresh)
    return True
