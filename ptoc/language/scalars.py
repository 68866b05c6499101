"""Numbers that are only known at run time.

There are three kinds: truth values, 64-bit integers and f32. Narrower ones widen as they are read
and narrow as they are used. Python's own numbers stay Python numbers until an op needs them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import NoReturn, TypeGuard, TypeVar, Union, cast

from xdsl.dialects import arith, scf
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
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ptoc.dialects.pto.dtypes import DType, dtype_of
from ptoc.dialects.pto.ops.debug import TrapOp
from ptoc.dialects.traps import explain_trap
from ptoc.language.emitter import describe, emit, emitter, require
from ptoc.language.ranges import ANY, NATURAL, TRUTH, ValueRange

INDEX = IndexType()
_KINDS: list[Attribute] = [i1, INDEX, f32]

Whole = Union[int, "Scalar"]
"""An integer, known now or at run time."""
Numeric = Union[int, float, "Scalar"]
Truth = Union[bool, "Scalar"]

_Number = TypeVar("_Number", bound=Numeric)
_Maker = Callable[[SSAValue, SSAValue], Operation]
_Arithmetic = Callable[[Numeric, Numeric], "Scalar"]


def is_number(value: object) -> TypeGuard[Numeric]:
    return isinstance(value, Scalar | Real)


def range_of(number: Numeric) -> ValueRange:
    if isinstance(number, Scalar):
        return number.range
    return ValueRange(int(number), int(number)) if isinstance(number, Integral) else ANY


def is_natural(number: Numeric) -> bool:
    """Whether a number is known not to be negative."""
    return range_of(number).low >= 0


def kind_of(*numbers: object) -> Attribute:
    """The narrowest kind that holds all these numbers."""

    def rank(number: object) -> int:
        if isinstance(number, Scalar):
            return _KINDS.index(number.value.type)
        if not is_number(number):
            raise emitter().error(f"expected a number, not {describe(number)}")
        return 0 if isinstance(number, bool) else 1 if isinstance(number, Integral) else 2

    return _KINDS[max(map(rank, numbers))]


def static(number: Whole) -> int | None:
    """An integer, if it is known at compile time."""
    return None if isinstance(number, Scalar) else operator.index(number)


def _is_signed(type: Attribute) -> bool:
    return type != i1 and ((dtype := dtype_of(type)) is None or not dtype.is_unsigned)


def _width(type: Attribute) -> int:
    return cast(IntegerType, type).width.data if isinstance(type, IntegerType) else 64


def values_of(type: Attribute) -> range:
    """The integers that a type holds."""
    count = 1 << _width(type)
    return range(-count // 2, count // 2) if _is_signed(type) else range(count)


def require_fit(number: Numeric, type: Attribute) -> None:
    if isinstance(number, Integral) and not isinstance(type, AnyFloat):
        name = "64 bits" if type == INDEX else type
        require(int(number) in values_of(type), f"{number} does not fit in {name}")


def _resign(value: SSAValue, type: Attribute) -> SSAValue:
    if value.type == type:
        return value
    return emit(UnrealizedConversionCastOp.get([value], [type])).results[0]


def _constant(number: float, type: Attribute) -> SSAValue:
    if isinstance(type, AnyFloat):
        return emitter().constant(FloatAttr(float(number), type))
    require_fit(number, type)
    signless = INDEX if type == INDEX else IntegerType(_width(type))
    return _resign(emitter().constant(IntegerAttr(int(number), signless)), type)


def as_type(number: Numeric, type: Attribute) -> SSAValue:
    """A number as a value of a scalar type. Floats never become integers unasked."""
    if kind_of(number) == f32 and not isinstance(type, AnyFloat):
        shown = "a run-time float" if isinstance(number, Scalar) else describe(number)
        raise emitter().error(
            f"expected an integer, not {shown}", "use int(...), or divide with //"
        )
    if not isinstance(number, Scalar):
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
    return _resign(emit(arith.IndexCastOp(value, IntegerType(_width(type)))).result, type)


def index(number: Numeric) -> SSAValue:
    return as_type(number, INDEX)


def stop_if(condition: Truth, reason: str, *, is_bounds: bool = False) -> None:
    """Stops the kernel where Python would raise: now if that is certain, or else at run time."""
    if not isinstance(condition, Scalar):
        require(not condition, reason)
        return
    with emitter().inside(block := Block()):
        explain_trap(emit(TrapOp.create()), reason, is_bounds=is_bounds)
        emit(scf.YieldOp())
    emit(scf.IfOp(condition.value, [], Region(block)))


def arithmetic(
    on_integers: _Maker | None,
    on_floats: _Maker | None,
    bounds: Callable[[ValueRange, ValueRange], ValueRange],
    *,
    identity: int | None = None,
    commutes: bool = True,
    narrowest: float = 0,
) -> _Arithmetic:
    def apply(a: Numeric, b: Numeric) -> Scalar:
        kind = kind_of(a, b, narrowest)
        for kept, other in [(a, b), (b, a)][: 1 + commutes]:
            is_identity = isinstance(other, int) and other == identity
            if is_identity and isinstance(kept, Scalar) and kind == kept.value.type == INDEX:
                return kept
        if (make := on_floats if kind == f32 else on_integers) is None:
            raise emitter().error("this operator takes integers, not floats")
        result = emit(make(as_type(a, kind), as_type(b, kind))).results[0]
        return Scalar(result, bounds(range_of(a), range_of(b)))

    return apply


def _comparison(integers: str, floats: str) -> _Arithmetic:
    return arithmetic(
        lambda a, b: arith.CmpiOp(a, b, integers),
        lambda a, b: arith.CmpfOp(a, b, floats),
        lambda a, b: TRUTH,
    )


def _floor_divide(a: Numeric, b: Numeric) -> Scalar:
    require(isinstance(b, Scalar) or b != 0, "division by zero")
    # PyPTO writes these as C's `/` and `%`, which round towards zero.
    signed = arith.DivSIOp if emitter().pypto else arith.FloorDivSIOp
    make = arith.DivUIOp if is_natural(a) and is_natural(b) else signed
    return arithmetic(make, None, ValueRange.quotient, identity=1, commutes=False)(a, b)


def _modulo(a: Numeric, b: Numeric) -> Scalar:
    require(isinstance(b, Scalar) or b != 0, "division by zero")
    if is_natural(a) and is_natural(b):
        return arithmetic(arith.RemUIOp, None, ValueRange.remainder)(a, b)
    known = ANY if emitter().pypto else range_of(a).remainder(range_of(b))
    return Scalar((a - _floor_divide(a, b) * b).value, known)


def _shift(make: _Maker) -> _Arithmetic:
    apply = arithmetic(make, None, ValueRange.mixed)

    def shift(a: Numeric, count: Numeric) -> Scalar:
        if not is_natural(count):
            stop_if(count < 0, "negative shift count")
        if range_of(count).high < 64:
            return apply(a, count)
        # The machine's shifts are undefined from 64 on.
        shifted = apply(a, choose(count < 64, count, 63))
        return apply(shifted, choose(count < 64, 0, 1))

    return shift


def _both_ways(apply: _Arithmetic) -> tuple[_Arithmetic, _Arithmetic]:
    return apply, lambda a, b: apply(b, a)


_equal, _unequal = _comparison("eq", "oeq"), _comparison("ne", "une")


class Scalar:
    """A number that is only known at run time. `pl.Scalar[pl.DT_INT32]` annotates a parameter."""

    def __init__(
        self, value: SSAValue, range: ValueRange = ANY, narrow: SSAValue | None = None
    ) -> None:
        self.value = value
        self.range = TRUTH if value.type == i1 else ANY if value.type == f32 else range
        self.narrow = narrow
        """What it was widened from."""
        self.below: Whole | None = None
        """For a loop's counter, the bound that it never reaches."""

    def __class_getitem__(cls, dtype: DType) -> DType:
        return dtype

    @staticmethod
    def widened(value: SSAValue, range: ValueRange = ANY, as_integer: bool = False) -> Scalar:
        type = value.type
        if type in _KINDS and not as_integer:
            return Scalar(value, range)
        if isinstance(type, AnyFloat):
            return Scalar(emit(arith.ExtFOp(value, f32)).result, narrow=value)
        wide = _resign(value, IntegerType(_width(type)))
        if _width(type) < 64 and not _is_signed(type):
            wide, range = emit(arith.ExtUIOp(wide, i64)).result, ValueRange(0, values_of(type)[-1])
        return Scalar(emit(arith.IndexCastOp(wide, INDEX)).result, range, value)

    __add__, __radd__ = _both_ways(
        arithmetic(arith.AddiOp, arith.AddfOp, ValueRange.plus, identity=0)
    )
    __sub__, __rsub__ = _both_ways(
        arithmetic(arith.SubiOp, arith.SubfOp, ValueRange.minus, identity=0, commutes=False)
    )
    __mul__, __rmul__ = _both_ways(
        arithmetic(arith.MuliOp, arith.MulfOp, ValueRange.times, identity=1)
    )
    __truediv__, __rtruediv__ = _both_ways(
        arithmetic(None, arith.DivfOp, lambda a, b: ANY, narrowest=0.0)
    )
    __floordiv__, __rfloordiv__ = _both_ways(_floor_divide)
    __mod__, __rmod__ = _both_ways(_modulo)
    __lshift__, __rlshift__ = _both_ways(_shift(arith.ShLIOp))
    __rshift__, __rrshift__ = _both_ways(_shift(arith.ShRSIOp))
    __and__, __rand__ = _both_ways(
        arithmetic(arith.AndIOp, None, ValueRange.masked, narrowest=False)
    )
    __or__, __ror__ = _both_ways(arithmetic(arith.OrIOp, None, ValueRange.mixed, narrowest=False))
    __xor__, __rxor__ = _both_ways(
        arithmetic(arith.XOrIOp, None, ValueRange.mixed, narrowest=False)
    )
    __lt__, __gt__ = _comparison("slt", "olt"), _comparison("sgt", "ogt")
    __le__, __ge__ = _comparison("sle", "ole"), _comparison("sge", "oge")

    def __eq__(self, other: object) -> Truth:  # pyright: ignore[reportIncompatibleMethodOverride]
        return _equal(self, other) if is_number(other) else NotImplemented

    def __ne__(self, other: object) -> Truth:  # pyright: ignore[reportIncompatibleMethodOverride]
        return _unequal(self, other) if is_number(other) else NotImplemented

    def __divmod__(self, other: Numeric) -> tuple[Scalar, Scalar]:
        return self // other, self % other

    def __neg__(self) -> Scalar:
        return self * -1

    def __pos__(self) -> Scalar:
        return self * 1

    def __invert__(self) -> Scalar:
        require(self.value.type != f32, "this operator takes integers, not floats")
        return -1 - self

    def __abs__(self) -> Scalar:
        return Scalar(as_type(choose(self > 0, self, 0 - self), kind_of(self, 0)), NATURAL)

    def unknown(self, *_: object) -> NoReturn:
        raise emitter().error(
            "Python needs this number now, but it is only known at run time",
            help="loop with pl.range, or make the extent or parameter pl.STATIC",
        )

    def __bool__(self) -> bool:
        return self.unknown()

    __index__ = __float__ = __hash__ = unknown


def truth(value: object) -> Truth:
    if not isinstance(value, Scalar):
        return bool(value)
    return value if value.value.type == i1 else value != 0


def any_of(conditions: Iterable[Truth]) -> Truth:
    """Like `any`, but it looks at them all."""
    result: Truth = False
    for condition in conditions:
        result = (
            condition if result is False else result if condition is False else result | condition
        )
    return result


def choose(condition: Truth, a: _Number, b: _Number) -> _Number | Scalar:
    """`a if condition else b` for two numbers, without a branch."""
    if not isinstance(condition, Scalar):
        return a if condition else b
    kind = kind_of(a, b)
    chosen = emit(arith.SelectOp(condition.value, as_type(a, kind), as_type(b, kind)))
    return Scalar(chosen.result, range_of(a).union(range_of(b)))
