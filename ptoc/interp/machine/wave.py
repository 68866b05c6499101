"""The blocks that are on the chip at once, and where their cores meet."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.interp.machine.values import Array


@dataclass(eq=False)
class Meeting:
    """One round of a barrier, or of a counter, that joins the cores of every block."""

    kinds: tuple[KernelKind, ...]
    expected: int
    arrived: int = 0
    signals: list[tuple[Array, Any]] = field(default_factory=list[tuple[Array, Any]])
    """Some blocks, and what a core of each brought."""
    number: int = 0
    """Counts the wave's meetings from 1, as they are completed. 0 until then."""


class Wave:
    def __init__(self, blocks: int, resident: int) -> None:
        self.blocks = blocks
        """Of the whole launch. A meeting waits for them all."""
        self.resident = resident
        """How many the chip has room for."""
        self.completed = 0
        self._rounds = defaultdict[Hashable, list[Meeting]](list)

    def arrive(
        self, key: Hashable, round: int, meeting: Meeting, blocks: Array, signal: Any
    ) -> Meeting:
        """Joins that round, which is `meeting` if these cores are the first."""
        if round == len(rounds := self._rounds[key]):
            rounds.append(meeting)
        meeting = rounds[round]
        meeting.signals.append((blocks, signal))
        meeting.arrived += len(blocks)
        if meeting.arrived >= meeting.expected and not meeting.number:
            meeting.number = self.completed = self.completed + 1
        return meeting
