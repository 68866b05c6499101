"""Inputs that may lead a run to where the proof failed. Only the run can tell if they do."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation

from ptoc.passes.proof.abstraction import Precision
from ptoc.passes.proof.constraints import MAX_MODULUS, Constraints
from ptoc.passes.proof.fixed_point import FixedPoint, OutOfSteps
from ptoc.passes.proof.model import Jump, Model, Step, Synchronise, Touch
from ptoc.passes.proof.strided_intervals import StridedInterval, exactly
from ptoc.passes.proof.terms import Atom, TermKind

Input = BlockArgument | Operation | type[Operation] | tuple[BlockArgument, int]
"""A scalar argument, what an op loads, an identity of the block, or a byte of an array."""

Witness = dict[Input, int]

_PER_OBSTACLE = 6
_TRIES_PER_WITNESS = 16
_NEARBY = 64
_LIGHT = 16
"""The weight of facts that are quick to settle, however many have been."""

LATER = 3
"""A failure often shows only some iterations after its cause."""


class Lead(NamedTuple):
    """What holds on some path to an op."""

    op: Operation
    facts: Constraints
    slack: int = 0
    """How far above the least that they may be the inputs are to be chosen."""


def witnesses(model: Model, leads: Iterable[Lead], steps: int) -> Iterator[Witness]:
    effort, seen = 0, set[Hashable]()
    for _, facts, slack in leads:
        if (facts.key, slack) not in seen:
            seen.add((facts.key, slack))
            effort += facts.weight * _TRIES_PER_WITNESS
            if effort <= steps or facts.weight <= _LIGHT:
                yield _witness(model, facts, slack)


def search(model: Model, steps: int) -> Iterator[Lead]:
    """To each obstacle, and then down each side of each branch."""
    run = FixedPoint(model, Precision.COUNTERS | Precision.FINE | Precision.SEARCH, steps)
    found = Counter[object]()
    with suppress(OutOfSteps):
        for obstacle, facts in run.obstacles():
            found[obstacle.ops] += 1
            if found[obstacle.ops] <= _PER_OBSTACLE:
                yield from (Lead(obstacle.ops[0], facts, slack) for slack in (0, LATER))
    paths = [*run.reached.items(), *((jump.op, facts) for (jump, _), facts in run.sides.items())]
    yield from (Lead(op, facts, slack) for slack in (0, LATER) for op, facts in paths)
    # The search may have run out of steps before it came to these.
    for code in model.code:
        for position, jump in enumerate(code):
            if isinstance(jump, Jump) and model.is_given(jump.unless):
                yield from _either_way(code, position, jump)


def _either_way(code: Sequence[Step], position: int, jump: Jump) -> Iterator[Lead]:
    for facts in Constraints().cases(jump.unless, MAX_MODULUS) or ():
        holds = facts.range(jump.unless).value
        start = position if holds or not jump.target else jump.target.position
        effects = (i for i in code[start : start + _NEARBY] if isinstance(i, Touch | Synchronise))
        yield Lead(next(effects, jump).op, facts)


def _witness(model: Model, facts: Constraints, slack: int) -> Witness:
    """Settles the loops' counters first, as the inputs need only be large enough for those."""
    atoms = {atom for term, _ in facts.constraints() for atom in term.atoms()}
    loads = {a for a in atoms if a.function is TermKind.OPAQUE and a.label in model.loads}
    symbols = {a for a in atoms if a.is_symbol and (a in model.inputs or a.symbols & ~model.fixed)}

    def order(atom: Atom) -> tuple[bool, int, object]:
        return atom in loads or atom in model.inputs, atom.depth, model.inputs.get(atom) is None

    witness = Witness()
    for atom in sorted(symbols | loads, key=lambda atom: (order(atom), -atom.label, atom.rank)):
        is_input = order(atom)[0]
        for value in _candidates(facts.range(atom.term), slack):
            if settled := facts.assume(atom.term, exactly(value)):
                facts = settled
                if atom in model.inputs:
                    witness[model.inputs[atom]] = value
                elif is_input:
                    array, byte = model.loads[atom.label], facts.range(atom.operands[0]).residue
                    witness[array, byte] = value
                    witness |= {array: value} if slack else {}
                break
    return witness


def _candidates(range: StridedInterval, slack: int) -> Iterator[int]:
    """Members from about zero outwards, the natural numbers first."""
    step = range.modulus or 1
    first = max(range.low, range.residue) if range.high >= range.residue else range.high
    first = int(min(first + slack * step, range.high) if first >= 0 else first)

    def walk(value: int, step: int) -> Iterator[int]:
        while range.low <= value <= range.high:
            yield value
            value += step

    yield from islice(walk(first, step), 2 * MAX_MODULUS)
    yield from islice(walk(first - step, -step), MAX_MODULUS)
