"""Which bytes these ops touch depends on data, so they touch the whole table."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np

from ptoc.dialects.pto.op import WindowValue
from ptoc.dialects.pto.ops.indexed import (
    Coalesce,
    Combine,
    GatherBeyond,
    MGatherOp,
    MScatterOp,
    ScatterBeyond,
)
from ptoc.dialects.pto.types import TileBufType
from ptoc.interp.machine.accessors import each_core
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics.binder import Binder, Shape, semantics

Lookup = Callable[[Array], tuple[Array, tuple[Array, ...]]]
"""From one core's indices: which of them take effect, and the coordinates of those in the table."""

_COMBINE = {Combine.ADD: np.add, Combine.MAX: np.maximum, Combine.MIN: np.minimum}


def _table_shape(bind: Binder, mem: WindowValue, cols: int, by_row: bool) -> tuple[int, ...]:
    *outer, width = bind.window_shape(mem)
    if by_row and cols > width:
        raise bind.fault("bounds", f"moves rows of {cols} elements, but the table's have {width}")
    return *outer, cols if by_row else width


def _indices(
    op: MGatherOp | MScatterOp, bind: Binder, valid: Shape, by_row: bool
) -> Callable[[], Array]:
    """Reads an index for each row or element: a row of them for each core."""
    count = valid[0] if by_row else math.prod(valid)
    if isinstance(tile := op.idx.type, TileBufType):
        in_a_row = tile.is_row_major and op.coalesce is not None
        accessor = bind.reader(
            op.idx, ((1, count) if in_a_row else (count, 1)) if by_row else valid
        )
    else:
        if (given := math.prod(bind.window_shape(op.idx))) < count:
            raise bind.fault("bounds", f"needs {count} indices, but is given {given}")
        accessor = bind.window(cast(WindowValue, op.idx))
    return lambda: accessor.get().reshape(bind.cores, -1)[:, :count]


def _lookup(op: MGatherOp | MScatterOp, bind: Binder, entries: tuple[int, ...]) -> Lookup:
    capacity = math.prod(entries)
    beyond = op.beyond.data if op.beyond else GatherBeyond.UNDEFINED

    def lookup(given: Array) -> tuple[Array, tuple[Array, ...]]:
        # The hardware takes indices to be unsigned, so a negative one is beyond the end.
        index = given.astype(np.uint32).astype(np.int64)
        if capacity and beyond == GatherBeyond.CLAMP:
            index = np.minimum(index, capacity - 1)
        elif capacity and beyond == GatherBeyond.WRAP:
            index %= capacity
        within = index < capacity
        if beyond not in (GatherBeyond.ZERO, ScatterBeyond.SKIP) and not within.all():
            message = f"is given index {given[~within][0]}, but the table has {capacity} entries"
            raise bind.fault("bounds", message)
        return within, np.unravel_index(index[within], entries)

    return lookup


@semantics(MGatherOp)
def gather(op: MGatherOp, bind: Binder) -> Action:
    valid, by_row = bind.tile(op.dst).valid, op.coalesce.data is Coalesce.ROW
    shape = _table_shape(bind, op.mem, valid[1], by_row)
    tables, indices = bind.window(op.mem, shape), _indices(op, bind, valid, by_row)
    lookup = _lookup(op, bind, (1, *shape[:-1]) if by_row else (1, *shape))
    dst = bind.writer(op.dst)
    if op.staging is not None:
        bind.window(op.staging, writes=True)

    def action() -> None:
        found = np.zeros((bind.cores, *valid), NUMPY_TYPES[op.dst.type.dtype])
        for table, index, tile in zip(each_core(tables), indices(), found, strict=True):
            within, at = lookup(index)
            (tile if by_row else tile.reshape(-1))[within] = table[None][at]
        dst.set(found)

    return action


@semantics(MScatterOp)
def scatter(op: MScatterOp, bind: Binder) -> Action:
    valid = bind.tile(op.src).valid
    by_row = op.coalesce.data is Coalesce.ROW if op.coalesce else bind.tile(op.idx).valid != valid
    shape = _table_shape(bind, op.mem, valid[1], by_row)
    # Cores share a table to write different entries of it, so their overlap is not a race.
    tables = bind.window(op.mem, shape, writes=True, atomic=True)
    src, indices = bind.read(op.src), _indices(op, bind, valid, by_row)
    lookup = _lookup(op, bind, (1, *shape[:-1]) if by_row else (1, *shape))

    def action() -> None:
        for table, index, tile in zip(each_core(tables), indices(), src, strict=True):
            within, at = lookup(index)
            values = (tile if by_row else tile.reshape(-1))[within]
            if op.is_atomic:
                _COMBINE[op.combine].at(table[None], at, values)
            else:
                table[None][at] = values

    return action
