from collections.abc import Callable
from functools import partial

import numpy as np

from ptoc.dialects.pto.ops import reductions as ops
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.deferral import Region
from ptoc.interp.machine.host import in_slices
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics import summation
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.maths import widened
from ptoc.target import Target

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


def _operands(op: ops.ReductionOp, bind: Binder) -> list[Region]:
    """The valid region of src, then the row or column of each result. Empty if src or dst is."""
    src, dst, *others = op.tiles().values()
    rows, cols = (0, 0) if 0 in bind.tile(dst).valid else bind.tile(src).valid
    line = (rows, min(cols, 1)) if op.AXIS == ops.ACROSS else (min(rows, 1), cols)
    bind.scratch(op.given_scratch())
    source = bind.region(src, (rows, cols))
    return [source, *(bind.region(tile, line, writes=True) for tile in (dst, *others))]


def _reducer(op: ops.ReductionOp, target: Target) -> Callable[[Array], Array]:
    fold, src = REDUCTIONS[type(op)], op.tiles()["src"].type
    is_a5 = target.works_in_registers
    if fold in (np.add, np.multiply) and not src.dtype.is_integer:
        if isinstance(op, ops.TColSumOp) and op.uses_scratch(target):
            return partial(summation.down_columns_in_pairs, -1 if is_a5 else 0)
        if op.AXIS == ops.DOWN:
            return partial(
                summation.down_columns_by_twos if is_a5 else summation.down_columns, fold
            )
        if isinstance(op, ops.TRowSumOp) and is_a5:
            return summation.along_rows_in_turn
        if isinstance(op, ops.TRowSumOp):
            return summation.along_rows_by_blocks if op.is_blockwise else summation.along_rows
    return lambda values: fold.reduce(widened(values), 1 + op.AXIS, keepdims=True)


@semantics(*REDUCTIONS)
def reduce(op: ops.ReductionOp, bind: Binder) -> Action:
    (src, dst), reduced = _operands(op, bind), _reducer(op, bind.target)

    def compute(values: Array, out: Array) -> None:
        out[...] = reduced(values)

    function = partial(in_slices, compute) if src.dtype.itemsize == 2 else compute
    return bind.compute(function, src, out=dst) if src.span else lambda: None


@semantics(*SEARCHES)
def search(op: ops.ArgReductionOp, bind: Binder) -> Action:
    src, dst, *values = map(bind.in_place, _operands(op, bind))
    find, axis = SEARCHES[type(op)], 1 + op.AXIS

    def action() -> None:
        if src.size:
            dst[...] = places = find(widened(src), axis, keepdims=True)
            for extremes in values:
                extremes[...] = np.take_along_axis(src, places, axis)

    return action
