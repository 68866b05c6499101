import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ptoc.dialects.pto.attributes import TensorLayout
from ptoc.dialects.pto.layouts import layout_of
from ptoc.dialects.pto.op import TileValue, WindowValue
from ptoc.dialects.pto.ops.transfer import TLoadOp, TPrefetchOp, TStoreOp
from ptoc.dialects.pto.types import Pad, TileBufType, show_shape
from ptoc.interp.machine.accessors import Accessor, each_core
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.deferral import Call, Region, Repeated
from ptoc.interp.machine.gm_accessors import WindowAccessor
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics.binder import Binder, Shape, semantics
from ptoc.interp.semantics.fixpipe import conversion
from ptoc.interp.semantics.mx_scales import load_boxes
from ptoc.interp.semantics.small_floats import PackedAccessor
from ptoc.target import BLOCK_BYTES, Space

_LONG_ROW_BYTES = 512


class _Fit(NamedTuple):
    """How the elements of a window pair up with those of a tile."""

    window: tuple[int, ...]
    """The corner of the window that moves."""
    extent: Shape
    """The corner of the tile that moves."""
    order: tuple[int, ...]
    """The core, then the window's axes that make up the tile's rows, then the rest."""

    def as_tile(self, window: Array) -> Array:
        if window.ndim == 3 and self.order == (0, 1, 2) and self.window == self.extent:
            return window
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


def _direct(
    bind: Binder, fit: _Fit, tile: Accessor, window: Accessor, *, loads: bool
) -> Array | None:
    """A view of the tile that one assignment copies to or from the window, if there is one."""
    if isinstance(tile, Region) and tile.view is not None and isinstance(window, WindowAccessor):
        view = fit.as_window(tile.view)
        if view.itemsize == window.windows.itemsize and np.may_share_memory(view, tile.view):
            bind.in_place(tile, overwrites=loads)
            return window.match(view)
    return None


def _can_stand_for(window: WindowAccessor, tile: Region, fit: _Fit) -> bool:
    """Whether ops go as quickly through the window as through the tile, and in the same order."""
    if not tile.defers or tile.view is None or window.windows.itemsize != tile.dtype.itemsize:
        return False
    lines = fit.as_tile(window.windows[:1])
    _, down, across = lines.strides
    row = lines.shape[2] * lines.itemsize
    is_long = down == row or (row >= _LONG_ROW_BYTES and (down > row or lines.shape[1] == 1))
    is_alike = across == tile.view.strides[2] == lines.itemsize
    return is_long and is_alike and np.may_share_memory(lines, window.windows[:1])


@semantics(TLoadOp)
def load(op: TLoadOp, bind: Binder) -> Action:
    if op.dst.type.dtype.is_low_precision and layout_of(op.src).holds_scales:
        return load_boxes(op, bind)
    fit, tile = _fitted(bind, op.src, op.dst), op.dst.type
    if tile.packing != (1, 1):
        return _load_packed(op, bind, fit)
    src, dst = bind.window(op.src, fit.window), bind.writer(op.dst, fit.extent)
    copy = _copy_in(bind, fit, src, dst, NUMPY_TYPES[tile.dtype])
    if (padding := _padding(bind, op.dst, fit.extent)) is None:
        return copy
    return lambda: (copy(), padding.set(np.asarray(pad_value(tile))))


def _copy_in(bind: Binder, fit: _Fit, src: Accessor, dst: Accessor, dtype: np.dtype[Any]) -> Action:
    def copy() -> None:
        dst.set(fit.as_tile(src.get()).view(dtype))

    if not (isinstance(src, WindowAccessor) and isinstance(dst, Region)):
        return copy
    host, is_same_type = bind.host, src.windows.dtype == dtype

    def tiles(windows: Array) -> Array:
        return fit.as_tile(windows) if is_same_type else fit.as_tile(windows).view(dtype)

    def hold_unboxed() -> None:
        if not src.is_even:
            distinct = dict[int, int]()
            choices = [distinct.setdefault(start, len(distinct)) for start in src.starts.tolist()]
            values = tiles(src.windows[[*distinct]])
            dst.hold(values if len(values) == len(choices) else Repeated(values, choices))
        elif src.array in host.constants:
            dst.hold(tiles(src.windows))
        else:
            dst.hold(host.copy(tiles(src.windows)))

    def hold_if_constant() -> None:
        if src.is_even and src.array in host.constants:
            dst.hold(tiles(src.windows))
        else:
            copy()

    if dst.defers and dst.view is None:
        return hold_unboxed
    if _can_stand_for(src, dst, fit):
        return hold_if_constant
    if (view := _direct(bind, fit, dst, src, loads=True)) is None:
        return copy
    return lambda: view.__setitem__(..., src.get())


def _load_packed(op: TLoadOp, bind: Binder, fit: _Fit) -> Action:
    """The window's sizes count 4-bit values, as the tile's do, but its strides count bytes."""
    axis, pairs = -2 if layout_of(op.src) is TensorLayout.DN else -1, [*fit.window]
    pairs[axis] = -(-pairs[axis] // 2)
    src = PackedAccessor(bind.window(op.src, tuple(pairs)), axis, fit.window[axis])
    dst = bind.writer(op.dst, fit.extent)
    return lambda: dst.set(fit.as_tile(src.get()))


def _padding(bind: Binder, dst: TileValue, extent: Shape) -> Accessor | None:
    """A load into UB pads each line to a whole block, and no further."""
    tile, (rows, cols) = dst.type, extent
    if tile.pad is Pad.NULL or tile.space is not Space.VEC or tile.is_boxed:
        return None
    block = BLOCK_BYTES // tile.dtype.size
    if tile.is_row_major:
        return bind.writer(dst, (rows, min(-cols % block, tile.cols - cols)), (0, cols))
    return bind.writer(dst, (min(-rows % block, tile.rows - rows), cols), (rows, 0))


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

    def copy() -> None:
        dst.set(fit.as_window(convert(src.get())))

    if not isinstance(dst, WindowAccessor):
        return copy
    if op.is_atomic:
        return lambda: _add(dst, fit.as_window(convert(src.get())))
    if op.src.type.space is Space.ACC:
        return copy
    if isinstance(src, Region) and _can_stand_for(dst, src, fit):
        return partial(_work_out, src, dst, fit, copy)
    view = _direct(bind, fit, src, dst, loads=False)
    return copy if view is None else partial(dst.set, view)


def _add(dst: WindowAccessor, values: Array) -> None:
    if not dst.are_apart():
        for window, each in zip(each_core(dst), values, strict=True):
            window += each
    elif dst.is_even:
        dst.windows += values
    else:
        dst.windows[dst.starts] += values


def _work_out(src: Region, dst: WindowAccessor, fit: _Fit, otherwise: Action) -> None:
    """A value that the tile has put off goes straight to GM."""
    if isinstance(value := src.held(), Call) and dst.is_even and dst.are_apart():
        value.write(fit.as_tile(dst.windows).view(value.dtype))
    else:
        otherwise()
