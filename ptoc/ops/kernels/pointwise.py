"""Kernels that treat a tensor as one long row."""

import ptoc.language as pl
from ptoc.language.scalars import Whole
from ptoc.ops.kernels import Extents, Vector, new_tile, share_of

CHUNK = 4096

_DIRECT = {
    pl.DT_FP32: (pl.DT_FP16, pl.DT_BF16, pl.DT_INT16, pl.DT_INT32, pl.DT_INT64),
    pl.DT_FP16: (pl.DT_FP32, pl.DT_INT8, pl.DT_UINT8, pl.DT_INT16, pl.DT_INT32),
    pl.DT_BF16: (pl.DT_FP32, pl.DT_INT32),
    pl.DT_INT8: (pl.DT_FP16,),
    pl.DT_UINT8: (pl.DT_FP16,),
    pl.DT_INT16: (pl.DT_FP16, pl.DT_FP32),
    pl.DT_INT32: (pl.DT_FP32, pl.DT_INT16, pl.DT_INT64),
    pl.DT_INT64: (pl.DT_FP32, pl.DT_INT32),
}
"""The conversions that are one instruction on every target."""

CONVERTIBLE = tuple(_DIRECT)


def _next_type(source: pl.DataType, goal: pl.DataType) -> pl.DataType:
    """A step towards a type that loses nothing which the last step would keep."""
    if goal in _DIRECT[source]:
        return goal
    if source is pl.DT_INT64 and goal.is_integer:
        return pl.DT_INT32
    if source.size == 1 or (goal.size == 1 and source is pl.DT_INT16):
        return pl.DT_FP16
    return pl.DT_INT16 if goal.size == 1 and source.size == 4 else pl.DT_FP32


def _rounded_to_odd(integers: pl.Tile, valid: Extents | None) -> pl.Tile:
    """As f32, with the last bit set if any is lost, so that rounding again is as rounding once."""
    below, above = [new_tile(integers.shape, pl.DT_FP32, valid) for _ in range(2)]
    pl.cast(below, integers, mode=pl.RoundMode.CAST_FLOOR, saturate=False)
    pl.cast(above, integers, mode=pl.RoundMode.CAST_CEIL, saturate=False)
    first, second = pl.reinterpret(below, pl.DT_INT32), pl.reinterpret(above, pl.DT_INT32)
    odd = new_tile(integers.shape, pl.DT_INT32, valid)
    # The two have the same bits, or consecutive ones, of which the odd are wanted.
    pl.minimum(odd, first, second)
    pl.maximum(second, first, second)
    pl.sub(second, second, odd)
    pl.shr(first, odd, 1)
    pl.shl(first, first, 1)
    pl.add(first, first, second)
    pl.maximum(odd, odd, first)
    return pl.reinterpret(odd, pl.DT_FP32)


def converted(tile: pl.Tile, dtype: pl.DataType, valid: Extents | None = None) -> pl.Tile:
    """Floats round to even and overflow to infinity. Integers truncate and saturate."""
    if dtype is pl.DT_BF16 and tile.dtype in (pl.DT_INT32, pl.DT_INT64):
        tile = _rounded_to_odd(tile, valid)
    while tile.dtype is not dtype:
        result = new_tile(tile.shape, _next_type(tile.dtype, dtype), valid)
        truncates = result.dtype.is_integer and not tile.dtype.is_integer
        mode = pl.RoundMode.CAST_TRUNC if truncates else pl.RoundMode.CAST_RINT
        pl.cast(result, tile, mode=mode, saturate=result.dtype.is_integer)
        tile = result
    return tile


def _chunk_of(x: pl.Tensor, start: Whole, valid: Extents, dtype: pl.DataType) -> pl.Tile:
    loaded = new_tile([1, CHUNK], x.dtype, valid)
    pl.load(loaded, x, [start])
    return converted(loaded, dtype, valid)


@pl.jit
def add(a: Vector, b: Vector, out: Vector, precision: pl.DataType) -> None:
    with pl.section_vector():
        for start in share_of(out.shape[0], CHUNK):
            valid = [1, pl.min(CHUNK, out.shape[0] - start)]
            total = new_tile([1, CHUNK], precision, valid)
            pl.add(total, *[_chunk_of(x, start, valid, precision) for x in (a, b)])
            pl.store(out, converted(total, out.dtype, valid), [start])


@pl.jit
def cast(x: Vector, out: Vector) -> None:
    with pl.section_vector():
        for start in share_of(out.shape[0], CHUNK):
            valid = [1, pl.min(CHUNK, out.shape[0] - start)]
            pl.store(out, _chunk_of(x, start, valid, out.dtype), [start])
