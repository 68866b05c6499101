"""The `scale` that a store or a move applies on the way out of an accumulator."""

import struct

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import SSAValue

from ptoc.dialects.pto.dtypes import DType
from ptoc.language.emitter import describe, emit, emitter, require
from ptoc.language.scalars import Numeric, Scalar, as_type, is_number
from ptoc.language.tiles import Tile
from ptoc.target import Space

_SIGNED_OUTPUT = 1 << 46
"""The bit of a quantisation parameter that asks for signed 8-bit results."""


def scale_operand(scale: object, dtype: DType, has_relu: bool) -> dict[str, SSAValue]:
    """The operand for a number, or for a tile with a parameter for each column."""
    is_pypto = emitter().pypto is not None
    if is_pypto and dtype in (DType.UI8, DType.BF16):
        name = "DT_UINT8" if dtype is DType.UI8 else "DT_BF16"
        raise emitter().error(f"PyPTO cannot scale to {name}, which faults on the device")
    if isinstance(scale, Tile):
        rows, cols = scale.shape
        require(scale.space is Space.SCALING, "a tile of scales lies in pl.MemorySpace.Scaling")
        require(scale.dtype.size == 8, f"a tile of scales holds 64-bit words, not {scale.dtype}")
        require(rows == 1, f"a tile of scales has one row, not {rows}")
        require(cols % 16 == 0, f"a tile of scales has a multiple of 16 columns, not {cols}")
        require(not (is_pypto and has_relu), "PyPTO takes no relu_pre_mode with a tile of scales")
        return {"fp": scale.value}
    if not is_number(scale):
        raise emitter().error(f"scale must be a number or a tile, not {describe(scale)}")
    if is_pypto and isinstance(scale, Scalar) and scale.narrow is not None:
        given = scale.narrow.type
        require(
            given in (i32, i64), f"PyPTO takes a run-time scale of f32, i32 or i64, not {given}"
        )
    return {"pre_quant": _quantisation(scale, dtype)}


def _quantisation(scale: Numeric, dtype: DType) -> SSAValue:
    signed = _SIGNED_OUTPUT if dtype is DType.I8 else 0
    if not isinstance(scale, Scalar):
        return as_type(int.from_bytes(struct.pack(">f", scale)) | signed, i64)
    if scale.value.type == f32:
        bits = emit(arith.BitcastOp(scale.value, i32)).result
        scale = Scalar.widened(emit(arith.ExtUIOp(bits, i64)).result)
    return as_type(scale | signed, i64)
