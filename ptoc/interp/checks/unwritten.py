"""Reads of on-chip bytes that hold nothing: never written, or last used as scratch."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from xdsl.ir import Operation

from ptoc.interp.checks.access_index import LocalAccesses
from ptoc.interp.checks.byte_sets import ByteSet
from ptoc.interp.checks.reports import ExecutionPoint, Finding, byte_range, finding, name
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import Access
from ptoc.interp.machine.values import Array
from ptoc.target import Space

_POISON = np.array([0xFF, 0x7F, 0xFE, 0x7F], np.uint8).repeat(8)
"""Elements that are NaN or -1, huge, and hugely negative take turns: few ops ignore all three."""


class Suspect(NamedTuple):
    """A read that may be harmless: real kernels compute on lanes that they never store."""

    at: ExecutionPoint
    touch: Access
    unwritten: range

    def finding(self, outcome: str) -> Finding:
        message = (
            f"reads {name(self.touch)} where it holds no value "
            f"({byte_range(self.touch, self.unwritten)}), and {outcome}"
        )
        help = "load or fill those bytes first: on the chip they hold whatever was left there"
        return finding("uninit", self.at, message, help=help)


@dataclass
class Unwritten:
    """Follows which bytes of a group's memories hold values."""

    suspects: dict[Operation, Suspect]
    """The first of each op, shared by the groups of a launch."""
    poisoned: Container[Operation] = ()
    """The ops that are to find poison in those bytes."""
    _written: dict[Space, Array] = field(default_factory=dict[Space, Array])

    def copy(self) -> Self:
        return replace(self, _written={s: marks.copy() for s, marks in self._written.items()})

    def follow(self, plan: LocalAccesses, batch: Batch) -> bool:
        """Returns whether scratch has spoilt any values. If not, a repeat would change nothing."""
        spoils, matters = False, plan.op not in self.suspects or plan.op in self.poisoned
        in_order = sorted(plan.accesses.items(), key=lambda item: item[1].writes)
        for access, touch in in_order:
            space = touch.memory
            assert isinstance(space, Space)
            if space not in self._written:
                self._written[space] = np.zeros(batch.target.capacity[space], np.bool_)
            written = access.footprint.view(self._written[space])
            if touch.writes:
                spoils |= touch.scratch and bool(written.any())
                written.fill(not touch.scratch)
            elif matters and np.count_nonzero(written) < written.size:
                self._suspect(plan.op, touch, access.footprint, written, batch)
        return spoils

    def _suspect(
        self, op: Operation, touch: Access, footprint: ByteSet, written: Array, batch: Batch
    ) -> None:
        assert isinstance(touch.memory, Space)
        marks = np.zeros(footprint.end, np.bool_)
        footprint.view(marks)[...] = ~written
        addresses = np.flatnonzero(marks)
        unwritten = range(int(addresses[0]), int(addresses[-1]) + 1)
        self.suspects.setdefault(op, Suspect(ExecutionPoint.of(op, batch), touch, unwritten))
        if op in self.poisoned:
            memory = batch.memory.rows(touch.memory, footprint.end)
            memory[:, addresses] = _POISON[addresses % len(_POISON)]
