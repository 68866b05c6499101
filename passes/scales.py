"""`pto-bind-scales`."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ptoc.dialects.pto.op import TileOp
from ptoc.dialects.pto.ops.buffers import AllocTileOp
from ptoc.dialects.pto.ops.mx_matmul import ScaledProductOp, TGetScaleAddrOp, is_rebound
from ptoc.passes.analysis.access_tree import blocks_in
from ptoc.passes.base import Pass


@dataclass(frozen=True)
class BindScalesPass(Pass):
    """Put MX scales beside their operand before they are written."""

    name = "pto-bind-scales"

    def rewrite(self, function: FuncOp) -> None:
        ops = (op for block in blocks_in(function) for op in block.ops)
        products = [op for op in ops if isinstance(op, ScaledProductOp)]
        for scales in dict.fromkeys(tile for op in products for _, tile in op.factors()):
            _bind(scales)


def _bind(scales: SSAValue) -> None:
    users = dict.fromkeys(use.operation for use in scales.uses)
    is_free = isinstance(scales.owner, AllocTileOp) and not (
        scales.owner.addr or is_rebound(scales)
    )
    operands = {operand for op in users if (operand := _operand_of(scales, op))}
    for op in users:
        if not isinstance(op, TileOp) or _operand_of(scales, op) or scales not in op.written(True):
            continue
        following = op.next_op
        while following is not None and following not in users:
            following = following.next_op
        operand = _operand_of(scales, following) or (len(operands) == 1 and next(iter(operands)))
        if not operand or not _is_defined_at(operand, op):
            continue
        if isinstance(following, TGetScaleAddrOp):
            following.detach()  # As ptoas does: the move is meant for the place that it names.
            Rewriter.insert_op(following, InsertPoint.before(op))
        elif is_free:
            binding = TGetScaleAddrOp.create(operands=[scales, operand], location=op.location)
            Rewriter.insert_op(binding, InsertPoint.before(op))


def _operand_of(scales: SSAValue, op: Operation | None) -> SSAValue | None:
    """The operand that an op takes these to be the scales of."""
    if isinstance(op, ScaledProductOp):
        return next((operand for operand, tile in op.factors() if tile is scales), None)
    return op.src if isinstance(op, TGetScaleAddrOp) else None


def _is_defined_at(value: SSAValue, op: Operation) -> bool:
    if isinstance(maker := value.owner, Block):
        return maker.is_ancestor(op)
    around = maker.parent and maker.parent.find_ancestor_op_in_block(op)
    return around is not None and maker.is_before_in_block(around)
