"""Whether two windows of GM are sure to share no byte."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf

from ptoc.passes.analysis.footprints import Patch
from ptoc.passes.proof.constraints import Constraints
from ptoc.passes.proof.places import Axis, SymbolicView
from ptoc.passes.proof.strided_intervals import NATURAL, NEGATIVE, POSITIVE
from ptoc.passes.proof.terms import ZERO, Atom, Substitution, Term, TermKind, constant

_COMPARED_SYMBOLS = 4


def are_apart(a: SymbolicView, b: SymbolicView, facts: Constraints) -> bool:
    """Each is taken to lie within its tensor, as a run would find a `bounds` fault otherwise."""
    if not a.arrays & b.arrays:
        return True
    if a.base is None or b.base is None:
        return False

    def fits(first: Term, size: Term, second: Term) -> bool:
        return facts.range(second - first - size).low >= 0

    a, b = a.map(facts.simplify), b.map(facts.simplify)
    if any(facts.range(size).high <= 0 for _, size, _ in (*a.axes, *b.axes)):
        return True
    if _geometry(a) == _geometry(b) and _is_one_to_one(a, facts):
        for (i, m, _), (j, n, _) in zip(a.axes, b.axes, strict=True):
            if fits(i, m, j) or fits(j, n, i) or _interleave(j - i, m, n, facts):
                return True
    ours, theirs = _length(a, facts), _length(b, facts)
    if ours and theirs and (fits(a.start, ours, b.start) or fits(b.start, theirs, a.start)):
        return True
    first, second, gap = _patch(a, facts), _patch(b, facts), facts.range(b.start - a.start)
    if first is None or second is None:
        return False
    if gap.value is not None:
        return not first.overlaps(second.moved(gap.value))
    return first.end <= gap.residue <= gap.modulus - second.end


def where_not_empty(view: SymbolicView, facts: Constraints) -> list[Constraints]:
    """The cases in which a window has any bytes, split by which way each minimum goes."""
    cases: list[Constraints] = [facts]
    for _, size, _ in view.axes:
        ways = [[(size, POSITIVE)]]
        if size.atom and size.atom.function is TermKind.MINIMUM:
            a, b = size.atom.operands
            ways = [[(a, POSITIVE), (b, POSITIVE), (a - b, sign)] for sign in (NATURAL, NEGATIVE)]
        cases = [*filter(None, (case.assume_all(way) for case in cases for way in ways))]
    return cases


def _interleave(gap: Term, ours: Term, theirs: Term, facts: Constraints) -> bool:
    """Whether two stretches of run-time lengths keep to their own parts of some period."""
    shared = ours.monomials.keys() | theirs.monomials.keys()
    within = Term({each: times for each, times in gap.monomials.items() if each in shared})
    rest = facts.range(gap - within)
    if not (within.monomials and rest.modulus):
        return False
    starts = (within + rest.residue + turn for turn in (0, rest.modulus))
    return any(
        facts.range(start - ours).low >= 0 and facts.range(start + theirs).high <= rest.modulus
        for start in starts
    )


def _geometry(view: SymbolicView) -> tuple[object, ...]:
    return view.base, view.element, view.shape, [stride for *_, stride in view.axes]


def _is_one_to_one(view: SymbolicView, facts: Constraints) -> bool:
    """Whether in some order each axis steps over the whole of the one before."""
    axes = [(n, step) for n, (*_, step) in zip(view.shape, view.axes, strict=True) if n.value != 1]

    def nest(axes: list[tuple[Term, Term]]) -> bool:
        pairs = pairwise([(constant(1), constant(view.element)), *axes])
        return all(facts.range(outer - n * step).low >= 0 for (n, step), (_, outer) in pairs)

    return any(map(nest, (axes[::-1], axes, sorted(axes, key=lambda a: facts.range(a[1])))))


def _spread(view: SymbolicView) -> Iterator[Axis]:
    return (axis for axis in view.axes if axis[1].value != 1)


def _length(view: SymbolicView, facts: Constraints) -> Term | None:
    """From its first byte to the end of its last, if none lies before the first."""
    if any(facts.range(stride).low < 0 for *_, stride in _spread(view)):
        return None
    return sum(((size - 1) * stride for _, size, stride in _spread(view)), ZERO) + view.element


def _patch(view: SymbolicView, facts: Constraints) -> Patch | None:
    """Bytes from its first that cover it, if its strides are constants."""
    axes = [(stride.value or 0, facts.range(size).high) for _, size, stride in _spread(view)]
    if any(stride <= 0 or size == inf for stride, size in axes):
        return None
    *inner, (pitch, lines) = sorted(axes) or [(0, 1)]
    width = view.element + sum(int(size - 1) * stride for stride, size in inner)
    patch = Patch(0, width, int(lines), pitch)
    return patch if width < pitch else patch.hull


def are_always_apart(
    a: SymbolicView,
    b: SymbolicView,
    facts: Constraints,
    pairs: Sequence[tuple[Atom, Atom]],
    differing: int = 0,
) -> bool:
    """Tries each way in which pairs of symbols can compare: `a` has the first of each.

    Of the first `differing` pairs, one at least is taken to be unequal.
    """
    if are_apart(a, b, facts):
        return True
    if not 0 < len(pairs) <= _COMPARED_SYMBOLS:
        return False
    (ours, theirs), *rest = pairs
    gap = ours.copy(3, NATURAL).term + 1
    cases = [(theirs, ours.term + gap, 0), (ours, theirs.term + gap, 0)]
    cases += [(theirs, ours.term, max(differing - 1, 0))] * (differing != 1)
    for replaced, value, differ in cases:
        replace = Substitution({replaced: value})
        constraints = [(replace(term), range) for term, range in facts.constraints()]
        known = Constraints().assume_all([(value, replaced.bounds), *constraints])
        if known and not are_always_apart(a.map(replace), b.map(replace), known, rest, differ):
            return False
    return True


def are_apart_as_twins(a: SymbolicView, b: SymbolicView, facts: Constraints) -> bool:
    """For windows that follow alike from counters of their own, whatever `b`'s may have held.

    Tries each way in which some part of the one's corner can compare with that of the other.
    """
    symbols = [{atom for atom in view.atoms() if atom.is_symbol} for view in (a, b)]
    ours, theirs = (sorted(x - y, key=lambda s: s.label) for x, y in (symbols, symbols[::-1]))
    if not ours or len(ours) != len(theirs):
        return False
    b = b.map(Substitution({symbol: symbol.copy(2).term for symbol in theirs}))
    twin_of = Substitution({x: y.copy(2).term for x, y in zip(ours, theirs, strict=True)})
    gap = ours[0].copy(3, NATURAL).term + 1
    corner = a.base or ZERO, *(index for index, _, _ in a.axes)
    for own in dict.fromkeys(atom for index in corner for atom in index.outer_atoms()):
        if (twin := twin_of(own.term).atom) and twin != own:
            cases = {twin: own.term}, {twin: own.term + gap}, {own: twin.term + gap}
            if all(are_apart(a.map(case), b.map(case), facts) for case in map(Substitution, cases)):
                return True
    return False
