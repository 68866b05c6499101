"""A product is summed from zero by BLAS, core by core. The accumulator or bias is added last."""

from functools import partial

import numpy as np

from ptoc.dialects.pto.ops import matmul
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics.binder import Binder, semantics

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


@semantics(
    matmul.TMatmulOp,
    matmul.TMatmulAccOp,
    matmul.TMatmulBiasOp,
    matmul.TGemvOp,
    matmul.TGemvAccOp,
    matmul.TGemvBiasOp,
)
def product(op: matmul.ProductOp, bind: Binder) -> Action:
    (m, k), n = bind.tile(op.lhs).valid, bind.tile(op.rhs).valid[1]
    m = min(m, 1) if op.ONE_ROW else m
    lhs, rhs = bind.reader(op.lhs, (m, k)), bind.reader(op.rhs, (k, n))
    match op:
        case matmul.AccumulatingOp():
            addend = bind.reader(op.acc, (m, n))
        case matmul.BiasedOp():
            addend = bind.reader(op.bias, (1, n))
        case _:
            addend = None
    dst, dtype = bind.writer(op.dst, (m, n)), NUMPY_TYPES[op.dst.type.dtype]

    factor = partial(_as_tf32, mode=op.tf32_mode.data) if op.tf32_mode else _factor

    def action() -> None:
        total = _multiply(factor(lhs.get()), factor(rhs.get())).astype(dtype, copy=False)
        if addend is not None:
            np.add(total, addend.get(), out=total, casting="unsafe")
        dst.set(total)

    return action
