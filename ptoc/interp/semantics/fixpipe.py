"""What happens to elements on their way from one memory to another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops.convert import RoundMode
from ptoc.dialects.pto.ops.fixpipe import FixpipeOp, Relu
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics.binder import Binder
from ptoc.interp.semantics.convert import WHOLE
from ptoc.interp.semantics.small_floats import encode
from ptoc.target import Space

Conversion = Callable[[Array], Array]

_LARGEST_F16 = 65504


def conversion(op: FixpipeOp, bind: Binder, result: DType, cols: int) -> Conversion:
    """Only acc and the bias table convert. Elsewhere a change of type keeps the bits."""
    source, dtype = op.source.type, NUMPY_TYPES[result]
    if source.space is not Space.ACC and source.dtype.size == result.size:
        return lambda values: values.view(dtype)
    if op.relu not in (Relu.NONE, Relu.NORMAL):
        raise Unsupported(location_of(op), f"ptoc cannot run {op.name} with {op.relu}")
    rectifies = op.relu is Relu.NORMAL
    parameters = _parameters(op, bind, cols)

    def convert(values: Array) -> Array:
        if rectifies:
            values = np.maximum(values, 0)
        if result.is_low_precision:
            scaled = values if parameters is None else _scaled(values, parameters)
            return encode(scaled.astype(np.float32), result, WHOLE[RoundMode.ROUND]).view(dtype)
        if parameters is not None:
            values = _quantise(values, parameters, dtype)
        return values.astype(dtype, copy=False)

    return convert


def _parameters(op: FixpipeOp, bind: Binder, cols: int) -> Array | None:
    if op.pre_quant is not None:
        return bind.scalar(op.pre_quant, DType.I64)
    if op.fp is None:
        return None
    if op.fp.type.dtype.size != 8:
        message = f"ptoc runs {op.name} only with 64-bit parameters in fp, not {op.fp.type.dtype}"
        raise Unsupported(location_of(op), message)
    return bind.flat(op.fp, cols).view(np.int64)[:, None, :]


def _scaled(values: Array, parameters: Array) -> Array:
    return values.astype(np.float32) * (parameters & 0xFFFFE000).astype(np.uint32).view(np.float32)


def _quantise(values: Array, parameters: Array, dtype: np.dtype[Any]) -> Array:
    """A parameter has a scale in bits 13-31, a shift in 32-35, an offset in 37-45, a sign in 46."""
    if dtype.kind in "iu" and dtype.itemsize == 2:
        shifted = values.astype(np.int64) >> ((parameters >> 32 & 0xF) + 1)
        return np.clip(shifted, -(1 << 15), (1 << 15) - 1)
    scaled = _scaled(values, parameters)
    if dtype.itemsize == 1:
        offset = ((parameters >> 37 & 0x1FF) ^ 0x100) - 0x100
        lowest = (parameters >> 46 & 1) * -128
        rounded = np.clip(np.rint(np.nan_to_num(scaled)), -256, 255).astype(np.int64)
        return np.clip(rounded + offset, lowest, lowest + 255)
    if dtype == np.float16:
        return np.where(np.isinf(scaled), scaled, np.clip(scaled, -_LARGEST_F16, _LARGEST_F16))
    return scaled
