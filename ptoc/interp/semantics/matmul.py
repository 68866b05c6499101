"""A product is summed from zero by BLAS, core by core. The accumulator or bias is added last."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops import matmul, mx_matmul
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.deferral import Region, Repeated
from ptoc.interp.machine.host import Host
from ptoc.interp.machine.memory import ANNEX
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics.binder import Binder, Shape, semantics
from ptoc.interp.semantics.small_floats import decode
from ptoc.target import MX_GROUP, OPERAND_BYTES_PER_SCALE, Space

OperandReader = Callable[[], Array]
"""Gives a matrix for each core, or one for all. It is row by row, or BLAS might sum otherwise."""

_UNTHREADED_PRODUCTS = 1 << 18
"""OpenBLAS starts threads for more than this. On a busy machine they are 100 times slower."""

_PRODUCTS_PER_NANOSECOND = 40


def _widen(values: Array, out: Array) -> None:
    """For 16-bit floats, moving the fields into place is several times as fast as a cast."""
    if values.itemsize != 2 or values.dtype.kind in "iu":
        out[...] = values
        return
    bits = out.view(np.int32)
    bits[...] = values.view(np.int16)
    if values.dtype != np.float16:
        bits <<= 16
        return
    bits <<= 13
    bits &= ~0x70000000
    out *= 2.0**112
    if max(out.max(initial=0), -out.min(initial=0)) > np.finfo(np.float16).max:
        out[...] = values  # An infinity or a NaN came out finite.


def _factor(tile: Region, host: Host) -> Array:
    """In a type that BLAS takes. Sums of 8-bit products are exact in f64."""
    values = shared = tile.held()
    if not isinstance(values, np.ndarray):
        values = shared.distinct if isinstance(shared, Repeated) else tile.get()
    if not values.strides[0]:
        values = values[:1]
    if values.strides[2] != values.itemsize:  # Transposing is quick only once it is in the cache.
        values = host.copy(values.mT).mT
    wide = host.empty(values.shape, np.float64 if values.dtype.kind in "iu" else np.float32)
    _widen(values, wide)
    if not isinstance(shared, Repeated):
        return wide
    return wide.take(shared.choices, 0, host.empty(tile.shape, wide.dtype), "wrap")


def _as_tf32(values: Array, mode: matmul.Tf32) -> Array:
    bits = values.view(np.uint32)
    half = 0x1000 if mode is matmul.Tf32.TIES_AWAY else 0xFFF + (bits >> 13 & 1)
    return np.where(np.isnan(values), values, ((bits + half) & 0xFFFFE000).view(np.float32))


def _multiply(lhs: Array, rhs: Array, out: Array) -> None:
    (_, m, k), n = lhs.shape, rhs.shape[2]
    strip = max(1, _UNTHREADED_PRODUCTS // max(k * n, 1))
    whole = m - m % strip if m > strip else 0
    if whole:
        strips = [x[:, :whole].reshape(len(x), m // strip, strip, x.shape[2]) for x in (lhs, out)]
        np.matmul(strips[0], rhs[:, None], strips[1])
        lhs, out = lhs[:, whole:], out[:, whole:]
    np.matmul(lhs, rhs, out)


def _multiply_and_add(lhs: Array, rhs: Array, addend: Array, out: Array) -> None:
    _multiply(lhs, rhs, out)
    out += addend


def _scales(
    op: mx_matmul.ScaledProductOp, bind: Binder, tile: TileValue, shape: Shape
) -> OperandReader:
    """A scale for each element of an operand."""
    scales = op.lhs_scale if tile is op.lhs else op.rhs_scale
    axis, groups = int(tile is op.lhs), [*shape]
    _check_scales(bind, tile, scales)
    groups[axis] = -(-shape[axis] // MX_GROUP)
    codes, each = bind.reader(scales, (groups[0], groups[1])), np.arange(shape[axis]) // MX_GROUP
    return lambda: decode(codes.get(), DType.F8E8M0).take(each, axis + 1)


def _check_scales(bind: Binder, tile: TileValue, scales: TileValue) -> None:
    """The instruction names no scales: it takes the e8m0 bytes that lie beside its operand."""
    name, places = name_of(scales), (bind.tile(tile).address, bind.tile(scales).address)
    if scales.type.space is Space.SCALING:
        raise bind.fault("device", f"reads its scales as boxed e8m0, but {name} is {scales.type}")
    if max(places) < ANNEX and (address := places[0] // OPERAND_BYTES_PER_SCALE) != places[1]:
        raise bind.fault(
            "device",
            f"reads the scales of {name_of(tile)} at {address}, but {name} is at {places[1]}; "
            "place it with pto.tget_scale_addr",
        )


def _operand(op: matmul.ProductOp, bind: Binder, tile: TileValue, shape: Shape) -> OperandReader:
    stored, dtype = bind.reader(tile, shape), tile.type.dtype
    if isinstance(op, mx_matmul.ScaledProductOp):
        # One factor may be beyond f32, and not the product.
        scales, wide = _scales(op, bind, tile, shape), np.float64
        return lambda: np.multiply(decode(stored.get(), dtype), scales(), dtype=wide, order="C")
    if dtype.is_low_precision:
        return lambda: np.ascontiguousarray(decode(stored.get(), dtype))
    factor = partial(_factor, cast(Region, stored), bind.host)
    return (lambda: _as_tf32(factor(), mode.data)) if (mode := op.tf32_mode) else factor


@semantics(
    matmul.TMatmulOp,
    matmul.TMatmulAccOp,
    matmul.TMatmulBiasOp,
    matmul.TGemvOp,
    matmul.TGemvAccOp,
    matmul.TGemvBiasOp,
    mx_matmul.TMatmulMxOp,
    mx_matmul.TMatmulMxAccOp,
    mx_matmul.TMatmulMxBiasOp,
    mx_matmul.TGemvMxOp,
    mx_matmul.TGemvMxAccOp,
    mx_matmul.TGemvMxBiasOp,
)
def product(op: matmul.ProductOp, bind: Binder) -> Action:
    (m, k), n = bind.tile(op.lhs).valid, bind.tile(op.rhs).valid[1]
    m = min(m, 1) if op.ONE_ROW else m
    lhs, rhs = _operand(op, bind, op.lhs, (m, k)), _operand(op, bind, op.rhs, (k, n))
    match op:
        case matmul.AccumulatingOp():
            addend = cast(Region, bind.reader(op.acc, (m, n)))
        case matmul.BiasedOp():
            addend = cast(Region, bind.reader(op.bias, (1, n)))
        case _:
            addend = None
    dst, host = cast(Region, bind.writer(op.dst, (m, n))), bind.host
    duration = bind.cores * m * k * n // _PRODUCTS_PER_NANOSECOND

    def action() -> None:
        a, b = lhs(), rhs()
        total = host.empty(dst.shape, a.dtype)
        if addend is not None and a.dtype == addend.dtype == dst.dtype:
            host.share(duration, _multiply_and_add, a, b, addend.get(), total)
        else:
            host.share(duration, _multiply, a, b, total)
            total = total.astype(dst.dtype, copy=False)
            if addend is not None:
                np.add(total, addend.get(), out=total, casting="unsafe")
        dst.hold(total)

    return action if dst.span else lambda: None
