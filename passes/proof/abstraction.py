"""What is worth knowing at each point of a model, and what must be let go for loops to converge."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, permutations
from math import gcd, inf, lcm

from xdsl.ir import Operation

from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp, PipeVerb
from ptoc.dialects.pto.synchronisation import Flag, SyncKind
from ptoc.passes.proof.accesses import thread_of
from ptoc.passes.proof.constraints import MAX_MODULUS, Constraint, Constraints
from ptoc.passes.proof.in_flight import RaisedFlag
from ptoc.passes.proof.lockstep import Checkpoint, CheckpointKind, TalkingLoop, outline
from ptoc.passes.proof.model import Assign, Assume, Jump, LoopHead, Model, Step, Synchronise, Touch
from ptoc.passes.proof.phases import Phases, between_cuts
from ptoc.passes.proof.strided_intervals import ANY, StridedInterval, exactly, tightened
from ptoc.passes.proof.terms import Atom, Term, TermKind, at_least, bits_of, remainder, symbols_of
from ptoc.target import EVENT_IDS

_KEPT_VALUES = 8
"""A carried value is kept exactly until it has been this many things."""

_MAX_LEAD = 4
"""The most iterations by which one core's loop is known to lead another's."""

_UNROLLED_TRIPS = 16
_MAX_SWITCHES = 4
_MAX_POSSIBLE = 32


class Precision(enum.Flag):
    """Which states with the same flags up are kept apart."""

    COARSE = 0
    ORDER = enum.auto()
    """Those whose pops have flags that were raised in another order."""
    COUNTERS = enum.auto()
    """Those whose counters choose other slots."""
    FINE = enum.auto()
    """Those whose carried values do. All that can be assumed is."""
    SEARCH = enum.auto()
    """Many more, and the rest are dropped. It remembers the inputs, and proves nothing."""


def live_symbols(code: Sequence[Step]) -> list[int]:
    """Before each instruction, and at the end: those that a later one may read."""
    reads = [0 if isinstance(i, Assign | Assume) else symbols_of(i.terms()) for i in code]
    live, is_settled = [0] * (len(code) + 1), False
    while not is_settled:
        is_settled = True
        for position in reversed(range(len(code))):
            instruction, after = code[position], live[position + 1]
            if isinstance(instruction, Jump):
                after *= instruction.unless.value != 0
                after |= live[instruction.target.position] if instruction.target else 0
            elif isinstance(instruction, Assign):
                needed = (v for target, v in instruction.pairs if v and target.symbols & after)
                after = symbols_of(needed) | after & ~symbols_of(t for t, _ in instruction.pairs)
            if (after := after | reads[position]) != live[position]:
                live[position] = after
                is_settled &= not isinstance(instruction, LoopHead)
    return live


def deciders(instruction: Step) -> list[Term]:
    """The terms whose exact values decide what it does."""
    match instruction:
        case Touch():
            return [term for use in instruction.tiles for term in (use.tile.base, use.tile.offset)]
        case Jump() | Synchronise():
            return [*instruction.terms()]
        case _:
            return []


def merge_points(code: Sequence[Step], exact: int) -> set[int]:
    """Where paths meet, and where the cases that one op needed may have ceased to matter."""
    points, last = set[int](), 0
    for position, instruction in enumerate(code):
        symbols = symbols_of(deciders(instruction)) & ~exact
        if isinstance(instruction, LoopHead):
            points.add(position)
        elif isinstance(instruction, Jump):
            if instruction.target and (symbols or instruction.unless.value == 0):
                points.add(instruction.target.position)
        elif symbols:
            points |= {position} if last & ~symbols else set()
            last = symbols
    return points


def stepped_symbols(model: Model) -> int:
    """The variables that some instruction adds a constant to, as it does to a counter."""
    assignments = (i for code in model.code for i in code if isinstance(i, Assign))
    pairs = (pair for assign in assignments for pair in assign.pairs)
    return symbols_of(target for target, value in pairs if value and (value - target.term).value)


def rings_of_pops(model: Model) -> dict[Hashable, Hashable]:
    """For each flag that a popping pipe chooses at run time, those that it is chosen among.

    A pop's slot follows its pipe's count, and its flag the loop's, which may start afresh. So which
    flag guards a slot depends on the order in which they were raised.
    """
    rings = dict[Hashable, Hashable]()
    for core, code in enumerate(model.code):
        pipes = {step.pipe for step in code if isinstance(step, Touch) and is_pop(step.op)}
        for sync in (step for step in code if isinstance(step, Synchronise) and step.pipe in pipes):
            if isinstance(flag := sync.resource, Flag) and 1 < sync.id.bounds.size <= EVENT_IDS:
                taker = thread_of(core, flag.destination)
                ring = tuple(RaisedFlag(flag.source, taker, id) for id in sync.id.bounds.members())
                rings |= dict.fromkeys(ring if sync.kind is SyncKind.WAIT else (), ring)
    return rings


def is_pop(op: Operation) -> bool:
    return isinstance(op, PipeTrafficOp) and op.VERB is PipeVerb.POP


def _possible_values(model: Model) -> dict[Atom, set[int]]:
    """For each variable that holds one of a few numbers, as a carried tile's address does."""
    assignments = (i for code in model.code for i in code if isinstance(i, Assign))
    own, copies = defaultdict[Atom, set[int]](set), defaultdict[Atom, list[Atom]](list)
    unlimited = list[Atom]()
    pairs = [pair for assign in assignments for pair in assign.pairs]
    for target, value in pairs:
        if value and value.bounds.size <= _MAX_POSSIBLE:
            own[target].update(value.bounds.members())
        elif value and value.atom and value.atom.function is TermKind.SELECT:
            pairs += ((target, arm) for arm in value.atom.operands[1:])
        elif value and value.atom and value.atom.is_symbol and not value.symbols & model.fixed:
            copies[value.atom].append(target)
        else:
            unlimited.append(target)
    pending = [*own]
    for source in pending:
        for target in copies[source]:
            if not own[target] >= own[source] and len(own[target]) <= _MAX_POSSIBLE:
                own[target] |= own[source]
                pending.append(target)
    unlimited += (symbol for symbol, values in own.items() if len(values) > _MAX_POSSIBLE)
    for source in unlimited:
        own.pop(source, None)
        unlimited += copies.pop(source, ())
    return own


def _switches(model: Model) -> list[Term]:
    """Some conditions that never change and decide on signals or a barrier, and so must agree."""
    found = dict[Term, None]()
    for code in model.code:
        raised = list(accumulate(map(_raises, code), initial=0))
        for at, jump in enumerate(code):
            if isinstance(jump, Jump) and jump.target and model.is_given(jump.unless):
                end = jump.target.position
                if raised[end] != raised[at] or _only_bars(code, at + 1, end):
                    found[jump.unless] = None
    return [*found][:_MAX_SWITCHES]


def _raises(instruction: Step) -> int:
    """What it adds to the number of flags that are up."""
    if not (isinstance(instruction, Synchronise) and isinstance(instruction.resource, Flag)):
        return 0
    return 1 if instruction.kind is SyncKind.SIGNAL else -1


def _only_bars(code: Sequence[Step], start: int, end: int) -> bool:
    """A branch's arm ends with a jump past the other."""
    steps = (code[at] for at in range(start, end - 1))
    barriers = (isinstance(step, Synchronise) and step.kind is SyncKind.BARRIER for step in steps)
    return start < end - 1 and all(barriers)


class Abstraction:
    """At a loop's head, keeps of its variables only what the kernel's own tests could tell."""

    def __init__(
        self, model: Model, checkpoints: Sequence[Mapping[int, Checkpoint]], precision: Precision
    ) -> None:
        is_fine = Precision.FINE in precision
        points = [(core, point) for core, own in enumerate(checkpoints) for point in own.values()]
        talking = [
            TalkingLoop(core, step, outline(step.trips - step.trips.constant, model), depth)
            for core, (step, _, depth) in points
            if isinstance(step, LoopHead)
        ]
        guards = [point.subject for _, point in points if point.kind < CheckpointKind.HEAD]
        self._kept_values = _KEPT_VALUES * (3 if is_fine else 1)
        self.possible = _possible_values(model)
        self._switches = _switches(model)
        self._cuts = defaultdict[Term, set[int]](set)
        """For a form, the numbers c for which it matters whether it is at least c."""
        self._moduli = dict[Atom, int]()
        self._sources = defaultdict[Atom, list[Term]](list)
        self._noted = set[tuple[Term, int]]()
        self._seen = defaultdict[tuple[LoopHead, Atom], set[StridedInterval]](set)
        self._variables = dict[LoopHead, list[Atom]]()
        self._forms = dict[tuple[LoopHead, ...], list[tuple[Term, list[int]]]]()
        self._counters = set[Atom]()
        for code in model.code:
            self._scan(code, set(model.exact))
        for instruction in (instruction for code in model.code for instruction in code):
            for term in deciders(instruction):
                self._note(term, 1)
        self._relate(talking, is_fine)
        self._paced = (
            0 if is_fine else symbols_of(t.head.counter for t in talking if t.head.counter)
        )
        self._counting = symbols_of(self._counters) | (0 if is_fine else stepped_symbols(model))
        # What is assumed of a loop's first round says the most about the inputs.
        assumed = symbols_of(i.term for code in model.code for i in code if isinstance(i, Assume))
        peeled = [counter for counter in self._counters if is_fine and counter.symbols & assumed]
        for counter in peeled:
            self._cut(counter.term, (1,))
        self.phases = Phases(talking, guards, self._cuts)
        self._fixed = model.fixed
        self._by_symbol = defaultdict[Atom, list[Term]](list)
        for form in self._cuts:
            for atom in form.atoms():
                self._by_symbol[atom].append(form)
        self._distinguished = defaultdict[int, list[Term]](list)
        """By a symbol's label, what states must agree on to merge, such as its residue."""
        for symbol, modulus in self._moduli.items() if Precision.COUNTERS in precision else ():
            if not (is_fine or symbol in self._counters):
                continue
            if symbol in self.possible:
                self._distinguished[symbol.label].append(symbol.term)
            elif modulus > 1 and not symbol.symbols & model.fixed:
                self._distinguished[symbol.label].append(remainder(symbol.term, modulus))
        for counter in peeled:
            self._distinguished[counter.label].append(at_least(counter.term, 1))

    def partition(self, facts: Constraints) -> tuple[Constraint, ...]:
        """States are merged only if this is the same for them."""
        terms = (t for label in bits_of(facts.symbols) for t in self._distinguished.get(label, ()))
        ranges = ((term, facts.range(term)) for term in (*self._switches, *terms))
        settled = ((term, range) for term, range in ranges if range.value is not None)
        return *settled, *self.phases.of(facts)

    def join(self, a: Constraints, b: Constraints, part: tuple[Constraint, ...]) -> Constraints:
        """Within a partition. The hull alone would forget that a number is not some other."""
        hull = a.join(b, self.phases.paces)
        return hull.assume_all(part) or hull

    def _scan(self, code: Sequence[Step], exact: set[Atom]) -> None:
        """Finds each loop's variables."""
        around = list[LoopHead]()
        for position, instruction in enumerate(code):
            while around and around[-1].end.position <= position:
                around.pop()
            if isinstance(instruction, LoopHead):
                # The blocks of a region end together, and any may follow any other.
                is_sibling = bool(around) and around[-1].end is instruction.end
                self._variables[instruction] = self._variables[around.pop()] if is_sibling else []
                around.append(instruction)
                if instruction.counter:
                    self._counters.add(instruction.counter)
                    self._cut(instruction.trips - instruction.counter.term, (1,))
            elif isinstance(instruction, Assign):
                for target, value in instruction.pairs:
                    self._sources[target] += [value] if value and value.symbols else []
                    for head in around if target not in exact else ():
                        self._variables[head].append(target)

    def _note(self, term: Term, modulus: int) -> None:
        """The term's value matters, as does its residue by the modulus."""
        pending = [(term, modulus)]
        for term, modulus in pending:
            if not term.symbols or (term, modulus) in self._noted or modulus > MAX_MODULUS:
                continue
            self._noted.add((term, modulus))
            for atom in term.outer_atoms():
                a, b, *_ = *atom.operands, term, term
                if atom.is_symbol:
                    if (finer := lcm(self._moduli.get(atom, 1), modulus)) <= MAX_MODULUS:
                        self._moduli[atom] = finer
                    pending += ((source, modulus) for source in self._sources[atom])
                elif atom.function is TermKind.REMAINDER and b.value and b.value <= MAX_MODULUS:
                    pending.append((a, max(b.value, 1)))
                elif atom.function is TermKind.QUOTIENT and b.value and modulus > 1:
                    pending.append((a, modulus * max(b.value, 1)))
                elif atom.function in (TermKind.IS_NATURAL, TermKind.IS_ZERO):
                    self._cut(a, (0, 1) if atom.function is TermKind.IS_ZERO else (0,))
                    pending.append((a, 1))
                else:
                    pending += ((operand, modulus) for operand in atom.operands)
                    if atom.function is TermKind.MINIMUM:
                        self._cut(a - b, (0,))

    def _cut(self, term: Term, cuts: Iterable[int]) -> None:
        if term.monomials:
            form, scale = term.normal
            for gap in (cut - term.constant for cut in cuts):
                self._cuts[form].add(-(-gap // scale) if scale > 0 else gap // scale + 1)

    def _relate(self, talking: Sequence[TalkingLoop], is_fine: bool) -> None:
        """Loops of different cores keep pace with one another. At first only like ones may."""
        for _, head, _, _ in talking:
            if head.counter:
                is_short = head.trips.value is not None and head.trips.value <= _UNROLLED_TRIPS
                self._cut(head.counter.term, range((head.trips.value or 0) if is_short else 2))
                self._cut(head.trips - head.counter.term, range(1, 3))
        for ours, theirs in permutations(talking, 2):
            if ours.core != theirs.core and (other := theirs.head.counter):
                self._variables[ours.head].append(other)
                if ours.head.counter and (is_fine or ours.is_like(theirs)):
                    self._cut(ours.head.counter.term - other.term, range(-_MAX_LEAD, _MAX_LEAD + 2))

    def at_heads(self, heads: tuple[LoopHead, ...], facts: Constraints, live: int) -> Constraints:
        """One of finitely many sets of facts, which these imply."""
        own = {symbol: head for head in heads for symbol in self._variables[head]}
        if heads not in self._forms:
            forms = {form: None for symbol in own for form in self._by_symbol[symbol]}
            self._forms[heads] = [(form, sorted(self._cuts[form])) for form in forms]
        variables = [symbol for symbol in own if symbol.symbols & live]
        kept, firsts = list[tuple[Term, StridedInterval]](), dict[Term, Atom]()
        for symbol in variables:
            # Each core has its own copy of what its loop carries.
            first = firsts.setdefault(facts.simplify(symbol.term), symbol)
            if own[first] is not own[symbol] and self._counters.isdisjoint((first, symbol)):
                kept.append((symbol.term - first.term, exactly(0)))
            known, seen = facts.range(symbol.term), self._seen[own[symbol], symbol]
            is_finite = symbol in self.possible and symbol.label in self._distinguished
            has_room = not symbol.symbols & self._counting and len(seen) < self._kept_values
            if is_finite or has_room or known in seen:
                seen.add(known)
            else:
                modulus = gcd(known.modulus, self._moduli.get(symbol, 1))
                highest = 0 if symbol.symbols & self._paced else _KEPT_VALUES
                low = min(known.low, highest) if known.low >= 0 else -inf
                known = tightened(low, inf, modulus, known.residue) or ANY
            kept.append((symbol.term, known))
        for form, cuts in self._forms[heads]:
            if not form.symbols & ~live:
                kept.append((form, between_cuts(facts.range(form), cuts)))
        outer = facts.only(live & ~symbols_of(variables))
        facts = outer.assume_all(kept) or outer
        if not any(h.counter and h.counter.symbols & self.phases.counters for h in heads):
            return facts
        kept = [(switch, facts.range(switch)) for switch in self._switches]
        kept += self.phases.coarsely(facts, live | self._fixed, self._moduli)
        return facts.only(~(self._fixed | symbols_of(self._counters))).assume_all(kept) or facts
