"""Tiles: their types, their memory and their parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import index as as_int
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, i64
from xdsl.ir import SSAValue

from ptoc.dialects.pto import types
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.ops import buffers
from ptoc.language.builder import builder, emit, intrinsic, require
from ptoc.language.names import MemorySpace, TilePad
from ptoc.language.scalars import Scalar, as_type, expect, flat_offset, index, static
from ptoc.target import A5, Space, Target, alignment

_LAYOUTS = {
    Space.MAT: TileFormat.NZ,
    Space.LEFT: TileFormat.ZZ,
    Space.RIGHT: TileFormat.ZN,
    Space.ACC: TileFormat.NZ,
}


@dataclass(frozen=True, eq=False)
class TileType:
    """What a tile is. A valid extent is a number, a run-time value, or -1 if it is set later."""

    shape: Sequence[int]
    dtype: DType
    target_memory: MemorySpace = MemorySpace.Vec
    valid_shape: Sequence[Any] | None = None
    layout: TileFormat | None = None
    fractal: int | None = None
    pad: TilePad | int | None = None
    compact: int | None = None

    def resolved(self, target: Target) -> tuple[types.TileBufType, list[Any]]:
        """The dialect's type, and the valid extents that it leaves to run time, or None."""
        shape = [*map(as_int, self.shape)]
        require(len(shape) == 2 and min(shape) > 0, f"a tile has rows and columns, not {shape}")
        given = shape if self.valid_shape is None else self.valid_shape
        require(len(given) == 2, "`valid_shape` has two extents")
        valid = [size if static(v) == -1 else v for v, size in zip(given, shape, strict=True)]
        require(all((static(v) or 0) >= 0 for v in valid), f"`valid_shape` cannot be {given}")
        fixed = all(static(extent) not in (None, -1) for extent in given)
        require(self.fractal in (None, 32, 512, 1024), "`fractal` is 32, 512 or 1024")

        space = Space(self.target_memory)
        layout = _LAYOUTS.get(space, TileFormat.DN if shape[1] == 1 else TileFormat.ND)
        layout = TileFormat.NZ if space is Space.LEFT and target is A5 else layout
        # A left tile has one legal layout on each target, so a kernel may name either.
        layout = layout if self.layout is None or space is Space.LEFT else TileFormat(self.layout)
        tile = types.TileBufType(
            space,
            DType(self.dtype),
            shape[0],
            shape[1],
            (static(valid[0]), static(valid[1])) if fixed else (None, None),
            *layout.value,
            self.fractal or (1024 if space is Space.ACC else 512),
            types.Pad(self.pad or 0),
            types.Compact(self.compact or 0),
        )
        return tile, [None, None] if fixed else valid


class Tile:
    """A buffer on chip. `tile[:, 64:128]` is a part of it."""

    def __init__(self, value: SSAValue) -> None:
        self.value = SSAValue.get(value, type=types.TileBufType)
        self.shape, self.dtype = self.value.type.shape, self.value.type.dtype

    @property
    def valid_shape(self) -> tuple[Any, Any]:
        """The rows and columns that hold data now."""
        if None not in self.value.type.valid:
            return self.value.type.valid
        op = buffers.GetValidShapeOp.build(operands=[self.value], result_types=[IndexType()] * 2)
        return Scalar(emit(op).valid_row, natural=True), Scalar(op.valid_col, natural=True)

    def offset_of(self, key: Any) -> Any:
        rows, cols = self.shape
        whole = not isinstance(self.value.owner, buffers.SubviewOp)
        require(whole or rows == 1, "index the whole tile, not a part of it")
        return flat_offset(key, (cols, 1) if self.value.type.is_row_major else (1, rows))

    def __getitem__(self, slices: tuple[slice, slice]) -> Tile:
        parts = [expect(part, slice) for part in expect(slices, tuple)]
        require(len(parts) == 2 and not any(p.step for p in parts), "expected tile[a:b, c:d]")
        starts = [0 if part.start is None else part.start for part in parts]
        stops = [n if p.stop is None else p.stop for p, n in zip(parts, self.shape, strict=True)]
        return part(self, starts, [b - a for a, b in zip(starts, stops, strict=True)])


@intrinsic
def part(
    tile: Tile,
    offsets: Sequence[Any],
    shape: Sequence[int],
    valid_shape: Sequence[Any] | None = None,
) -> Tile:
    """A rectangle of a tile. Unlike a slice's, its offsets may be run-time values."""
    rows, cols = map(as_int, shape)
    require(min(rows, cols) > 0, f"a part of a tile cannot be {rows}x{cols}")
    whole = expect(tile, Tile).value
    valid = [*map(index, valid_shape)] if valid_shape else [None, None]
    known = [*map(static, valid_shape or shape)]
    known = (None, None) if None in known else (known[0], known[1])
    op = buffers.SubviewOp.build(
        operands=[whole, [*map(index, offsets)], *valid],
        properties={"sizes": ArrayAttr(IntegerAttr(size, i64) for size in (rows, cols))},
        result_types=[replace(whole.type, rows=rows, cols=cols, valid=known)],
    )
    return Tile(emit(op).result)


@intrinsic
def reinterpret(tile: Tile, dtype: DType, shape: Sequence[int] | None = None) -> Tile:
    """The bytes of a tile as another element type, or as a wholly valid tile of another shape."""
    old = expect(tile, Tile).value.type
    if shape is None:
        op, new = buffers.BitcastOp, replace(old, dtype=DType(dtype))
    else:
        op = buffers.TReshapeOp
        new, _ = TileType(shape, dtype, MemorySpace(old.space)).resolved(builder().target)
    return (
        tile
        if new == old
        else Tile(emit(op.build(operands=[tile.value], result_types=[new])).result)
    )


def resize(tile: Tile, shape: Sequence[Any]) -> None:
    require(len(shape) == 2, "a valid shape has two extents")
    require(
        None in tile.value.type.valid,
        "this tile's valid shape is fixed",
        help="give its TileType valid_shape=[-1, -1]",
    )
    emit(buffers.SetValidShapeOp.build(operands=[tile.value, *map(index, shape)]))


def check_address(tile: types.TileBufType, address: Any) -> None:
    step, known = alignment(tile.space), static(address) or 0
    require(known % step == 0, f"an address in {tile.space} is a multiple of {step}, not {known}")


def allocate(tile_type: TileType, address: Any, slots: int = 1) -> SSAValue:
    tile, valid = expect(tile_type, TileType).resolved(builder().target)
    if address is not None:
        check_address(tile, address)
    operands = [None if address is None else as_type(address, i64)]
    operands += [None if extent is None else index(extent) for extent in valid]
    if slots == 1:
        return emit(buffers.AllocTileOp.build(operands=operands, result_types=[tile])).result
    ring = types.MultiTileBufType(tile, slots)
    return emit(buffers.AllocMultiTileOp.build(operands=operands, result_types=[ring])).result


@intrinsic
def make_tile(tile_type: TileType, *, addr: int | None = None, size: int | None = None) -> Tile:
    """A tile at a byte address. Without one, the compiler places it, and may double-buffer it."""
    tile = Tile(allocate(tile_type, addr))
    needed = tile.value.type.size
    require(size is None or size >= needed, f"this tile needs {needed} bytes, not {size}")
    return tile
