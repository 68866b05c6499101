"""The scalar ops that ptodsl writes, such as `pto.muli`, read as the `arith` ops that they mean.

They keep their own names until the whole module is read, because ptoas infers the type of a window
from sizes that are `arith.constant`s, and not from those that are `pto.constant`s.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Self

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    f32,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue, TypedAttribute
from xdsl.irdl import traits_def
from xdsl.parser import AttrParser, Parser
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ptoc.diagnostics import CompileError, Unsupported
from ptoc.dialects.arith import IndexCastUIOp, RemFOp
from ptoc.dialects.asm.locations import location_of, set_name
from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.ops.debug import TrapOp
from ptoc.dialects.pto.rules import require
from ptoc.dialects.traps import explain_trap

WORD_ATTRIBUTES = (
    "pto.fastmath",
    "pto.overflow",
    "pto.saturation",
    "pto.scalar_cmp_predicate",
    "pto.signedness",
)
"""Attributes of these ops alone, which `parse_words` reads."""

_SAME: dict[str, type[Operation]] = {
    "addi": arith.AddiOp,
    "subi": arith.SubiOp,
    "muli": arith.MuliOp,
    "and": arith.AndIOp,
    "or": arith.OrIOp,
    "xor": arith.XOrIOp,
    "shl": arith.ShLIOp,
    "addui_extended": arith.AddUIExtendedOp,
    "addf": arith.AddfOp,
    "subf": arith.SubfOp,
    "mulf": arith.MulfOp,
    "divf": arith.DivfOp,
    "remf": RemFOp,
    "negf": arith.NegfOp,
    "maxf": arith.MaxnumfOp,
    "minf": arith.MinnumfOp,
    "maximum": arith.MaximumfOp,
    "minimum": arith.MinimumfOp,
    "select": arith.SelectOp,
    "trunci": arith.TruncIOp,
    "bitcast": arith.BitcastOp,
}
_SIGNED_OR_UNSIGNED: dict[str, tuple[type[Operation], type[Operation]]] = {
    "divi": (arith.DivSIOp, arith.DivUIOp),
    "floordiv": (arith.FloorDivSIOp, arith.DivUIOp),
    "ceildiv": (arith.CeilDivSIOp, arith.CeilDivUIOp),
    "remi": (arith.RemSIOp, arith.RemUIOp),
    "shr": (arith.ShRSIOp, arith.ShRUIOp),
    "maxi": (arith.MaxSIOp, arith.MaxUIOp),
    "mini": (arith.MinSIOp, arith.MinUIOp),
    "mul_extended": (arith.MulSIExtendedOp, arith.MulUIExtendedOp),
    "exti": (arith.ExtSIOp, arith.ExtUIOp),
    "index_cast": (arith.IndexCastOp, IndexCastUIOp),
    "itof": (arith.SIToFPOp, arith.UIToFPOp),
    "ftoi": (arith.FPToSIOp, arith.FPToUIOp),
}


class FrontEndOp(Operation):
    """`pto.name [predicate] operands [signed | unsigned] [flags] : type [-> type]`."""

    traits = traits_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if cls.name == "pto.constant":
            entries, value = parser.parse_optional_attr_dict(), parser.parse_attribute()
            if not isinstance(value, TypedAttribute):
                raise VerifyException("expects a number and its type")
            return cls.create(
                result_types=[value.get_type()], attributes=entries | {"value": value}
            )
        entries = dict[str, Attribute]()
        if predicate := parser.parse_optional_identifier():
            entries["predicate"] = StringAttr(predicate)
        names = syntax.parse_names(parser)
        require(names != [], "expects operands")
        while word := parser.parse_optional_identifier():
            if word in ("signed", "unsigned"):
                entries["signedness"] = StringAttr(word)
            elif word in ("overflow", "fastmath"):
                parse_words(parser)  # Promises that an optimiser may use; they change no result.
            else:
                raise NotImplementedError(f"`{word}` on {cls.name}")
        entries |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        results = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        types = [i1, *results * 2] if cls.name == "pto.select" else results[:1] * len(names)
        operands = parser.resolve_operands(names, types, names[0].span.start)
        if parser.parse_optional_punctuation("->"):
            results = [parser.parse_type()]
        implied = {"pto.cmpi": [i1], "pto.cmpf": [i1], "pto.assert": []}
        results = implied.get(cls.name, results * (2 if cls.name == "pto.mul_extended" else 1))
        return cls.create(operands=operands, result_types=results, attributes=entries)


def parse_words(parser: AttrParser) -> StringAttr:
    """Reads `<word, word>`."""
    words = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_identifier)
    return StringAttr(",".join(words))


def _word(op: Operation, key: str) -> str:
    word = op.get_attr_or_prop(key)
    return word.data if isinstance(word, StringAttr) else ""


def _is_unsigned(op: Operation) -> bool:
    signedness = _word(op, "signedness")
    require(signedness in ("signed", "unsigned"), "expects `signed` or `unsigned`")
    return signedness == "unsigned"


def _like(op: Operation, kind: type[Operation], **properties: Attribute) -> Operation:
    return kind.create(operands=op.operands, result_types=op.result_types, properties=properties)


def _unary(op: Operation, *kinds: type[Attribute]) -> SSAValue:
    require(len(op.operands) == len(op.results) == 1, "expects one operand and one result")
    require(isinstance(op.operands[0].type, kinds), f"cannot take {op.operands[0].type}")
    return op.operands[0]


def _constant(op: Operation) -> Sequence[Operation]:
    value = op.get_attr_or_prop("value")
    return [_like(op, arith.ConstantOp, **{"value": value} if value is not None else {})]


def _compare(
    op: Operation, kind: type[Operation], names: Sequence[str], prefix: str
) -> Sequence[Operation]:
    word = _word(op, "predicate")
    name = word if word in names else prefix + word
    require(name in names, f"has an unknown predicate '{word}'")
    return [_like(op, kind, predicate=IntegerAttr(names.index(name), i64))]


def _negate(op: Operation) -> Sequence[Operation]:
    value = _unary(op, IntegerType, IndexType)
    zero = arith.ConstantOp(IntegerAttr(0, value.type))  # pyright: ignore
    return [zero, arith.SubiOp(zero, value)]


def _absolute_integer(op: Operation) -> Sequence[Operation]:
    zero, negated = _negate(op)
    if _is_unsigned(op):
        negated.drop_all_references()
        return [zero, arith.AddiOp(op.operands[0], zero)]
    return [zero, negated, arith.MaxSIOp(op.operands[0], negated)]


def _absolute_float(op: Operation) -> Sequence[Operation]:
    value = _unary(op, *AnyFloat.__args__)  # pyright: ignore
    width: int = getattr(value.type, "bitwidth")  # noqa: B009
    bits = arith.BitcastOp(value, IntegerType(width))
    mask = arith.ConstantOp.from_int_and_width((1 << width - 1) - 1, width)
    cleared = arith.AndIOp(bits, mask)
    return [bits, mask, cleared, arith.BitcastOp(cleared, value.type)]


def _convert_float(op: Operation) -> Sequence[Operation]:
    value = _unary(op, *AnyFloat.__args__)  # pyright: ignore
    old, new = (getattr(type, "bitwidth", 0) for type in (value.type, *op.result_types))
    if old != new:
        return [_like(op, arith.ExtFOp if old < new else arith.TruncFOp)]
    wide = arith.ExtFOp(value, f32)
    return [wide, arith.TruncFOp.create(operands=wide.results, result_types=op.result_types)]


def _assert(op: Operation) -> Sequence[Operation]:
    require(op.operand_types == (i1,) and not op.results, "expects an i1")
    trap, message = TrapOp.create(), _word(op, "message")
    explain_trap(trap, "assertion failed" + (message and f": {message}"), is_bounds=False)
    return [scf.IfOp(op.operands[0], [], [scf.YieldOp()], [trap, scf.YieldOp()])]


_EXPANDED: dict[str, Callable[[Operation], Sequence[Operation]]] = {
    "constant": _constant,
    "cmpi": lambda op: _compare(
        op, arith.CmpiOp, arith.CMPI_COMPARISON_OPERATIONS, "u" if _is_unsigned(op) else "s"
    ),
    "cmpf": lambda op: _compare(op, arith.CmpfOp, arith.CMPF_COMPARISON_OPERATIONS, "o"),
    "negi": _negate,
    "absi": _absolute_integer,
    "absf": _absolute_float,
    "ftof": _convert_float,
    "assert": _assert,
}

_OF_SCALAR = re.compile(r"[^:]{0,999}+:[\s(]*+[a-z]")
_NAMES = frozenset(f"pto.{name}" for name in (*_SAME, *_SIGNED_OR_UNSIGNED, *_EXPANDED))


@cache
def front_end_op(name: str) -> type[FrontEndOp]:
    return type(FrontEndOp.__name__, (FrontEndOp,), {"name": name})  # pyright: ignore


def is_scalar_op(name: str, text: str, operands: int) -> bool:
    """`pto.bitcast` is also an op on tiles, and only the type after its operand tells."""
    return name in _NAMES and (name != "pto.bitcast" or bool(_OF_SCALAR.match(text, operands)))


def replace_with_arith(op: Operation) -> None:
    name = op.name.removeprefix("pto.")
    if op.get_attr_or_prop("roundingmode") is not None or _word(op, "saturation") == "sat":
        message = f"{op.name}: ptoc does not cover rounding modes or saturation of scalars"
        raise Unsupported(location_of(op), message)
    try:
        require(not op.regions and not op.successors, "expects only values")
        if expand := _EXPANDED.get(name):
            ops = expand(op)
        else:
            ops = [_like(op, _SAME.get(name) or _SIGNED_OR_UNSIGNED[name][_is_unsigned(op)])]
        require(ops[-1].result_types == op.result_types, "cannot change the type")
    except VerifyException as error:
        raise CompileError(location_of(op), f"{op.name} {error}") from None
    for made in (inner for outer in ops for inner in outer.walk()):
        made.location = op.location
    names = [result.name_hint for result in op.results]
    Rewriter.replace_op(op, ops)
    for result, name in zip(ops[-1].results, names, strict=True):
        set_name(result, name)
