import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ptoc.dialects.pto.attributes import TensorLayout
from ptoc.dialects.pto.layouts import layout_of
from ptoc.dialects.pto.op import TileValue, WindowValue
from ptoc.dialects.pto.ops.transfer import TLoadOp, TPrefetchOp, TStoreOp
from ptoc.dialects.pto.types import Pad, TileBufType, show_shape
from ptoc.interp.machine.accessors import Accessor, ViewAccessor, each_core
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.gm_accessors import WindowAccessor
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics.binder import Binder, Shape, semantics
from ptoc.interp.semantics.fixpipe import conversion
from ptoc.interp.semantics.mx_scales import load_boxes
from ptoc.interp.semantics.small_floats import PackedAccessor
from ptoc.target import BLOCK_BYTES, Space


class _Fit(NamedTuple):
    """How the elements of a window pair up with those of a tile."""

    window: tuple[int, ...]
    """The corner of the window that moves."""
    extent: Shape
    """The corner of the tile that moves."""
    order: tuple[int, ...]
    """The core, then the window's axes that make up the tile's rows, then the rest."""

    def as_tile(self, window: Array) -> Array:
        return window.transpose(self.order).reshape(len(window), *self.extent)

    def as_window(self, tile: Array) -> Array:
        shape = len(tile), *self.window
        inverse = sorted(range(len(shape)), key=self.order.__getitem__)
        return tile.reshape([shape[axis] for axis in self.order]).transpose(inverse)


@lru_cache(maxsize=1024)
def _fit(shape: tuple[int, ...], valid: Shape) -> _Fit | None:
    axes = range(len(shape))
    in_order = 0, *(axis + 1 for axis in axes)
    if math.prod(shape) == math.prod(valid):
        # The axes that make up the rows in an ND, a DN and an NZ tensor.
        for rows in (axes[:-1], axes[-2:-1], axes[-3:-1]):
            if math.prod(shape[axis] for axis in rows) == valid[0]:
                order = [*rows, *(axis for axis in axes if axis not in rows)]
                return _Fit(shape, valid, (0, *(axis + 1 for axis in order)))
        return _Fit(shape, valid, in_order)
    # The shapes differ, so only what both have is moved.
    *outer, cols = shape
    if math.prod(outer) > valid[0]:
        if sum(size != 1 for size in outer) > 1 and valid[0]:
            return None
        outer = [min(size, valid[0]) for size in outer]
    cols = min(cols, valid[1]) if valid[0] else 0
    return _Fit((*outer, cols), (min(math.prod(outer), valid[0]), cols), in_order)


def _fitted(bind: Binder, window: WindowValue, tile: TileValue) -> _Fit:
    shape, valid = bind.window_shape(window), bind.tile(tile).valid
    if fit := _fit(shape, valid):
        return fit
    message = f"cannot pair a window of {show_shape(shape)} with {show_shape(valid)} valid elements"
    raise bind.fault("bounds", message)


def _facing(fit: _Fit, tile: Accessor, window: Accessor) -> Array | None:
    """A view of the tile that one assignment copies to or from the window, if there is one."""
    if isinstance(tile, ViewAccessor) and isinstance(window, WindowAccessor):
        view = fit.as_window(tile.view)
        if view.itemsize == window.windows.itemsize and np.may_share_memory(view, tile.view):
            return window.match(view)
    return None


@semantics(TLoadOp)
def load(op: TLoadOp, bind: Binder) -> Action:
    if op.dst.type.dtype.is_low_precision and layout_of(op.src).holds_scales:
        return load_boxes(op, bind)
    fit, tile = _fitted(bind, op.src, op.dst), op.dst.type
    if tile.packing != (1, 1):
        return _load_packed(op, bind, fit)
    src, dst = bind.window(op.src, fit.window), bind.writer(op.dst, fit.extent)
    padding = _padding(bind, op.dst, fit.extent)
    dtype, facing = NUMPY_TYPES[tile.dtype], _facing(fit, dst, src)

    def action() -> None:
        if facing is None:
            dst.set(fit.as_tile(src.get()).view(dtype))
        else:
            facing[...] = src.get()
        if padding is not None:
            padding[...] = pad_value(tile)

    return action


def _load_packed(op: TLoadOp, bind: Binder, fit: _Fit) -> Action:
    """The window's sizes count 4-bit values, as the tile's do, but its strides count bytes."""
    axis, pairs = -2 if layout_of(op.src) is TensorLayout.DN else -1, [*fit.window]
    pairs[axis] = -(-pairs[axis] // 2)
    src = PackedAccessor(bind.window(op.src, tuple(pairs)), axis, fit.window[axis])
    dst = bind.writer(op.dst, fit.extent)
    return lambda: dst.set(fit.as_tile(src.get()))


def _padding(bind: Binder, dst: TileValue, extent: Shape) -> Array | None:
    """A load into UB pads each line to a whole block, and no further."""
    tile, (rows, cols) = dst.type, extent
    if tile.pad is Pad.NULL or tile.space is not Space.VEC or tile.is_boxed:
        return None
    block = BLOCK_BYTES // tile.dtype.size
    if tile.is_row_major:
        return bind.write(dst, (rows, min(-cols % block, tile.cols - cols)), (0, cols))
    return bind.write(dst, (min(-rows % block, tile.rows - rows), cols), (rows, 0))


def pad_value(tile: TileBufType) -> float:
    if tile.dtype.is_low_precision:  # The library pads these with zero bytes, whatever is asked.
        return np.zeros((), NUMPY_TYPES[tile.dtype]).item()
    if tile.pad not in (Pad.MAX, Pad.MIN):
        return 0
    if not tile.dtype.is_integer:
        return math.inf if tile.pad is Pad.MAX else -math.inf
    limits = np.iinfo(NUMPY_TYPES[tile.dtype])
    return limits.max if tile.pad is Pad.MAX else limits.min


@semantics(TPrefetchOp)
def prefetch(op: TPrefetchOp, bind: Binder) -> Action:
    bind.window(op.src)
    bind.scratch(op.dst)
    return lambda: None


@semantics(TStoreOp)
def store(op: TStoreOp, bind: Binder) -> Action:
    fit = _fitted(bind, op.dst, op.src)
    dst = bind.window(op.dst, fit.window, writes=True, atomic=op.is_atomic)
    src = bind.reader(op.src, fit.extent)
    convert = conversion(op, bind, op.dst.type.dtype, fit.extent[1])

    def add() -> None:
        for window, values in zip(each_core(dst), fit.as_window(convert(src.get())), strict=True):
            window += values

    if op.is_atomic:
        return add
    if op.src.type.space is not Space.ACC and (facing := _facing(fit, src, dst)) is not None:
        return partial(dst.set, facing)
    return lambda: dst.set(fit.as_window(convert(src.get())))
