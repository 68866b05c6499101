"""A log of GM accesses that takes a few bytes for each, however many cores make it."""

import zlib
from array import array
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ptoc.dialects.op import PipeOp
from ptoc.interp.checks.clocks import Clock
from ptoc.interp.checks.footprints import Pattern, pattern_of
from ptoc.interp.group import Group, Loop
from ptoc.interp.steps import Step, Touch
from ptoc.interp.values import Array, Buffer
from ptoc.target import PIPES, Pipe

_HABIT, _START, _BLOCK, _LOOP, _TIME, _KNOWN = range(6)
_COLUMNS = _KNOWN + len(PIPES)
_PAGE_ROWS = 4096
_BATCH_BYTES = 1 << 22
"""Of GM, for the windows that are looked at together."""


@dataclass(frozen=True, eq=False, slots=True)
class Habit:
    """What stays the same when a group runs an op again, on other windows."""

    op: PipeOp
    pipe: Pipe
    touch: Touch
    address: int
    """Of the array, on the host, where arrays that overlap can be seen to."""
    pattern: Pattern
    origins: Array
    """The address of each core's lowest byte, if the first core's window starts the array."""
    blocks: Array
    """Counted from the group's first."""


class Visit(NamedTuple):
    """The cores of a group touch a window each."""

    habit: Habit
    row: list[int]

    @property
    def starts(self) -> Array:
        return self.habit.origins + self.row[_START]

    @property
    def blocks(self) -> Array:
        return self.habit.blocks + self.row[_BLOCK]

    @property
    def time(self) -> int:
        return self.row[_TIME]

    def known(self, pipe: int) -> int:
        """The time up to which the pipe at this position was known to have finished."""
        return self.row[_KNOWN + pipe]


class Batch(NamedTuple):
    """Some visits of one habit. Its arrays have an entry for each core of each visit."""

    habit: Habit
    rows: Array

    @property
    def starts(self) -> Array:
        return (self.rows[:, _START, None] + self.habit.origins).ravel()

    @property
    def blocks(self) -> Array:
        return (self.rows[:, _BLOCK, None] + self.habit.blocks).ravel()

    @property
    def last_time(self) -> int:
        return int(self.rows[:, _TIME].max())

    def visit(self, window: int) -> tuple[Visit, int]:
        """The visit and the core that an entry is for."""
        row, core = divmod(window, len(self.habit.blocks))
        return Visit(self.habit, self.rows[row].tolist()), core


class Log:
    """A row of integers for each visit. Loops make them regular, so full pages compress well."""

    def __init__(self) -> None:
        self.habits = list[Habit]()
        self._numbers = dict[Hashable, int]()
        self._pages = list[bytes]()
        self._open = array("q")
        self._iterations = _Iterations()

    def add(self, step: Step, touch: Touch, group: Group, time: int, known: Clock) -> None:
        operand, writes, memory, start, shape, strides = touch[:6]
        blocks, spread = group.blocks, None
        if not isinstance(start, int):
            start, spread = int(start[0]), (start - start[0]).tobytes()
        cores = len(blocks) > 1 and blocks.tobytes()
        key = id(step.op), id(operand), writes, memory, shape, strides, spread, cores
        if (habit := self._numbers.get(key)) is None:
            habit = self._numbers[key] = len(self.habits)
            self.habits.append(_habit(step, touch, start, blocks))
        loop = self._iterations.number(group.loop)
        self._open.fromlist([habit, start, blocks.item(0), loop, time, *known])
        if len(self._open) == _PAGE_ROWS * _COLUMNS:
            changes = np.diff(np.reshape(self._open, (-1, _COLUMNS)), axis=0, prepend=0)
            self._pages.append(zlib.compress(changes.tobytes(), 1))
            self._open = array("q")

    def loop_of(self, visit: Visit) -> Loop:
        return self._iterations.loop(visit.row[_LOOP])

    def __iter__(self) -> Iterator[Visit]:
        """Each core's visits come in its own order."""
        for page in self._read():
            for row in page.tolist():
                yield Visit(self.habits[row[_HABIT]], row)

    def batches(self) -> Iterator[Batch]:
        for page in self._read():
            rows = page[np.argsort(page[:, _HABIT], kind="stable")]
            first = 0
            for number, count in zip(*np.unique(rows[:, _HABIT], return_counts=True), strict=True):
                habit, end = self.habits[number], first + count
                most = max(_BATCH_BYTES // (habit.pattern.size * len(habit.blocks)), 1)
                for start in range(first, end, most):
                    yield Batch(habit, rows[start : min(start + most, end)])
                first = end

    def _read(self) -> Iterator[Array]:
        for page in self._pages:
            yield np.frombuffer(zlib.decompress(page), np.int64).reshape(-1, _COLUMNS).cumsum(0)
        yield np.array(self._open).reshape(-1, _COLUMNS)


def _habit(step: Step, touch: Touch, first: int, blocks: Array) -> Habit:
    assert isinstance(touch.memory, Buffer)
    address = touch.memory.address
    shift, pattern = pattern_of(touch.shape, touch.strides, touch.size)
    origins = np.full(len(blocks), touch.start + (address + shift - first))
    return Habit(step.op, step.pipe, touch, address, pattern, origins, blocks - blocks[0])


class _Iterations:
    """Numbers the iterations in which visits are made, for reports. 0 is outside all loops."""

    def __init__(self) -> None:
        self._ops = dict[int, Operation]()
        self._latest = dict[int, tuple[Loop, int]]()
        self._table = array("q")
        """For each: the `id` of the loop, the trip, and the number of the iteration around it."""

    def number(self, loop: Loop) -> int:
        if loop is None:
            return 0
        op, trip, _, outer = loop
        latest, number = self._latest.get(id(op), (None, 0))
        if latest is not loop:
            self._ops[id(op)] = op
            self._table.fromlist([id(op), trip, self.number(outer)])
            self._latest[id(op)] = loop, (number := len(self._table))
        return number

    def loop(self, number: int) -> Loop:
        if not number:
            return None
        op, trip, outer = self._table[number - 3 : number]
        return self._ops[op], trip, 0, self.loop(outer)
