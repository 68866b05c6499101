"""Software-pipelined loops, whose stages start and stop in turn.

How many entries are between two cores depends on how far such a loop is from its ends. So states
are kept apart by that, and all else is forgotten, to keep them few.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from math import gcd, inf
from typing import cast

from ptoc.passes.proof.constraints import Constraint, Constraints
from ptoc.passes.proof.lockstep import TalkingLoop
from ptoc.passes.proof.strided_intervals import ANY, StridedInterval, tightened
from ptoc.passes.proof.terms import Atom, Term, TermKind, remainder, symbols_of

_MAX_PHASES = 16

_SETTLING = 2
"""For so many more rounds, the last stage finds its slots as an earlier run left them."""


def between_cuts(known: StridedInterval, cuts: Sequence[int]) -> StridedInterval:
    """The range, widened to the nearest of some ascending numbers that each start an interval."""
    below, above = bisect_right(cuts, known.low), bisect_right(cuts, known.high)
    low = cuts[below - 1] if below else -inf
    return tightened(low, cuts[above] - 1 if above < len(cuts) else inf) or ANY


def _ends(loops: Sequence[TalkingLoop]) -> list[Term]:
    """How far each loop is from its start and from its end."""
    forms = ((_counter(loop), loop.head.trips - _counter(loop)) for loop in loops)
    return [form.normal[0] for pair in forms for form in pair]


def _leads(loops: Sequence[TalkingLoop]) -> list[Term]:
    """How far each loop is ahead of its like on another core."""
    pairs = ((a, b) for a, b in combinations(loops, 2) if a.core != b.core and a.is_like(b))
    return [(_counter(a) - _counter(b)).normal[0] for a, b in pairs]


def _counter(loop: TalkingLoop) -> Term:
    return cast(Atom, loop.head.counter).term


class Phases:
    def __init__(
        self, loops: Sequence[TalkingLoop], guards: Iterable[Term], cuts: Mapping[Term, set[int]]
    ) -> None:
        """Takes the loops that talk to other cores, and the conditions for that. Adds cuts."""
        atoms = (atom for condition in guards for atom in condition.atoms())
        tested = {a.operands[0].normal[0] for a in atoms if a.function is TermKind.IS_NATURAL}
        loops = [loop for loop in loops if loop.head.counter]
        lengths = {
            (each.length, each.head.trips.constant) for each in loops if _counter(each) in tested
        }
        staged = [loop for loop in loops if (loop.length, loop.head.trips.constant) in lengths]
        counters = [*map(_counter, staged)]
        self.counters = symbols_of(counters)
        self.paces = _ends(loops) + _leads(loops) if staged else []
        self._cuts = cuts
        self._parities = [remainder(counter, 2) for counter in counters]
        self._told_apart = dict[Term, list[int]]()
        for counter in counters:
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
