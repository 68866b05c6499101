"""Functions of numbers: Python's built-in ones as they act in a kernel, and the language's own."""

import builtins
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, TypeVar, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i64

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops import scalar as scalar_ops
from ptoc.language.emitter import emit, emitter, intrinsic
from ptoc.language.names import TruthType
from ptoc.language.ranges import ValueRange
from ptoc.language.scalars import (
    Numeric,
    Scalar,
    arithmetic,
    as_type,
    choose,
    index,
    kind_of,
    stop_if,
    truth,
)

_Number = TypeVar("_Number", bound=Numeric)

_least = arithmetic(arith.MinSIOp, None, ValueRange.least)
_greatest = arithmetic(arith.MaxSIOp, None, ValueRange.greatest)


def _extremum(plain: Callable[..., Any]):  # Its type is inferred, so that editors show it whole.
    def better(best: Numeric, other: Numeric) -> Numeric:
        if kind_of(best, other) == f32:  # Python keeps the first, unless another beats it.
            return choose(other < best if plain is builtins.min else other > best, other, best)
        return (_least if plain is builtins.min else _greatest)(best, other)

    def extremum(*values: _Number | Iterable[_Number], **options: object) -> _Number:
        numbers = [*cast(Iterable[_Number], values[0] if len(values) == 1 else values)]
        if options or not any(isinstance(number, Scalar) for number in numbers):
            return plain(numbers, **options)
        return cast(_Number, reduce(better, numbers))

    return intrinsic(extremum, plain.__name__)


min, max = _extremum(builtins.min), _extremum(builtins.max)


def _to_int(number: Any = 0, *base: int) -> int | Scalar:
    if not isinstance(number, Scalar):
        return int(number, *base)
    if number.value.type != f32:
        return Scalar(index(number), number.range)
    stop_if((abs(number) < 2.0**63) ^ True, "this float is too large for an integer, or is a NaN")
    return Scalar.widened(emit(arith.FPToSIOp(number.value, i64)).result)


def _to_float(number: Any = 0.0) -> float | Scalar:
    return Scalar(as_type(number, f32)) if isinstance(number, Scalar) else float(number)


def _is_instance(value: object, kinds: type) -> bool:
    # A branch may have made an integer a float, so the class that Python would see is lost.
    if isinstance(value, Scalar) and not isinstance(value, kinds):
        answers = {isinstance(number, kinds) for number in (True, 1, 1.0)}
        return answers.pop() if len(answers) == 1 else value.unknown()
    return isinstance(value, kinds)


def _at_compile_time(plain: Callable[..., object]) -> Callable[..., object]:
    def checked(*args: object) -> object:
        return args[0].unknown() if args and isinstance(args[0], Scalar) else plain(*args)

    return checked


BUILTINS: dict[str, Callable[..., object]] = {
    "min": min,
    "max": max,
    "int": _to_int,
    "float": _to_float,
    "bool": truth,
    "isinstance": _is_instance,
    **{plain.__name__: _at_compile_time(plain) for plain in (type, id, repr, str)},
}
"""Python's built-in functions, as they act in a kernel when they are called."""


@intrinsic
def const(value: Numeric, dtype: DType | TruthType) -> Numeric:
    """A number as a run-time value, rounded to a type."""
    if isinstance(dtype, TruthType):
        return truth(value)
    return Scalar.widened(as_type(value, dtype.scalar_type))


@intrinsic
def constexpr(value: _Number) -> _Number:
    """The value, which must be known at compile time."""
    return value.unknown() if isinstance(value, Scalar) else value


def _identity(op: type[scalar_ops.IdentityOp], least: int) -> Callable[[], Scalar]:
    def query() -> Scalar:
        return Scalar.widened(emit(op.create(result_types=[i64])).result, ValueRange(least))

    query.__doc__ = op.__doc__
    return intrinsic(query, op.name.removeprefix("pto."))


_block_idx = _identity(scalar_ops.GetBlockIdxOp, least=0)
get_block_num = _identity(scalar_ops.GetBlockNumOp, least=1)
get_subblock_idx = _identity(scalar_ops.GetSubblockIdxOp, least=0)
get_subblock_num = _identity(scalar_ops.GetSubblockNumOp, least=1)


@intrinsic
def get_block_idx() -> Scalar:
    """Which block this is. Under PyPTO's rules, vector cores count through all the blocks."""
    if emitter().pypto:
        return _block_idx() * get_subblock_num() + get_subblock_idx()
    return _block_idx()
