"""Keeps the cores of a block together, so that their states are few and their branches agree.

Any interleaving speaks for all, so nothing here bears on soundness. A core runs until it is blocked
or comes to a checkpoint: a branch or a loop that decides whether it talks to another. Once none
can move, those that seem the furthest behind pass their checkpoints together.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum, auto
from itertools import accumulate
from typing import NamedTuple

from ptoc.dialects.pto.synchronisation import CrossCoreCounter
from ptoc.passes.proof.constraints import Constraints
from ptoc.passes.proof.model import Jump, JumpTarget, LoopHead, Model, Step, Synchronise, Touch
from ptoc.passes.proof.terms import Substitution, Term, symbol, symbols_of

_ANY_VARIABLE = symbol(0).copy(1).term


class CheckpointKind(IntEnum):
    """In the order in which cores pass them, if they are in equally many loops."""

    OWN_BRANCH = auto()
    """The other kind of core has none like it."""
    BRANCH = auto()
    HEAD = auto()
    EXIT = auto()


class Checkpoint(NamedTuple):
    step: Jump | LoopHead
    kind: CheckpointKind
    depth: int
    """The loops round it. A head is outside its own."""

    @property
    def subject(self) -> Term:
        return self.step.unless if isinstance(self.step, Jump) else self.step.trips


class TalkingLoop(NamedTuple):
    core: int
    head: LoopHead
    length: Term
    """The outline of its trips, but for the few that may have been peeled off."""
    depth: int

    def is_like(self, other: "TalkingLoop") -> bool:
        return (self.length, self.depth) == (other.length, other.depth)


def checkpoints(model: Model) -> list[dict[int, Checkpoint]]:
    """For each core, by position."""
    if len(model.cores) == 1:
        return [{}]
    conditions = [
        {outline(step.unless, model) for step in code if isinstance(step, Jump)}
        for code in model.code[:2]
    ]
    return [_checkpoints(model, code, conditions[0] & conditions[1]) for code in model.code]


def _checkpoints(model: Model, code: Sequence[Step], shared: set[Term]) -> dict[int, Checkpoint]:
    talks, uses_gm = (list(accumulate(map(f, code), initial=0)) for f in (_talks, _uses_gm))
    found, exact, alone_until = dict[int, Checkpoint](), symbols_of(model.exact), 0
    around: list[JumpTarget] = []
    for position, step in enumerate(code):
        around = [end for end in around if end.position > position]
        if position < alone_until:
            continue
        if isinstance(step, LoopHead) and talks[step.end.position] == talks[position]:
            alone_until = step.end.position
        elif isinstance(step, LoopHead):
            around = [end for end in around if end is not step.end]
            found[position] = Checkpoint(step, CheckpointKind.HEAD, len(around))
            around.append(step.end)
        elif isinstance(step, Jump) and step.target and step.unless.symbols & ~exact:
            end, is_shared = step.target.position, outline(step.unless, model) in shared
            if isinstance(skip := code[end - 1], Jump) and skip.target and skip.op is step.op:
                end = max(end, skip.target.position)  # Takes in the `else`.
            if step.target in around:
                found[position] = Checkpoint(step, CheckpointKind.EXIT, len(around))
            # What the cores do in opposite arms of one branch cannot race.
            elif talks[end] > talks[position] or (is_shared and uses_gm[end] > uses_gm[position]):
                kind = CheckpointKind.BRANCH if is_shared else CheckpointKind.OWN_BRANCH
                found[position] = Checkpoint(step, kind, len(around))
    return found


def outline(term: Term, model: Model) -> Term:
    """The same for terms that differ only in whose variables they use."""
    variables = (a for a in term.atoms() if a.is_symbol and not a.symbols & model.fixed)
    return Substitution(dict.fromkeys(variables, _ANY_VARIABLE))(term)


def _talks(step: Step) -> bool:
    return isinstance(step, Synchronise) and isinstance(step.resource, CrossCoreCounter)


def _uses_gm(step: Step) -> bool:
    return isinstance(step, Touch) and bool(step.views)


def hindmost(waiting: Mapping[int, Checkpoint]) -> list[int]:
    """Of the cores at checkpoints."""
    ranks = {core: (-point.depth, point.kind) for core, point in waiting.items()}
    return [core for core, rank in ranks.items() if rank == min(ranks.values())]


def next_to_pass(
    waiting: Mapping[int, Checkpoint], receivers: Collection[int], facts: Constraints
) -> list[int]:
    """Where the hindmost ask different things, those with signals to take go first."""
    cores = hindmost(waiting)
    if len({facts.simplify(waiting[core].subject) for core in cores}) == 1:
        return cores
    return [core for core in cores if core in receivers] or cores
