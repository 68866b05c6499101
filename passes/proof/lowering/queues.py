"""Which pipes are plain queues of tiles, and so need fewer states than their counters have.

Credits put each push after the pop that last used its slot. So the transfers of a ring in GM cannot
race, if each keeps to its slot and the two vector cores keep to their parts of it. What is left of
the credits is that a push may block, which it cannot while a whole batch of slots is free. The
order that they give to other accesses is forgotten.

A ring on chip keeps its slots and credits, but its first round is taken like any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from ptoc.dialects.connections import Connection
from ptoc.dialects.pto.ops.cross_core import SyncAllOp
from ptoc.dialects.pto.ops.pipe_setup import InitializePipeOp
from ptoc.dialects.pto.synchronisation import CrossCoreCounter
from ptoc.passes.proof.constraints import Constraints
from ptoc.passes.proof.model import Model, Synchronise, Touch
from ptoc.passes.proof.overlap import are_apart
from ptoc.passes.proof.places import SymbolicView
from ptoc.passes.proof.terms import ZERO
from ptoc.target import CROSS_CORE_IDS, MAX_CROSS_CORE_COUNT


class QueueEnd(NamedTuple):
    core: int
    op: InitializePipeOp
    ring: SymbolicView | None
    """In GM."""
    is_conditional: bool


class Transfer(NamedTuple):
    core: int
    part: SymbolicView
    """Of the ring, if it were to use the first slot."""
    is_vector_push: bool
    is_half: bool


@dataclass
class Queue:
    """What has been lowered of a pipe, on the guess that it is one."""

    connection: Connection
    ends: list[QueueEnd] = field(default_factory=list[QueueEnd])
    transfers: list[Transfer] = field(default_factory=list[Transfer])

    def is_sound(self, model: Model) -> bool:
        return self._ends_agree() and self._keeps_to_slots() and self._is_private(model)

    def _ends_agree(self) -> bool:
        """Each core sets up the same ring, once, and every slot comes back in some batch."""
        forms = {(e.ring, e.op.slots, e.op.slot_bytes, *e.op.directions) for e in self.ends}
        end = self.ends[0].op
        return (
            len(forms) == 1
            and len({each.core for each in self.ends}) == len(self.ends)
            and not any(each.is_conditional for each in self.ends)
            and end.slots % end.credit_period == 0
            and end.slots < MAX_CROSS_CORE_COUNT
        )

    def _keeps_to_slots(self) -> bool:
        _, end, ring, _ = self.ends[0]
        if ring is None:
            return True
        pairs = combinations((each for each in self.transfers if each.is_vector_push), 2)
        return all(_lies_in(each.part, ring, end.slot_bytes) for each in self.transfers) and all(
            a.core == b.core
            or (a.is_half and b.is_half)
            or are_apart(a.part, b.part, Constraints())
            for a, b in pairs
        )

    def _is_private(self, model: Model) -> bool:
        """Whether nothing else uses its array or its flags."""
        own, flags, ring = {*self.connection.traffic}, self.connection.flags, self.ends[0].ring
        for step in (step for code in model.code for step in code if step.op not in own):
            if isinstance(step, Touch):
                if ring and any(use.view.arrays & ring.arrays for use in step.views):
                    return False
            elif isinstance(step, Synchronise) and _may_count_on(step, flags, model):
                return False
        return True


def _lies_in(part: SymbolicView, ring: SymbolicView, size: int) -> bool:
    if part.base is None or any(stride.bounds.low < 0 for *_, stride in part.axes):
        return False
    start = part.start - ring.start
    last = sum(((count - 1) * stride for _, count, stride in part.axes), ZERO)
    return start.bounds.low >= 0 and (start + last).bounds.high + part.element <= size


def _may_count_on(sync: Synchronise, flags: Sequence[int], model: Model) -> bool:
    if isinstance(sync.op, SyncAllOp):
        return any(id in flags for _, id in sync.op.own_counters(model.target))
    id = sync.id.value
    return isinstance(sync.resource, CrossCoreCounter) and (
        id is None or id % CROSS_CORE_IDS in flags
    )
