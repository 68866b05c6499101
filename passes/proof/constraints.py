"""What is known of the integers on some paths: a range for each of a few terms.

This is an abstract domain and no solver. What it cannot tell it forgets, which is always sound.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import inf, lcm
from types import MappingProxyType
from typing import Any

from ptoc.passes.proof.strided_intervals import (
    ANY,
    NATURAL,
    NEGATIVE,
    POSITIVE,
    StridedInterval,
    exactly,
)
from ptoc.passes.proof.terms import (
    Atom,
    Substitution,
    Term,
    TermKind,
    constant,
    image,
    rebuilt,
    symbols_of,
)

Constraint = tuple[Term, StridedInterval]

MAX_MODULUS = 64
"""Residues are told apart up to this modulus."""

_MAX_DEPTH = 8
"""How long a chain of consequences is followed."""

_ZERO = exactly(0)
_NONE: Mapping[Any, Any] = MappingProxyType({})


class Constraints:
    """Immutable. A symbol that an equation settles is replaced wherever it occurs."""

    def __init__(
        self, values: Mapping[Atom, Term] = _NONE, ranges: Mapping[Term, StridedInterval] = _NONE
    ) -> None:
        self._values = values
        self._ranges = ranges
        self.symbols = symbols_of([*values, *values.values(), *ranges])
        self._simplified = dict[Atom | Term, Term]()
        self._measured = dict[Atom | Term, StridedInterval]()

    @cached_property
    def key(self) -> frozenset[object]:
        return frozenset([*self._values.items(), *self._ranges.items()])

    @cached_property
    def weight(self) -> int:
        """Roughly, the effort of working with them."""
        return 2 + sum(2 + term.depth**2 for term in (*self._values.values(), *self._ranges))

    def __repr__(self) -> str:
        return f"Constraints({self._values}, {self._ranges})"

    def constraints(self) -> Iterator[Constraint]:
        yield from ((symbol.term - value, _ZERO) for symbol, value in self._values.items())
        yield from self._ranges.items()

    def simplify(self, term: Term) -> Term:
        if not term.symbols & self.symbols:
            return term
        if (known := self._simplified.get(term)) is None:
            known = self._simplified[term] = term.map(self._simplify_atom)
        return known

    def _simplify_atom(self, atom: Atom) -> Term:
        if not atom.symbols & self.symbols:
            return atom.term
        if atom.is_symbol:
            value = self._values.get(atom, atom.term)
            return self.simplify(value) if value.depth else value
        if (known := self._simplified.get(atom)) is None:
            known = rebuilt(atom, tuple(map(self.simplify, atom.operands)), self._measure)
            known = atom.term if known == atom.term else known
            known = self._simplified[atom] = known.map(self._settled)
        return known

    def _settled(self, atom: Atom) -> Term:
        value = self._ranges.get(atom.term, ANY).value
        return atom.term if value is None else constant(value)

    def range(self, term: Term) -> StridedInterval:
        return self._measure(self.simplify(term)) if term.symbols & self.symbols else term.bounds

    def _measure(self, term: Term) -> StridedInterval:
        """Of a simplified term: by its atoms, and as the sum of one known term and a rest."""
        if not term.symbols & self.symbols:
            return term.bounds
        form, scale = term.normal
        if (known := self._measured.get(form)) is None:
            self._measured[form] = form.bounds  # In case an atom leads back here.
            known = self._directly(form)
            for other, range in self._ranges.items():
                if len(other.monomials) > 1 and other.symbols & form.symbols:
                    for times in _multiples(form, other):
                        rest = self._directly(form.plus(other, -times))
                        known = known.meet(rest.plus(range, times)) or known
            self._measured[form] = known
        return exactly(term.constant).plus(known, scale)

    def _directly(self, term: Term) -> StridedInterval:
        found = term.measure(self._measure_atom)
        if term.monomials and (known := self._ranges.get(term.normal[0])):
            return found.meet(exactly(term.constant).plus(known, term.normal[1])) or found
        return found

    def _measure_atom(self, atom: Atom) -> StridedInterval:
        found = atom.bounds
        if atom.operands and atom.symbols & self.symbols:
            found = (
                found.meet(image(atom.function, *map(self._measure, atom.operands[:3]))) or found
            )
        known = self._ranges.get(atom.term)
        return found.meet(known) or found if known else found

    def assume(self, term: Term, range: StridedInterval, depth: int = 0) -> Constraints | None:
        """These facts and one more. None if they cannot all hold."""
        term = self.simplify(term)
        known = self._measure(term)
        narrowed = known.meet(range)
        if (
            depth > _MAX_DEPTH
            or narrowed is None
            or term.value is not None
            or (narrowed == known and known.modulus)
        ):
            return narrowed and self
        form, scale = term.normal
        if (narrowed := narrowed.solved(scale, term.constant)) is None:
            return None
        if narrowed.value is not None:
            for unknown in sorted(form.outer_atoms(), key=lambda atom: atom.rank, reverse=True):
                if unknown.is_symbol and (value := (form - narrowed.value).solve(unknown)):
                    return self._with_value(unknown, value, depth + 1)
        if self._ranges.get(form) == narrowed:
            return self
        facts = Constraints(self._values, {**self._ranges, form: narrowed})
        stale = {
            other: range
            for other, range in self._ranges.items()
            if other.depth and other.symbols & form.symbols and other != form
            if facts._is_stale(other)
        }
        if stale:
            facts = Constraints(
                self._values, {f: r for f, r in facts._ranges.items() if f not in stale}
            )
        return facts.assume_all([*stale.items(), *facts._implied(form.atom, narrowed)], depth + 1)

    def _is_stale(self, form: Term) -> bool:
        """Whether a term that has a range of its own would now be written otherwise."""
        if atom := form.atom:
            return rebuilt(atom, tuple(map(self.simplify, atom.operands)), self._measure) != form
        return self.simplify(form) != form

    def assume_all(self, constraints: Iterable[Constraint], depth: int = 0) -> Constraints | None:
        facts: Constraints | None = self
        for constraint in constraints:
            facts = facts and facts.assume(*constraint, depth)
        return facts

    def _with_value(self, unknown: Atom, value: Term, depth: int) -> Constraints | None:
        replace = Substitution({unknown: value})
        values = {symbol: replace(old) for symbol, old in self._values.items()} | {unknown: value}
        kept = {f: r for f, r in self._ranges.items() if not f.symbols & unknown.symbols}
        stale = [each for each in self._ranges.items() if each[0] not in kept]
        return Constraints(values, kept).assume_all([(value, unknown.bounds), *stale], depth)

    def _implied(self, atom: Atom | None, range: StridedInterval) -> Iterator[Constraint]:
        """What the range of a quotient or a remainder says of the dividend."""
        if atom and atom.function in (TermKind.QUOTIENT, TermKind.REMAINDER):
            dividend, divisor = atom.operands
            if self._measure(divisor).low < 1:
                return
            if atom.function is TermKind.QUOTIENT:
                if range.low > -inf and (divisor.value or range.low >= 0):
                    yield dividend.plus(divisor, -int(range.low)), NATURAL
                if range.high < inf:
                    yield dividend.plus(divisor, -int(range.high) - 1), NEGATIVE
            elif range.value is not None and divisor.value:
                yield dividend, StridedInterval(-inf, inf, divisor.value, range.value)

    def cases(
        self, term: Term, limit: int, spend: Callable[[int], None] = lambda effort: None
    ) -> list[Constraints] | None:
        """Splits the facts until each part settles the term. None if that takes too many."""
        found, pending, effort = list[Constraints](), list[Constraints]([self]), 4 * limit
        while pending:
            facts = pending.pop()
            simple = facts.simplify(term)
            if facts._measure(simple).value is not None:
                found.append(facts)
                continue
            choices = facts._choices(simple, limit)
            effort -= len(choices)
            if not choices or effort < 0:
                return None
            spend(len(choices) * facts.weight)
            pending += filter(None, (facts.assume(*choice) for choice in reversed(choices)))
        return found

    def _choices(self, term: Term, limit: int) -> list[Constraint]:
        """Constraints of which one must hold, and each of which says more of the term."""
        for atom in term.outer_atoms():
            a, b, *_ = *atom.operands, term, term
            match atom.function:
                case TermKind.IS_NATURAL | TermKind.MINIMUM:
                    gap = a if atom.function is TermKind.IS_NATURAL else a - b
                    return [(gap, NATURAL), (gap, NEGATIVE)]
                case TermKind.IS_ZERO:
                    return [(a, _ZERO), (a, POSITIVE), (a, NEGATIVE)]
                case TermKind.SELECT if choices := self._choices(a, limit):
                    return choices
                case TermKind.REMAINDER if 0 < (modulus := b.value or 0) <= limit:
                    if choices := self._residues(a, modulus):
                        return choices
                case _:
                    pass
            if 1 < (known := self._measure(atom.term)).size <= limit:
                return [(atom.term, exactly(value)) for value in known.members()]
        return []

    def _residues(self, term: Term, modulus: int) -> list[Constraint]:
        for atom in term.outer_atoms():
            known = self._measure(atom.term)
            if known.modulus % modulus:
                if atom.function is TermKind.SELECT and (c := self._choices(atom.term, modulus)):
                    return c
                finer = lcm(known.modulus, modulus)
                residues = range(known.residue, finer, known.modulus)
                return [
                    (atom.term, StridedInterval(-inf, inf, finer, residue)) for residue in residues
                ]
        return []

    def only(self, symbols: int) -> Constraints:
        """What they say of these symbols."""
        if not (doomed := self.symbols & ~symbols):
            return self
        kept, rest = self._part(doomed)
        return kept.assume_all(_eliminated(rest, doomed)) or kept

    def _part(self, symbols: int) -> tuple[Constraints, list[Constraint]]:
        """Those that do not mention the symbols, and the rest, but for the symbols' values."""
        values, ranges, rest = dict[Atom, Term](), dict[Term, StridedInterval](), list[Constraint]()
        holders = dict[Term, Atom]()
        for symbol, value in self._values.items():
            if not (symbol.symbols | value.symbols) & symbols:
                values[symbol] = value
            elif not symbol.symbols & symbols:
                rest.append((symbol.term - value, _ZERO))
                if value.depth:  # It may not be possible to solve that for what is to go.
                    first = holders.setdefault(value, symbol)
                    rest += (symbol.term, self._measure(value)), (symbol.term - first.term, _ZERO)
        for form, range in self._ranges.items():
            if form.symbols & symbols:
                rest.append((form, range))
            else:
                ranges[form] = range
        return Constraints(values, ranges), rest

    def assign(self, pairs: Sequence[tuple[Atom, Term | None]]) -> Constraints:
        """After the symbols have taken these values, all at once. None is any value."""
        targets = symbols_of(target for target, _ in pairs)
        kept, rest = self._part(targets) if targets & self.symbols else (self, [])
        renaming = dict[Atom, Term]()
        for target, given in pairs:
            if given is not None:
                value, following = self.simplify(given), target.copy(1, ANY)
                renaming[following] = target.term
                rest.append((following.term - value, _ZERO))
                if value.symbols & targets:
                    rest.append((following.term, self._measure(value)))
        rename = Substitution(renaming)
        return kept.assume_all((rename(t), r) for t, r in _eliminated(rest, targets)) or kept

    def implies(self, other: Constraints) -> bool:
        return self.key >= other.key or all(
            (known := self.range(term)).meet(range) == known for term, range in other.constraints()
        )

    def join(self, other: Constraints, wanted: Iterable[Term] = ()) -> Constraints:
        """What holds in both, of the forms that either knows and of those that are wanted."""
        if self.key == other.key:
            return self
        values = {s: value for s, value in self._values.items() if other._values.get(s) == value}
        ranges = {f: range for f, range in self._ranges.items() if other._ranges.get(f) == range}
        common = Constraints(values, ranges)
        forms = dict.fromkeys(
            term.normal[0] for facts in (self, other) for term, _ in facts.constraints()
        )
        forms |= dict.fromkeys(wanted)
        # Symbols that hold other constants here than there may well move together.
        leaders = dict[Term, Atom]()
        for symbol, value in self._values.items():
            if symbol not in values and (theirs := other._values.get(symbol)):
                forms[symbol.term - leaders.setdefault(value - theirs, symbol).term] = None
        hulls = ((form, self.range(form).join(other.range(form))) for form in forms)
        return common.assume_all(hulls) or common


def _multiples(form: Term, other: Term) -> set[int]:
    """Those of `other` that cancel a monomial of the form."""
    shared = ((form.monomials.get(m), factor) for m, factor in other.monomials.items())
    return {ours // theirs for ours, theirs in shared if ours and not ours % theirs}


def _eliminated(constraints: list[Constraint], symbols: int) -> list[Constraint]:
    """Some consequences that do not mention the symbols, by way of the equations among them."""
    for position, (term, range) in enumerate(constraints):
        if range.value is None:
            continue
        for unknown in term.outer_atoms():
            is_doomed = unknown.is_symbol and unknown.symbols & symbols
            if is_doomed and (value := (term - range.value).solve(unknown)):
                replace = Substitution({unknown: value})
                rest = [*constraints[:position], *constraints[position + 1 :]]
                rest.append((value, unknown.bounds))
                return _eliminated([(replace(t), r) for t, r in rest], symbols)
    return [each for each in constraints if not each[0].symbols & symbols]
