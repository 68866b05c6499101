"""All that ptoc uses of xDSL's private API, under public names.

`test/unit/test_xdsl_internals.py` tests what this assumes, for the day that xDSL is upgraded.
"""

# pyright: reportPrivateUsage=false

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self, cast, get_args

from xdsl.context import Context
from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Operation, ParametrizedAttribute, SSAValue
from xdsl.irdl import OperandDef, VarOperandDef
from xdsl.parser import AttrParser, Parser, ParserState
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken

_item: Callable[[Any, int], SSAValue] = vars(tuple)["__getitem__"]


def set_name(value: SSAValue, name: str | None) -> None:
    # xDSL's own setter would cut the suffix off `%tile_1`.
    if SSAValue.is_valid_name(name):
        value._name = name


def resume_at(parser: AttrParser, offset: int) -> None:
    parser._resume_from(offset)


def type_argument(cls: type) -> Any:
    """The `T` of `class Attr(Data[T])`."""
    return get_args(vars(cls)["__orig_bases__"][0])[0]


def constraint_of(operand: OperandDef) -> object:
    """The constraint with which an operand was declared."""
    # xDSL wraps it in a range, and that in a length unless it is optional.
    return getattr(getattr(operand.constr, "constraint", operand.constr), "constr", None)


def quick_accessor(operands: Sequence[tuple[str, OperandDef]], index: int, sizes: str) -> Any:
    """Reads a named operand several times as fast as xDSL's accessor. None for a variadic one.

    `sizes` names the property that holds the sizes of the segments, if the op has one.
    """
    kinds = [type(definition) for _, definition in operands]
    if set(kinds[: index + 1]) == {OperandDef}:
        return property(lambda op: _item(op._operands, index))
    if not sizes or kinds[index] is VarOperandDef:
        return None

    def in_segment(op: Operation) -> SSAValue | None:
        position = _positions(cast(DenseArrayBase, op.properties[sizes]).data.data)[index]
        return None if position is None else _item(op._operands, position)

    return property(in_segment)


@lru_cache(maxsize=1024)
def _positions(sizes: bytes) -> list[int | None]:
    counts = struct.unpack(f"<{len(sizes) // 4}i", sizes)
    return [sum(counts[:n]) if count else None for n, count in enumerate(counts)]


class PlainAttribute(ParametrizedAttribute):
    """An attribute whose fields are not attributes. `parse_parameters` gives the whole of it."""

    @classmethod
    def new(cls, params: Sequence[Any]) -> Self:
        return params[0]

    def _verify(self) -> None:
        self.verify()


class NamingPrinter(Printer):
    @property
    def printed_names(self) -> dict[SSAValue, str]:
        return self._ssa_values


class Hooks:
    """Lets a subclass override xDSL's `_method` as `method`, at no cost in each call."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in [*vars(cls).items()]:
            if callable(method) and not name.startswith("_") and hasattr(cls, f"_{name}"):
                setattr(cls, f"_{name}", method)


class HookedLexer(MLIRLexer, Hooks):
    lex_string_literal = MLIRLexer._lex_string_literal


class HookedParser(Parser, Hooks):
    advance = Parser._consume_token
    get_op_by_name = Parser._get_op_by_name
    parse_alias_def = Parser._parse_alias_def
    parse_block = Parser._parse_block
    parse_dense_literal_type = Parser._parse_dense_literal_type
    parse_dialect_type_or_attribute_body = Parser._parse_dialect_type_or_attribute_body
    parse_generic_operation = Parser._parse_generic_operation
    parse_location = Parser._parse_location
    parse_optional_integer_or_float_type = Parser._parse_optional_integer_or_float_type
    register_ssa_definition = Parser._register_ssa_definition

    def __init__(self, ctx: Context, lexer: MLIRLexer) -> None:
        super().__init__(ctx, "")
        self._parser_state = ParserState(lexer)

    @property
    def token(self) -> MLIRToken:
        return self._parser_state.current_token

    @property
    def dialect_stack(self) -> list[str]:
        return self._parser_state.dialect_stack


class Scopes(dict[str, tuple[SSAValue, ...]]):
    """For `Parser.ssa_values`, which xDSL would copy whole on entering each region."""

    def copy(self) -> Self:
        return self

    def forget_all_but(self, count: int) -> None:
        while len(self) > count:
            self.popitem()
