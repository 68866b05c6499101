from functools import partial

import numpy as np

from ptoc.dialects.pto.ops import expansions as ops
from ptoc.dialects.pto.vector import per_block
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics import maths
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.elementwise import apply

ALONG_ROWS: dict[type[ops.RowExpandOp], maths.Formula] = {
    ops.TRowExpandAddOp: np.add,
    ops.TRowExpandSubOp: np.subtract,
    ops.TRowExpandMulOp: np.multiply,
    ops.TRowExpandDivOp: maths.divide,
    ops.TRowExpandMaxOp: np.maximum,
    ops.TRowExpandMinOp: np.minimum,
    ops.TRowExpandExpdifOp: maths.exp_of_difference,
}
DOWN_COLUMNS: dict[type[ops.ColumnExpandOp], maths.Formula] = {
    ops.TColExpandAddOp: np.add,
    ops.TColExpandSubOp: np.subtract,
    ops.TColExpandMulOp: np.multiply,
    ops.TColExpandDivOp: maths.divide,
    ops.TColExpandMaxOp: np.maximum,
    ops.TColExpandMinOp: np.minimum,
    ops.TColExpandExpdifOp: maths.exp_of_difference,
}


@semantics(ops.TRowExpandOp, ops.TColExpandOp)
def expand(op: ops.ExpandOp, bind: Binder) -> Action:
    rows, cols = bind.tile(op.dst).valid
    line = (rows, min(cols, 1)) if isinstance(op, ops.TRowExpandOp) else (min(rows, 1), cols)
    src = bind.read(op.src, line)
    return partial(np.copyto, bind.write(op.dst), src)


def _spreads_src0(op: ops.SpreadingOp, bind: Binder) -> bool:
    return op.spreads_src0(*(bind.tile(tile).valid for tile in op.tiles().values()))


@semantics(*ALONG_ROWS)
def along_rows(op: ops.RowExpandOp, bind: Binder) -> Action:
    formula, order = ALONG_ROWS[type(op)], -1 if _spreads_src0(op, bind) else 1
    large, small = (op.src0, op.src1)[::order]
    rows, cols = bind.tile(op.dst).valid
    is_block = small.type.is_row_major and bind.tile(small).valid[1] > 1
    period = min(per_block(small.type.dtype) if is_block else 1, cols)
    sources = bind.region(large, (rows, cols)), bind.region(small, (rows, period))
    bind.scratch(op.tmp)
    dst = bind.region(op.dst, writes=True)
    if period in (1, cols):
        return apply(bind, formula, *sources[::order], out=dst)
    lanes = np.arange(cols) % period

    def periodic(whole: Array, spread: Array, out: Array) -> None:
        formula(*(whole, spread[..., lanes])[::order], out=out)

    return apply(bind, periodic, *sources, out=dst)


@semantics(*DOWN_COLUMNS)
def down_columns(op: ops.ColumnExpandOp, bind: Binder) -> Action:
    rows, cols = bind.tile(op.dst).valid
    shapes = [(rows, cols), (min(rows, 1), cols)][:: -1 if _spreads_src0(op, bind) else 1]
    sources = map(bind.region, (op.src0, op.src1), shapes)
    return apply(bind, DOWN_COLUMNS[type(op)], *sources, out=bind.region(op.dst, writes=True))
