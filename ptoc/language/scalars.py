"""Numbers that are only known at run time.

There are three kinds: truth values, 64-bit integers and f32. Narrower ones widen as they are read
and narrow as they are used. Python's own numbers stay Python numbers until an op needs them.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Integral, Real
from typing import Any, NoReturn, TypeVar, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    UnrealizedConversionCastOp,
    f32,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from ptoc.dialects.pto.dtypes import DType, dtype_of
from ptoc.dialects.pto.ops import scalar as scalar_ops
from ptoc.language.builder import builder, emit, intrinsic, require

INDEX = IndexType()
_KINDS: list[Attribute] = [i1, INDEX, f32]

_Value = TypeVar("_Value")
_Maker = Callable[[SSAValue, SSAValue], Operation]
_Operator = Callable[[Any, Any], Any]


def is_number(value: object) -> bool:
    return isinstance(value, Scalar | Real)


def is_natural(number: object) -> bool:
    """Whether a number is known not to be negative."""
    return number.natural if isinstance(number, Scalar) else isinstance(number, int) and number >= 0


def kind_of(*numbers: object) -> Attribute:
    """The narrowest kind that holds all these numbers."""

    def rank(number: object) -> int:
        if isinstance(number, Scalar):
            return _KINDS.index(number.value.type)
        require(isinstance(number, Real), f"expected a number, not {describe(number)}")
        return 0 if isinstance(number, bool) else 1 if isinstance(number, Integral) else 2

    return _KINDS[builtins.max(map(rank, numbers))]


def describe(value: object) -> str:
    return repr(value) if isinstance(value, Real | str | None) else f"a {type(value).__name__}"


def expect(value: _Value, *kinds: type) -> _Value:
    """The value, if it is of one of these classes."""
    wanted = " or a ".join(kind.__name__ for kind in kinds)
    require(isinstance(value, kinds), f"expected a {wanted}, not {describe(value)}")
    return value


def static(number: Any) -> int | None:
    """An integer, if it is known at compile time."""
    return None if isinstance(number, Scalar) else operator.index(number)


def _is_signed(type: Attribute) -> bool:
    return (dtype := dtype_of(type)) is None or not dtype.is_unsigned


def _resign(value: SSAValue, type: Attribute) -> SSAValue:
    if value.type == type:
        return value
    return emit(UnrealizedConversionCastOp.get([value], [type])).results[0]


def _constant(number: Any, type: Attribute) -> SSAValue:
    if isinstance(type, AnyFloat):
        return builder().constant(FloatAttr(float(number), type))
    type = cast(IndexType | IntegerType, type)
    width = type.width.data if isinstance(type, IntegerType) else 64
    require(-(1 << width - 1) <= number < 1 << width, f"{number} does not fit in {type}")
    signless = IntegerType(width) if isinstance(type, IntegerType) else type
    return _resign(builder().constant(IntegerAttr(int(number), signless)), type)


def as_type(number: Any, type: Attribute) -> SSAValue:
    """A number as a value of a scalar type. Floats never become integers unasked."""
    if not isinstance(type, AnyFloat):
        require(kind_of(number) != f32, f"expected an integer, not {describe(number)}")
    if not isinstance(number, Scalar):
        kind_of(number)
        return _constant(number, type)
    value = number.value
    if number.narrow is not None and number.narrow.type == type:
        return number.narrow
    if value.type == i1 and type != i1:
        value = Scalar.widened(value, as_integer=True).value
    if value.type == INDEX and isinstance(type, AnyFloat):
        value = emit(arith.SIToFPOp(emit(arith.IndexCastOp(value, i64)), f32)).result
    if value.type == type:
        return value
    if isinstance(type, AnyFloat):
        return emit(arith.TruncFOp(value, type)).result
    signless = IntegerType(cast(IntegerType, type).width.data)
    return _resign(emit(arith.IndexCastOp(value, signless)).result, type)


def index(number: object) -> SSAValue:
    return as_type(number, INDEX)


def flat_offset(key: Any, strides: Sequence[Any]) -> Any:
    """Where the element `[key]` is."""
    indices = cast(tuple[Any, ...], key) if isinstance(key, tuple) else (key,)
    require(len(indices) == len(strides), f"expected {len(strides)} indices")
    return sum(map(operator.mul, indices, strides))


def _arithmetic(
    on_integers: _Maker | None,
    on_floats: _Maker | None = None,
    *,
    identity: int | None = None,
    commutes: bool = True,
    narrowest: object = 0,
) -> _Operator:
    def apply(a: Any, b: Any) -> Any:
        kind = kind_of(a, b, narrowest)
        for kept, other in [(a, b), (b, a)][: 1 + commutes]:
            if kind == kind_of(kept) == INDEX and isinstance(other, int) and other == identity:
                return kept
        if (make := on_floats if kind == f32 else on_integers) is None:
            raise builder().error("this operator takes integers, not floats")
        result = emit(make(as_type(a, kind), as_type(b, kind))).results[0]
        return Scalar(result, make is not arith.SubiOp and is_natural(a) and is_natural(b))

    return apply


def _comparison(integers: str, floats: str) -> _Operator:
    return _arithmetic(
        lambda a, b: arith.CmpiOp(a, b, integers), lambda a, b: arith.CmpfOp(a, b, floats)
    )


def _floor_divide(a: Any, b: Any) -> Any:
    require(isinstance(b, Scalar) or b != 0, "division by zero")
    make = arith.DivUIOp if is_natural(a) and is_natural(b) else arith.FloorDivSIOp
    return _arithmetic(make, identity=1, commutes=False)(a, b)


def _modulo(a: Any, b: Any) -> Any:
    require(isinstance(b, Scalar) or b != 0, "division by zero")
    if is_natural(a) and is_natural(b):
        return _arithmetic(arith.RemUIOp)(a, b)
    return Scalar((a - a // b * b).value, is_natural(b))


def _both_ways(apply: _Operator) -> tuple[_Operator, _Operator]:
    return apply, lambda a, b: apply(b, a)


class Scalar:
    """A number that is only known at run time. `pl.Scalar[pl.DT_INT32]` annotates a parameter."""

    def __init__(
        self, value: SSAValue, natural: bool = False, narrow: SSAValue | None = None
    ) -> None:
        self.value = value
        self.natural = natural
        """Known not to be negative, so that plain division rounds as Python's does."""
        self.narrow = narrow
        """What it was widened from."""

    def __class_getitem__(cls, dtype: DType) -> DType:
        return dtype

    @staticmethod
    def widened(value: SSAValue, natural: bool = False, as_integer: bool = False) -> Scalar:
        type, wide = value.type, value
        if type in _KINDS and not as_integer:
            return Scalar(value, natural)
        if isinstance(type, AnyFloat):
            return Scalar(emit(arith.ExtFOp(value, f32)).result, narrow=value)
        width = cast(IntegerType, type).width.data
        wide = _resign(value, IntegerType(width))
        if width < 64 and (type == i1 or not _is_signed(type)):
            wide, natural = emit(arith.ExtUIOp(wide, i64)).result, True
        return Scalar(emit(arith.IndexCastOp(wide, INDEX)).result, natural, value)

    __add__, __radd__ = _both_ways(_arithmetic(arith.AddiOp, arith.AddfOp, identity=0))
    __sub__, __rsub__ = _both_ways(
        _arithmetic(arith.SubiOp, arith.SubfOp, identity=0, commutes=False)
    )
    __mul__, __rmul__ = _both_ways(_arithmetic(arith.MuliOp, arith.MulfOp, identity=1))
    __truediv__, __rtruediv__ = _both_ways(_arithmetic(None, arith.DivfOp, narrowest=0.0))
    __floordiv__, __rfloordiv__ = _both_ways(_floor_divide)
    __mod__, __rmod__ = _both_ways(_modulo)
    __lshift__, __rlshift__ = _both_ways(_arithmetic(arith.ShLIOp))
    __rshift__, __rrshift__ = _both_ways(_arithmetic(arith.ShRSIOp))
    __and__, __rand__ = _both_ways(_arithmetic(arith.AndIOp, narrowest=False))
    __or__, __ror__ = _both_ways(_arithmetic(arith.OrIOp, narrowest=False))
    __xor__, __rxor__ = _both_ways(_arithmetic(arith.XOrIOp, narrowest=False))
    __lt__, __gt__ = _comparison("slt", "olt"), _comparison("sgt", "ogt")
    __le__, __ge__ = _comparison("sle", "ole"), _comparison("sge", "oge")
    __eq__, __ne__ = _comparison("eq", "oeq"), _comparison("ne", "une")

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return -1 - self

    def __abs__(self) -> Any:
        return max(self, -self)

    def _unknown(self) -> NoReturn:
        raise builder().error(
            "Python needs this number now, but it is only known at run time",
            help="loop with pl.range, or make the extent or parameter pl.STATIC",
        )

    __bool__ = __index__ = __float__ = _unknown


def truth(value: Any) -> Scalar | bool:
    if not isinstance(value, Scalar):
        return bool(value)
    return value if value.value.type == i1 else value != 0


def choose(condition: Scalar | bool, a: Any, b: Any) -> Any:
    """`a if condition else b` for two numbers, without a branch."""
    if not isinstance(condition, Scalar):
        return a if condition else b
    kind = kind_of(a, b)
    chosen = emit(arith.SelectOp(condition.value, as_type(a, kind), as_type(b, kind)))
    return Scalar(chosen.result, is_natural(a) and is_natural(b))


def _extremum(plain: Callable[..., Any], run_time: _Operator) -> Callable[..., Any]:
    def extremum(*values: Any, **options: Any) -> Any:
        numbers = [*values[0]] if len(values) == 1 else values
        if options or not any(isinstance(number, Scalar) for number in numbers):
            return plain(numbers, **options)
        result = reduce(run_time, numbers)
        return Scalar(
            result.value, (any if plain is builtins.max else all)(map(is_natural, numbers))
        )

    return intrinsic(extremum, plain.__name__)


min = _extremum(builtins.min, _arithmetic(arith.MinSIOp, arith.MinimumfOp))
max = _extremum(builtins.max, _arithmetic(arith.MaxSIOp, arith.MaximumfOp))


def _to_int(number: Any = 0, *base: int) -> Any:
    if not isinstance(number, Scalar):
        return int(number, *base)
    if number.value.type == f32:
        return Scalar.widened(emit(arith.FPToSIOp(number.value, i64)).result)
    return Scalar(index(number), number.natural)


def _to_float(number: Any = 0.0) -> Any:
    return Scalar(as_type(number, f32)) if isinstance(number, Scalar) else float(number)


BUILTINS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "int": _to_int,
    "float": _to_float,
    "bool": truth,
}
"""Python's built-in functions, as they act in a kernel when they are called."""


@intrinsic
def const(value: float, dtype: DType) -> Any:
    """A number as a run-time value, rounded to a type."""
    return Scalar.widened(as_type(value, dtype.scalar_type))


def _identity(op: type[scalar_ops.IdentityOp]) -> Callable[[], Any]:
    def query() -> Scalar:
        return Scalar.widened(emit(op.create(result_types=[i64])).result, natural=True)

    query.__doc__ = op.__doc__
    return intrinsic(query, op.name.removeprefix("pto."))


get_block_idx = _identity(scalar_ops.GetBlockIdxOp)
get_block_num = _identity(scalar_ops.GetBlockNumOp)
get_subblock_idx = _identity(scalar_ops.GetSubblockIdxOp)
get_subblock_num = _identity(scalar_ops.GetSubblockNumOp)
