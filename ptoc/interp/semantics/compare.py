import math

import numpy as np

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops import compare as ops
from ptoc.dialects.pto.vector import VectorOp
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.semantics.binder import Binder, Shape, semantics
from ptoc.interp.semantics.elementwise import inputs

RELATIONS: dict[ops.CmpMode, np.ufunc] = {
    ops.CmpMode.EQ: np.equal,
    ops.CmpMode.NE: np.not_equal,
    ops.CmpMode.LT: np.less,
    ops.CmpMode.LE: np.less_equal,
    ops.CmpMode.GT: np.greater,
    ops.CmpMode.GE: np.greater_equal,
}


def _packed(op: VectorOp, mask: TileValue, shape: Shape) -> Shape:
    """The part of a mask that holds the bits for data of this shape."""
    if not mask.type.is_row_major:
        raise Unsupported(location_of(op), f"{op.name}: ptoc cannot run a column-major mask")
    return shape[0], math.ceil(shape[1] / (8 * mask.type.dtype.size))


@semantics(ops.TCmpOp, ops.TCmpSOp)
def compare(op: ops.TCmpOp | ops.TCmpSOp, bind: Binder) -> Action:
    shape = bind.tile(op.operands[0]).valid
    a, b = map(bind.in_place, inputs(op, bind, shape))
    rows, cols = _packed(op, op.dst, shape)
    valid_rows, valid_cols = bind.tile(op.dst).valid
    # What the rest of the valid region holds is unspecified on hardware. Here it is zero.
    mask = bind.write(op.dst, (max(rows, valid_rows), max(cols, valid_cols))).view(np.uint8)
    used, relation = mask[:, :rows, : math.ceil(shape[1] / 8)], RELATIONS[op.mode]

    def action() -> None:
        bits = np.packbits(relation(a, b), axis=2, bitorder="little")
        mask.fill(0)
        used[...] = bits

    return action


@semantics(ops.TSelOp, ops.TSelSOp)
def select(op: ops.TSelOp | ops.TSelSOp, bind: Binder) -> Action:
    shape = bind.tile(op.dst).valid
    mask = bind.read(op.mask, _packed(op, op.mask, shape)).view(np.uint8)
    if_set, if_clear = map(bind.in_place, inputs(op, bind, shape))
    bind.scratch(op.tmp)
    dst = bind.write(op.dst)

    def action() -> None:
        chosen = np.unpackbits(mask, axis=2, count=shape[1], bitorder="little")
        dst[...] = np.where(chosen.view(np.bool_), if_set, if_clear)

    return action
