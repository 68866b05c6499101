"""Which bytes these ops touch depends on data. With none, they touch the whole table."""

import math
from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from ptoc.dialects.pto.op import WindowValue
from ptoc.dialects.pto.ops.indexed import (
    Coalesce,
    Combine,
    Conflict,
    GatherBeyond,
    MGatherOp,
    MScatterOp,
    ScatterBeyond,
)
from ptoc.dialects.pto.types import TileBufType
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.accessors import each_core
from ptoc.interp.machine.bound_op import Action, Narrowing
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
        *outer, width = shape = bind.window_shape(op.idx)
        if (given := math.prod(shape)) < count:
            raise bind.fault("bounds", f"needs {count} indices, but is given {given}")
        accessor = bind.window(cast(WindowValue, op.idx))
        if not by_row and width > valid[1] and math.prod(outer) >= valid[0]:
            # Each row's indices start a row of the window.
            rows = partial(np.reshape, shape=(bind.cores, -1, width))
            return lambda: rows(accessor.get())[:, : valid[0], : valid[1]].reshape(bind.cores, -1)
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


def _chosen(indices: Callable[[], Array], lookup: Lookup, atomic: bool) -> Narrowing:
    def narrow(table: Access) -> Access | None:
        coordinates = [lookup(index)[1][1:] for index in indices()]
        axes = len(coordinates[0])
        offsets = [
            np.unique(np.array(table.strides[:axes], np.int64) @ np.array(at, np.int64, ndmin=2))
            if axes
            else np.zeros(1, np.int64)
            for at in coordinates
        ]
        cores = np.repeat(np.arange(len(offsets)), [*map(len, offsets)])
        start = np.broadcast_to(table.start, len(offsets))[cores] + np.concatenate(offsets)
        shape, strides = table.shape[axes:], table.strides[axes:]
        chosen = table._replace(start=start, shape=shape, strides=strides, blocks=cores)
        return chosen._replace(atomic=atomic) if len(cores) else None

    return narrow


@semantics(MGatherOp)
def gather(op: MGatherOp, bind: Binder) -> Action:
    valid, by_row = bind.tile(op.dst).valid, op.coalesce.data is Coalesce.ROW
    shape = _table_shape(bind, op.mem, valid[1], by_row)
    tables, indices = bind.window(op.mem, shape), _indices(op, bind, valid, by_row)
    lookup = _lookup(op, bind, (1, *shape[:-1]) if by_row else (1, *shape))
    bind.narrow(op.mem, _chosen(indices, lookup, atomic=False))
    written = op.dst.type.shape if op.clears_tile else valid
    dst = bind.writer(op.dst, written)
    if op.staging is not None:
        if (given := math.prod(bind.window_shape(op.staging))) < math.prod(written):
            raise bind.fault("bounds", f"stages all of its tile, but its scratch holds {given}")
        bind.window(op.staging, writes=True)

    def action() -> None:
        found = np.zeros((bind.cores, *valid), NUMPY_TYPES[op.dst.type.dtype])
        for table, index, tile in zip(each_core(tables), indices(), found, strict=True):
            within, at = lookup(index)
            (tile if by_row else tile.reshape(-1))[within] = table[None][at]
        beyond = [(0, whole - part) for whole, part in zip(written, valid, strict=True)]
        dst.set(found if written == valid else np.pad(found, [(0, 0), *beyond]))

    return action


@semantics(MScatterOp)
def scatter(op: MScatterOp, bind: Binder) -> Action:
    valid = bind.tile(op.src).valid
    by_row = op.coalesce.data is Coalesce.ROW if op.coalesce else bind.tile(op.idx).valid != valid
    shape = _table_shape(bind, op.mem, valid[1], by_row)
    # With no data, an overlap in the table may well be of different entries, and so is no race.
    tables = bind.window(op.mem, shape, writes=True, atomic=True)
    src, indices = bind.read(op.src), _indices(op, bind, valid, by_row)
    lookup = _lookup(op, bind, (1, *shape[:-1]) if by_row else (1, *shape))
    bind.narrow(op.mem, _chosen(indices, lookup, op.is_atomic))
    is_unordered = op.conflict is not None and op.conflict.data is Conflict.DEFAULT

    def action() -> None:
        for table, index, tile in zip(each_core(tables), indices(), src, strict=True):
            within, at = lookup(index)
            values = (tile if by_row else tile.reshape(-1))[within]
            if op.is_atomic:
                _COMBINE[op.combine].at(table[None], at, values)
                continue
            table[None][at] = values
            if is_unordered and table[None][at].tobytes() != values.tobytes():
                raise bind.fault(
                    "race",
                    "writes different values to one entry, in no fixed order: "
                    "ask for `scatterConflict = last`, or make the indices distinct",
                )

    return action
