"""Floats are reduced in f32: a row by NumPy's pairwise method, a column from top to bottom."""

from collections.abc import Callable

import numpy as np

from ptoc.dialects.pto.ops import reductions as ops
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.maths import widened

REDUCTIONS: dict[type[ops.ReductionOp], np.ufunc] = {
    ops.TRowSumOp: np.add,
    ops.TRowProdOp: np.multiply,
    ops.TRowMaxOp: np.maximum,
    ops.TRowMinOp: np.minimum,
    ops.TColSumOp: np.add,
    ops.TColProdOp: np.multiply,
    ops.TColMaxOp: np.maximum,
    ops.TColMinOp: np.minimum,
}
SEARCHES: dict[type[ops.ArgReductionOp], Callable[..., Array]] = {
    ops.TRowArgMaxOp: np.argmax,
    ops.TRowArgMinOp: np.argmin,
    ops.TColArgMaxOp: np.argmax,
    ops.TColArgMinOp: np.argmin,
}


def _operands(op: ops.ReductionOp, bind: Binder) -> list[Array]:
    """The valid region of src, then the row or column of each result. Empty if src or dst is."""
    src, dst, *others = op.tiles().values()
    rows, cols = (0, 0) if 0 in bind.tile(dst).valid else bind.tile(src).valid
    line = (rows, min(cols, 1)) if op.AXIS == ops.ACROSS else (min(rows, 1), cols)
    bind.scratch(op.given_scratch())
    return [bind.read(src, (rows, cols)), *(bind.write(tile, line) for tile in (dst, *others))]


@semantics(*REDUCTIONS)
def reduce(op: ops.ReductionOp, bind: Binder) -> Action:
    src, dst = _operands(op, bind)
    fold, axis = REDUCTIONS[type(op)].reduce, 1 + op.AXIS

    def action() -> None:
        if src.size:
            dst[...] = fold(widened(src), axis, keepdims=True)

    return action


@semantics(*SEARCHES)
def search(op: ops.ArgReductionOp, bind: Binder) -> Action:
    src, dst, *values = _operands(op, bind)
    find, axis = SEARCHES[type(op)], 1 + op.AXIS

    def action() -> None:
        if src.size:
            dst[...] = places = find(widened(src), axis, keepdims=True)
            for extremes in values:
                extremes[...] = np.take_along_axis(src, places, axis)

    return action
