"""Turns the call of a `pl` op into an op of the dialect."""

from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Integral
from typing import cast

from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.pto.op import PipeOp, TileOp
from ptoc.dialects.registry import context
from ptoc.language.emitter import emitter, expect
from ptoc.language.locks import emit_holding
from ptoc.language.scalars import Numeric, as_type, require_fit
from ptoc.language.tiles import Tile

_Operand = Tile | SSAValue | None


@cache
def attribute(text: str) -> Attribute:
    return Parser(context(), text).parse_attribute()


def op_named(name: str) -> type[TileOp]:
    return cast(type[TileOp], context().get_op(f"pto.{name}"))


def attributes(**spellings: str | None) -> dict[str, Attribute]:
    return {key: attribute(text) for key, text in spellings.items() if text}


def element(number: Numeric, tile: Tile) -> SSAValue:
    """A number as a scalar operand for a tile."""
    require_fit(number, expect(tile, Tile).dtype.scalar_type)
    return bits(number, tile)


def bits(number: Numeric, tile: Tile) -> SSAValue:
    """The same, for a number that is a pattern of bits, and so may be signed or not."""
    dtype = expect(tile, Tile).dtype
    count = 1 << 8 * dtype.size
    if dtype.is_integer and isinstance(number, Integral) and count // 2 <= int(number) < count:
        number = int(number) - count
    return as_type(number, dtype.signless.scalar_type)


def issue(name: str, out: _Operand, *ins: _Operand, **entries: str | None) -> None:
    """Emits `pto.name ins(...) outs(out)`. A `tmp` that is None is left to the compiler."""
    try:
        op = op_named(name).of(_values(ins), _values([out]), attributes(**entries))
    except VerifyException as error:
        raise emitter().error(f"pto.{name} {error}") from None
    emit_on(op, out, *ins)


def issue_named(name: str, operands: Mapping[str, _Operand], **entries: str | None) -> None:
    """Like `issue`, for an op whose optional operands their positions would not tell apart."""
    op, given = op_named(name), {key: v for key, v in operands.items() if v is not None}
    values = dict(zip(given, _values([*given.values()]), strict=True))
    built = op.from_parsed([values.get(slot.name) for slot in op.slots()], attributes(**entries))
    emit_on(built, *given.values())


def emit_on(op: PipeOp, *operands: object) -> None:
    """Emits an op that works on these operands."""
    tiles = [each for each in operands if isinstance(each, Tile)]
    emit_holding(op, tiles)


def _values(operands: Sequence[_Operand]) -> list[SSAValue]:
    given = (operand for operand in operands if operand is not None)
    return [each if isinstance(each, SSAValue) else expect(each, Tile).value for each in given]
