"""Reads of bytes that hold no value, which matter only if poison there changes the outcome."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ptoc.interp.checks.definedness import Undefined
from ptoc.interp.checks.reports import byte_range, name
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.findings import ExecutionPoint, Finding, finding
from ptoc.target import Space

_MIXED = np.array([0xFF, 0x7F, 0xFE, 0x7F], np.uint8).repeat(8)
"""Elements that are NaN or -1, huge, and hugely negative take turns: few ops ignore all three."""

POISONS = (_MIXED, *np.array([[0x77], [0xF7], [0xFF]], np.uint8))
"""A scalar is one element, and so needs each kind in a run of its own."""


class Suspect(NamedTuple):
    """A read that may be harmless: real kernels compute on lanes that they never store."""

    at: ExecutionPoint
    read: Undefined

    def finding(self, outcome: str) -> Finding:
        access, addresses, spoiler = self.read
        shown = byte_range(access, range(int(addresses[0]), int(addresses[-1]) + 1))
        message = f"reads {name(access)} where it holds no value ({shown}), and {outcome}"
        if spoiler is None:
            help = "load or fill those bytes first: on the chip they hold whatever was left there"
            return finding("uninit", self.at, message, help=help)
        cause = ExecutionPoint(spoiler, None), "overwrote those bytes, as its scratch"
        return finding("uninit", self.at, message, [cause], "keep the tile clear of that scratch")


@dataclass
class Suspects:
    """Those of one launch."""

    poisoned: Container[Operation] = ()
    """The ops that are to find poison in those bytes."""
    poison: int = 0
    found: dict[Operation, Suspect] = field(default_factory=dict[Operation, Suspect])
    """The first of each op."""

    def add(self, op: Operation, read: Undefined, batch: Batch) -> None:
        self.found.setdefault(op, Suspect(ExecutionPoint.of(op, batch), read))
        if op in self.poisoned:
            access, addresses, _ = read
            assert isinstance(access.memory, Space)
            poison, rows = (
                POISONS[self.poison],
                batch.memory.rows(access.owner, access.memory, addresses[-1] + 1),
            )
            rows[:, addresses] = poison[addresses % len(poison)]
