"""Tiles: their types, their memory and their parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import index as as_int
from typing import cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, i64
from xdsl.ir import Block, SSAValue

from ptoc.dialects.pto import types
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.ops import buffers
from ptoc.dialects.pto.rules import constant_of
from ptoc.language import functions
from ptoc.language.emitter import emit, emitter, expect, intrinsic, require
from ptoc.language.indexing import flat_offset
from ptoc.language.names import MemorySpace, TilePad
from ptoc.language.ranges import ValueRange
from ptoc.language.scalars import (
    Scalar,
    Truth,
    Whole,
    any_of,
    as_type,
    choose,
    index,
    is_natural,
    static,
    stop_if,
)
from ptoc.target import Space, Target, alignment

_LAYOUTS = {
    Space.MAT: TileFormat.NZ,
    Space.LEFT: TileFormat.ZZ,
    Space.RIGHT: TileFormat.ZN,
    Space.ACC: TileFormat.NZ,
    Space.LEFT_SCALES: TileFormat.ZZ,
    Space.RIGHT_SCALES: TileFormat.NN,
}


def in_elements(shape: Sequence[Whole], space: Space, dtype: DType) -> Sequence[Whole]:
    """In vec an element is a pair of 4-bit values, which PyPTO counts one by one."""
    if emitter().pypto and space is Space.VEC and dtype.is_packed and len(shape) == 2:
        return [shape[0], shape[1] // 2]
    return shape


@dataclass(frozen=True, eq=False)
class TileType:
    """What a tile is. A valid extent is a number, a run-time value, or -1 if it is set later."""

    shape: Sequence[int]
    dtype: DType
    target_memory: MemorySpace = MemorySpace.Vec
    valid_shape: Sequence[Whole] | None = None
    layout: TileFormat | None = None
    fractal: int | None = None
    pad: TilePad | int | None = None
    compact: int | None = None

    def resolved(self, target: Target) -> tuple[types.TileBufType, list[Whole] | None]:
        """The dialect's type, and the valid extents that it leaves to run time, or None."""
        require(
            isinstance(cast(object, self.dtype), str),
            f"expected an element type such as pl.DT_FP16, not {self.dtype!r}",
        )
        space, dtype = Space(self.target_memory), DType(self.dtype)
        shape = [*map(as_int, in_elements(self.shape, space, dtype))]
        require(len(shape) == 2 and min(shape) > 0, f"a tile has rows and columns, not {shape}")
        default = [-1, -1] if emitter().pypto else shape
        given = default if self.valid_shape is None else in_elements(self.valid_shape, space, dtype)
        require(len(given) == 2, "`valid_shape` has two extents")
        valid = [size if static(v) == -1 else v for v, size in zip(given, shape, strict=True)]
        require(all((static(v) or 0) >= 0 for v in valid), f"`valid_shape` cannot be {given}")
        fixed = all(static(extent) not in (None, -1) for extent in given)
        require(self.fractal in (None, 32, 512, 1024), "`fractal` is 32, 512 or 1024")

        layout = _LAYOUTS.get(space, TileFormat.DN if shape[1] == 1 else TileFormat.ND)
        layout = TileFormat.NZ if space is Space.LEFT and target.left_is_column_major else layout
        # A left tile has one legal layout on each target, so a kernel may name either.
        layout = layout if self.layout is None or space is Space.LEFT else TileFormat(self.layout)
        holds_scales = self.dtype is DType.F8E8M0 and layout in (TileFormat.ZZ, TileFormat.NN)
        tile = types.TileBufType(
            space,
            dtype,
            shape[0],
            shape[1],
            (static(valid[0]), static(valid[1])) if fixed else (None, None),
            *layout.value,
            self.fractal or (1024 if space is Space.ACC else 32 if holds_scales else 512),
            types.Pad(self.pad or 0),
            types.Compact(self.compact or 0),
        )
        return tile, None if fixed else valid


class Tile:
    """A buffer on chip. `tile[:, 64:128]` is a part of it."""

    def __init__(self, value: SSAValue, identity: Whole | None = None) -> None:
        self.value = SSAValue.get(value, type=types.TileBufType)
        self.shape, self.dtype = self.value.type.shape, self.value.type.dtype
        self.number = emitter().reserve_identities(1)
        self.identity: Whole = self.number if identity is None else identity
        """Equal for two tiles if Python would see one object. What `is` compares."""
        self.sources = list[Tile]()
        """The tiles that it may be, if a loop or a branch gave it."""
        self.whole: Tile | None = None
        """The tile that it was cut from."""

    def __class_getitem__(cls, item: object) -> object:
        """For the annotations of helpers, which take whatever they are given."""
        return cls

    @property
    def space(self) -> Space:
        return self.value.type.space

    @property
    def is_alias(self) -> bool:
        """Whether another Python object may stand for the same tile."""
        return self.identity is not self.number

    def view(self, value: SSAValue) -> Tile:
        view = Tile(value)
        view.whole = self
        return view

    @staticmethod
    def chosen(value: SSAValue, identity: Whole, sources: list[Tile]) -> Tile:
        tile = Tile(value, identity)
        tile.sources = sources
        if None in tile.value.type.valid:
            emitter().choices[tile.number] = tile
        return tile

    def lineage(self) -> dict[int, Tile]:
        """This tile and all that it may be, by number."""
        found, pending = dict[int, Tile](), list[Tile]([self])
        while pending:
            if (tile := pending.pop()).number not in found:
                found[tile.number] = tile
                pending += tile.sources
        return found

    def __eq__(self, other: object) -> Truth:  # pyright: ignore[reportIncompatibleMethodOverride]
        return isinstance(other, Tile) and (self is other or self.identity == other.identity)

    def __ne__(self, other: object) -> Truth:  # pyright: ignore[reportIncompatibleMethodOverride]
        return (self == other) ^ True

    def __hash__(self) -> int:
        return hash(self.identity)

    @property
    def valid_shape(self) -> tuple[Whole, Whole]:
        """The rows and columns that hold data now."""
        rows, cols = self.value.type.valid
        if rows is None or cols is None:
            op = buffers.GetValidShapeOp.build(
                operands=[self.value], result_types=[IndexType()] * 2
            )
            emit(op)
            rows = Scalar(op.valid_row, ValueRange(0, self.shape[0])) if rows is None else rows
            cols = Scalar(op.valid_col, ValueRange(0, self.shape[1])) if cols is None else cols
        return rows, cols

    def offset_of(self, key: object) -> Whole:
        (rows, cols), tile = self.shape, self.value.type
        is_part = any(isinstance(t.value.owner, buffers.SubviewOp) for t in self.lineage().values())
        is_line = rows == 1 and tile.is_row_major
        require(not is_part or is_line, "index the whole tile, not a part of it")
        require(not tile.is_boxed, "a boxed tile has no rows to index", help="use pl.getval")
        strides = (cols, 1) if tile.is_row_major else (1, rows)
        return flat_offset(key, self.shape, strides, beyond=tile.size // self.dtype.size)

    def __getitem__(self, slices: tuple[slice, slice]) -> Tile:
        parts = [expect(part, slice) for part in (slices if type(slices) is tuple else [slices])]
        require(len(parts) == 2, "expected tile[a:b, c:d]")
        if emitter().pypto and any(isinstance(each.start, Scalar) for each in parts):
            return _shifted(self, parts)
        offsets, sizes, lengths = zip(*map(_span, parts, self.shape), strict=True)
        valid = map(_valid_part, self.valid_shape, self.shape, offsets, lengths)
        return part(self, offsets, sizes, [*valid])


def _span(cut: slice, extent: int) -> tuple[Whole, int, Whole]:
    """Where a slice starts, the most that it can hold, and what it does hold."""
    start, stop = cut.start, cut.stop
    require(cut.step in (None, 1), "a slice of a tile takes no step")
    if isinstance(start, Scalar):
        sum = stop.value.owner if isinstance(stop, Scalar) else None
        is_sum = isinstance(sum, arith.AddiOp) and sum.lhs is start.value
        if not (size := is_sum and constant_of(cast(arith.AddiOp, sum).rhs)):
            raise emitter().error(
                "a slice that starts at a run-time `i` ends at `i + n`, for a constant n",
                help="use pl.part, with a valid shape",
            )
        return start, size, size
    if isinstance(stop, Scalar):
        span = range(extent)[start:]
        end = stop if is_natural(stop) else choose(stop < 0, stop + extent, stop)
        return span.start, len(span), functions.max(0, functions.min(len(span), end - span.start))
    span = range(extent)[cut]
    return span.start, len(span), len(span)


def _shifted(tile: Tile, cuts: Sequence[slice]) -> Tile:
    """PyPTO's slice: a tile of the same shape that starts further on, and is valid for less."""
    require(all(cut.step in (None, 1) for cut in cuts), "a slice of a tile takes no step")
    starts = [0 if cut.start is None else cut.start for cut in cuts]
    outside = any_of(
        (start < 0) | (start > size) for start, size in zip(starts, tile.shape, strict=True)
    )
    stop_if(outside, "this slice starts outside its tile", is_bounds=True)
    valid = [
        functions.max(0, (extent if cut.stop is None else functions.min(extent, cut.stop)) - start)
        for cut, start, extent in zip(cuts, starts, tile.valid_shape, strict=True)
    ]
    whole = tile.value.type
    address = _address_of(tile) + whole.offset(*starts)
    operands = [as_type(address, i64), *map(index, valid)]
    op = buffers.AllocTileOp.build(
        operands=operands, result_types=[replace(whole, valid=(None, None))]
    )
    return tile.view(emit(op).result)


def _address_of(tile: Tile) -> Whole:
    roots = [each for each in tile.lineage().values() if not each.sources]
    owners = [root.value.owner for root in roots]
    given = [op.addr for op in owners if isinstance(op, buffers.AllocTileOp) and op.addr]
    is_known = len(given) == len(roots) and not any(map(is_carried, tile.lineage().values()))
    require(is_known, "a slice from a run-time start needs a tile whose `addr` is known here")
    address: Whole = Scalar.widened(given[0])
    for root, other in zip(roots[1:], given[1:], strict=True):
        address = choose(tile.identity == root.number, Scalar.widened(other), address)
    return address


def is_carried(tile: Tile) -> bool:
    """Whether a loop gave it."""
    return isinstance(tile.value.owner, Block | scf.ForOp | scf.WhileOp)


def _valid_part(valid: Whole, whole: int, offset: Whole, size: Whole) -> Whole:
    """How much of a part's extent on one axis is valid in the tile that it is cut from."""
    if static(valid) == whole:
        return size
    return functions.max(0, functions.min(size, valid - offset))


@intrinsic
def part(
    tile: Tile,
    offsets: Sequence[Whole],
    shape: Sequence[int],
    valid_shape: Sequence[Whole] | None = None,
) -> Tile:
    """A rectangle of a tile. Unlike a slice's, its offsets may be run-time values.

    By default it is valid where the tile is.
    """
    rows, cols = map(as_int, shape)
    require(min(rows, cols) > 0, f"a part of a tile cannot be {rows}x{cols}")
    whole = expect(tile, Tile).value
    require(len(offsets) == 2, "expected a row offset and a column offset")
    extents = valid_shape or [
        *map(_valid_part, tile.valid_shape, tile.shape, offsets, (rows, cols))
    ]
    require(len(extents) == 2, "`valid_shape` has two extents")
    known = static(extents[0]), static(extents[1])
    valid = [None, None] if known == (rows, cols) else [*map(index, extents)]
    op = buffers.SubviewOp.build(
        operands=[whole, [*map(index, offsets)], *valid],
        properties={"sizes": ArrayAttr(IntegerAttr(size, i64) for size in (rows, cols))},
        result_types=[replace(whole.type, rows=rows, cols=cols, valid=known)],
    )
    return tile.view(emit(op).result)


@intrinsic
def reinterpret(tile: Tile, dtype: DType, shape: Sequence[int] | None = None) -> Tile:
    """The bytes of a tile as another element type, or as a wholly valid tile of another shape."""
    old = expect(tile, Tile).value.type
    if shape is None:
        op, new = buffers.BitcastOp, replace(old, dtype=DType(dtype))
    else:
        op = buffers.TReshapeOp
        new, _ = TileType(shape, dtype, MemorySpace(old.space), valid_shape=shape).resolved(
            emitter().target
        )
    return (
        tile
        if new == old
        else tile.view(emit(op.build(operands=[tile.value], result_types=[new])).result)
    )


def check_address(tile: types.TileBufType, address: Whole) -> None:
    step, known = alignment(tile.space), static(address) or 0
    require(known % step == 0, f"an address in {tile.space} is a multiple of {step}, not {known}")


def allocate(tile_type: TileType, address: Whole | None, slots: int = 1) -> SSAValue:
    tile, valid = expect(tile_type, TileType).resolved(emitter().target)
    if address is not None:
        check_address(tile, address)
    operands = [None if address is None else as_type(address, i64)]
    operands += [None, None] if valid is None else map(index, valid)
    if slots == 1:
        return emit(buffers.AllocTileOp.build(operands=operands, result_types=[tile])).result
    ring = types.MultiTileBufType(tile, slots)
    return emit(buffers.AllocMultiTileOp.build(operands=operands, result_types=[ring])).result


@intrinsic
def make_tile(tile_type: TileType, *, addr: Whole | None = None, size: int | None = None) -> Tile:
    """A tile at a byte address. Without one, the compiler places it, and may double-buffer it."""
    tile = Tile(allocate(tile_type, addr))
    needed = tile.value.type.size
    require(size is None or size >= needed, f"this tile needs {needed} bytes, not {size}")
    return tile
