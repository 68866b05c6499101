"""Python's operators, on the values of a kernel."""

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from xdsl.dialects.builtin import i1

from ptoc.language.emitter import emitter, require
from ptoc.language.indexing import position_in
from ptoc.language.movement import getval, setval
from ptoc.language.scalars import Numeric, Scalar, Truth, Whole, any_of, is_number, kind_of, truth
from ptoc.language.structs import Struct
from ptoc.language.structured import Range, pick
from ptoc.language.tensors import Ptr
from ptoc.language.tiles import Tile

_FUNCTIONS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.MatMult: "matmul",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


def operate(op: ast.AST, *operands: object) -> object:
    match op:
        case ast.Not():
            return truth(operands[0]) ^ True
        case ast.In() | ast.NotIn():
            return _is_in(*operands) ^ isinstance(op, ast.NotIn)
        case ast.Is() | ast.IsNot():
            return _is(*operands) ^ isinstance(op, ast.IsNot)
        case _:
            return _apply(getattr(operator, _FUNCTIONS[type(op)]), *operands)


def operate_in_place(op: ast.operator, target: object, value: object) -> object:
    function = getattr(operator, f"i{_FUNCTIONS[type(op)].rstrip('_')}")
    return _apply(partial(emitter().natively, function), target, value)


def _apply(function: Callable[..., object], *operands: object) -> object:
    try:
        return function(*operands)
    except TypeError:
        require(
            not any(isinstance(each, Tile | Ptr) for each in operands),
            "Python's operators work on numbers, not on tiles or tensors",
            help="call an op on tiles, with its destination first, as in pl.add(out, a, b)",
        )
        raise


def _is(a: object, b: object) -> Truth:
    if isinstance(a, Tile | Struct):
        return a == b
    if a is b or not (is_number(a) and is_number(b) and Scalar in (type(a), type(b))):
        return a is b
    require(kind_of(a, b) == i1, "`is` cannot tell run-time numbers apart", help="use ==")
    return a == b


def _is_in(item: object, container: object) -> Truth:
    if isinstance(container, Range):
        return container.holds(cast(Whole, item))
    if isinstance(container, list | tuple | set | frozenset):
        items = [*cast(Sequence[object], container)]
        if any(isinstance(each, Scalar | Tile | Struct) for each in (item, *items)):
            return any_of(truth(item == each) for each in items)
    return emitter().natively(operator.contains, cast(Any, container), item)


def subscript(owner: object, key: object) -> object:
    """Beyond Python's own: an element of a tile or a tensor, and a run-time choice from a list."""
    keys = cast(tuple[object, ...], key) if isinstance(key, tuple) else (key,)
    is_slice = any(isinstance(each, slice) for each in keys)
    if isinstance(owner, Ptr) or (isinstance(owner, Tile) and not is_slice):
        return getval(owner, owner.offset_of(cast(object, key)))
    if isinstance(key, Scalar) and isinstance(owner, list | tuple):
        items = cast(Sequence[object], owner)
        require(items, "there is nothing to pick from")
        return pick(items, position_in(key, len(items), f"a {type(items).__name__}"))
    return cast(Any, owner)[key]


def assign_item(owner: object, key: object, value: object) -> None:
    if isinstance(owner, Tile | Ptr):
        setval(owner, owner.offset_of(key), cast(Numeric, value))
    else:
        emitter().natively(operator.setitem, owner, key, value)
