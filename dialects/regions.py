"""How values flow into, round and out of regions and blocks: MLIR's region branch interface."""

from collections.abc import Iterator, Sequence

from xdsl.dialects import scf
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator

Forwarding = tuple[Sequence[SSAValue], Sequence[SSAValue]]
"""Some operands, and the block arguments or results that take their values, one for one."""


def all_ops(root: Operation) -> list[Operation]:
    """The op and those inside it, in order. It takes a third of the time of xDSL's `walk`."""
    found = [root]
    for block in (block for region in root.regions for block in region.blocks):
        op = block.first_op
        while op is not None:
            found += all_ops(op) if op.regions else (op,)
            op = op.next_op
    return found


def forwardings(op: Operation) -> list[Forwarding]:
    """Every way in which an op hands operands on unchanged. They are its last operands."""
    parent = op.parent_op()
    match op:
        case scf.ForOp():
            return [(op.iter_args, op.body.block.args[1:]), (op.iter_args, op.results)]
        case scf.WhileOp():
            return [(op.arguments, op.before_region.block.args)]
        case scf.ConditionOp() if isinstance(parent, scf.WhileOp):
            return [(op.args, parent.after_region.block.args), (op.args, parent.results)]
        case scf.YieldOp() if isinstance(parent, scf.ForOp):
            return [(op.operands, parent.body.block.args[1:]), (op.operands, parent.results)]
        case scf.YieldOp() if isinstance(parent, scf.WhileOp):
            return [(op.operands, parent.before_region.block.args)]
        case scf.YieldOp() if parent is not None:
            return [(op.operands, parent.results)]
        case _:
            return _branch_forwardings(op) if op.successors else []


def _branch_forwardings(op: Operation) -> list[Forwarding]:
    from xdsl.dialects import cf  # Few kernels use it, and it is slow to import.

    match op:
        case cf.BranchOp():
            return [(op.arguments, op.successor.args)]
        case cf.ConditionalBranchOp():
            taken = op.then_arguments, op.then_block.args
            return [taken, (op.else_arguments, op.else_block.args)]
        case _:
            return []


def targets_of(op: Operation, operand: SSAValue) -> list[SSAValue]:
    """The values to which an op hands one of its operands."""
    pairs = (pair for given, taken in forwardings(op) for pair in zip(given, taken, strict=True))
    return [target for source, target in pairs if source is operand]


def sources_of(value: SSAValue) -> list[SSAValue]:
    """The values that control flow may pass on as this one. Empty if it is no such meeting."""
    owner = value.owner
    holder = owner.parent_op() if isinstance(owner, Block) else owner
    if holder is None or not holder.regions:
        return []
    assert isinstance(value, OpResult | BlockArgument)
    return [
        given[position]
        for op in (holder, *_terminators(holder))
        for given, taken in forwardings(op)
        if taken and (position := _position(value, taken)) is not None
    ]


def _position(value: OpResult | BlockArgument, among: Sequence[SSAValue]) -> int | None:
    first = among[0]
    assert isinstance(first, OpResult | BlockArgument)
    is_among = first.owner is value.owner and value.index >= first.index
    return value.index - first.index if is_among else None


def _terminators(op: Operation) -> Iterator[Operation]:
    for block in (block for region in op.regions for block in region.blocks):
        if (last := block.last_op) and last.has_trait(IsTerminator):
            yield last
