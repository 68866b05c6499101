"""A log of GM accesses that takes a few bytes for each, however many cores make it."""

import zlib
from array import array
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ptoc.dialects.op import PipeOp
from ptoc.interp.checks.clocks import Clock
from ptoc.interp.checks.footprints import Pattern, pattern_of
from ptoc.interp.checks.reports import Moment, Party
from ptoc.interp.group import Group, Loop
from ptoc.interp.steps import Step, Touch
from ptoc.interp.values import Array, Buffer
from ptoc.target import PIPES, Pipe

_SITE, _FORM, _START, _BLOCK, _LOOP, _TIME, _KNOWN = range(7)
_COLUMNS = _KNOWN + len(PIPES)
_PAGE_ROWS = 4096


@dataclass(frozen=True, eq=False, slots=True)
class Form:
    """How a group's windows lie, and how they are touched. Most visits repeat an earlier form."""

    pipe: Pipe
    writes: bool
    atomic: bool
    address: int
    """Of the array, on the host, where arrays that overlap can be seen to."""
    pattern: Pattern
    origins: Array
    """The address of each core's lowest byte, if the first core's window starts the array."""
    blocks: Array
    """Counted from the group's first."""

    def conflicts_with(self, other: "Form") -> bool:
        return (self.writes or other.writes) and not (self.atomic and other.atomic)


class Visit(NamedTuple):
    """The cores of a group touch a window each."""

    form: Form
    row: list[int]

    @property
    def starts(self) -> Array:
        return self.form.origins + self.row[_START]

    @property
    def blocks(self) -> Array:
        return self.form.blocks + self.row[_BLOCK]

    @property
    def time(self) -> int:
        return self.row[_TIME]

    def known(self, pipe: int) -> int:
        """The time up to which the pipe at this position was known to have finished."""
        return self.row[_KNOWN + pipe]


class Batch(NamedTuple):
    """Some visits of one form. Its arrays have an entry for each core of each visit."""

    form: Form
    rows: Array

    @property
    def starts(self) -> Array:
        return (self.rows[:, _START, None] + self.form.origins).ravel()

    @property
    def blocks(self) -> Array:
        return (self.rows[:, _BLOCK, None] + self.form.blocks).ravel()

    def visit(self, window: int) -> tuple[Visit, int]:
        """The visit and the core that an entry is for."""
        row, core = divmod(window, len(self.form.blocks))
        return Visit(self.form, self.rows[row].tolist()), core


class Log:
    """A row of integers for each visit. Loops make them regular, so full pages compress well."""

    def __init__(self) -> None:
        self.forms = list[Form]()
        self.last_time = 0
        self._form_numbers = dict[Hashable, int]()
        self._sites = list[tuple[PipeOp, Touch]]()
        self._site_numbers = dict[Hashable, int]()
        self._pages = list[bytes]()
        self._open = array("q")
        self._iterations = _Iterations()

    def add(self, step: Step, touch: Touch, group: Group, time: int, known: Clock) -> None:
        operand, writes, memory, start, shape, strides, size, _, _, atomic = touch
        blocks, spread = group.blocks, None
        if not isinstance(start, int):
            start, spread = start.item(0), (start - start[0]).tobytes()
        cores = len(blocks) > 1 and blocks.tobytes()
        key = step.pipe, writes, atomic, memory, shape, strides, size, spread, cores
        if (form := self._form_numbers.setdefault(key, len(self.forms))) == len(self.forms):
            self.forms.append(_form(step.pipe, touch, start, blocks))
        place = id(step.op), id(operand), writes, memory
        if (site := self._site_numbers.setdefault(place, len(self._sites))) == len(self._sites):
            self._sites.append((step.op, touch))
        if time > self.last_time:
            self.last_time = time
        loop = self._iterations.number(group.loop)
        self._open.fromlist([site, form, start, blocks.item(0), loop, time, *known])
        if len(self._open) == _PAGE_ROWS * _COLUMNS:
            changes = np.diff(np.reshape(self._open, (-1, _COLUMNS)), axis=0, prepend=0)
            self._pages.append(zlib.compress(changes.tobytes(), 1))
            self._open = array("q")

    def op_of(self, visit: Visit) -> PipeOp:
        return self._sites[visit.row[_SITE]][0]

    def party(self, visit: Visit, core: int) -> Party:
        op, touch = self._sites[visit.row[_SITE]]
        loop = self._iterations.loop(visit.row[_LOOP])
        return Party(Moment(op, loop, int(visit.blocks[core])), visit.form.pipe, touch)

    def __iter__(self) -> Iterator[Visit]:
        """Each core's visits come in its own order."""
        for page in self._read():
            for row in page.tolist():
                yield Visit(self.forms[row[_FORM]], row)

    def batches(self, most_bytes: int = 1 << 62) -> Iterator[Batch]:
        """The windows of a batch hold about `most_bytes` at most."""
        for page in self._read():
            rows, first = page[np.argsort(page[:, _FORM], kind="stable")], 0
            for number, count in Counter[int](rows[:, _FORM].tolist()).items():
                form, end = self.forms[number], first + count
                most = max(most_bytes // (form.pattern.size * len(form.blocks)), 1)
                for start in range(first, end, most):
                    yield Batch(form, rows[start : min(start + most, end)])
                first = end

    def _read(self) -> Iterator[Array]:
        for page in self._pages:
            yield np.frombuffer(zlib.decompress(page), np.int64).reshape(-1, _COLUMNS).cumsum(0)
        yield np.array(self._open).reshape(-1, _COLUMNS)


def _form(pipe: Pipe, touch: Touch, first: int, blocks: Array) -> Form:
    assert isinstance(touch.memory, Buffer)
    address = touch.memory.address
    shift, pattern = pattern_of(touch.shape, touch.strides, touch.size)
    origins = np.full(len(blocks), touch.start + (address + shift - first))
    return Form(pipe, touch.writes, touch.atomic, address, pattern, origins, blocks - blocks[0])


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
