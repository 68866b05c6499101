"""Software-pipelined loops, whose stages start and stop in turn.

How many entries are between two cores depends on how far such a loop is from its ends. So states
are kept apart by that, and all else is forgotten, to keep them few.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import gcd, inf

from ptoc.passes.proof.constraints import Constraint, Constraints
from ptoc.passes.proof.strided_intervals import ANY, StridedInterval, tightened
from ptoc.passes.proof.terms import Atom, Term, TermKind, remainder, symbols_of

_MAX_PHASES = 16

_SETTLING = 2
"""For so many more rounds, the last stage finds its slots as an earlier run left them."""

CountedLoop = tuple[Term, Term]
"""A counter, and the number of trips."""


def between_cuts(known: StridedInterval, cuts: Sequence[int]) -> StridedInterval:
    """The range, widened to the nearest of some ascending numbers that each start an interval."""
    below, above = bisect_right(cuts, known.low), bisect_right(cuts, known.high)
    low = cuts[below - 1] if below else -inf
    return tightened(low, cuts[above] - 1 if above < len(cuts) else inf) or ANY


def _ends(loops: Sequence[CountedLoop]) -> list[Term]:
    """How far each loop is from its start and from its end."""
    return [form.normal[0] for counter, trips in loops for form in (counter, trips - counter)]


def _leads(loops: Sequence[CountedLoop]) -> list[Term]:
    """How far each loop is ahead of its like on another core."""
    pairs = combinations(loops, 2)
    return [(ours - theirs).normal[0] for (ours, n), (theirs, m) in pairs if n == m]


class Phases:
    def __init__(
        self, loops: Sequence[CountedLoop], guards: Iterable[Term], cuts: Mapping[Term, set[int]]
    ) -> None:
        """Takes the loops that talk to other cores, and the conditions for that. Adds cuts."""
        atoms = (atom for condition in guards for atom in condition.atoms())
        tested = {a.operands[0].normal[0] for a in atoms if a.function is TermKind.IS_NATURAL}
        lengths = {trips for counter, trips in loops if counter in tested}
        staged = [(counter, trips) for counter, trips in loops if trips in lengths]
        self.counters = symbols_of(counter for counter, _ in staged)
        self.paces = _ends(loops) + _leads(loops) if staged else []
        self._cuts = cuts
        self._parities = [remainder(counter, 2) for counter, _ in staged]
        self._told_apart = dict[Term, list[int]]()
        for counter, _ in staged:
            cuts[counter].add(max(cuts[counter]) + _SETTLING)
        for form in _ends(staged) + _leads(staged):
            if cuts[form] and len(span := range(min(cuts[form]), max(cuts[form]))) <= _MAX_PHASES:
                cuts[form].update(span)
                self._told_apart[form] = sorted(cuts[form])

    def of(self, facts: Constraints) -> Iterator[Constraint]:
        for parity in self._parities:
            yield parity, facts.range(parity)
        for form, cuts in self._told_apart.items():
            yield form, between_cuts(facts.range(form), cuts)

    def coarsely(
        self, facts: Constraints, live: int, moduli: Mapping[Atom, int]
    ) -> Iterator[Constraint]:
        """All that need be known of the counters at the head of such a loop."""
        lost = symbols_of(form for form in self.paces if form.symbols & ~live)
        for form in (form for form in self.paces if not form.symbols & ~live):
            # An outer loop's count matters only until every core has started on its own.
            is_free = form.atom and not form.symbols & (self.counters | lost)
            known = facts.range(form)
            low, high, *_ = between_cuts(known, [0] if is_free else sorted(self._cuts[form]))
            modulus = gcd(known.modulus, moduli.get(form.atom, 1) if form.atom else 1)
            yield form, tightened(low, high, modulus, known.residue) or ANY
