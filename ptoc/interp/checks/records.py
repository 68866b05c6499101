"""A log of GM accesses that takes a few bytes for each, however many cores make it."""

import zlib
from array import array
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from xdsl.ir import Operation

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.checks.byte_sets import Pattern, pattern_of
from ptoc.interp.checks.reports import RacingAccess, racing_access
from ptoc.interp.checks.vector_clocks import VectorClock, clock_size
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.findings import LoopFrame
from ptoc.interp.machine.values import Array, HostArray
from ptoc.interp.translate.program import Program

SITE, FORM, START, BLOCK, LOOP, TIME, KNOWN = range(7)
"""The columns of a row. The last is the first of a vector clock."""

_PAGE_ROWS = 4096
_PRIME = (1 << 31) - 1


@dataclass(frozen=True, eq=False, slots=True)
class AccessForm:
    """How a batch's windows lie, and how they are touched. Most records repeat an earlier form."""

    thread: int
    writes: bool
    atomic: bool
    address: int
    """Of the array, on the host, where arrays that overlap can be seen to."""
    pattern: Pattern
    origins: Array
    """The address of each core's lowest byte, if the first core's window starts the array."""
    blocks: Array
    """Counted from the batch's first."""

    is_cached: bool
    """Whether it is a scalar's, and so goes through the core's cache."""

    def conflicts_with(self, other: "AccessForm") -> bool:
        return (self.writes or other.writes) and not (self.atomic and other.atomic)


class Record(NamedTuple):
    """The cores of a batch touch a window each."""

    form: AccessForm
    row: list[int]

    @property
    def starts(self) -> Array:
        return self.form.origins + self.row[START]

    @property
    def blocks(self) -> Array:
        return self.form.blocks + self.row[BLOCK]

    @property
    def time(self) -> int:
        return self.row[TIME]

    def known(self, thread: int) -> int:
        """The time up to which the thread was known to have finished."""
        return self.row[KNOWN + thread]


class RecordSet(NamedTuple):
    """Some records of one form. Its arrays have an entry for each core of each record."""

    form: AccessForm
    rows: Array

    @property
    def starts(self) -> Array:
        return (self.rows[:, START, None] + self.form.origins).ravel()

    @property
    def blocks(self) -> Array:
        return (self.rows[:, BLOCK, None] + self.form.blocks).ravel()

    def record(self, window: int) -> tuple[Record, int]:
        """The record and the core that an entry is for."""
        row, core = divmod(window, len(self.form.blocks))
        return Record(self.form, self.rows[row].tolist()), core


class ArrayLog:
    """A row of integers for each record. Loops make them regular, so full pages compress well."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._columns = KNOWN + clock_size(program)
        self._given: Array | None = None
        self.forms = list[AccessForm]()
        self.last_time = 0
        self._form_numbers = dict[Hashable, int]()
        self._sites = list[tuple[PipeOp, Access]]()
        self._site_numbers = dict[Hashable, int]()
        self._pages = list[bytes]()
        self._open = array("q")
        self._iterations = _Iterations()

    def add(
        self, bound: BoundOp, access: Access, batch: Batch, time: int, known: VectorClock
    ) -> None:
        operand, writes, memory, start, shape, strides, size, _, _, atomic, owners, _ = access
        blocks, spread = batch.blocks if owners is None else batch.blocks[owners], None
        if not isinstance(start, int):
            start, spread = start.item(0), (start - start[0]).tobytes()
        cores = len(blocks) > 1 and blocks.tobytes()
        key = (
            bound.thread,
            writes,
            atomic,
            memory,
            shape,
            strides,
            size,
            spread,
            cores,
            owners is None,
        )
        if (form := self._form_numbers.setdefault(key, len(self.forms))) == len(self.forms):
            self.forms.append(_form(bound.thread, access, start, blocks))
        place = id(bound.op), id(operand), writes, memory
        if (site := self._site_numbers.setdefault(place, len(self._sites))) == len(self._sites):
            self._sites.append((bound.op, access))
        if time > self.last_time:
            self.last_time = time
        loop = self._iterations.number(batch.loop)
        self._open.fromlist([site, form, start, blocks.item(0), loop, time, *known])
        if len(self._open) == _PAGE_ROWS * self._columns:
            changes = np.diff(np.reshape(self._open, (-1, self._columns)), axis=0, prepend=0)
            self._pages.append(zlib.compress(changes.tobytes(), 1))
            self._open = array("q")

    def writes_as(self, other: "ArrayLog") -> bool:
        """Whether both wrote the same windows, in whatever order and batches."""
        return self._written() == other._written()

    def _written(self) -> Counter[Pattern]:
        """For each pattern, a checksum of where it was written."""
        sums = Counter[Pattern]()
        for records in self.record_sets():
            if records.form.writes:
                sums[records.form.pattern] += int((records.starts**2 % _PRIME + 1).sum())
        return sums

    def op_of(self, record: Record) -> PipeOp:
        return self._sites[record.row[SITE]][0]

    def racing_access(self, record: Record, core: int) -> RacingAccess:
        op, access = self._sites[record.row[SITE]]
        loop = self._iterations.loop(record.row[LOOP])
        block = int(record.blocks[core])
        return racing_access(self._program, op, record.form.thread, loop, block, access)

    def __iter__(self) -> Iterator[Record]:
        """Each core's records come in its own order."""
        for page in self._read():
            for row in page.tolist():
                yield Record(self.forms[row[FORM]], row)

    def record_sets(self, most_bytes: int = 1 << 62) -> Iterator[RecordSet]:
        """The windows of a set hold about `most_bytes` at most."""
        for page in self._read():
            rows, first = page[np.argsort(page[:, FORM], kind="stable")], 0
            for number, count in Counter[int](rows[:, FORM].tolist()).items():
                form, end = self.forms[number], first + count
                most = max(most_bytes // (form.pattern.size * len(form.blocks)), 1)
                for start in range(first, end, most):
                    yield RecordSet(form, rows[start : min(start + most, end)])
                first = end

    def rows(self) -> Array:
        return np.concatenate([*self._read()])

    def with_rows(self, rows: Array, forms: Sequence[AccessForm] = ()) -> Self:
        """A log of other rows, which may be of further forms. It cannot be added to."""
        twin = copy(self)
        twin._given, twin.forms = rows, [*self.forms, *forms]
        twin.last_time = int(rows[:, TIME].max())
        return twin

    def _read(self) -> Iterator[Array]:
        if self._given is not None:
            yield from np.array_split(self._given, len(self._given) // _PAGE_ROWS + 1)
            return
        for page in self._pages:
            yield (
                np.frombuffer(zlib.decompress(page), np.int64).reshape(-1, self._columns).cumsum(0)
            )
        yield np.array(self._open).reshape(-1, self._columns)


def _form(thread: int, access: Access, first: int, blocks: Array) -> AccessForm:
    assert isinstance(access.memory, HostArray)
    address = access.memory.address
    shift, pattern = pattern_of(access.shape, access.strides, access.size)
    origins = np.full(len(blocks), access.start + (address + shift - first))
    return AccessForm(
        thread,
        access.writes,
        access.atomic,
        address,
        pattern,
        origins,
        blocks - blocks[0],
        not access.shape and access.blocks is None,
    )


class _Iterations:
    """Numbers the iterations in which records are made, for reports. 0 is outside all loops."""

    def __init__(self) -> None:
        self._ops = dict[int, Operation]()
        self._latest = dict[int, tuple[LoopFrame, int]]()
        self._table = array("q")
        """For each: the `id` of the loop, the trip, and the number of the iteration around it."""

    def number(self, loop: LoopFrame) -> int:
        if loop is None:
            return 0
        op, trip, _, outer = loop
        latest, number = self._latest.get(id(op), (None, 0))
        if latest is not loop:
            self._ops[id(op)] = op
            self._table.fromlist([id(op), trip, self.number(outer)])
            self._latest[id(op)] = loop, (number := len(self._table))
        return number

    def loop(self, number: int) -> LoopFrame:
        if not number:
            return None
        op, trip, outer = self._table[number - 3 : number]
        return self._ops[op], trip, 0, self.loop(outer)
