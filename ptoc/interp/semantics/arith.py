"""The `arith` dialect, on values that may differ from core to core."""

import operator as _operator
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from xdsl.dialects import arith, builtin
from xdsl.ir import Attribute, Operation

from ptoc.diagnostics import ExecutionError
from ptoc.dialects.arith import IndexCastUIOp, RemFOp
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.dtypes import dtype_of
from ptoc.interp.machine.values import NUMPY_TYPES, Array, Integer, extremes, simplest, uniform

Function = Callable[..., Any]

operator: Any = _operator  # Its stubs are only partly typed.


def is_integer(type: Attribute) -> bool:
    return isinstance(type, builtin.IntegerType | builtin.IndexType)


def width_of(type: Attribute) -> int:
    return cast(builtin.I64, type).width.data if isinstance(type, builtin.IntegerType) else 64


def float_type(type: Attribute) -> np.dtype[Any]:
    dtype = dtype_of(type)
    return NUMPY_TYPES[dtype] if dtype and dtype.is_covered else np.dtype(np.float64)


def zero_of(type: Attribute) -> Any:
    return np.zeros(1, float_type(type)) if isinstance(type, builtin.AnyFloat) else 0


def wrapper(type: Attribute) -> Callable[[Integer], Integer]:
    """Brings an integer into its type's range: signed, but for `i1` and the `ui` types."""
    width = width_of(type)
    mask, half = (1 << width) - 1, 1 << width - 1
    if width == 64:
        return lambda x: (x + half & mask) - half if isinstance(x, int) else x
    dtype = dtype_of(type)
    if width == 1 or (dtype and dtype.is_unsigned):
        return lambda x: x & mask
    return lambda x: (x + half & mask) - half


def element_reader(type: Attribute) -> Callable[[Array], Any]:
    """Makes the scalar that holds one element of memory for each core."""
    if not is_integer(type):
        return np.copy
    wrap = wrapper(type)
    return lambda elements: wrap(simplest(elements.astype(np.int64)))


def _truncating(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _ceiling(a: Any, b: Any) -> Any:
    return -(-a // b)


def _least(a: Integer, b: Integer) -> Integer:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else np.minimum(a, b)


def _greatest(a: Integer, b: Integer) -> Integer:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else np.maximum(a, b)


# These give the same bits on Python integers and on int64 arrays.
_WRAPPING: dict[type[Operation], Function] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.AndIOp: operator.and_,
    arith.OrIOp: operator.or_,
    arith.XOrIOp: operator.xor,
    arith.MinSIOp: _least,
    arith.MaxSIOp: _greatest,
}
_SIGNED: dict[type[Operation], Callable[[int, int], int]] = {
    arith.DivSIOp: _truncating,
    arith.RemSIOp: lambda a, b: a - b * _truncating(a, b),
    arith.FloorDivSIOp: operator.floordiv,
    arith.CeilDivSIOp: _ceiling,
    arith.ShLIOp: lambda a, b: a << b if 0 <= b < 64 else 0,
    arith.ShRSIOp: lambda a, b: a >> (b if 0 <= b < 64 else 63),
}
_UNSIGNED: dict[type[Operation], Callable[[int, int], int]] = {
    arith.DivUIOp: operator.floordiv,
    arith.RemUIOp: operator.mod,
    arith.CeilDivUIOp: _ceiling,
    arith.ShRUIOp: operator.rshift,
    arith.MinUIOp: min,
    arith.MaxUIOp: max,
}
# What these come to when neither operand is negative, and so can be done on all cores at once.
_WHEN_POSITIVE: dict[type[Operation], Function] = {
    arith.DivSIOp: operator.floordiv,
    arith.DivUIOp: operator.floordiv,
    arith.FloorDivSIOp: operator.floordiv,
    arith.CeilDivSIOp: _ceiling,
    arith.CeilDivUIOp: _ceiling,
    arith.RemSIOp: operator.mod,
    arith.RemUIOp: operator.mod,
    arith.MinUIOp: _least,
    arith.MaxUIOp: _greatest,
}
_FLOAT: dict[type[Operation], Function] = {
    arith.AddfOp: np.add,
    arith.SubfOp: np.subtract,
    arith.MulfOp: np.multiply,
    arith.DivfOp: np.divide,
    RemFOp: np.fmod,
    arith.NegfOp: np.negative,
    arith.MaximumfOp: np.maximum,
    arith.MinimumfOp: np.minimum,
    arith.MaxnumfOp: np.fmax,
    arith.MinnumfOp: np.fmin,
}
_ORDERINGS: dict[str, Function] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def _wrapping(function: Function, result: Attribute) -> Function:
    wrap, limit = wrapper(result), 1 << width_of(result) - 1

    def compute(a: Integer, b: Integer) -> Integer:
        value = function(a, b)
        return value if type(value) is int and 0 <= value < limit else wrap(value)

    return compute


def _exact(op: Operation, function: Callable[[int, int], int], unsigned: bool) -> Function:
    """Applies Python's arithmetic to each core's values."""
    mask = (1 << width_of(op.operands[0].type)) - 1 if unsigned else -1
    wrap: Function = wrapper(op.results[0].type)
    plain = _WHEN_POSITIVE.get(type(op))

    def on_one_core(a: int, b: int) -> int:
        try:
            return wrap(int(function(a & mask, b & mask)))
        except ZeroDivisionError:
            raise ExecutionError(location_of(op), f"{op.name} divides by zero") from None

    def compute(a: Integer, b: Integer) -> Integer:
        if isinstance(a, int) and isinstance(b, int):
            return plain(a, b) if plain and a >= 0 and b > 0 else on_one_core(a, b)
        if plain and extremes(a)[0] >= 0 and extremes(b)[0] > 0:
            return simplest(plain(a, b))
        columns = (column.tolist() for column in np.broadcast_arrays(a, b))
        return simplest(np.array([*map(on_one_core, *columns)], np.int64))

    return compute


def _truth(value: Any) -> Integer:
    if not isinstance(value, np.ndarray):
        return int(value)
    flags = cast(Array, value)
    count = np.count_nonzero(flags)
    return flags.astype(np.int64) if 0 < count < len(flags) else int(count > 0)


def _compare(ordering: Function, a: Any, b: Any) -> Integer:
    return _truth(ordering(a, b))


def _compare_integers(op: arith.CmpiOp) -> Function:
    predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    ordering = _ORDERINGS[predicate[-2:]]
    if predicate.startswith("u"):
        ordering = _exact(op, ordering, unsigned=True)
    return partial(_compare, ordering)


def _compare_floats(op: arith.CmpfOp) -> Function:
    predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    ordering = _ORDERINGS.get(predicate[1:])
    if_unordered = predicate == "true" or predicate.startswith("u")

    def compare(a: Array, b: Array) -> Integer:
        if_ordered = ordering(a, b) if ordering else predicate in ("true", "ord")
        return _truth(np.where(np.isnan(a) | np.isnan(b), if_unordered, if_ordered))

    return compare


def _select(type: Attribute, condition: Integer, a: Any, b: Any) -> Any:
    if not isinstance(condition, int) and (is_integer(type) or isinstance(type, builtin.AnyFloat)):
        return cast(Array, np.where(condition, a, b))
    return a if uniform(condition) else b


def _element_type(type: Attribute) -> np.dtype[Any]:
    if not is_integer(type):
        return float_type(type)
    dtype = dtype_of(type)
    return NUMPY_TYPES[dtype] if dtype else np.dtype(np.int64)


def _cast(op: Operation) -> Callable[[Any], Any] | None:
    source, result = op.operands[0].type, op.results[0].type
    wrap, read, width = wrapper(result), element_reader(result), width_of(source)
    match op:
        case arith.ExtSIOp() | arith.IndexCastOp() if width == 1:
            return lambda x: wrap(-x)
        case arith.IndexCastOp() | arith.ExtSIOp() | arith.TruncIOp():
            return wrap
        case arith.ExtUIOp() | IndexCastUIOp():
            return wrap if width == 64 else lambda x: wrap(x & (1 << width) - 1)
        case arith.ExtFOp() | arith.TruncFOp() | arith.SIToFPOp():
            return lambda x: np.atleast_1d(x).astype(float_type(result))
        case arith.UIToFPOp():
            unsigned = f"u{max(width // 8, 1)}"
            return lambda x: np.atleast_1d(x).astype(unsigned).astype(float_type(result))
        case arith.FPToSIOp() | arith.FPToUIOp():
            return lambda x: read(x.astype(np.float64))
        case arith.BitcastOp() | builtin.UnrealizedConversionCastOp():
            old, new = _element_type(source), _element_type(result)
            if not isinstance(op, arith.BitcastOp) and not (dtype_of(source) and dtype_of(result)):
                return None
            if old.itemsize != new.itemsize:
                return None
            return lambda x: read(np.atleast_1d(x).astype(old).view(new))
        case _:
            return None


def constant(op: arith.ConstantOp) -> Any:
    match op.value:
        case builtin.IntegerAttr():
            return wrapper(op.result.type)(op.value.value.data)
        case builtin.FloatAttr():
            return np.array([op.value.value.data], float_type(op.result.type))
        case _:
            return None  # A vector: only `tmrgsort` takes one, to write its counts in.


def function_of(op: Operation) -> Function | None:
    """What a scalar op computes from its operands."""
    kind = type(op)
    if len(op.results) != 1 or not op.operands:
        return None
    result = op.results[0].type
    if function := _WRAPPING.get(kind):
        return _wrapping(function, result)
    if exact := _SIGNED.get(kind) or _UNSIGNED.get(kind):
        return _exact(op, exact, unsigned=kind in _UNSIGNED)
    match op:
        case arith.CmpiOp():
            return _compare_integers(op)
        case arith.CmpfOp():
            return _compare_floats(op)
        case arith.SelectOp():
            return partial(_select, result)
        case _:
            return _FLOAT.get(kind) or _cast(op)
