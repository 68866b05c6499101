"""Pieces of custom syntax that several ops share."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ptoc.dialects.pto.types import PTOType

_Type = TypeVar("_Type", bound=PTOType)


def parse_names(parser: Parser) -> list[UnresolvedOperand]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)


def parse_types_of(parser: Parser, names: Sequence[UnresolvedOperand]) -> list[SSAValue]:
    """Reads `: type, type`, one for each name."""
    parser.parse_punctuation(":")
    start = parser.pos
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return list(parser.resolve_operands(names, types, start))


def parse_group(parser: Parser, keyword: str) -> tuple[list[SSAValue], dict[str, Attribute]]:
    """Reads `keyword(%a, %b {attributes} : type, type)`."""
    parser.parse_keyword(keyword)
    parser.parse_punctuation("(")
    names = parse_names(parser)
    entries = parser.parse_optional_attr_dict()
    values = parse_types_of(parser, names)
    parser.parse_punctuation(")")
    return values, entries


def parse_pto_type(parser: Parser, kind: type[_Type]) -> _Type:
    """Reads a type of a known kind, whose name may therefore be left out: `<f32, gm>`."""
    start = parser.pos
    parsed = parser.parse_optional_type() or kind.parse_parameters(parser)[0]
    if not isinstance(parsed, kind):
        parser.raise_error(f"expected a !{kind.name}, not {parsed}", start)
    return parsed


def parse_indices(parser: Parser, index_type: Attribute) -> list[SSAValue]:
    """Reads `[%i, %j]`."""
    return parser.parse_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: parser.parse_operand(index_type)
    )


def print_values(printer: Printer, values: Sequence[SSAValue]) -> None:
    printer.print_list(values, printer.print_ssa_value)


def print_types_of(printer: Printer, values: Sequence[SSAValue]) -> None:
    printer.print_string(" : " + ", ".join(show_type(value.type) for value in values))


def print_group(
    printer: Printer,
    keyword: str,
    values: Sequence[SSAValue],
    entries: Mapping[str, Attribute] | None = None,
) -> None:
    printer.print_string(f" {keyword}(")
    print_values(printer, values)
    printer.print_op_attributes(entries or {})
    print_types_of(printer, values)
    printer.print_string(")")


def show_type(type: Attribute) -> str:
    return type.spelling if isinstance(type, PTOType) else str(type)


def emit(printer: Printer, *parts: str | SSAValue | Attribute | Sequence[SSAValue]) -> None:
    """Prints text, values, types and lists of values in a row."""
    for part in parts:
        match part:
            case str():
                printer.print_string(part)
            case SSAValue():
                printer.print_ssa_value(part)
            case Attribute():
                printer.print_attribute(part)
            case _:
                print_values(printer, part)
