"""Integers as linear forms over symbols, with bounds: enough to tell slots and windows apart."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Operation, SSAValue

from ptoc.dialects.pto.ops.scalar import GetBlockNumOp, IdentityOp
from ptoc.dialects.pto.rules import constant_of

Bounds = tuple[float, float]
"""The least and the greatest value, which may be infinite."""

_MAX_TERMS = 8


@dataclass(eq=False)
class Loop:
    op: Operation
    parent: Loop | None
    trips: Bounds = (0, inf)
    depth: int = field(init=False)
    iteration: Symbol = field(init=False)
    """Counts the iterations from 0."""

    def __post_init__(self) -> None:
        self.depth = self.parent.depth + 1 if self.parent else 0
        self.iteration = Symbol(self, (0, max(self.trips[1] - 1, 0)), grows=True)

    @property
    def static_trips(self) -> int | None:
        return int(self.trips[0]) if self.trips[0] == self.trips[1] else None

    def contains(self, other: Loop | None) -> bool:
        while other is not None and other is not self:
            other = other.parent
        return other is self


@dataclass(eq=False)
class Symbol:
    loop: Loop | None
    """The innermost loop from one iteration of which to the next it may change."""
    bounds: Bounds = (-inf, inf)
    grows: bool = False
    """Whether it is greater in every iteration of that loop than in the one before."""
    remainder: tuple[Linear, int] | None = None
    """The dividend and divisor, if it is the remainder of a division by a constant."""
    step: Linear | None = None
    """The least that each iteration of that loop adds, unless this is negative."""
    at_most: tuple[Linear, ...] = ()


class Linear(NamedTuple):
    constant: int
    terms: frozenset[tuple[Symbol, int]] = frozenset()

    @staticmethod
    def of(symbol: Symbol) -> Linear:
        return Linear(0, frozenset({(symbol, 1)}))

    def plus(self, other: Linear, times: int = 1) -> Linear:
        constant = self.constant + times * other.constant
        if not other.terms:
            return Linear(constant, self.terms)
        factors = dict(self.terms)
        for symbol, factor in other.terms:
            factors[symbol] = factors.get(symbol, 0) + times * factor
        return Linear(constant, frozenset(term for term in factors.items() if term[1]))

    def times(self, other: Linear) -> Linear | None:
        if self.terms and other.terms:
            return None
        return ZERO.plus(self, other.constant) if self.terms else ZERO.plus(other, self.constant)

    @property
    def value(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def bounds(self) -> Bounds:
        if not self.terms:
            return self.constant, self.constant
        return _sum(self.constant, ((symbol.bounds, factor) for symbol, factor in self.terms))

    def changes_in(self, loop: Loop) -> bool:
        return any(loop.contains(symbol.loop) for symbol, _ in self.terms)

    def increment(self, loop: Loop) -> int | None:
        """What each iteration of the loop adds, if that is a constant."""
        factor = dict(self.terms).get(loop.iteration, 0)
        return None if self.plus(Linear.of(loop.iteration), -factor).changes_in(loop) else factor


ZERO = Linear(0)


def _sum(constant: int, terms: Iterable[tuple[Bounds, int]]) -> Bounds:
    least = greatest = constant
    for (low, high), factor in terms:
        least += factor * (low if factor > 0 else high)
        greatest += factor * (high if factor > 0 else low)
    return least, greatest


def difference(earlier: Linear, later: Linear, carrier: Loop | None) -> Bounds:
    """Bounds on `later - earlier`: at one time, or in any two iterations of `carrier`."""
    if not (earlier.terms or later.terms):
        return (distance := later.constant - earlier.constant), distance
    if carrier is None:
        return later.plus(earlier, -1).bounds
    before, after = dict(earlier.terms), dict(later.terms)
    terms = list[tuple[Bounds, int]]()
    for symbol in before | after:
        old, new = before.get(symbol, 0), after.get(symbol, 0)
        if not carrier.contains(symbol.loop):
            terms.append((symbol.bounds, new - old))
        elif symbol.grows and symbol.loop is carrier and old == new:
            terms.append(((1, inf), new))
        else:
            terms += [(symbol.bounds, new), (symbol.bounds, -old)]
    return _sum(later.constant - earlier.constant, (term for term in terms if term[1]))


def is_past(earlier: Linear, size: Linear, later: Linear, carrier: Loop | None) -> bool:
    """Whether `later` is at least `earlier + size` if `size` is positive, as `difference` has them.

    This sees what bounds cannot: that `i * n` moves on by `n`, whatever `n` is.
    """
    limits = [size] + [
        size.plus(limit.plus(Linear.of(symbol), -1), factor)
        for symbol, factor in size.terms
        for limit in symbol.at_most
        if factor > 0
    ]
    for limit in limits:
        end, start = earlier.plus(limit), later
        for symbol, factor in earlier.terms & later.terms if carrier else ():
            steps = symbol.loop is carrier and factor > 0
            if steps and symbol.step and _is_at_least(ZERO, symbol.step, limit, None):
                own = Linear.of(symbol)
                end, start = end.plus(own, -factor), start.plus(symbol.step.plus(own, -1), factor)
        if _is_at_least(end, start, limit, carrier):
            return True
    return False


def _is_at_least(earlier: Linear, later: Linear, positive: Linear, carrier: Loop | None) -> bool:
    gap = dict(later.plus(earlier, -1).terms)
    multiples = {0, *(max(gap.get(symbol, 0) // factor, 0) for symbol, factor in positive.terms)}
    return any(difference(earlier.plus(positive, m), later, carrier)[0] >= 0 for m in multiples)


def holds(test: arith.CmpiOp, gap: int) -> bool:
    """The result of a comparison whose left side is `gap` more than its right."""
    predicate = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data]
    return getattr(operator, predicate[-2:])(gap, 0)


class Integers:
    """The form of each integer in a function. Ops must be shown to it in program order."""

    def __init__(self) -> None:
        self._forms = dict[SSAValue, Linear]()
        self._known = dict[tuple[object, ...], Linear]()

    def __getitem__(self, value: SSAValue) -> Linear:
        if value not in self._forms:
            self._forms[value] = Linear.of(Symbol(None))
        return self._forms[value]

    def unknown(self, values: Sequence[SSAValue], loop: Loop | None) -> None:
        for value in values:
            if isinstance(value.type, IndexType | IntegerType):
                self._forms[value] = Linear.of(Symbol(loop))

    def define(self, op: Operation, loop: Loop | None) -> None:
        if isinstance(op, arith.ConstantOp):
            if (value := constant_of(op.result)) is not None:
                self._forms[op.result] = Linear(value)
        elif isinstance(op, IdentityOp):
            identity = Linear.of(Symbol(None, (isinstance(op, GetBlockNumOp), inf)))
            self._forms[op.result] = self._known.setdefault((op.name,), identity)
        elif isinstance(op, _PURE):
            result = op.results[0]
            key = (
                op.name,
                _width(result),
                *op.properties.values(),
                *(self[x] for x in op.operands),
            )
            if key not in self._known:
                self._known[key] = self._evaluate(op, *(self[x] for x in op.operands))
            self._forms[result] = self._known[key]
        else:
            self.unknown(op.results, loop)

    def enter(self, op: Operation, parent: Loop | None) -> Loop:
        """Starts on the regions of an op that repeats them."""
        if not isinstance(op, scf.ForOp):
            return Loop(op, parent)
        lower, step = self[op.lb], self[op.step]
        least, greatest = self[op.ub].plus(lower, -1).bounds
        if step.terms or step.constant <= 0:
            loop = Loop(op, parent, (int(least > 0), max(greatest, 0)))
            travelled = Linear.of(Symbol(loop, (0, max(greatest - 1, 0)), grows=True, step=step))
            key = (arith.DivUIOp.name, _width(op.lb), travelled, step)
            self._known[key] = Linear.of(loop.iteration)
        else:
            trips = (_ceiling(max(span, 0), step.constant) for span in (least, greatest))
            loop = Loop(op, parent, (next(trips), next(trips)))
            travelled = ZERO.plus(Linear.of(loop.iteration), step.constant)
        self._forms[op.body.block.args[0]] = lower.plus(travelled)
        return loop

    def _evaluate(self, op: Operation, *operands: Linear) -> Linear:
        exact = _exact(op, *operands)
        width = _width(op.results[0])
        if exact is None and isinstance(op, arith.MuliOp) and width == 64:
            exact = self._product(*operands) or self._product(*operands[::-1])
        if exact is not None and len(exact.terms) <= _MAX_TERMS and abs(exact.constant) < 1 << 62:
            # Sizes and offsets never come near wrapping 64 bits, but narrower integers may wrap.
            low, high = exact.bounds
            widens = isinstance(op, _CASTS) and _width(op.operands[0]) <= width
            if width == 64 or widens or -(1 << width - 1) <= low <= high < 1 << width - 1:
                return exact
        symbol = Symbol(_innermost(*operands), _bounds(op, *operands))
        if isinstance(op, arith.MinSIOp):
            symbol.at_most = operands
        if isinstance(op, arith.RemUIOp | arith.RemSIOp | arith.AndIOp):
            symbol.remainder = _remainder(op, *operands)
        return Linear.of(symbol)

    def _product(self, form: Linear, scale: Linear) -> Linear | None:
        """Multiplies out, if only the form changes in some loop."""
        if (loop := _innermost(form)) is None or scale.changes_in(loop):
            return None
        total = ZERO.plus(scale, form.constant)
        for symbol, factor in form.terms:
            product = Symbol(_innermost(Linear.of(symbol), scale))
            if symbol.grows and symbol.loop is loop:
                product.step, product.grows = scale, scale.bounds[0] >= 1
            total = total.plus(self._known.setdefault((symbol, scale), Linear.of(product)), factor)
        return total


def _innermost(*forms: Linear) -> Loop | None:
    loops = [symbol.loop for form in forms for symbol, _ in form.terms if symbol.loop]
    return max(loops, key=lambda loop: loop.depth, default=None)


_CASTS = arith.IndexCastOp | arith.ExtSIOp | arith.TruncIOp
_PURE = (
    arith.AddiOp
    | arith.SubiOp
    | arith.MuliOp
    | arith.DivUIOp
    | arith.DivSIOp
    | arith.RemUIOp
    | arith.RemSIOp
    | arith.AndIOp
    | arith.MinSIOp
    | arith.MaxSIOp
    | arith.SelectOp
    | _CASTS
)


def _width(value: SSAValue) -> int:
    return getattr(value.type, "bitwidth", 64)


def _ceiling(span: float, step: int) -> float:
    return span if span == inf else -(-int(span) // step)


def _exact(op: Operation, a: Linear, b: Linear = ZERO, *_: Linear) -> Linear | None:
    match op:
        case arith.AddiOp():
            return a.plus(b)
        case arith.SubiOp():
            return a.plus(b, -1)
        case arith.MuliOp():
            return a.times(b)
        case arith.MinSIOp() | arith.MaxSIOp():
            low, high = a.plus(b, -1).bounds
            ordered = (b, a) if low >= 0 else (a, b) if high <= 0 else (None, None)
            return ordered[isinstance(op, arith.MaxSIOp)]
        case arith.DivUIOp() | arith.DivSIOp() | arith.RemUIOp() | arith.RemSIOp():
            divisor = b.value or 0
            if divisor <= 0 or a.bounds[0] < 0 or any(factor % divisor for _, factor in a.terms):
                return None
            if isinstance(op, arith.RemUIOp | arith.RemSIOp):
                return Linear(a.constant % divisor)
            terms = frozenset((symbol, factor // divisor) for symbol, factor in a.terms)
            return Linear(a.constant // divisor, terms)
        case _:
            return a if isinstance(op, _CASTS) and _width(op.operands[0]) > 1 else None


def _bounds(op: Operation, a: Linear, b: Linear = ZERO, c: Linear = ZERO) -> Bounds:
    (low, high), (other_low, other_high) = a.bounds, b.bounds
    match op:
        case arith.MinSIOp():
            return min(low, other_low), min(high, other_high)
        case arith.MaxSIOp():
            return max(low, other_low), max(high, other_high)
        case arith.SelectOp():
            return min(other_low, c.bounds[0]), max(other_high, c.bounds[1])
        case arith.AndIOp() if other_low >= 0:
            return 0, other_high
        case arith.RemUIOp() | arith.RemSIOp() if other_low > 0:
            signed = isinstance(op, arith.RemSIOp) and low < 0
            return 1 - other_high if signed else 0, other_high - 1
        case arith.DivUIOp() | arith.DivSIOp() if other_low > 0 and low >= 0:
            return 0, high if high == inf else high // other_low
        case _:
            return -inf, inf


def _remainder(op: Operation, a: Linear, b: Linear) -> tuple[Linear, int] | None:
    divisor = (b.value or 0) + isinstance(op, arith.AndIOp)
    is_power_of_two = divisor > 0 and divisor.bit_count() == 1
    if isinstance(op, arith.AndIOp):
        return (a, divisor) if is_power_of_two and not b.terms else None
    # A negative dividend wraps in `remui`, which keeps its remainder only by a power of two.
    keeps = isinstance(op, arith.RemSIOp) or is_power_of_two or a.bounds[0] >= 0
    return (a, divisor) if divisor > 0 and keeps else None
