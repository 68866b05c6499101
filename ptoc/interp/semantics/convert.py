"""Saturation clamps to the finite range of a narrower type. A NaN becomes 0 only as an integer."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops import convert as ops
from ptoc.dialects.pto.ops.convert import RoundMode
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics import small_floats
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.maths import is_integer, widened

Type = np.dtype[Any]


def _float_info(dtype: Type) -> Any:
    # ml_dtypes is slow to import, and so is left to the kernels that use bf16.
    return import_module("numpy" if dtype.kind == "f" else "ml_dtypes").finfo(dtype)


def _half_away(values: Array) -> Array:
    # With exactly a half, the addition would itself carry the value just below 0.5 up to 1.
    nudge = np.nextafter(values.dtype.type(0.5), values.dtype.type(0))
    return np.trunc(values + np.copysign(nudge, values))


def _to_odd(values: Array) -> Array:
    return np.where(values == np.trunc(values), values, 2 * np.floor(values / 2) + 1)


WHOLE: dict[RoundMode, Callable[[Array], Array]] = {
    RoundMode.RINT: np.rint,
    RoundMode.ROUND: _half_away,
    RoundMode.FLOOR: np.floor,
    RoundMode.CEIL: np.ceil,
    RoundMode.TRUNC: np.trunc,
    RoundMode.ODD: _to_odd,
}


def _float_to_integer(values: Array, dtype: Type, mode: RoundMode, saturates: bool) -> Array:
    whole = WHOLE[mode](widened(values))
    limits = np.iinfo(dtype if saturates else np.int64)
    if limits.min <= float(whole.min(initial=0)) and float(whole.max(initial=0)) <= limits.max:
        return whole if saturates else whole.astype(np.int64)
    whole = np.nan_to_num(whole.astype(np.float64)).clip(min=limits.min)
    return np.where(whole >= limits.max, limits.max, whole.astype(limits.dtype))


def _as_double(values: Array) -> Array:
    """Exact, or near enough that rounding it again gives what rounding the value once would."""
    if values.itemsize < 8:
        return widened(values).astype(np.float64)
    nearest, lost = values.astype(np.float64), (1 << 11) - 1
    sticky = (values | ((values & lost) + lost)) >> 11 << 11
    return np.where(np.abs(nearest) < 2.0**53, nearest, sticky)


def _round_to_float(values: Array, dtype: Type, mode: RoundMode) -> Array:
    """Any mode and any pair of types: scales the last bit that dst keeps to 1, and rounds there."""
    info, exact = _float_info(dtype), _as_double(values)
    shift = np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant
    rounded = np.ldexp(WHOLE[mode](np.ldexp(exact, -shift)), shift)
    nearest, largest = mode in (RoundMode.RINT, RoundMode.ROUND), float(info.max)
    low = -np.inf if nearest or mode is RoundMode.FLOOR else -largest
    high = np.inf if nearest or mode is RoundMode.CEIL else largest
    return np.where(np.isinf(exact), exact, rounded.clip(low, high))


def _narrow(values: Array, dtype: Type, mode: RoundMode, saturates: bool) -> Array:
    """Values that NumPy's cast, which rounds to even, turns into the right ones of a float type."""
    if is_integer(values) and np.abs(exact := values.astype(np.float32)).max(initial=0) < 1 << 24:
        values = exact
    values = widened(values)
    if values.dtype == dtype:
        return values
    directly = not is_integer(values) and mode in (RoundMode.RINT, RoundMode.ROUND)
    if not directly:
        values = _round_to_float(values, dtype, mode)
    largest = float(_float_info(dtype).max)
    values = values.clip(-largest, largest) if saturates else values.copy()
    if directly and mode is RoundMode.ROUND:
        # Setting the last bit moves a tie away from zero, and nothing else across a boundary.
        values.view(np.uint32)[...] |= saturates or np.isfinite(values)
    return values


def _converter(src: Type, dst: Type, mode: RoundMode, saturates: bool) -> Callable[[Array], Array]:
    if dst.kind in "iu":
        if src.kind not in "iu":
            return lambda values: _float_to_integer(values, dst, mode, saturates)
        given, kept = np.iinfo(src), np.iinfo(dst)
        low, high = max(given.min, kept.min), min(given.max, kept.max)
        return (lambda values: values.clip(low, high)) if saturates else np.asarray
    if src == dst == np.float32:
        return WHOLE[mode]
    if src == dst or src.itemsize < dst.itemsize:
        return widened
    return lambda values: _narrow(values, dst, mode, saturates)


def _convert_small(op: ops.TCvtOp, bind: Binder) -> Action:
    """To or from a float of 8 bits or fewer."""
    given, wanted = op.src.type.dtype, op.dst.type.dtype
    small = op.src if given.is_low_precision else op.dst
    axis, shape = int(small.type.is_row_major), [*bind.tile(op.dst).valid]
    count = shape[axis] * (2 if wanted.is_packed else 1)
    shape[axis] = -(-count // 2) if given.is_packed else count
    src, dst = bind.reader(op.src, (shape[0], shape[1])), bind.writer(op.dst)
    if given.is_packed:
        src = small_floats.PackedAccessor(src, axis + 1, count)
    if given.is_low_precision:
        return lambda: dst.set(small_floats.decode(src.get(), given))
    if wanted.is_packed:
        dst = small_floats.PackedAccessor(dst, axis + 1, count)
    how, stored = (wanted, WHOLE[op.rounding], op.saturates(bind.target)), NUMPY_TYPES[wanted]
    (rows, cols), zeroes_rest = bind.tile(op.dst).valid, wanted.is_packed and axis
    rest = bind.writer(op.dst, (rows, op.dst.type.cols - cols), (0, cols)) if zeroes_rest else None

    def action() -> None:
        dst.set(small_floats.encode(widened(src.get()), *how).view(stored))
        if rest is not None:  # The library clears whole rows of a 4-bit result first.
            rest.set(np.zeros((), stored))

    return action


@semantics(ops.TCvtOp)
def convert(op: ops.TCvtOp, bind: Binder) -> Action:
    if op.src.type.dtype.is_low_precision or op.dst.type.dtype.is_low_precision:
        return _convert_small(op, bind)
    src, dst = bind.reader(op.src, bind.tile(op.dst).valid), bind.writer(op.dst)
    bind.scratch(op.tmp)
    types = NUMPY_TYPES[op.src.type.dtype], NUMPY_TYPES[op.dst.type.dtype]
    converted = _converter(*types, op.rounding, op.saturates(bind.target))
    return lambda: dst.set(converted(src.get()))


def _for_each_row(bind: Binder, operand: TileValue, rows: int) -> Array:
    """The first column of a tile, or the start of its only row."""
    if operand.type.rows == 1:
        return bind.flat(operand, rows)[:, :, None]
    return bind.read(operand, (rows, 1))


@semantics(ops.TQuantOp)
def quantise(op: ops.TQuantOp, bind: Binder) -> Action:
    rows, _ = shape = bind.tile(op.dst).valid
    src, scale = bind.read(op.src, shape), _for_each_row(bind, op.scale, rows)
    offset = op.offset and _for_each_row(bind, op.offset, rows)
    if op.uses_scratch(bind.target):
        bind.write(op.src, shape)
    dst = bind.write(op.dst).view(np.int8 if offset is None else np.uint8)
    bind.scratch(op.tmp)

    def action() -> None:
        scaled = src * scale if offset is None else src * scale + offset
        dst[...] = _float_to_integer(scaled, dst.dtype, RoundMode.RINT, saturates=True)

    return action


@semantics(ops.TDequantOp)
def dequantise(op: ops.TDequantOp, bind: Binder) -> Action:
    rows, _ = shape = bind.tile(op.dst).valid
    src, dst = bind.read(op.src, shape), bind.write(op.dst)
    scale, offset = (_for_each_row(bind, tile, rows) for tile in (op.scale, op.offset))
    return lambda: np.multiply(src - offset, scale, out=dst)
