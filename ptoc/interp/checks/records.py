"""A log of GM accesses that takes a few bytes for each, however many cores make it."""

import zlib
from array import array
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.checks.byte_sets import Pattern, pattern_of
from ptoc.interp.checks.reports import RacingAccess
from ptoc.interp.checks.vector_clocks import VectorClock
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.findings import ExecutionPoint, LoopFrame
from ptoc.interp.machine.values import Array, HostArray
from ptoc.target import PIPES, Pipe

_SITE, _FORM, _START, _BLOCK, _LOOP, _TIME, _KNOWN = range(7)
_COLUMNS = _KNOWN + len(PIPES)
_PAGE_ROWS = 4096
_PRIME = (1 << 31) - 1


@dataclass(frozen=True, eq=False, slots=True)
class AccessForm:
    """How a batch's windows lie, and how they are touched. Most records repeat an earlier form."""

    pipe: Pipe
    writes: bool
    atomic: bool
    address: int
    """Of the array, on the host, where arrays that overlap can be seen to."""
    pattern: Pattern
    origins: Array
    """The address of each core's lowest byte, if the first core's window starts the array."""
    blocks: Array
    """Counted from the batch's first."""

    def conflicts_with(self, other: "AccessForm") -> bool:
        return (self.writes or other.writes) and not (self.atomic and other.atomic)


class Record(NamedTuple):
    """The cores of a batch touch a window each."""

    form: AccessForm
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


class RecordSet(NamedTuple):
    """Some records of one form. Its arrays have an entry for each core of each record."""

    form: AccessForm
    rows: Array

    @property
    def starts(self) -> Array:
        return (self.rows[:, _START, None] + self.form.origins).ravel()

    @property
    def blocks(self) -> Array:
        return (self.rows[:, _BLOCK, None] + self.form.blocks).ravel()

    def record(self, window: int) -> tuple[Record, int]:
        """The record and the core that an entry is for."""
        row, core = divmod(window, len(self.form.blocks))
        return Record(self.form, self.rows[row].tolist()), core


class ArrayLog:
    """A row of integers for each record. Loops make them regular, so full pages compress well."""

    def __init__(self) -> None:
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
        operand, writes, memory, start, shape, strides, size, _, _, atomic, owners = access
        blocks, spread = batch.blocks if owners is None else batch.blocks[owners], None
        if not isinstance(start, int):
            start, spread = start.item(0), (start - start[0]).tobytes()
        cores = len(blocks) > 1 and blocks.tobytes()
        key = bound.pipe, writes, atomic, memory, shape, strides, size, spread, cores
        if (form := self._form_numbers.setdefault(key, len(self.forms))) == len(self.forms):
            self.forms.append(_form(bound.pipe, access, start, blocks))
        place = id(bound.op), id(operand), writes, memory
        if (site := self._site_numbers.setdefault(place, len(self._sites))) == len(self._sites):
            self._sites.append((bound.op, access))
        if time > self.last_time:
            self.last_time = time
        loop = self._iterations.number(batch.loop)
        self._open.fromlist([site, form, start, blocks.item(0), loop, time, *known])
        if len(self._open) == _PAGE_ROWS * _COLUMNS:
            changes = np.diff(np.reshape(self._open, (-1, _COLUMNS)), axis=0, prepend=0)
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
        return self._sites[record.row[_SITE]][0]

    def racing_access(self, record: Record, core: int) -> RacingAccess:
        op, access = self._sites[record.row[_SITE]]
        loop = self._iterations.loop(record.row[_LOOP])
        return RacingAccess(
            ExecutionPoint(op, loop, int(record.blocks[core])), record.form.pipe, access
        )

    def __iter__(self) -> Iterator[Record]:
        """Each core's records come in its own order."""
        for page in self._read():
            for row in page.tolist():
                yield Record(self.forms[row[_FORM]], row)

    def record_sets(self, most_bytes: int = 1 << 62) -> Iterator[RecordSet]:
        """The windows of a set hold about `most_bytes` at most."""
        for page in self._read():
            rows, first = page[np.argsort(page[:, _FORM], kind="stable")], 0
            for number, count in Counter[int](rows[:, _FORM].tolist()).items():
                form, end = self.forms[number], first + count
                most = max(most_bytes // (form.pattern.size * len(form.blocks)), 1)
                for start in range(first, end, most):
                    yield RecordSet(form, rows[start : min(start + most, end)])
                first = end

    def _read(self) -> Iterator[Array]:
        for page in self._pages:
            yield np.frombuffer(zlib.decompress(page), np.int64).reshape(-1, _COLUMNS).cumsum(0)
        yield np.array(self._open).reshape(-1, _COLUMNS)


def _form(pipe: Pipe, access: Access, first: int, blocks: Array) -> AccessForm:
    assert isinstance(access.memory, HostArray)
    address = access.memory.address
    shift, pattern = pattern_of(access.shape, access.strides, access.size)
    origins = np.full(len(blocks), access.start + (address + shift - first))
    return AccessForm(
        pipe, access.writes, access.atomic, address, pattern, origins, blocks - blocks[0]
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
