"""The ops that name memory without touching it, as functions of their operands."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import CompileError, KernelFault
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.layouts import layout_of
from ptoc.dialects.pto.lifetimes import buffer_of
from ptoc.dialects.pto.ops import buffers, mx_matmul, views
from ptoc.dialects.pto.types import (
    Extent,
    MultiTileBufType,
    PartitionType,
    PtrType,
    TensorViewType,
    TileBufType,
    show_shape,
)
from ptoc.interp.machine.values import (
    NO_ARRAY,
    Integer,
    PlannedBuffer,
    Pointer,
    TileDescriptor,
    View,
    make_tuple,
    uniform,
)
from ptoc.interp.semantics import mx_scales
from ptoc.interp.semantics.arith import Function, zero_of

_INTERNED_TILES = 1 << 15


def interned(make: Callable[..., TileDescriptor]) -> Function:
    """Tiles are the same on all cores of a batch, and the same operands give the same object."""
    cached = lru_cache(maxsize=_INTERNED_TILES)(make)

    def function(*values: Any) -> TileDescriptor:
        if np.ndarray in map(type, values):
            return cached(*(v if isinstance(v, TileDescriptor) else uniform(v) for v in values))
        return cached(*values)

    return function


def checked_valid(op: Operation, tile: TileBufType, rows: Extent, cols: Extent) -> tuple[int, int]:
    rows, cols = tile.rows if rows is None else rows, tile.cols if cols is None else cols
    if not (0 <= rows <= tile.rows and 0 <= cols <= tile.cols):
        message = f"{author_name(op)} makes {rows}x{cols} valid in a {show_shape(tile.shape)} tile"
        raise KernelFault("bounds", location_of(op), message)
    return rows, cols


def _alloc(op: buffers.AllocOp) -> Function:
    if op.addr is None:
        raise CompileError(location_of(op), "this tile has no address", help="run pto-plan-memory")
    tile, number = op.tile_type, buffer_of(op)

    def make(address: int, *extents: int) -> TileDescriptor:
        given = iter(extents)
        rows, cols = (next(given) if static is None else static for static in tile.valid)
        valid = checked_valid(op, tile, rows, cols)
        buffer = None if number is None else PlannedBuffer(number, address, tile.size)
        return TileDescriptor(tile, address, valid, tile, op.results[0], buffer)

    return interned(make)


def _slot(op: buffers.MultiTileGetOp) -> Function:
    count = op.source.type.count

    def make(first: TileDescriptor, slot: int) -> TileDescriptor:
        if not 0 <= slot < count:
            message = f"{op.name} asks for slot {slot} of {count}"
            raise KernelFault("bounds", location_of(op), message)
        address = first.address + slot * op.source.type.stride
        buffer = first.buffer and first.buffer._replace(address=address)
        return replace(first, address=address, buffer=buffer)

    return interned(make)


def _subview(op: buffers.SubviewOp) -> Function:
    part = op.result.type

    def make(whole: TileDescriptor, row: int, col: int, *given: int) -> TileDescriptor:
        valid = checked_valid(op, part, *(map(min, given, part.shape) if given else part.valid))
        rows, cols = whole.room or whole.type.shape
        if not (0 <= row <= rows - valid[0] and 0 <= col <= cols - valid[1]):
            raise KernelFault(
                "bounds",
                location_of(op),
                f"{op.name} takes {show_shape(valid)} elements at [{row}, {col}] "
                f"of a {show_shape((rows, cols))} tile",
            )
        # Only the valid part need fit.
        room = min(rows - row, part.rows), min(cols - col, part.cols)
        address = whole.address + whole.layout.offset(row, col)
        overhang = None if room == part.shape else room
        return TileDescriptor(part, address, valid, whole.layout, op.result, whole.buffer, overhang)

    return interned(make)


def _reinterpret(op: buffers.ReinterpretOp) -> Function:
    new = op.result.type

    def make(old: TileDescriptor) -> TileDescriptor:
        inherited = old.valid if old.type.shape == new.shape else new.shape
        rows, cols = (b if a is None else a for a, b in zip(new.valid, inherited, strict=True))
        layout, room = new, None
        if old.type.shape == new.shape and old.type.strides == new.strides:
            layout, room = replace(old.layout, dtype=new.dtype), old.room
        return TileDescriptor(new, old.address, (rows, cols), layout, op.result, old.buffer, room)

    return interned(make)


def _assign(op: buffers.TAssignOp, tile: TileDescriptor, address: int) -> TileDescriptor:
    return TileDescriptor(tile.type, address, tile.valid, tile.type, op.result)


def _resize(
    op: buffers.SetValidShapeOp, tile: TileDescriptor, rows: int, cols: int
) -> TileDescriptor:
    return replace(tile, valid=checked_valid(op, tile.type, rows, cols))


def without_memory(value: SSAValue) -> Any:
    """What a value is on a core that has not made it. Any access through it is out of bounds."""
    array = replace(NO_ARRAY, name="a view that no pop has given memory")
    match type := value.type.slot if isinstance(value.type, MultiTileBufType) else value.type:
        case TileBufType():
            return TileDescriptor(type, -type.size, type.at_most(type.valid), type, value)
        case TensorViewType() | PartitionType():
            shape = tuple(size or 0 for size in type.shape)
            strides = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            return View(array, 0, shape, tuple(strides))
        case PtrType():
            return Pointer(array, 0)
        case _:
            return zero_of(type)


def valid_extent(axis: int, tile: TileDescriptor) -> int:
    return tile.valid[axis]


def _make_view(op: views.MakeTensorViewOp) -> Function:
    rank = len(op.shape)

    def view(pointer: Pointer, *extents: Integer) -> View:
        return make_tuple(View, (*pointer, extents[:rank], extents[rank:], None, ()))

    return view


def _advance(size: int, pointer: Pointer, count: Integer = 0) -> Pointer:
    return Pointer(pointer.buffer, pointer.offset + count * size)


def _partition(op: views.PartitionViewOp) -> Function:
    rank, size = len(op.offsets), op.result.type.dtype.size

    def window(view: View, *extents: Integer) -> View:
        corner, offset = extents[:rank], view.offset
        for start, stride in zip(corner, view.strides, strict=True):
            if type(start) is not int or start:
                shift = start * (stride * size)
                offset = offset + shift if type(offset) is not int or offset else shift
        return make_tuple(View, (view.buffer, offset, extents[rank:], view.strides, view, corner))

    return window


def _query(op: views.ViewQueryOp, field: str) -> Function:
    def query(view: View, axis: Integer) -> Integer:
        extents, index = getattr(view, field), uniform(axis)
        if not 0 <= index < len(extents):
            message = f"{op.name} asks for axis {index} of {len(extents)}"
            raise KernelFault("bounds", location_of(op), message)
        return extents[index]

    return query


def function_of(op: Operation) -> Function | None:
    """What an op gives for its operands. `set_validshape` gives its tile's new value."""
    match op:
        case buffers.AllocOp():
            return _alloc(op)
        case buffers.MultiTileGetOp():
            return _slot(op)
        case buffers.SubviewOp():
            return _subview(op)
        case buffers.ReinterpretOp():
            return _reinterpret(op)
        case buffers.TAssignOp():
            return interned(partial(_assign, op))
        case buffers.SetValidShapeOp():
            return interned(partial(_resize, op))
        case views.AddPtrOp():
            return partial(_advance, op.ptr.type.dtype.size)
        case views.CastPtrOp() if all(isinstance(v.type, PtrType) for v in (op.input, op.result)):
            return partial(_advance, 0)
        case views.MakeTensorViewOp():
            return _make_view(op)
        case mx_matmul.TGetScaleAddrOp():
            return interned(mx_scales.beside)
        case views.PartitionViewOp() if len(op.offsets) == 2 and layout_of(op.source).holds_scales:
            return mx_scales.cut_boxes(op)
        case views.PartitionViewOp():
            return _partition(op)
        case views.GetTensorViewDimOp():
            return _query(op, "shape")
        case views.GetTensorViewStrideOp():
            return _query(op, "strides")
        case _:
            return None
