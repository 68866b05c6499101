"""Ops that make tiles, and other names for parts of them. None touches memory."""

from dataclasses import replace
from typing import ClassVar, Self, cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import I64, ArrayAttr, IndexType, IntegerAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.extents import Corner, GetsExtents, GivesExtents, SetsExtents, resizers
from ptoc.dialects.pto.op import INDEX, PTOOp, Role, TileValue
from ptoc.dialects.pto.ops.pipe_traffic import DeclareTileOp
from ptoc.dialects.pto.rules import constant_of, require, storable
from ptoc.dialects.pto.types import MAX_SLOTS as MAX_SLOTS
from ptoc.dialects.pto.types import Compact, Extent, MultiTileBufType, TileBufType, show_shape
from ptoc.target import Space, Target, alignment

_RETYPING = "$source attr-dict `:` type($source) `->` type($result)"


def _tile() -> TileValue:
    return cast(TileValue, operand_def(Role(TileBufType, "a tile")))


def _check_address(address: SSAValue | None, space: Space) -> None:
    if (value := constant_of(address)) is not None:
        unit = alignment(space)
        require(value >= 0, f"expects an address that is not negative, not {value}")
        require(value % unit == 0, f"expects a multiple of {unit} as its address, not {value}")


def _check_kept(old: TileBufType, new: TileBufType, *fields: str) -> None:
    for field in (*fields, "space", "blayout", "slayout", "fractal", "pad", "compact"):
        kept = getattr(old, field)
        require(getattr(new, field) == kept, f"expects the result to keep {field} {kept}")


def _check_valid(tile: TileBufType, extents: tuple[SSAValue | None, SSAValue | None]) -> None:
    for name, extent, size in zip(("rows", "columns"), extents, tile.shape, strict=True):
        if (value := constant_of(extent)) is not None:
            require(0 <= value <= size, f"expects 0 to {size} valid {name}, not {value}")


class AllocOp(PTOOp, GivesExtents):
    """Reserves on-chip memory: at `addr`, or where the planner chooses."""

    addr = opt_operand_def(i64)
    valid_row = opt_operand_def(INDEX)
    valid_col = opt_operand_def(INDEX)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    KEYWORDS: ClassVar = {"addr": i64, "valid_row": IndexType(), "valid_col": IndexType()}

    @property
    def tile_type(self) -> TileBufType:
        allocated = self.results[0].type
        return (
            allocated.slot
            if isinstance(allocated, MultiTileBufType)
            else cast(TileBufType, allocated)
        )

    @property
    def slot_count(self) -> int:
        allocated = self.results[0].type
        return allocated.count if isinstance(allocated, MultiTileBufType) else 1

    def given_extents(self) -> Corner:
        return self.valid_row, self.valid_col

    def check(self, target: Target) -> None:
        tile, given = self.tile_type, (self.valid_row, self.valid_col)
        storable(tile)
        _check_address(self.addr, tile.space)
        _check_valid(tile, given)
        for name, static, value in zip(("valid_row", "valid_col"), tile.valid, given, strict=True):
            if (static is None) == (value is None):
                verb = "needs" if value is None else "takes no"
                require(
                    False, f"{verb} {name}, as the type's valid shape is {show_shape(tile.valid)}"
                )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = list[SSAValue | None]()
        for keyword, type in cls.KEYWORDS.items():
            present = parser.parse_optional_keyword(keyword) and parser.parse_punctuation("=")
            operands.append(parser.parse_operand(type) if present else None)
        entries = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.from_parsed(operands, entries, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        for keyword in self.KEYWORDS:
            if (value := getattr(self, keyword)) is not None:
                syntax.emit(printer, f" {keyword} = ", value)
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, self.results)


class AllocTileOp(AllocOp):
    """Reserves one tile: at `addr`, or where the planner chooses."""

    name = "pto.alloc_tile"

    result = result_def(TileBufType)


class AllocMultiTileOp(AllocOp):
    """Reserves several tiles of one type, end to end, to be used in rotation."""

    name = "pto.alloc_multi_tile"

    result = result_def(MultiTileBufType)

    def check(self, target: Target) -> None:
        super().check(target)
        require(
            self.tile_type.compact is not Compact.ROW_PLUS_ONE,
            "cannot lay out slots with row_plus_one compaction",
        )


class AliasOp(PTOOp):
    """Gives another name to memory that its first operand owns."""

    traits = traits_def(Pure())

    @property
    def aliased(self) -> SSAValue:
        return self.operands[0]


class MultiTileGetOp(AliasOp, GivesExtents):
    """One slot of a multi-slot tile."""

    name = "pto.multi_tile_get"

    source = cast(
        SSAValue[MultiTileBufType], operand_def(Role(MultiTileBufType, "a multi-slot tile"))
    )
    slot = operand_def(IndexType)
    result = result_def(TileBufType)

    assembly_format = "$source `[` $slot `]` attr-dict `:` type($source) `->` type($result)"

    def given_extents(self) -> Corner:
        ring = self.source.owner
        return ring.given_extents() if isinstance(ring, AllocOp) else (None, None)

    def check(self, target: Target) -> None:
        ring, slot = self.source.type, constant_of(self.slot)
        require(self.result.type == ring.slot, f"expects the result to be a {ring.slot}")
        require(slot is None or 0 <= slot < ring.count, f"has no slot {slot} among {ring.count}")


class SubviewOp(AliasOp, GivesExtents):
    """A rectangle of a tile, which keeps the strides of that tile."""

    name = "pto.subview"

    source = _tile()
    offsets = var_operand_def(INDEX)
    valid_row = opt_operand_def(INDEX)
    valid_col = opt_operand_def(INDEX)
    sizes = prop_def(ArrayAttr[IntegerAttr])
    result = result_def(TileBufType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def given_extents(self) -> Corner:
        return self.valid_row, self.valid_col

    def check(self, target: Target) -> None:
        whole, part = self.source.type, self.result.type
        sizes = tuple(size.value.data for size in self.sizes)
        require(len(self.offsets) == 2, "expects a row offset and a column offset")
        require(sizes == part.shape, f"expects a result of shape {show_shape(sizes)}")
        _check_kept(whole, part, "dtype")
        offsets = [constant_of(offset) for offset in self.offsets]
        for offset, size, limit, box in zip(offsets, sizes, whole.shape, whole.box, strict=True):
            start = offset or 0
            require(
                0 <= start <= limit - size,
                f"reaches from {start} to {start + size}, in a {show_shape(whole.shape)} tile",
            )
            require(
                start % box == 0 and (size % box == 0 or size == limit),
                f"expects whole {show_shape(whole.box)} boxes",
            )
        given = self.valid_row, self.valid_col
        _check_valid(part, given)
        require(given.count(None) != 1, "expects both valid extents, or neither")
        if self.valid_row is None:
            require(None not in part.valid, "needs `valid [...]` for a `?` extent")
        else:
            require(
                part.valid == tuple(map(constant_of, given)),
                f"has result valid shape {show_shape(part.valid)}, which contradicts `valid [...]`",
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        offsets = syntax.parse_indices(parser, IndexType())
        parser.parse_keyword("sizes")
        sizes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        valid: list[SSAValue | None] = [None, None]
        if parser.parse_optional_keyword("valid"):
            valid = [*syntax.parse_indices(parser, IndexType())]
            require(len(valid) == 2, "expects `valid [rows, columns]`")
        entries = parser.parse_optional_attr_dict()
        entries["sizes"] = ArrayAttr(IntegerAttr(size, i64) for size in sizes)
        (source,) = syntax.parse_types_of(parser, [name])
        require(len(sizes) == 2 and min(sizes) > 0, "expects `sizes [rows, columns]`")
        if parser.parse_optional_punctuation("->"):
            part = parser.parse_type()
        elif isinstance(part := source.type, TileBufType):
            extents = tuple(map(constant_of, valid) if valid[0] else sizes)
            part = replace(part, rows=sizes[0], cols=sizes[1], valid=extents)
        return cls.from_parsed([source, offsets, *valid], entries, [part])

    def print(self, printer: Printer) -> None:
        rows, cols = self.result.type.shape
        syntax.emit(printer, " ", self.source, "[", self.offsets, f"] sizes [{rows}, {cols}]")
        if self.valid_row is not None and self.valid_col is not None:
            syntax.emit(printer, " valid [", [self.valid_row, self.valid_col], "]")
        printer.print_op_attributes(self.attributes)
        syntax.emit(printer, " : ", self.source.type, " -> ", self.result.type)


class CarveOp(AliasOp, GivesExtents):
    """A tile at a byte offset in another. It is ptoc's own: `pto-lower` gives it an address."""

    name = "pto.carve"

    source = _tile()
    valid_row = opt_operand_def(IndexType)
    valid_col = opt_operand_def(IndexType)
    offset = prop_def(IntegerAttr[I64])
    result = result_def(TileBufType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    assembly_format = (
        "$source `[` $offset `]` (`valid_row` `=` $valid_row^)? (`valid_col` `=` $valid_col^)? "
        "attr-dict `:` type($source) `->` type($result)"
    )

    def given_extents(self) -> Corner:
        return self.valid_row, self.valid_col

    def check(self, target: Target) -> None:
        whole, part, offset = self.source.type, self.result.type, self.offset.value.data
        require(part.space is whole.space, f"expects a tile in {whole.space}")
        require(0 <= offset <= whole.size - part.size, f"reaches outside its {whole.size} bytes")


class ReinterpretOp(AliasOp):
    """The same bytes, from the same address, under another type."""

    source = _tile()
    result = result_def(TileBufType)

    def check(self, target: Target) -> None:
        old, new = self.source.type, self.result.type
        require(old.space is new.space, f"cannot move a tile from {old.space} to {new.space}")


class TReshapeOp(ReinterpretOp):
    """The bytes of a tile, under another shape, layout or element type of the same total size."""

    name = "pto.treshape"

    assembly_format = _RETYPING

    def check(self, target: Target) -> None:
        super().check(target)
        old, new = self.source.type, self.result.type
        sizes = [tile.rows * tile.cols * tile.dtype.size for tile in (old, new)]
        require(sizes[0] == sizes[1], "cannot view {} bytes as {}".format(*sizes))
        require(new.is_boxed == old.is_boxed, "cannot reshape between boxed and unboxed layouts")


class BitcastOp(ReinterpretOp):
    """The bytes of a tile, under another element type and the same shape."""

    name = "pto.bitcast"

    assembly_format = _RETYPING

    def check(self, target: Target) -> None:
        super().check(target)
        old, new = self.source.type, self.result.type
        require(new.dtype is not old.dtype, "expects the element type to change")
        require((new.shape, new.valid) == (old.shape, old.valid), "cannot change the shape")
        require(new.size <= old.size, f"cannot view {old.size} bytes as {new.size}")
        _check_kept(old, new)


class CopyTileDescriptorOp(ReinterpretOp):
    """The same tile, under a name whose valid shape can change on its own."""

    name = "pto.copy_tile_descriptor"

    def check(self, target: Target) -> None:
        require(self.source.type == self.result.type, "cannot change the type of the tile")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, entries = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        (source,) = syntax.parse_types_of(parser, [name])
        return cls.from_parsed([source], entries, [source.type])

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", self.source)
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, self.operands)


class TAssignOp(PTOOp):
    """A tile of the same type and valid shape, at another address."""

    name = "pto.tassign"

    source = _tile()
    addr = operand_def(i64)
    result = result_def(TileBufType)

    assembly_format = "$source `,` $addr attr-dict `:` type($source) `->` type($result)"

    def check(self, target: Target) -> None:
        require(self.source.type == self.result.type, "cannot change the type of the tile")
        _check_address(self.addr, self.source.type.space)


class SetValidShapeOp(PTOOp, SetsExtents):
    """Changes a tile's valid shape for the ops that follow."""

    name = "pto.set_validshape"

    source = _tile()
    valid_row = operand_def(IndexType)
    valid_col = operand_def(IndexType)

    assembly_format = "$source `,` $valid_row `,` $valid_col attr-dict `:` type($source)"

    def check(self, target: Target) -> None:
        require(self.source.type.valid == (None, None), "expects a tile whose valid shape is ?x?")
        _check_valid(self.source.type, (self.valid_row, self.valid_col))
        tile = self.source
        while isinstance(tile.owner, ReinterpretOp | SubviewOp):
            tile = tile.owner.source
        require(
            isinstance(tile.owner, AllocTileOp | DeclareTileOp | arith.SelectOp | scf.IfOp),
            "expects a tile from pto.alloc_tile in this function, or a view or choice of such",
        )


class GetValidShapeOp(PTOOp, GetsExtents):
    """A tile's valid rows and columns."""

    name = "pto.get_validshape"

    source = _tile()
    valid_row = result_def(IndexType)
    valid_col = result_def(IndexType)

    assembly_format = "$source attr-dict `:` type($source)"


def is_resized(tile: SSAValue) -> bool:
    """Whether the tile's valid shape ever changes."""
    return bool(resizers(tile))


def static_valid_shape(tile: TileValue) -> tuple[Extent, Extent]:
    """The valid shape that a tile has at every use, as far as its type and constants tell."""
    rows, cols = tile.type.valid
    if None in (rows, cols) and isinstance(maker := tile.owner, GivesExtents):
        if is_resized(tile):
            return None, None
        given_rows, given_cols = map(constant_of, maker.given_extents())
        return given_rows if rows is None else rows, given_cols if cols is None else cols
    return rows, cols
