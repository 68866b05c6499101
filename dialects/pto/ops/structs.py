"""Records of scalars on the scalar unit's stack."""

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerType, i64
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition, operand_def, prop_def, result_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.dtypes import dtype_of
from ptoc.dialects.pto.op import NUMBER, PTOOp
from ptoc.dialects.pto.rules import require
from ptoc.target import Target

_MAX_FIELDS = 1 << 16


@irdl_attr_definition
class StructType(ParametrizedAttribute, TypeAttribute):
    name = "pto.struct"

    fields: ArrayAttr[Attribute]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        start = parser.pos
        fields = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_type)
        if not fields or not all(isinstance(f, StructType) or dtype_of(f) for f in fields):
            parser.raise_error("expected integers, floats or structs as the fields", start)
        return [ArrayAttr(fields)]

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_list(self.fields, printer.print_attribute)


class DeclareStructOp(PTOOp):
    """A struct, private to the core."""

    name = "pto.declare_struct"

    result = result_def(StructType)

    assembly_format = "attr-dict `->` type($result)"

    def check(self, target: Target) -> None:
        stays = all(isinstance(use.operation, FieldAccessOp) for use in self.result.uses)
        require(stays, "cannot be passed on, returned or yielded: declare it further out")


class FieldAccessOp(PTOOp):
    """`path` numbers a field of the struct, then a field of that, and so on to a scalar."""

    struct = cast(SSAValue[StructType], operand_def(StructType))
    path = prop_def(DenseArrayBase[IntegerType])

    def check(self, target: Target) -> None:
        field: Attribute = self.struct.type
        for index in self.path.get_values():
            fields = field.fields.data if isinstance(field, StructType) else ()
            require(0 <= index < len(fields), f"finds no field {index} in {field}")
            field = fields[index]
        given = (*self.operands, *self.results)[-1].type
        require(given == field, f"expects a value of {field}, not {given}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = [parser.parse_unresolved_operand()]
        path = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        require(all(0 <= index < _MAX_FIELDS for index in path), f"finds no field {path}")
        if parser.parse_optional_punctuation(","):
            names.append(parser.parse_unresolved_operand())
        entries = parser.parse_optional_attr_dict() | {"path": DenseArrayBase.from_list(i64, path)}
        operands = syntax.parse_types_of(parser, names)
        results = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
        return cls.from_parsed(operands, entries, results)

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", self.struct, str([*self.path.get_values()]))
        for value in self.operands[1:]:
            syntax.emit(printer, ", ", value)
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, self.operands)
        for result in self.results:
            syntax.emit(printer, " -> ", result.type)


class StructGetOp(FieldAccessOp):
    """Reads a field of a struct."""

    name = "pto.struct_get"

    result = result_def(NUMBER)


class StructSetOp(FieldAccessOp):
    """Writes a field of a struct."""

    name = "pto.struct_set"

    struct = cast(SSAValue[StructType], operand_def(StructType))
    value = operand_def(NUMBER)
