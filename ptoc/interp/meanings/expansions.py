from functools import partial

import numpy as np

from ptoc.dialects.ops import expansions as ops
from ptoc.dialects.vector import per_block
from ptoc.interp import maths
from ptoc.interp.binder import Binder, meaning
from ptoc.interp.steps import Action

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


@meaning(ops.TRowExpandOp, ops.TColExpandOp)
def expand(op: ops.ExpandOp, bind: Binder) -> Action:
    rows, cols = bind.tile(op.dst).valid
    line = (rows, min(cols, 1)) if isinstance(op, ops.TRowExpandOp) else (min(rows, 1), cols)
    src = bind.read(op.src, line)
    return partial(np.copyto, bind.write(op.dst), src)


@meaning(*ALONG_ROWS)
def along_rows(op: ops.RowExpandOp, bind: Binder) -> Action:
    formula = ALONG_ROWS[type(op)]
    rows, cols = bind.tile(op.dst).valid
    tile = bind.tile(op.spread)
    is_block = tile.type.is_row_major and tile.valid[1] > 1
    period = min(per_block(tile.type.dtype) if is_block else 1, cols)
    spread = bind.read(op.spread, (rows, period))
    whole = bind.read(op.src1 if op.spreads_src0 else op.src0, (rows, cols))
    bind.scratch(op.tmp)
    dst = bind.write(op.dst)
    order = -1 if op.spreads_src0 else 1
    if period in (1, cols):
        return maths.apply(formula, *(whole, spread)[::order], out=dst)
    lanes = np.arange(cols) % period
    return lambda: formula(*(whole, spread[..., lanes])[::order], out=dst)


@meaning(*DOWN_COLUMNS)
def down_columns(op: ops.ColumnExpandOp, bind: Binder) -> Action:
    rows, cols = bind.tile(op.dst).valid
    whole, spread = bind.read(op.src0, (rows, cols)), bind.read(op.src1, (min(rows, 1), cols))
    return maths.apply(DOWN_COLUMNS[type(op)], whole, spread, out=bind.write(op.dst))
