"""Shows that no two blocks share a byte of GM that one of them writes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import product
from math import lcm
from typing import NamedTuple

from ptoc.dialects.pto.ops.scalar import GetBlockIdxOp, GetBlockNumOp
from ptoc.passes.proof.constraints import Constraint, Constraints
from ptoc.passes.proof.model import Model, Obstacle, ObstacleKind, Touch, ViewUse
from ptoc.passes.proof.overlap import are_always_apart
from ptoc.passes.proof.strided_intervals import NATURAL, POSITIVE, between
from ptoc.passes.proof.terms import Atom, Substitution, Term, TermKind, constant, long_division

_MAX_PAIRS = 600


class _BlockWindow(NamedTuple):
    use: ViewUse
    phase: int | None
    facts: frozenset[Constraint]


def check_blocks(
    model: Model, reached: Mapping[tuple[Touch, ViewUse], Iterable[Constraints]]
) -> Obstacle | None:
    identities = {source: symbol for symbol, source in model.inputs.items()}
    if (block := identities.get(GetBlockIdxOp)) is None:
        return None
    launch = Constraints()
    if count := identities.get(GetBlockNumOp):
        launch = launch.assume(count.term - block.term, POSITIVE) or launch
    fixed, by_array = (
        model.uniform & model.fixed,
        defaultdict[object, dict[_BlockWindow, Touch]](dict),
    )
    for (touch, use), seen in reached.items():
        facts = reduce(Constraints.join, seen)
        relevant = facts.only(use.view.symbols | fixed | block.symbols)
        known = frozenset([*launch.constraints(), *relevant.constraints()])
        line = [ViewUse(use.view.cache_line, writes=False)] * (use.is_cached and use.writes)
        # A barrier does not flush the scalar cache, so it orders none of the accesses through that.
        for each, array in product((use, *line), use.view.arrays):
            by_array[array][_BlockWindow(each, None if use.is_cached else touch.phase, known)] = (
                touch
            )
    pairs = (
        (windows, a, b)
        for windows in by_array.values()
        for i, a in enumerate(windows)
        if a.use.writes
        for j, b in enumerate(windows)
        if j >= i or not b.use.writes
    )
    for number, (windows, a, b) in enumerate(pairs):
        is_ordered = None not in (a.phase, b.phase) and a.phase != b.phase
        if is_ordered or (a.use.is_atomic and b.use.is_atomic):
            continue
        if number > _MAX_PAIRS or not any(
            _are_apart(model, *pair, block, fixed)
            for pair in _ways_to_see(model, a, b, block, fixed)
        ):
            message = "may share bytes of GM with an access of another block"
            ops, symbols = (windows[b].op, windows[a].op), a.use.view.symbols | b.use.view.symbols
            return Obstacle(ObstacleKind.RACE_BETWEEN_CORES, message, *ops, symbols=symbols)
    return None


def _ways_to_see(
    model: Model, a: _BlockWindow, b: _BlockWindow, block: Atom, fixed: int
) -> Iterator[tuple[_BlockWindow, _BlockWindow]]:
    """As they are, and then as any number of strides on from a start, as a peeled loop needs."""
    yield a, b
    for axis, (ours, theirs) in enumerate(zip(a.use.view.axes, b.use.view.axes, strict=False)):
        strides = {
            Term({constant_part: abs(factor)}) if constant_part else constant(abs(factor)): None
            for monomial, factor in (*ours[0].monomials.items(), *theirs[0].monomials.items())
            if any(atom != block and atom.symbols & ~fixed for atom in monomial)
            for constant_part in [tuple(atom for atom in monomial if not atom.symbols & ~fixed)]
        }
        for stride in strides:
            rounds = model.new_symbol().term * stride
            yield _strided(a, axis, stride, rounds), _strided(b, axis, stride, rounds)


def _strided(window: _BlockWindow, axis: int, stride: Term, rounds: Term) -> _BlockWindow:
    axes = list(window.use.view.axes)
    axes[axis] = long_division(axes[axis][0], stride)[1] + rounds, *axes[axis][1:]
    return window._replace(use=window.use._replace(view=replace(window.use.view, axes=tuple(axes))))


def _atoms(window: _BlockWindow) -> set[Atom]:
    terms = *window.use.view.terms(), *(term for term, _ in window.facts)
    return {atom for term in terms if term.symbols for atom in term.atoms()}


def _are_apart(model: Model, a: _BlockWindow, b: _BlockWindow, block: Atom, fixed: int) -> bool:
    """The block index is taken as digits, by what the windows divide it by."""
    atoms, divisors = _atoms(a) | _atoms(b), set[int]()
    for atom in atoms:
        if atom.function in (TermKind.QUOTIENT, TermKind.REMAINDER):
            dividend, divisor = atom.operands
            if (block,) in dividend.monomials and 1 < (divisor.value or 0) < 1 << 16:
                divisors.add(divisor.value or 0)
    digits, index, place = list[Atom](), Term({}), 1
    for divisor in sorted(divisors):
        if (radix := lcm(divisor, place) // place) > 1:
            digits.append(model.new_symbol(between(0, radix - 1)))
            index, place = index.plus(digits[-1].term, place), place * radix
    digits.append(model.new_symbol(NATURAL))
    spell = Substitution({block: index.plus(digits[-1].term, place)})
    varying = {x for x in atoms if x.is_symbol and not x.symbols & fixed and x != block}
    other = Substitution({symbol: symbol.copy(2).term for symbol in (*digits, *varying)})
    ours, theirs = a.use.view.map(spell), b.use.view.map(spell)
    shared = (x for x in varying if x.symbols & ours.symbols & theirs.symbols)
    pairs = [(x, x.copy(2)) for x in (*digits[::-1], *sorted(shared, key=lambda x: x.label))]
    bounds = spell(block.term), block.bounds
    constraints = [(spell(term), range) for term, range in (bounds, *_ordered(a.facts))]
    constraints += ((other(spell(term)), range) for term, range in (bounds, *_ordered(b.facts)))
    facts = Constraints().assume_all(constraints)
    if facts is None:
        return True
    return are_always_apart(ours, theirs.map(other), facts, pairs, len(digits))


def _ordered(constraints: frozenset[Constraint]) -> list[Constraint]:
    return sorted(constraints, key=lambda each: (len(each[0].monomials), hash(each[0])))
