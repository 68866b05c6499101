"""A product is summed from zero by BLAS, core by core. The accumulator or bias is added last."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops import matmul, mx_matmul
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.memory import ANNEX
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics.binder import Binder, Shape, semantics
from ptoc.interp.semantics.small_floats import decode
from ptoc.target import MX_GROUP, OPERAND_BYTES_PER_SCALE, Space

OperandReader = Callable[[], Array]

_F16_INFINITY = 0x7C00

_UNTHREADED_PRODUCTS = 1 << 18
"""OpenBLAS starts threads for more than this. On a busy machine they are 100 times slower."""


def _factor(values: Array) -> Array:
    """The values in a type that BLAS takes. Sums of 8-bit products are exact in f64."""
    if values.dtype != np.float16:
        return values.astype(np.float64 if values.dtype.kind in "iu" else np.float32, copy=False)
    bits = values.view(np.int16)
    if (bits & 0x7FFF).max(initial=0) >= _F16_INFINITY:
        return values.astype(np.float32)
    # Several times as fast as NumPy's cast: move the fields into place, then rebias the exponent.
    wide = bits.astype(np.int32)
    wide <<= 13
    wide &= ~0x70000000
    floats = wide.view(np.float32)
    floats *= 2.0**112
    return floats


def _as_tf32(values: Array, mode: matmul.Tf32) -> Array:
    bits = values.view(np.uint32)
    half = 0x1000 if mode is matmul.Tf32.TIES_AWAY else 0xFFF + (bits >> 13 & 1)
    return np.where(np.isnan(values), values, ((bits + half) & 0xFFFFE000).view(np.float32))


def _multiply(lhs: Array, rhs: Array) -> Array:
    (cores, m, k), n = lhs.shape, rhs.shape[2]
    total = np.empty((cores, m, n), lhs.dtype)
    strip = max(1, _UNTHREADED_PRODUCTS // max(k * n, 1))
    strips, rest = (cores, m // strip, strip), m - m % strip
    np.matmul(
        lhs[:, :rest].reshape(*strips, k), rhs[:, None], out=total[:, :rest].reshape(*strips, n)
    )
    np.matmul(lhs[:, rest:], rhs, out=total[:, rest:])
    return total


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
        scales = _scales(
            op, bind, tile, shape
        )  # One factor may be beyond f32, and not the product.
        return lambda: np.multiply(decode(stored.get(), dtype), scales(), dtype=np.float64)
    if dtype.is_low_precision:
        return lambda: decode(stored.get(), dtype)
    factor = partial(_as_tf32, mode=op.tf32_mode.data) if op.tf32_mode else _factor
    return lambda: factor(stored.get())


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
            addend = bind.reader(op.acc, (m, n))
        case matmul.BiasedOp():
            addend = bind.reader(op.bias, (1, n))
        case _:
            addend = None
    dst, dtype = bind.writer(op.dst, (m, n)), NUMPY_TYPES[op.dst.type.dtype]

    def action() -> None:
        total = _multiply(lhs(), rhs()).astype(dtype, copy=False)
        if addend is not None:
            np.add(total, addend.get(), out=total, casting="unsafe")
        dst.set(total)

    return action
