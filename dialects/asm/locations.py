"""Where an op came from, and what its author called its values."""

from typing import TypeVar, cast

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Attribute, BuiltinAttribute, Data, Operation, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ptoc.diagnostics import Location
from ptoc.dialects.asm.internals import set_name as set_name

_Op = TypeVar("_Op", bound=Operation)


@irdl_attr_definition
class SourceLoc(Data[Location], BuiltinAttribute):
    """A `loc("file":line:column)` that also holds the line's text, for diagnostics."""

    name = "source_loc"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Location:
        parser.raise_error("a location is written loc(...)")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string_literal(self.data.file)
        printer.print_string(f":{self.data.line}:{self.data.column}")

    def print_builtin(self, printer: Printer) -> None:
        with printer.in_location():
            self.print_parameter(printer)


class Lines:
    """Finds places in a text. It counts lines from the last place, which is nearly always near."""

    def __init__(self, text: str, file: str) -> None:
        self._text, self._file = text, file
        self._number, self._start, self._line = 1, 0, text.partition("\n")[0]

    def place(self, offset: int, name: str = "") -> Location:
        text, start = self._text, self._start
        if not start <= offset <= start + len(self._line):
            self._number += text.count("\n", start, offset) - text.count("\n", offset, start)
            self._start, end = text.rfind("\n", 0, offset) + 1, text.find("\n", offset)
            self._line = text[self._start : end if end >= 0 else None]
        return Location(self._file, self._number, offset - self._start + 1, self._line, name)


def locate(op: Operation, location: Location) -> None:
    op.location = SourceLoc(location)  # pyright: ignore[reportAttributeAccessIssue]


def location_of(op: Operation | None) -> Location | None:
    """The op's place in the user's source, or failing that its nearest ancestor's."""
    while op is not None:
        match cast(Attribute, op.location):
            case SourceLoc(data=location):
                return location
            case FileLineColLoc(filename=file, line=line, column=column):
                return Location(file.data, line.data, column.data)
            case _:
                op = op.parent_op()
    return None


def name_of(value: SSAValue) -> str:
    """What the author called a value, even after a pass has replaced it."""
    if isinstance(value.owner, Operation) and len(value.owner.results) == 1:
        location = location_of(value.owner)
        if location and location.name:
            return location.name
    return f"%{value.name_hint}" if value.name_hint else "an unnamed value"


def defined_by(op: Operation) -> tuple[SSAValue, ...]:
    """An op's results, and the arguments of its blocks."""
    return *op.results, *(a for region in op.regions for b in region.blocks for a in b.args)


def clone(op: _Op, mapping: dict[SSAValue, SSAValue]) -> _Op:
    """`op.clone`, keeping names whole. Adds the op's values to the mapping."""
    copy = op.clone(mapping, clone_name_hints=False)
    for original in op.walk() if op.regions else (op,):
        for value in defined_by(original):
            set_name(mapping[value], value.name_hint)
    return copy
