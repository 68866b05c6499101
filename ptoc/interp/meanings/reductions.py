"""Floats are reduced in f32: a row by NumPy's pairwise method, a column from top to bottom."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ptoc.dialects.op import Tile
from ptoc.dialects.ops import reductions as ops
from ptoc.interp.binder import Binder, meaning
from ptoc.interp.maths import widened
from ptoc.interp.steps import Action
from ptoc.interp.values import Array

DOWN, ACROSS = 1, 2

Reduction = ops.RowReductionOp | ops.ColumnReductionOp | ops.TColSumOp

REDUCTIONS: dict[type[Reduction], tuple[np.ufunc, int]] = {
    ops.TRowSumOp: (np.add, ACROSS),
    ops.TRowProdOp: (np.multiply, ACROSS),
    ops.TRowMaxOp: (np.maximum, ACROSS),
    ops.TRowMinOp: (np.minimum, ACROSS),
    ops.TColSumOp: (np.add, DOWN),
    ops.TColProdOp: (np.multiply, DOWN),
    ops.TColMaxOp: (np.maximum, DOWN),
    ops.TColMinOp: (np.minimum, DOWN),
}
SEARCHES: dict[type[ops.ArgReductionOp], tuple[Callable[..., Array], int]] = {
    ops.TRowArgMaxOp: (np.argmax, ACROSS),
    ops.TRowArgMinOp: (np.argmin, ACROSS),
    ops.TColArgMaxOp: (np.argmax, DOWN),
    ops.TColArgMinOp: (np.argmin, DOWN),
}


def _source(op: Reduction | ops.ArgReductionOp, bind: Binder) -> Array:
    """The valid region of src, or none of it if dst is marked empty."""
    bind.scratch(op.given_scratch())
    return bind.read(op.src, (0, 0) if 0 in bind.tile(op.dst).valid else None)


def _line(bind: Binder, dst: Tile, src: Array, axis: int) -> Array:
    """The row or column of dst that takes the results: none of it if there is no data."""
    _, rows, cols = src.shape
    return bind.write(dst, (rows, min(cols, 1)) if axis == ACROSS else (min(rows, 1), cols))


@meaning(*REDUCTIONS)
def reduce(op: Reduction, bind: Binder) -> Action:
    ufunc, axis = REDUCTIONS[type(op)]
    src = _source(op, bind)
    dst = _line(bind, op.dst, src, axis)
    if not src.size:
        return lambda: None
    fold = partial(ufunc.reduce, axis=axis, keepdims=True)

    def action() -> None:
        dst[...] = fold(widened(src))

    return action


@meaning(*SEARCHES)
def search(op: ops.ArgReductionOp, bind: Binder) -> Action:
    find, axis = SEARCHES[type(op)]
    src = _source(op, bind)
    dst = _line(bind, op.dst, src, axis)
    values = None if op.values is None else _line(bind, op.values, src, axis)
    if not src.size:
        return lambda: None

    def action() -> None:
        dst[...] = places = find(widened(src), axis=axis, keepdims=True)
        if values is not None:
            values[...] = np.take_along_axis(src, places, axis)

    return action
