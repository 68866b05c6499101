"""Follows every path of a model's cores at once, until no new state can be reached.

The cores only ever wait for counts, so one interleaving of them speaks for all. States that have
the same flags up are merged once there are too many at one place.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import Any

from xdsl.ir import Operation

from ptoc.passes.proof.abstraction import (
    Abstraction,
    Precision,
    deciders,
    live_symbols,
    merge_points,
    rings_of_pops,
    stepped_symbols,
)
from ptoc.passes.proof.constraints import Constraints
from ptoc.passes.proof.in_flight import InFlight, Rules
from ptoc.passes.proof.lockstep import Checkpoint, checkpoints, hindmost, next_to_pass
from ptoc.passes.proof.model import (
    Assign,
    Assume,
    AwaitRoom,
    ExpectLowered,
    FlushStep,
    Jump,
    Load,
    LoopHead,
    Model,
    Obstacle,
    Prime,
    Step,
    Synchronise,
    Touch,
    ViewUse,
    unmatched,
)
from ptoc.passes.proof.strided_intervals import NATURAL, NEGATIVE, StridedInterval, exactly
from ptoc.passes.proof.terms import Atom, Substitution, Term, constant, symbols_of

_MAX_CASES = 32
_SEARCH_WIDTH = 24
_PLAIN_DEPTH = 4
_ID_RANGES = NEGATIVE, StridedInterval(_MAX_CASES), StridedInterval(0, _MAX_CASES - 1)

# A step is about the time of one instruction.
_STEPS_PER_MERGE = 4
_STEPS_PER_COMPARISON = 12

_STAGED_ALLOWANCE = 2
"""A software-pipelined loop has many states, though they share their facts and are quick."""


class OutOfSteps(Exception):
    pass


@dataclass(eq=False, slots=True)
class State:
    positions: list[int]
    running: int | None
    """A core. None if each is blocked, at a checkpoint or at its end."""
    counts: tuple[int, ...]
    """The values of `Model.exact`."""
    facts: Constraints
    pending: InFlight
    loaded: Load | None = None
    """One that has run since the last merge, and whose element has not been written since."""
    is_queued: bool = False

    def given(self, facts: Constraints) -> State:
        positions, pending = self.positions.copy(), self.pending.copy()
        return State(positions, self.running, self.counts, facts, pending, self.loaded)


class FixedPoint:
    def __init__(self, model: Model, precision: Precision, steps: int) -> None:
        self._model = model
        self._is_fine = Precision.FINE in precision
        self._seeks_inputs = seeks_inputs = Precision.SEARCH in precision
        self._width = _SEARCH_WIDTH if seeks_inputs else 1 + self._is_fine
        """How many states are kept apart though nothing in `precision` tells them apart."""
        self._rings = rings_of_pops(model) if Precision.ORDER in precision else {}
        self._allowance = steps
        self._steps = 0
        self._rules = Rules(model)
        self._cores = range(len(model.cores))
        self._checkpoints = checkpoints(model)
        self._abstraction = Abstraction(model, self._checkpoints, precision)
        self._allowance *= _STAGED_ALLOWANCE if self._abstraction.phases.counters else 1
        self._live = [live_symbols(code) for code in model.code]
        self._remembered = model.fixed | symbols_of(model.inputs) if seeks_inputs else 0
        self._exact = {symbol: position for position, symbol in enumerate(model.exact)}
        self._stops = [
            merge_points(code, symbols_of(model.exact)) - own.keys()
            for code, own in zip(model.code, self._checkpoints, strict=True)
        ]
        self._stepped = stepped_symbols(model)
        self._states = dict[Hashable, list[State]]()
        self._queue = list[tuple[int, int, Hashable, State]]()
        self._serial = count()
        self._counted = dict[Step, list[Atom]]()
        self._specialised = dict[Hashable, Step]()
        self._interned = dict[Hashable, Constraints]()
        self._deduced = dict[Hashable, Any]()
        self.windows = defaultdict[tuple[Touch, ViewUse], dict[Constraints, None]](dict)
        """For each access to GM, the facts that it ran under."""
        self.reached = dict[Operation, Constraints]()
        """The first facts under which each op touched memory or synchronised."""
        self.sides = dict[tuple[Step, bool], Constraints]()
        """The first facts under which each jump went each way."""
        self.branches = 0
        """The symbols that have decided a path or a place."""

    @property
    def spent(self) -> int:
        return self._steps + self._rules.accesses.comparisons * _STEPS_PER_COMPARISON

    def obstacles(self) -> Iterator[tuple[Obstacle, Constraints]]:
        """Each ends the paths that meet it. Raises OutOfSteps."""
        positions, counts = [0] * len(self._cores), (0,) * len(self._exact)
        self._offer(State(positions, 0, counts, Constraints(), self._rules.start()))
        while self._queue:
            *_, key, stored = heappop(self._queue)
            stored.is_queued = False
            if not self._heads(stored):
                self._states.pop(key, None)
            forks = [stored.given(stored.facts)]
            while forks:
                state = forks.pop()
                try:
                    forks += self._run(state)
                except Obstacle as obstacle:
                    yield obstacle, state.facts

    def _deduce(self, function: Callable[..., Any], *arguments: Hashable) -> Any:
        """Equal facts are one object, so what follows from them is worked out once."""
        key = function, *arguments
        if key not in self._deduced:
            self._steps += sum(each.weight for each in arguments if isinstance(each, Constraints))
            found = function(*arguments)
            self._deduced[key] = self._intern(found) if isinstance(found, Constraints) else found
        return self._deduced[key]

    def _spend(self, steps: int) -> None:
        self._steps += steps

    def _intern(self, facts: Constraints) -> Constraints:
        return self._interned.setdefault(facts.key, facts)

    def _next(self, state: State, core: int) -> Step | None:
        """With the values of the exact variables put in."""
        code, position = self._model.code[core], state.positions[core]
        if position == len(code) or not self._exact:
            return code[position] if position < len(code) else None
        if (counted := self._counted.get(instruction := code[position])) is None:
            symbols = symbols_of(instruction.terms())
            counted = self._counted[instruction] = [s for s in self._exact if s.symbols & symbols]
        if not counted:
            return instruction
        values = [state.counts[self._exact[symbol]] for symbol in counted]
        if (key := (instruction, *values)) not in self._specialised:
            replace = Substitution(dict(zip(counted, map(constant, values), strict=True)))
            self._specialised[key] = instruction.map(replace)
        return self._specialised[key]

    def _heads(self, state: State) -> tuple[LoopHead, ...]:
        """Of the loops that are about to start a round."""
        running = state.running
        cores = hindmost(self._at_checkpoints(state)) if running is None else (running,)
        steps = (self._next(state, core) for core in cores)
        return tuple(step for step in steps if isinstance(step, LoopHead))

    def _offer(self, state: State) -> None:
        """Queues a state, unless one that has been seen covers it."""
        live, state.loaded = self._remembered, None
        for each, position in zip(self._live, state.positions, strict=True):
            live |= each[position]
        if self._exact:
            counts = zip(self._exact, state.counts, strict=True)
            state.counts = tuple(n if symbol.symbols & live else 0 for symbol, n in counts)
        if heads := self._heads(state):
            state.facts = self._deduce(self._abstraction.at_heads, heads, state.facts, live)
        elif unread := state.facts.symbols & ~live:
            state.facts = self._deduce(Constraints.only, state.facts, ~unread)
        part = self._deduce(self._abstraction.partition, state.facts)
        key = *state.positions, state.running, state.counts, frozenset(state.pending.tokens), part
        key += (state.pending.last_raised(self._rings),) if self._rings else ()
        state.pending.sharpen()
        others = self._states.setdefault(key, [])
        self._steps += len(others) + _STEPS_PER_MERGE
        for other in others:
            if other.pending.covers(state.pending) and state.facts.implies(other.facts):
                return
        twins = [other for other in others if other.facts is state.facts]
        if not twins and len(others) < self._width:
            others.append(stored := state)
        elif not twins and self._seeks_inputs:
            return
        else:
            stored = (twins or others)[-1]
            join = self._abstraction.join
            facts = stored.facts if twins else self._deduce(join, stored.facts, state.facts, part)
            if facts is stored.facts and stored.pending.covers(state.pending):
                return
            stored.facts, stored.pending = facts, stored.pending.join(state.pending)
            if heads and not self._is_fine:
                self._rules.widen(stored.pending)
        if not stored.is_queued:
            stored.is_queued = True
            heappush(self._queue, (sum(stored.positions), next(self._serial), key, stored))

    def _run(self, state: State) -> list[State]:
        """As far as the next place where paths merge. Returns the parts, if it has to split."""
        if state.running is None and (parts := self._pass_checkpoints(state)) is not None:
            return parts
        while (core := state.running) is not None:
            self._steps += 1
            if self.spent > self._allowance:
                raise OutOfSteps
            if (instruction := self._ready(state, core)) is None:
                state.running = next((c for c in self._cores if self._ready(state, c)), None)
            elif (parts := self._split(state, instruction)) is not None:
                return parts
            elif not self._execute(state, core, instruction):
                return []
            elif state.positions[core] in self._stops[core]:
                break
        if state.running is not None or self._at_checkpoints(state):
            self._offer(state)
        elif waits := [wait for core in self._cores if (wait := self._next(state, core))]:
            raise unmatched("may wait for ever for another core", *waits)
        else:
            self._rules.finish(state.pending)
        return []

    def _ready(self, state: State, core: int) -> Step | None:
        """The core's next instruction, if it may run now."""
        if state.positions[core] in self._checkpoints[core]:
            return None
        step = self._next(state, core)
        if isinstance(step, Synchronise) and step.waits_for_core:
            id = state.facts.range(step.id).value
            if id is not None and self._rules.is_blocked(state.pending, core, step, id):
                return None
        elif isinstance(step, AwaitRoom) and self._rules.is_full(state.pending, core, step):
            return None
        return step

    def _at_checkpoints(self, state: State) -> dict[int, Checkpoint]:
        points = (own.get(at) for own, at in zip(self._checkpoints, state.positions, strict=True))
        return {core: point for core, point in enumerate(points) if point}

    def _pass_checkpoints(self, state: State) -> list[State] | None:
        """Lets some cores go on. Returns the parts, if the state has to split first."""
        receivers = self._rules.receivers(state.pending)
        cores = next_to_pass(self._at_checkpoints(state), receivers, state.facts)
        steps = {core: step for core in cores if (step := self._next(state, core))}
        for step in steps.values():
            if (parts := self._split(state, step)) is not None:
                return parts
        state.running = cores[0]
        for core, step in steps.items():
            self._execute(state, core, step)
        return None

    def _split(self, state: State, instruction: Step) -> list[State] | None:
        """States that each settle something more of the instruction. None if there is no need."""
        facts = state.facts
        for position, term in enumerate(deciders(instruction)):
            if term.value is not None or facts.range(term).value is not None:
                continue
            # At first a part of a tile that moves stands for the whole, as does an intricate slot.
            is_rough = position % 2 or facts.simplify(term).depth > _PLAIN_DEPTH
            if isinstance(instruction, Touch) and is_rough and not self._is_fine:
                continue
            self.branches |= term.symbols
            if (parts := self._deduce(self._cases, facts, term)) is not None:
                return [*map(state.given, reversed(parts))]
            if isinstance(instruction, Synchronise):
                parts = [part for ids in _ID_RANGES if (part := facts.assume(term, ids))]
                if len(parts) > 1 and all(part.range(term) != facts.range(term) for part in parts):
                    return [state.given(self._intern(part)) for part in parts]
                raise unmatched("has an id that may be out of range", instruction)
        return None

    def _cases(self, facts: Constraints, term: Term) -> list[Constraints] | None:
        if term.atom and (values := self._abstraction.possible.get(term.atom)):
            parts = (facts.assume(term, exactly(value)) for value in sorted(values))
            cases = [part for part in parts if part]
            if all(part.range(term).value is not None for part in cases):
                return [*map(self._intern, cases)]
        cases = facts.cases(term, _MAX_CASES, self._spend)
        return None if cases is None else [*map(self._intern, cases)]

    def _execute(self, state: State, core: int, instruction: Step) -> bool:
        """Whether the path goes on."""
        rules, pending, facts = self._rules, state.pending, state.facts
        state.positions[core] += 1
        match instruction:
            case Touch():
                self.reached.setdefault(instruction.op, facts)
                views = [self._resolved(use, facts) for use in instruction.views]
                for use in views:
                    self.windows[instruction, use][facts] = None
                    state.loaded = None if use.writes else state.loaded
                rules.touch(pending, instruction, views, facts)
            case Synchronise():
                self.reached.setdefault(instruction.op, facts)
                id = facts.range(instruction.id).residue
                rules.synchronise(pending, core, instruction, id)
            case Jump(unless=condition, target=target):
                if (holds := facts.range(condition).value) is None:
                    self._offer(state.given(facts))
                if condition.value is None:
                    self.sides.setdefault((instruction, bool(holds)), facts)
                if not holds and target:
                    state.positions[core] = target.position
                return bool(holds or target)
            case Load():
                self._load(state, core, instruction)
            case Assign():
                self._assign(state, core, instruction)
            case Assume(term=term) if self._is_fine:
                if (narrowed := self._deduce(Constraints.assume, facts, term, NATURAL)) is None:
                    return False
                state.facts = narrowed
            case Prime():
                rules.prime(pending, core, instruction)
            case FlushStep():
                rules.flush(pending, core, instruction, facts)
            case ExpectLowered():
                rules.expect_lowered(pending, core, instruction)
            case _:
                pass
        return True

    def _load(self, state: State, core: int, load: Load) -> None:
        """Cores that read one element in turn agree on it, or else there is a race to be found."""
        if (last := state.loaded) and self._reads_alike(last, load, state.facts):
            self._assign(state, core, Assign(load.op, [(load.result, last.result.term)]))
        else:
            self._assign(state, core, load)
            state.loaded = load

    def _reads_alike(self, first: Load, second: Load, facts: Constraints) -> bool:
        a, b = first.element, second.element
        return (
            not self._model.joins_blocks  # Another block may have written it in between.
            and first.type == second.type
            and len(a.arrays | b.arrays) == 1
            and None not in (a.base, b.base)
            and facts.range(a.start - b.start).value == 0
        )

    def _assign(self, state: State, core: int, assign: Assign) -> None:
        live = self._live[core][state.positions[core]] | self._remembered
        pairs = list[tuple[Atom, Term | None]]()
        for target, value in assign.pairs:
            if (last := state.loaded) and target.symbols & (
                last.element.symbols | last.result.symbols
            ):
                state.loaded = None
            if (at := self._exact.get(target)) is not None:
                assert value is not None and value.value is not None
                state.counts = *state.counts[:at], value.value, *state.counts[at + 1 :]
                continue
            if self._rules.accesses.mentioning(target):
                step = (value and (value - target.term).value) or 0
                self._rules.change(state.pending, target, step)
            if value and target.symbols & live:
                pairs.append((target, value))
            elif target.symbols & state.facts.symbols:
                pairs.append((target, None))
        if pairs:
            state.facts = self._deduce(Constraints.assign, state.facts, tuple(pairs))

    def _resolved(self, use: ViewUse, facts: Constraints) -> ViewUse:
        """With the values of the variables that have one, as they will not keep it."""
        fixed = self._model.fixed
        if not (variables := use.view.symbols & facts.symbols & ~(fixed | self._stepped)):
            return use
        symbols = (atom for atom in use.view.atoms() if atom.is_symbol and atom.symbols & variables)
        values = {symbol: facts.simplify(symbol.term) for symbol in symbols}
        lasting = {symbol: value for symbol, value in values.items() if not value.symbols & ~fixed}
        return use._replace(view=use.view.map(Substitution(lasting)))
