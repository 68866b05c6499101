"""Ops of the scalar unit: the core's identity, and single elements of GM, tiles and arrays."""

from collections.abc import Iterator
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import IndexType, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import (
    INDEX,
    INTEGER,
    SCALAR,
    Effect,
    EffectKind,
    PipeOp,
    PTOOp,
    Role,
    TileOp,
    reads,
    updates,
)
from ptoc.dialects.pto.ops.views import parse_address_types, pointer_def, resolve_address
from ptoc.dialects.pto.rules import in_space, require
from ptoc.dialects.pto.types import EventIdArrayType, LocalArrayType
from ptoc.dialects.pto.work import ValidRegions, Work
from ptoc.target import Pipe, Space, Target


def _check_element(scalar: Attribute, dtype: DType) -> None:
    known = dtype.is_low_precision or not dtype.is_covered or scalar == dtype.scalar_type
    require(known, f"expects a value of {dtype}, not {scalar}")


def _parse_element(parser: Parser) -> list[UnresolvedOperand]:
    """Reads `%pointer[%offset]`."""
    pointer = parser.parse_unresolved_operand()
    with parser.in_square_brackets():
        return [pointer, parser.parse_unresolved_operand()]


class IdentityOp(PTOOp):
    result = result_def(i64)

    traits = traits_def(Pure())

    assembly_format = "attr-dict"


class GetBlockIdxOp(IdentityOp):
    """This block's index in the launch."""

    name = "pto.get_block_idx"


class GetBlockNumOp(IdentityOp):
    """The number of blocks in the launch."""

    name = "pto.get_block_num"


class GetSubblockIdxOp(IdentityOp):
    """This vector core's index in its block: 0 or 1 beside a cube, and otherwise 0."""

    name = "pto.get_subblock_idx"


class GetSubblockNumOp(IdentityOp):
    """The number of cores of this kind in a block: 2 for vector cores beside a cube, else 1."""

    name = "pto.get_subblock_num"


class LoadOp(PipeOp):
    """Reads one element through a pointer. Also spelt `pto.load_scalar`."""

    name = "pto.load"

    ptr = pointer_def()
    offset = operand_def(INTEGER)
    result = result_def(SCALAR)

    PIPE: ClassVar = Pipe.S

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        yield Effect(self.ptr, EffectKind.READ)

    def check(self, target: Target) -> None:
        _check_element(self.result.type, self.ptr.type.dtype)

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        yield "scalar load", 1

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names, entries = _parse_element(parser), parser.parse_optional_attr_dict()
        address = resolve_address(parser, names, parse_address_types(parser))
        parser.parse_punctuation("->")
        return cls.from_parsed(address, entries, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", self.ptr, "[", self.offset, "]")
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, self.operands)
        syntax.emit(printer, " -> ", self.result.type)


class StoreOp(PipeOp):
    """Writes one element through a pointer. Also spelt `pto.store_scalar`."""

    name = "pto.store"

    ptr = pointer_def()
    offset = operand_def(INTEGER)
    value = operand_def(SCALAR)

    PIPE: ClassVar = Pipe.S

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        yield Effect(self.ptr, EffectKind.UPDATE)

    def check(self, target: Target) -> None:
        _check_element(self.value.type, self.ptr.type.dtype)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        names, entries = _parse_element(parser), parser.parse_optional_attr_dict()
        *types, stored = parse_address_types(parser)
        address = resolve_address(parser, names, types)
        return cls.from_parsed([*address, parser.resolve_operand(value, stored)], entries)

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", [self.value, self.ptr], "[", self.offset, "]")
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, self.operands)


class TGetValOp(PipeOp):
    """Reads the element at a flat offset into a tile's memory."""

    name = "pto.tgetval"

    src = reads()
    offset = operand_def(INDEX)
    result = result_def(SCALAR)

    PIPE: ClassVar = Pipe.S

    assembly_format = (
        "`ins` `(` $src `,` $offset `:` type($src) `,` type($offset) `)` "
        "`outs` `:` type($result) attr-dict"
    )

    def check(self, target: Target) -> None:
        in_space(Space.VEC, src=self.src)
        _check_element(self.result.type, self.src.type.dtype)

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        yield "scalar load", 1


class TSetValOp(TileOp):
    """Writes the element at a flat offset into a tile's memory, converting the value."""

    name = "pto.tsetval"

    dst = updates()
    offset = operand_def(INDEX)
    value = operand_def(SCALAR)

    PIPE: ClassVar = Pipe.S

    def check(self, target: Target) -> None:
        in_space(Space.VEC, dst=self.dst)

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        yield "scalar", 1


class DeclareArrayOp(PTOOp):
    assembly_format = "attr-dict `->` type($result)"


class DeclareLocalArrayOp(DeclareArrayOp):
    """An array of scalars, private to the core."""

    name = "pto.declare_local_array"

    result = result_def(LocalArrayType)

    def check(self, target: Target) -> None:
        require(all(self.result.type.shape), "expects a static, positive shape")


class DeclareEventIdArrayOp(DeclareArrayOp):
    """An array of event ids, private to the core."""

    name = "pto.declare_eventid_array"

    result = result_def(EventIdArrayType)


class LocalArrayAccessOp(PTOOp):
    def check(self, target: Target) -> None:
        array = cast(SSAValue[LocalArrayType], self.operands[0]).type
        *indices, element = (*self.operands[1:], *self.results)
        require(len(indices) == len(array.shape), f"expects {len(array.shape)} indices")
        _check_element(element.type, array.dtype)


class LocalArrayGetOp(LocalArrayAccessOp):
    """Reads an element of a local array."""

    name = "pto.local_array_get"

    array = operand_def(Role(LocalArrayType, "a local array"))
    indices = var_operand_def(IndexType)
    result = result_def(SCALAR)

    assembly_format = "$array `[` $indices `]` attr-dict `:` type($array) `->` type($result)"


class LocalArraySetOp(LocalArrayAccessOp):
    """Writes an element of a local array."""

    name = "pto.local_array_set"

    array = operand_def(Role(LocalArrayType, "a local array"))
    indices = var_operand_def(IndexType)
    value = operand_def(SCALAR)

    assembly_format = (
        "$array `[` $indices `]` `,` $value attr-dict `:` type($array) `,` type($value)"
    )


class EventIdArrayGetOp(PTOOp):
    """Reads an element of an array of event ids."""

    name = "pto.eventid_array_get"

    array = operand_def(Role(EventIdArrayType, "an array of event ids"))
    index = operand_def(IndexType)
    result = result_def(IndexType)

    assembly_format = "$array `[` $index `]` attr-dict `:` type($array)"


class EventIdArraySetOp(PTOOp):
    """Writes an element of an array of event ids."""

    name = "pto.eventid_array_set"

    array = operand_def(Role(EventIdArrayType, "an array of event ids"))
    index = operand_def(IndexType)
    value = operand_def(IndexType)

    assembly_format = "$array `[` $index `]` `,` $value attr-dict `:` type($array)"
