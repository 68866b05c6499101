"""Ops that name global memory: pointers, tensor views and their windows."""

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ptoc.dialects import syntax
from ptoc.dialects.attributes import TensorLayoutAttr
from ptoc.dialects.op import PTOOp, Role
from ptoc.dialects.ops.buffers import AliasOp
from ptoc.dialects.rules import constant_of, differ, require
from ptoc.dialects.types import PartitionType, PtrType, ShapedType, TensorViewType, show_shape
from ptoc.target import Target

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


def _check_extents(view: ShapedType, **lists: Sequence[SSAValue]) -> None:
    rank = len(view.shape)
    require(rank <= MAX_RANK, f"expects at most {MAX_RANK} axes, not {rank}")
    for name, values in lists.items():
        require(len(values) == rank, f"expects {rank} values in its {name}, not {len(values)}")
    given = [constant_of(size) for size in lists["shape"]]
    if any(map(differ, given, view.shape)):
        require(
            False, f"is given sizes {show_shape(given)}, but its type has {show_shape(view.shape)}"
        )


def parse_pointer_and_offset(parser: Parser, name: UnresolvedOperand) -> SSAValue[PtrType]:
    """Reads `: !pto.ptr<f32>, index`. Front ends older than ptoas 0.80 leave out the `index`."""
    parser.parse_punctuation(":")
    pointer = parser.resolve_operand(name, syntax.parse_pto_type(parser, PtrType))
    if parser.parse_optional_punctuation(","):
        parser.parse_optional_keyword("index")
    return pointer


@irdl_op_definition
class AddPtrOp(AliasOp):
    """A pointer, moved on by a number of elements."""

    name = "pto.addptr"

    ptr = pointer_def()
    offset = operand_def(IndexType)
    result = result_def(PtrType)

    def check(self, target: Target) -> None:
        require(self.ptr.type == self.result.type, "cannot change the type of the pointer")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        offset = parser.parse_operand(IndexType())
        entries = parser.parse_optional_attr_dict()
        pointer = parse_pointer_and_offset(parser, name)
        parser.parse_punctuation("->")
        return cls.from_parsed([pointer, offset], entries, [syntax.parse_pto_type(parser, PtrType)])

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        syntax.emit(printer, " : ", self.ptr.type, ", index -> ", self.result.type)


@irdl_op_definition
class CastPtrOp(AliasOp):
    """A pointer under another element type, or to or from an integer address."""

    name = "pto.castptr"

    input = operand_def(Role(PtrType | IntegerType, "a pointer or an integer"))
    result = result_def(Role(PtrType | IntegerType, "a pointer or an integer"))

    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"

    def check(self, target: Target) -> None:
        spaces = {v.type.space for v in (self.input, self.result) if isinstance(v.type, PtrType)}
        require(len(spaces) == 1, "expects a pointer on one side, and no change of memory space")


@irdl_op_definition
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
        _check_extents(view, shape=self.shape, strides=self.strides)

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


@irdl_op_definition
class PartitionViewOp(AliasOp):
    """A window of a view."""

    name = "pto.partition_view"

    source = _view_def()
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    result = result_def(PartitionType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def check(self, target: Target) -> None:
        view, window = self.source.type, self.result.type
        require(window.dtype is view.dtype, f"expects a window of {view.dtype}")
        for name, values in (("offsets", self.offsets), ("sizes", self.sizes)):
            require(len(values) == len(view.shape), f"expects {len(view.shape)} {name}")
        if len(window.shape) == len(view.shape):
            _check_extents(window, shape=self.sizes)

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
            window = PartitionType(tuple(map(constant_of, sizes)), source.type.dtype)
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


@irdl_op_definition
class GetTensorViewDimOp(ViewQueryOp):
    """The extent of a view along an axis."""

    name = "pto.get_tensor_view_dim"


@irdl_op_definition
class GetTensorViewStrideOp(ViewQueryOp):
    """The stride of a view along an axis, in elements."""

    name = "pto.get_tensor_view_stride"
