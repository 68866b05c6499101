"""Reads PTO text into a verified module."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import (
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue, TypeAttribute
from xdsl.parser import Parser, ParserState, UnresolvedOperand
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from ptoc.diagnostics import CompileError, Location, Unsupported
from ptoc.dialects import registry
from ptoc.dialects.asm.generic import from_generic
from ptoc.dialects.asm.lexer import PTOLexer
from ptoc.dialects.asm.limits import MAX_CHARACTERS, MAX_LINES, BoundedParser
from ptoc.dialects.asm.locations import Lines, locate, set_name
from ptoc.dialects.module import ARCH, Module, target_named
from ptoc.dialects.pto.op import PTOOp
from ptoc.dialects.pto.types import TYPE_BODY, Layout, MultiTileBufType, TileBufType
from ptoc.dialects.verifier import verify
from ptoc.target import A5, Space, Target

_SHOWN_NAME = 100

_Item = TypeVar("_Item")

_PTO_TYPE = re.compile(r"!pto\.\w+" + TYPE_BODY.pattern)
_ARCH = re.compile(r'//.*|"?pto\.target_arch"?\s*=\s*"(\w*)"')
_LOCATION_ALIAS = re.compile(r"^[ \t]*(#[\w$.-]+)\s*=\s*(?=loc\()", re.MULTILINE)


def parse(text: str, arch: str | None = None, file: str = "<kernel>") -> Module:
    """Parses and verifies a module for `arch`, else for its `pto.target_arch`, else for A3."""
    parser = PTOParser(text.removeprefix("\ufeff"), arch, file)
    module = parser.module()
    verify(module, parser.written_at.get)
    return module


class PTOParser(BoundedParser):
    def __init__(self, text: str, arch: str | None, file: str) -> None:
        self._place = Lines(text, file).place
        if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
            message = f"a module has at most {MAX_CHARACTERS:,} characters and {MAX_LINES:,} lines"
            raise CompileError(self._place(0), message)
        self._target = target_named(arch) if arch else self._declared_target(text)
        self._types = dict[str, TypeAttribute]()
        self._location_aliases = {m[1]: m.end() for m in _LOCATION_ALIAS.finditer(text)}
        self._locations = dict[str, LocationAttr]()
        self._op_name = ""
        self.written_at = dict[Operation, Location]()
        """Where each op stands in this text, whatever its `loc(...)` says."""
        super().__init__(registry.context())
        try:
            self._parser_state = ParserState(PTOLexer(Input(text, file)))
        except ParseError as error:
            raise self._explain(error) from None

    def module(self) -> Module:
        try:
            parsed = self.parse_module()
        except ParseError as error:
            raise self._explain(error) from None
        except NotImplementedError as feature:
            raise Unsupported(self._place(self.pos), f"ptoc does not cover {feature}") from None
        except (ValueError, OverflowError):  # xDSL leaves numbers to Python.
            raise CompileError(self._place(self.pos), "this number cannot be read") from None
        except RecursionError:
            raise CompileError(self._place(self.pos), "this is nested too deeply") from None
        attributes = dict(parsed.attributes)
        declared = attributes.get(ARCH)
        if not (isinstance(declared, StringAttr) and self._target.name in declared.data):
            attributes[ARCH] = StringAttr(self._target.name)
        module = Module(parsed.detach_region(0), attributes, parsed.sym_name)
        locate(module, self.written_at.get(parsed, self._place(0)))
        return module

    def _declared_target(self, text: str) -> Target:
        # Type aliases precede the module, and already depend on the target.
        for match in _ARCH.finditer(text):
            if match[1] is not None:
                return target_named(match[1], self._place(match.start()))
        return target_named("a3")

    def _explain(self, error: ParseError) -> CompileError:
        message = error.msg
        if message == "Could not parse entire input!":
            message = "expected a module, a function or an alias"
        place = self._place(error.span.start)
        if error.span.text[:1] in ("\ufffd", "\0"):
            message = "this is not UTF-8 text"
        if self._op_name.startswith("memref."):
            return registry.unknown_op(self._op_name, place)
        return CompileError(place, message[:1].lower() + message[1:])

    def parse_operation(self) -> Operation:
        self.count_op()
        first = self._current_token
        place = self._place(
            self.pos, first.text if first.kind is MLIRTokenKind.PERCENT_IDENT else ""
        )
        try:
            op = super().parse_operation()
        except VerifyException as error:
            raise CompileError(place, f"{self._op_name} {error}") from None
        self._op_name = ""
        self.written_at[op] = place
        origin = _file_location(op.location)
        locate(op, origin._replace(name=place.name) if origin else place)
        return op

    def _parse_generic_operation(self, op_type: type[Operation]) -> Operation:
        op = super()._parse_generic_operation(op_type)
        return from_generic(op) if isinstance(op, PTOOp) else op

    def parse_comma_separated_list(
        self, delimiter: Parser.Delimiter, parse: Callable[[], _Item], context_msg: str = ""
    ) -> list[_Item]:
        # xDSL's scf ops ask for parentheses that MLIR lets one leave out.
        if delimiter is self.Delimiter.PAREN and self._current_token.text != "(":
            if self._op_name == "scf.while" and self._current_token.text == ":":
                return []
            if self._op_name in ("scf.if", "scf.for") and parse in (
                self.parse_type,
                self.parse_attribute,
            ):
                return [self.parse_type()]  # pyright: ignore[reportReturnType]
        return super().parse_comma_separated_list(delimiter, parse, context_msg)

    def _parse_block(self) -> Block:
        # xDSL misses a second definition of a block that was used before its first.
        name = self._current_token.text[1:]
        if name in self.blocks and name not in self.forward_block_references:
            self.raise_error(f"block ^{name} is defined twice")
        block = super()._parse_block()
        block.name_hint = None  # xDSL does not print repeated labels the same way twice.
        return block

    def _get_op_by_name(self, name: str) -> type[Operation]:
        self._op_name = registry.OLDER_SPELLINGS.get(name, name)
        stack = self._parser_state.dialect_stack
        if op_type := self.ctx.get_optional_op(self._op_name, dialect_stack=stack):
            return op_type
        start = self.lexer.input.content.rfind(name, 0, self.pos)
        raise registry.unknown_op(name[:_SHOWN_NAME], self._place(max(start, 0)))

    def parse_optional_type(self) -> TypeAttribute | None:
        # Tile types are most of a kernel's text, and few of them differ.
        spelt = _PTO_TYPE.match(self.lexer.input.content, self.pos)
        if spelt is None:
            return super().parse_optional_type()
        if known := self._types.get(spelt[0]):
            self._resume_from(spelt.end())
            return known
        parsed = self._types[spelt[0]] = self._for_target(super().parse_optional_type())
        return parsed

    def _for_target(self, parsed: Any) -> TypeAttribute:
        """The order of the boxes in L0A is the target's, whatever the text says."""
        if isinstance(parsed, MultiTileBufType):
            return replace(parsed, slot=self._for_target(parsed.slot))
        if isinstance(parsed, TileBufType) and parsed.space is Space.LEFT:
            return replace(
                parsed, blayout=Layout.COL_MAJOR if self._target is A5 else Layout.ROW_MAJOR
            )
        return parsed

    def _parse_dialect_type_or_attribute_body(
        self, attr_name: str, is_type: bool, is_opaque: bool, starting_opaque_pos: int | None
    ) -> Any:
        lookup = self.ctx.get_optional_type if is_type else self.ctx.get_optional_attr
        if attr_name.startswith(("pto.", "llvm.", "emitc.")) and lookup(attr_name) is None:
            kind = "type" if is_type else "attribute"
            raise Unsupported(self._place(self.pos), f"ptoc does not know the {kind} {attr_name}")
        return super()._parse_dialect_type_or_attribute_body(
            attr_name, is_type, is_opaque, starting_opaque_pos
        )

    def _parse_location(self) -> LocationAttr:
        # MLIR prints location aliases after their uses.
        token = self._current_token
        if token.kind is not MLIRTokenKind.HASH_IDENT or token.text not in self._location_aliases:
            return super()._parse_location()
        if token.text not in self._locations:
            self._resume_from(self._location_aliases[token.text])
            # Only one place is kept, so aliases that are built from aliases cannot multiply.
            place = _file_location(self.parse_optional_location() or UnknownLoc())
            self._locations[token.text] = (
                FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column))
                if place
                else UnknownLoc()
            )
        self._resume_from(token.span.end)
        return self._locations[token.text]

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> SSAValue[Any]:
        # Refusing forward references here is what makes every definition precede its uses.
        values = self.ssa_values.get(operand.operand_name)
        if values is None:
            self.raise_error(f"use of undefined value {operand.span.text}", operand.span)
        if operand.index < len(values) and values[operand.index].type is type:
            return values[operand.index]
        return super().resolve_operand(operand, cast(Attribute, type))

    def _register_ssa_definition(
        self, name: str, values: Sequence[SSAValue], span: Span[str]
    ) -> None:
        super()._register_ssa_definition(name, values, span)
        for value in values:
            set_name(value, name)


def _file_location(location: Attribute) -> Location | None:
    """The first file, line and column in a `loc(...)`."""
    match location:
        case FileLineColLoc():
            return Location(location.filename.data, location.line.data, location.column.data)
        case NameLoc() | CallSiteLoc():
            return next(filter(None, map(_file_location, location.parameters)), None)
        case FusedLoc():
            return next(filter(None, map(_file_location, cast(Any, location.locations))), None)
        case _:
            return None
