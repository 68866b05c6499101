"""Python's operators, on the values of a kernel."""

import ast
import operator
from collections.abc import Sequence
from typing import Any, cast

from ptoc.language.control import pick
from ptoc.language.movement import getval
from ptoc.language.scalars import Scalar, truth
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
    ast.Is: "is_",
    ast.IsNot: "is_not",
}


def operate(op: ast.AST, *operands: Any) -> Any:
    match op:
        case ast.Not():
            return truth(operands[0]) ^ True
        case ast.In():
            return operands[0] in operands[1]
        case ast.NotIn():
            return operands[0] not in operands[1]
        case _:
            return getattr(operator, _FUNCTIONS[type(op)])(*operands)


def subscript(owner: Any, key: Any) -> Any:
    """Beyond Python's own: an element of a tile or a tensor, and a run-time choice from a list."""
    keys = cast(tuple[Any, ...], key) if isinstance(key, tuple) else (key,)
    if isinstance(owner, Tile | Ptr) and not any(isinstance(each, slice) for each in keys):
        return getval(owner, owner.offset_of(key))
    if isinstance(key, Scalar) and isinstance(owner, list | tuple):
        return pick(cast(Sequence[Any], owner), key)
    return cast(Any, owner)[key]
