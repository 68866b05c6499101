"""xDSL's parser, taught what ptoas reads. It does not verify."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import (
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    ModuleOp,
    NameLoc,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue, TypeAttribute
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRTokenKind, PunctuationSpelling

from ptoc.diagnostics import CompileError, Location, Unsupported
from ptoc.dialects import registry
from ptoc.dialects.asm import scalar_ops
from ptoc.dialects.asm.generic import from_generic
from ptoc.dialects.asm.internals import resume_at
from ptoc.dialects.asm.lexer import PTOLexer
from ptoc.dialects.asm.limits import BoundedParser
from ptoc.dialects.asm.linking import link
from ptoc.dialects.asm.locations import Lines, locate, set_name
from ptoc.dialects.asm.screening import screen
from ptoc.dialects.asm.upgrades import OLDER_ARCH, upgrade
from ptoc.dialects.pto.arch import ARCH, set_target, target_named
from ptoc.dialects.pto.op import PTOOp
from ptoc.dialects.pto.types import TYPE_BODY, PTOType
from ptoc.target import A3, Target

_SHOWN_NAME = 100

_Item = TypeVar("_Item")
_Module = TypeVar("_Module", bound=ModuleOp)

_PTO_TYPE = re.compile(r"!pto\.(?!struct)\w+" + TYPE_BODY.pattern)
_ARCH = re.compile(r'//.*|"?pto\.target_arch"?\s*=\s*"(\w*)"')
_LOCATION_ALIAS = re.compile(r"^[ \t]*(#[\w$.-]+)\s*=\s*(?=loc\()", re.MULTILINE)


class PTOParser(BoundedParser):
    def __init__(self, text: str, arch: str | None, file: str) -> None:
        lines = Lines(text, file)
        screen(text, lines)
        self._place = lines.place
        self._target = target_named(arch) if arch else self._declared_target(text)
        self._types = dict[str, TypeAttribute]()
        self._location_aliases = {m[1]: m.end() for m in _LOCATION_ALIAS.finditer(text)}
        self._locations = dict[str, LocationAttr]()
        self._op_name = ""
        self._scalar_ops = list[Operation]()
        self.written_at = dict[Operation, Location]()
        """Where each op stands in this text, whatever its `loc(...)` says."""
        try:
            super().__init__(registry.context(), PTOLexer(Input(text, file)))
        except ParseError as error:
            raise self._explain(error) from None

    def module(self, kind: type[_Module]) -> _Module:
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
        module = kind(parsed.detach_region(0), dict(parsed.attributes), parsed.sym_name)
        for op in self._scalar_ops:
            scalar_ops.replace_with_arith(op)
        link(module)
        if module.attributes.get(ARCH) == StringAttr(OLDER_ARCH) and self._target is A3:
            upgrade(module)
        set_target(module, self._target)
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
        return CompileError(place, re.sub(r"^[A-Z](?![A-Z])", lambda c: c[0].lower(), message))

    def parse_operation(self) -> Operation:
        self.count_op()
        first = self.token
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
        if isinstance(op, scalar_ops.FrontEndOp):
            self._scalar_ops.append(op)
        return op

    def parse_generic_operation(self, op_type: type[Operation]) -> Operation:
        op = super().parse_generic_operation(op_type)
        return from_generic(op) if isinstance(op, PTOOp) else op

    def parse_punctuation(
        self, punctuation: PunctuationSpelling, context_msg: str = ""
    ) -> PunctuationSpelling:
        # Two tokens in five come this way, and xDSL takes a dozen calls over each.
        if self.token.text != punctuation:
            return super().parse_punctuation(punctuation, context_msg)
        self.advance()
        return punctuation

    def parse_comma_separated_list(
        self, delimiter: Parser.Delimiter, parse: Callable[[], _Item], context_msg: str = ""
    ) -> list[_Item]:
        # xDSL's scf ops ask for parentheses that MLIR lets one leave out.
        if delimiter is self.Delimiter.PAREN and self.token.text != "(":
            if self._op_name == "scf.while" and self.token.text == ":":
                return []
            if self._op_name in ("scf.if", "scf.for") and parse in (
                self.parse_type,
                self.parse_attribute,
            ):
                return [self.parse_type()]  # pyright: ignore[reportReturnType]
        return super().parse_comma_separated_list(delimiter, parse, context_msg)

    def parse_block(self) -> Block:
        # xDSL misses a second definition of a block that was used before its first.
        name = self.token.text[1:]
        if name in self.blocks and name not in self.forward_block_references:
            self.raise_error(f"block ^{name} is defined twice")
        block = super().parse_block()
        block.name_hint = None  # xDSL does not print repeated labels the same way twice.
        return block

    def get_op_by_name(self, name: str) -> type[Operation]:
        self._op_name = registry.OLDER_SPELLINGS.get(name, name)
        if scalar_ops.is_scalar_op(name, self.lexer.input.content, self.pos):
            return scalar_ops.front_end_op(name)
        stack = self.dialect_stack
        if op_type := self.ctx.get_optional_op(self._op_name, dialect_stack=stack):
            if issubclass(op_type, PTOOp):
                op_type.get_irdl_definition()  # That may give it its parser.
            return op_type
        start = self.lexer.input.content.rfind(name, 0, self.pos)
        raise registry.unknown_op(name[:_SHOWN_NAME], self._place(max(start, 0)))

    def parse_optional_type(self) -> TypeAttribute | None:
        # Tile types are most of a kernel's text, and few of them differ.
        spelt = _PTO_TYPE.match(self.lexer.input.content, self.pos)
        if spelt is None:
            return super().parse_optional_type()
        if known := self._types.get(spelt[0]):
            resume_at(self, spelt.end())
            return known
        parsed = cast(PTOType, super().parse_optional_type()).for_target(self._target)
        self._types[spelt[0]] = parsed
        return parsed

    def parse_dialect_type_or_attribute_body(
        self, attr_name: str, is_type: bool, is_opaque: bool, starting_opaque_pos: int | None
    ) -> Any:
        if not is_type and attr_name in scalar_ops.WORD_ATTRIBUTES:
            return scalar_ops.parse_words(self)
        lookup = self.ctx.get_optional_type if is_type else self.ctx.get_optional_attr
        if attr_name.startswith(("pto.", "llvm.", "emitc.")) and lookup(attr_name) is None:
            kind = "type" if is_type else "attribute"
            raise Unsupported(self._place(self.pos), f"ptoc does not know the {kind} {attr_name}")
        return super().parse_dialect_type_or_attribute_body(
            attr_name, is_type, is_opaque, starting_opaque_pos
        )

    def parse_location(self) -> LocationAttr:
        # MLIR prints location aliases after their uses.
        token = self.token
        if token.kind is not MLIRTokenKind.HASH_IDENT or token.text not in self._location_aliases:
            return super().parse_location()
        if token.text not in self._locations:
            resume_at(self, self._location_aliases[token.text])
            # Only one place is kept, so aliases that are built from aliases cannot multiply.
            place = _file_location(self.parse_optional_location() or UnknownLoc())
            self._locations[token.text] = (
                FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column))
                if place
                else UnknownLoc()
            )
        resume_at(self, token.span.end)
        return self._locations[token.text]

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> SSAValue[Any]:
        # Refusing forward references here is what makes every definition precede its uses.
        values = self.ssa_values.get(operand.operand_name)
        if values is None:
            self.raise_error(f"use of undefined value {operand.span.text}", operand.span)
        if operand.index < len(values) and values[operand.index].type is type:
            return values[operand.index]
        return super().resolve_operand(operand, cast(Attribute, type))

    def register_ssa_definition(
        self, name: str, values: Sequence[SSAValue], span: Span[str]
    ) -> None:
        super().register_ssa_definition(name, values, span)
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
