"""The `arith` dialect on terms. Only arithmetic on 64 bits is taken never to wrap."""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute, Operation

from ptoc.dialects.arith import IndexCastUIOp
from ptoc.dialects.pto.dtypes import dtype_of
from ptoc.passes.proof.strided_intervals import ANY, StridedInterval, between
from ptoc.passes.proof.terms import (
    ONE,
    ZERO,
    Term,
    at_least,
    constant,
    equal,
    maximum,
    minimum,
    quotient,
    remainder,
    select,
)

Opaque = Callable[[StridedInterval], Term]
"""Gives an op's result as an opaque function of its operands."""


def is_integer(type: Attribute) -> bool:
    return isinstance(type, IntegerType | IndexType)


def _width(type: Attribute) -> int:
    return getattr(type, "bitwidth", 64)


def range_of(type: Attribute) -> StridedInterval:
    """Signed, but for `i1` and the `ui` types."""
    if not is_integer(type) or (width := _width(type)) == 64:
        return ANY
    dtype = dtype_of(type)
    low = 0 if width == 1 or (dtype and dtype.is_unsigned) else -(1 << width - 1)
    return StridedInterval(low, low + (1 << width) - 1)


def wrapped(value: Term, type: Attribute) -> Term:
    bounds = range_of(type)
    if bounds is ANY and abs(value.value or 0) < 1 << 63:
        return value
    low = -(1 << 63) if bounds is ANY else int(bounds.low)
    return remainder(value - low, 1 << _width(type)) + low


def _unsigned(value: Term, type: Attribute) -> Term:
    return select(at_least(value, 0), value, value + (1 << _width(type)))


def _compare(predicate: str, a: Term, b: Term, is_natural: Callable[[Term], Term]) -> Term:
    match predicate[-2:]:
        case "eq" | "ne":
            return equal(a, b) if predicate == "eq" else ONE - equal(a, b)
        case "ge" | "gt":
            return is_natural(a - b - predicate.endswith("t"))
        case _:
            return is_natural(b - a - predicate.endswith("t"))


def evaluate(
    op: Operation, operands: Sequence[Term], unknown: Opaque, is_natural: Callable[[Term], Term]
) -> Term:
    """The result of a pure op on scalars. `is_natural` may put a comparison in a better form."""
    source, result = op.operands[-1].type, op.results[0].type
    if isinstance(op, arith.SelectOp):
        return select(*operands[:3])
    if not (is_integer(source) and is_integer(result)):
        return unknown(range_of(result))
    a, b, *_ = *operands, ZERO
    if isinstance(op, arith.CmpiOp):
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        if predicate.startswith("u"):
            a, b = _unsigned(a, source), _unsigned(b, source)
        return _compare(predicate, a, b, is_natural)
    value = _arithmetic(op, a, b, source, unknown)
    return unknown(range_of(result)) if value is None else wrapped(value, result)


def _arithmetic(op: Operation, a: Term, b: Term, source: Attribute, unknown: Opaque) -> Term | None:
    is_boolean = _width(source) == 1
    match op:
        case arith.AddiOp():
            return a + b
        case arith.SubiOp():
            return a - b
        case arith.MuliOp():
            return a * b
        case arith.MinSIOp() | arith.MaxSIOp():
            return minimum(a, b) if isinstance(op, arith.MinSIOp) else maximum(a, b)
        case arith.MinUIOp() | arith.MaxUIOp():
            is_greater = at_least(_unsigned(a, source), _unsigned(b, source))
            return select(is_greater, *((a, b) if isinstance(op, arith.MaxUIOp) else (b, a)))
        case arith.IndexCastOp() | arith.ExtSIOp() | arith.TruncIOp():
            return -a if is_boolean else a
        case arith.ExtUIOp() | IndexCastUIOp():
            return a if _width(source) == 64 else _unsigned(a, source)
        case arith.AndIOp() | arith.OrIOp() | arith.XOrIOp():
            return _bitwise(op, a, b, unknown)
        case arith.ShLIOp() | arith.ShRSIOp() | arith.ShRUIOp() if b.value in range(64):
            scale = 1 << (b.value or 0)
            if isinstance(op, arith.ShRUIOp):
                return select(at_least(a, 0), quotient(a, scale), unknown(ANY))
            return a * scale if isinstance(op, arith.ShLIOp) else quotient(a, scale)
        case _:
            return _division(op, a, b, unknown)


def _bitwise(op: Operation, a: Term, b: Term, unknown: Opaque) -> Term | None:
    is_and, is_or = isinstance(op, arith.AndIOp), isinstance(op, arith.OrIOp)
    a, b = (b, a) if b.value is None else (a, b)
    if (x := a.value) is not None and (y := b.value) is not None:
        return constant(x & y if is_and else x | y if is_or else x ^ y)
    if all(each.bounds.low >= 0 and each.bounds.high <= 1 for each in (a, b)):
        if is_and or is_or:
            return select(a, b, ZERO) if is_and else select(a, ONE, b)
        return select(b, ONE - a, a)
    if (mask := b.value) is None or mask < 0:
        return None
    if mask & (mask + 1):
        return unknown(between(0, mask)) if is_and else None
    low = remainder(a, mask + 1)
    return low if is_and else a - low + mask if is_or else a - low * 2 + mask


def _division(op: Operation, a: Term, b: Term, unknown: Opaque) -> Term | None:
    is_natural, is_positive = at_least(a, 0), at_least(b, 1)
    match op:
        case arith.DivUIOp():
            return select(is_natural, select(is_positive, quotient(a, b), ZERO), unknown(ANY))
        case arith.RemUIOp():
            if b.value is not None and b.value > 0 and b.value.bit_count() == 1:
                return remainder(a, b)
            if b.value is not None and b.value > 0:
                wrapping = remainder(a + (1 << _width(op.results[0].type)), b)
            else:
                wrapping = unknown(between(0, b.bounds.high - 1) if b.bounds.low > 0 else ANY)
            return select(is_natural, select(is_positive, remainder(a, b), a), wrapping)
        case arith.CeilDivUIOp():
            exact = select(is_natural, quotient(a + b - 1, b), unknown(ANY))
        case arith.DivSIOp():
            exact = select(is_natural, quotient(a, b), -quotient(-a, b))
        case arith.RemSIOp():
            exact = select(is_natural, remainder(a, b), -remainder(-a, b))
        case arith.FloorDivSIOp():
            exact = quotient(a, b)
        case arith.CeilDivSIOp():
            exact = quotient(a + b - 1, b)
        case _:
            return None
    return select(is_positive, exact, unknown(ANY))
