"""Ops that name global memory: pointers, tensor views and their windows."""

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import IndexType, IntegerType, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.attributes import TensorLayout, TensorLayoutAttr
from ptoc.dialects.pto.extents import GivesExtents, Size
from ptoc.dialects.pto.op import INTEGER, PTOOp, Role
from ptoc.dialects.pto.ops.buffers import AliasOp
from ptoc.dialects.pto.rules import constant_of, differ, exceeds, require
from ptoc.dialects.pto.types import PartitionType, PtrType, ShapedType, TensorViewType, show_shape
from ptoc.target import BLOCK_BYTES, Target

MAX_RANK = 5


def pointer_def() -> SSAValue[PtrType]:
    return cast(SSAValue[PtrType], operand_def(Role(PtrType, "a pointer")))


def _view_def() -> SSAValue[ShapedType]:
    role = Role(TensorViewType | PartitionType, "a tensor view")
    return cast(SSAValue[ShapedType], operand_def(role))


def _parse_list(parser: Parser, keyword: str) -> list[SSAValue]:
    """Reads `, keyword = [%a, %b]`."""
    parser.parse_punctuation(",")
    parser.parse_keyword(keyword)
    parser.parse_punctuation("=")
    return syntax.parse_indices(parser, IndexType())


def _check_counts(view: ShapedType, **lists: Sequence[SSAValue]) -> None:
    rank = len(view.shape)
    require(rank <= MAX_RANK, f"expects at most {MAX_RANK} axes, not {rank}")
    for name, values in lists.items():
        require(len(values) == rank, f"expects {rank} values in its {name}, not {len(values)}")


def resolve_address(
    parser: Parser, names: Sequence[UnresolvedOperand], types: Sequence[Attribute]
) -> Sequence[SSAValue]:
    """A pointer and an offset. Front ends older than ptoas 0.80 leave out the offset's type."""
    typed = types if len(types) > 1 else [*types, IndexType()]
    return parser.resolve_operands(names, typed, names[0].span.start)


def parse_address_types(parser: Parser) -> list[Attribute]:
    """Reads `: !pto.ptr<f32>, index`, and any types that follow."""
    parser.parse_punctuation(":")
    types: list[Attribute] = [
        parser.parse_optional_type() or syntax.parse_pto_type(parser, PtrType)
    ]
    while parser.parse_optional_punctuation(","):
        types.append(parser.parse_type())
    return types


class AddPtrOp(AliasOp):
    """A pointer, moved on by a number of elements."""

    name = "pto.addptr"

    ptr = pointer_def()
    offset = operand_def(INTEGER)
    result = result_def(PtrType)

    def check(self, target: Target) -> None:
        require(self.ptr.type == self.result.type, "cannot change the type of the pointer")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names, entries = syntax.parse_names(parser), parser.parse_optional_attr_dict()
        require(len(names) == 2, "expects a pointer and an offset")
        address = resolve_address(parser, names, parse_address_types(parser))
        parser.parse_punctuation("->")
        return cls.from_parsed(address, entries, [syntax.parse_pto_type(parser, PtrType)])

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, self.operands)
        syntax.emit(printer, " -> ", self.result.type)


class CastPtrOp(AliasOp):
    """A pointer under another element type, or to or from an i64 address."""

    name = "pto.castptr"

    input = operand_def(Role(PtrType | IntegerType, "a pointer or an integer"))
    result = result_def(Role(PtrType | IntegerType, "a pointer or an integer"))

    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"

    def check(self, target: Target) -> None:
        spaces = {v.type.space for v in (self.input, self.result) if isinstance(v.type, PtrType)}
        require(len(spaces) == 1, "expects a pointer on one side, and no change of memory space")
        for end in (self.input.type, self.result.type):
            require(isinstance(end, PtrType) or end == i64, f"expects an i64 address, not {end}")


class MakeTensorViewOp(AliasOp):
    """A strided tensor at a pointer. Strides count elements."""

    name = "pto.make_tensor_view"

    ptr = pointer_def()
    shape = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    layout = opt_prop_def(TensorLayoutAttr)
    result = result_def(TensorViewType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def check(self, target: Target) -> None:
        view = self.result.type
        require(view.dtype is self.ptr.type.dtype, f"expects a view of {self.ptr.type.dtype}")
        _check_counts(view, shape=self.shape, strides=self.strides)
        layout = self.declared_layout
        require(view.layout in (None, layout), f"is given layout {layout}, unlike its type")
        if layout is TensorLayout.NZ:
            self._check_boxes()

    @property
    def declared_layout(self) -> TensorLayout | None:
        return self.layout.data if self.layout else self.result.type.layout

    def _check_boxes(self) -> None:
        require(len(self.shape) == MAX_RANK, f"expects {MAX_RANK} axes in an nz view")
        line = BLOCK_BYTES // self.result.type.dtype.size
        given = [constant_of(value) for value in (*self.shape[3:], *self.strides[2:])]
        require(
            not any(map(differ, given, (16, line, 16 * line, line, 1))),
            f"expects the last axes of an nz view to be adjacent, dense 16x{line} boxes",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        shape, strides = _parse_list(parser, "shape"), _parse_list(parser, "strides")
        entries = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        view = syntax.parse_pto_type(parser, TensorViewType)
        pointer = parser.resolve_operand(name, PtrType(view.dtype))
        return cls.from_parsed([pointer, shape, strides], entries, [view])

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", self.ptr, ", shape = [", self.shape)
        syntax.emit(printer, "], strides = [", self.strides, "]")
        printer.print_op_attributes(self.entries())
        syntax.print_types_of(printer, self.results)


class PartitionViewOp(AliasOp, GivesExtents):
    """A window of a view."""

    name = "pto.partition_view"

    source = _view_def()
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    result = result_def(PartitionType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def given_extents(self) -> Sequence[Size]:
        return self.sizes

    def check(self, target: Target) -> None:
        view, window = self.source.type, self.result.type
        require(window.dtype is view.dtype, f"expects a window of {view.dtype}")
        _check_counts(view, offsets=self.offsets, sizes=self.sizes)
        offsets, sizes = [*map(constant_of, self.offsets)], [*map(constant_of, self.sizes)]
        for axis, (offset, size, limit) in enumerate(zip(offsets, sizes, view.shape, strict=True)):
            require(not exceeds(0, offset), f"has a negative offset on axis {axis}")
            require(not exceeds(1, size), f"expects a positive size on axis {axis}, not {size}")
            if size is not None:
                end = (offset or 0) + size
                require(not exceeds(end, limit), f"reaches {end} on axis {axis}, which has {limit}")
        if len(window.shape) == len(sizes) and any(map(differ, sizes, window.shape)):
            shapes = map(show_shape, (sizes, window.shape))
            require(False, "is given sizes {}, but its type has {}".format(*shapes))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        offsets, sizes = _parse_list(parser, "offsets"), _parse_list(parser, "sizes")
        entries = parser.parse_optional_attr_dict()
        (source,) = syntax.parse_types_of(parser, [name])
        if not isinstance(source.type, ShapedType):
            parser.raise_error(f"expected a tensor view, not {source.type}", name.span)
        if parser.parse_optional_punctuation("->"):
            window = parser.parse_type()
        else:
            shape = tuple(map(constant_of, sizes))
            window = PartitionType(shape, source.type.dtype, source.type.layout)
        return cls.from_parsed([source, offsets, sizes], entries, [window])

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", self.source, ", offsets = [", self.offsets)
        syntax.emit(printer, "], sizes = [", self.sizes, "]")
        printer.print_op_attributes(self.attributes)
        syntax.emit(printer, " : ", self.source.type, " -> ", self.result.type)


class ViewQueryOp(PTOOp):
    view = _view_def()
    axis = operand_def(IndexType)
    result = result_def(IndexType)

    assembly_format = "$view `,` $axis attr-dict `:` type($view) `->` type($result)"

    def check(self, target: Target) -> None:
        axis, rank = constant_of(self.axis), len(self.view.type.shape)
        require(axis is None or 0 <= axis < rank, f"has no axis {axis} in a view of rank {rank}")


class GetTensorViewDimOp(ViewQueryOp):
    """The extent of a view along an axis."""

    name = "pto.get_tensor_view_dim"


class GetTensorViewStrideOp(ViewQueryOp):
    """The stride of a view along an axis, in elements."""

    name = "pto.get_tensor_view_stride"
