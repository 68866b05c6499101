"""Integers as polynomials over symbols, and over the functions of them that are not polynomial.

Terms are kept in a normal form, so that two which are computed alike are equal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum, auto
from functools import reduce
from math import gcd, inf
from operator import attrgetter

from ptoc.passes.proof.strided_intervals import (
    ANY,
    BOOLEAN,
    StridedInterval,
    between,
    exactly,
    tightened,
)

_MAX_MONOMIALS = 32
_MAX_DEGREE = 6
_MAX_DEPTH = 9
_COPIES = 4


class TermKind(IntEnum):
    SYMBOL = auto()
    IS_NATURAL = auto()
    IS_ZERO = auto()
    MINIMUM = auto()
    SELECT = auto()
    QUOTIENT = auto()
    """Rounded down."""
    REMAINDER = auto()
    OPAQUE = auto()
    """Nothing is known of it but that equal labels and operands give equal results."""


class Atom:
    """A symbol, or a function of terms."""

    __slots__ = "bounds", "depth", "function", "label", "operands", "rank", "symbols", "term"

    def __init__(
        self,
        function: TermKind,
        operands: tuple[Term, ...],
        bounds: StridedInterval,
        label: int = 0,
    ) -> None:
        self.function = function
        self.operands = operands
        self.bounds = bounds
        """What holds of it whatever the facts."""
        self.label = label
        self.symbols: int = 1 << label if function is TermKind.SYMBOL else symbols_of(operands)
        """A bit for each that it mentions."""
        self.depth: int = max((operand.depth + 1 for operand in operands), default=0)
        self.rank = self.symbols.bit_length(), self.depth, hash((int(function), label, operands))
        self.term = Term({(self,): 1})

    def __hash__(self) -> int:
        return self.rank[2]

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Atom)
            and (self.rank, self.function, self.label) == (other.rank, other.function, other.label)
            and self.operands == other.operands
        )

    def __repr__(self) -> str:
        name = self.function.name.lower()
        return f"x{self.label}" if self.is_symbol else f"{name}{self.label or ''}{self.operands}"

    @property
    def is_symbol(self) -> bool:
        return self.function is TermKind.SYMBOL

    def copy(self, which: int, bounds: StridedInterval | None = None) -> Atom:
        """Another symbol, for this one's value at another time. There is room for three."""
        return Atom(TermKind.SYMBOL, (), bounds or self.bounds, self.label + which)


def symbol(number: int, bounds: StridedInterval = ANY) -> Atom:
    return Atom(TermKind.SYMBOL, (), bounds, number * _COPIES)


Monomial = tuple[Atom, ...]
_RANK, _BOUNDS = attrgetter("rank"), attrgetter("bounds")


class Term:
    __slots__ = "_bounds", "_hash", "_normal", "constant", "depth", "monomials", "symbols", "value"

    def __init__(self, monomials: Mapping[Monomial, int], constant: int = 0) -> None:
        self.monomials = monomials
        self.constant = constant
        self.value = None if monomials else constant
        symbols = depth = 0
        for monomial in monomials:
            for atom in monomial:
                symbols |= atom.symbols
                depth = depth if depth > atom.depth else atom.depth
        self.symbols: int = symbols
        self.depth: int = depth
        self._hash: int | None = None
        self._normal: tuple[Term, int] | None = None
        self._bounds: StridedInterval | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.constant, frozenset(self.monomials.items())))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Term)
            and self.constant == other.constant
            and self.monomials == other.monomials
        )

    def __repr__(self) -> str:
        parts = ("*".join(map(repr, (c, *m))) for m, c in self.monomials.items())
        return " + ".join([*parts, str(self.constant)])

    def plus(self, other: Term | int, times: int = 1, instead_of: Monomial = ()) -> Term:
        """Adds a multiple of the other, and takes away as many of a monomial."""
        if isinstance(other, int):
            return Term(self.monomials, self.constant + other * times) if other else self
        monomials = dict(self.monomials)
        added = other.monomials.items()
        for monomial, factor in (*added, (instead_of, -1)) if instead_of else added:
            if total := monomials.pop(monomial, 0) + factor * times:
                monomials[monomial] = total
        return Term(monomials, self.constant + other.constant * times)

    __add__ = plus

    def __sub__(self, other: Term | int) -> Term:
        return self.plus(other, -1)

    def __neg__(self) -> Term:
        return ZERO.plus(self, -1)

    def __mul__(self, other: Term | int) -> Term:
        if isinstance(other, int) or not other.monomials:
            factor = other if isinstance(other, int) else other.constant
            return self if factor == 1 else ZERO.plus(self, factor)
        if not self.monomials:
            return other * self.constant
        product = ZERO.plus(self, other.constant).plus(Term(other.monomials), self.constant)
        for ours, factor in self.monomials.items():
            row = {tuple(sorted(ours + m, key=_RANK)): c for m, c in other.monomials.items()}
            product = product.plus(Term(row), factor)
        return product

    @property
    def may_wrap(self) -> bool:
        """Whether it is likely to pass 64 bits."""
        return max(map(abs, (self.constant, *self.monomials.values()))) >= 1 << 62

    @property
    def is_unwieldy(self) -> bool:
        """Whether it is better taken as opaque."""
        return (
            len(self.monomials) > _MAX_MONOMIALS
            or max(map(len, self.monomials), default=0) > _MAX_DEGREE
            or self.depth > _MAX_DEPTH
            or self.may_wrap
        )

    @property
    def atom(self) -> Atom | None:
        """The atom that it is."""
        if self.constant or len(self.monomials) != 1:
            return None
        ((monomial, factor),) = self.monomials.items()
        return monomial[0] if factor == len(monomial) == 1 else None

    @property
    def leader(self) -> Monomial:
        if len(self.monomials) == 1:
            return next(iter(self.monomials))
        return max(self.monomials, key=lambda monomial: [*map(_RANK, monomial[::-1])])

    @property
    def normal(self) -> tuple[Term, int]:
        """A form and a scale, whose product differs from this by the constant."""
        if self._normal is None:
            scale = gcd(*self.monomials.values()) * (1 if self.monomials[self.leader] > 0 else -1)
            form = self
            if scale != 1 or self.constant:
                form = Term({m: factor // scale for m, factor in self.monomials.items()})
            self._normal = form, scale
        return self._normal

    @property
    def bounds(self) -> StridedInterval:
        if self._bounds is None:
            self._bounds = self.measure(_BOUNDS)
        return self._bounds

    def measure(self, of_atom: Callable[[Atom], StridedInterval]) -> StridedInterval:
        total = exactly(self.constant)
        for monomial, factor in self.monomials.items():
            total = total.plus(reduce(StridedInterval.times, map(of_atom, monomial)), factor)
        return total

    def atoms(self) -> set[Atom]:
        """Those within others too."""
        found, pending = set[Atom](), list[Term]([self])
        for term in pending:
            for atom in {atom for monomial in term.monomials for atom in monomial} - found:
                found.add(atom)
                pending += atom.operands
        return found

    def outer_atoms(self) -> Iterator[Atom]:
        return (atom for monomial in self.monomials for atom in monomial)

    def map(self, replace: Callable[[Atom], Term]) -> Term:
        total = self
        for monomial, factor in self.monomials.items():
            terms = [*map(replace, monomial)]
            if len(terms) > 1:
                if any(new is not old.term for new, old in zip(terms, monomial, strict=True)):
                    total = total.plus(reduce(Term.__mul__, terms), factor, monomial)
            elif terms[0] is not monomial[0].term:
                total = total.plus(terms[0], factor, monomial)
        return total

    def solve(self, unknown: Atom) -> Term | None:
        """What a symbol must be for this to be zero, if that is a term."""
        factor = self.monomials.get((unknown,), 0)
        rest = self.plus(unknown.term, -factor)
        return rest * -factor if abs(factor) == 1 and not rest.symbols & unknown.symbols else None


def constant(value: int) -> Term:
    return Term({}, value)


ZERO, ONE = constant(0), constant(1)

Measure = Callable[[Term], StridedInterval]
_STATIC: Measure = _BOUNDS


def symbols_of(terms: Iterable[Term | Atom]) -> int:
    return reduce(int.__or__, (term.symbols for term in terms), 0)


def bits_of(mask: int) -> Iterator[int]:
    """The positions of the bits that are set, from the highest."""
    while mask:
        yield (position := mask.bit_length() - 1)
        mask ^= 1 << position


class Substitution:
    """Replaces some atoms, all at once."""

    def __init__(self, values: Mapping[Atom, Term]) -> None:
        self._values = dict(values)
        self._symbols = symbols_of(values)

    def __call__(self, term: Term) -> Term:
        return term.map(self._atom) if term.symbols & self._symbols else term

    def _atom(self, atom: Atom) -> Term:
        if not atom.symbols & self._symbols:
            return atom.term
        if atom not in self._values:
            operands = tuple(map(self, atom.operands))
            self._values[atom] = atom.term if atom.is_symbol else rebuilt(atom, operands)
        return self._values[atom]


def rebuilt(atom: Atom, operands: tuple[Term, ...], measure: Measure = _STATIC) -> Term:
    if atom.function is TermKind.OPAQUE:
        return opaque(atom.label, operands, atom.bounds)
    return apply(atom.function, *operands, measure=measure)


def opaque(label: int, operands: Iterable[Term], bounds: StridedInterval) -> Term:
    return Atom(TermKind.OPAQUE, tuple(operands), bounds, label).term


def apply(function: TermKind, *operands: Term, measure: Measure = _STATIC) -> Term:
    """The function of the operands, as simply as what `measure` knows of them allows."""
    if (value := image(function, *map(measure, operands)).value) is not None:
        return constant(value)
    a, b, *_ = *operands, ZERO
    match function:
        case TermKind.SELECT if (chosen := measure(a).value) is not None or b == operands[2]:
            return b if chosen else operands[2]
        case TermKind.MINIMUM:
            gap = measure(a - b)
            if gap.high <= 0 or gap.low >= 0:
                return a if gap.high <= 0 else b
            operands = tuple(sorted(operands, key=hash))
        case TermKind.QUOTIENT | TermKind.REMAINDER if b.value != 0:
            whole, rest = long_division(a, b)
            if (rounds := _quotients(measure(rest), measure(b)).value) is not None:
                return whole + rounds if function is TermKind.QUOTIENT else rest.plus(b, -rounds)
            if function is TermKind.QUOTIENT:
                return whole + _atom(function, (rest, b))
            if b.value is not None and (unwrapped := _unwrapped(rest, b.value)) is not rest:
                return apply(function, unwrapped, b, measure=measure)
            operands = rest, b
        case _:
            pass
    return _atom(function, operands)


def _atom(function: TermKind, operands: tuple[Term, ...]) -> Term:
    return Atom(function, operands, image(function, *map(_STATIC, operands))).term


def long_division(a: Term, divisor: Term) -> tuple[Term, Term]:
    """The q and r of `a = q * divisor + r`, where q takes what plainly divides."""
    if (d := divisor.value) is not None:
        whole = Term({m: c // d for m, c in a.monomials.items() if not c % d}, a.constant // d)
        return whole, a.plus(whole, -d)
    leader, whole = divisor.leader, ZERO
    for monomial, factor in a.monomials.items():
        rest, scale = [*monomial], divisor.monomials[leader]
        if not factor % scale and all(monomial.count(x) >= leader.count(x) for x in leader):
            for atom in leader:
                rest.remove(atom)
            whole = whole.plus(Term({tuple(rest): 1}) if rest else ONE, factor // scale)
    return whole, a - whole * divisor


def _unwrapped(a: Term, modulus: int) -> Term:
    """A term equal to `a` modulo this, without the remainders that change nothing."""
    for (atom, *others), factor in a.monomials.items():
        if atom.function is TermKind.REMAINDER and not others:
            dividend, divisor = atom.operands
            if divisor.value and not factor * divisor.value % modulus:
                return a.plus(dividend - atom.term, factor)
    return a


def _quotients(a: StridedInterval, d: StridedInterval) -> StridedInterval:
    if d.low < 1:
        return ANY

    def floor(x: float, y: float) -> float:
        return x if abs(x) == inf else -(x < 0) if y == inf else x // y

    low, high = min(floor(a.low, y) for y in d[:2]), max(floor(a.high, y) for y in d[:2])
    if d.value and not a.modulus % d.value:
        return tightened(low, high, a.modulus // d.value, a.residue // d.value) or ANY
    return between(low, high)


def image(
    function: TermKind, a: StridedInterval = ANY, b: StridedInterval = ANY, c: StridedInterval = ANY
) -> StridedInterval:
    """What the function can give for operands in these ranges."""
    match function:
        case TermKind.IS_NATURAL:
            return between(int(a.low >= 0), int(a.high >= 0))
        case TermKind.IS_ZERO:
            return (
                exactly(int(a.value == 0)) if not a.modulus or not a.meet(exactly(0)) else BOOLEAN
            )
        case TermKind.MINIMUM:
            return tightened(min(a.low, b.low), min(a.high, b.high), *a.join(b)[2:]) or ANY
        case TermKind.SELECT:
            return b.join(c) if a.modulus else b if a.value else c
        case TermKind.QUOTIENT:
            return _quotients(a, b)
        case TermKind.REMAINDER if b.low >= 1:
            high = min(b.high - 1, a.high if a.low >= 0 else inf)
            return tightened(0, high, gcd(a.modulus, b.value or 1), a.residue) or ANY
        case _:
            return ANY


def at_least(a: Term, b: Term | int) -> Term:
    return apply(TermKind.IS_NATURAL, a - b)


def equal(a: Term, b: Term | int) -> Term:
    return apply(TermKind.IS_ZERO, a - b)


def select(condition: Term, a: Term, b: Term) -> Term:
    return apply(TermKind.SELECT, condition, a, b)


def minimum(a: Term, b: Term) -> Term:
    return apply(TermKind.MINIMUM, a, b)


def maximum(a: Term, b: Term) -> Term:
    return -minimum(-a, -b)


def quotient(a: Term, b: Term | int) -> Term:
    return apply(TermKind.QUOTIENT, a, ZERO + b)


def remainder(a: Term, b: Term | int) -> Term:
    return apply(TermKind.REMAINDER, a, ZERO + b)
