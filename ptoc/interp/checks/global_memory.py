"""Races through GM: within a block, and between blocks.

A window is seldom touched twice, so a launch only logs its windows, and they are compared in
bulk when it ends. Most launches are cleared at once, because no two windows meet.
"""

from collections import deque
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np
from xdsl.ir import Operation, SSAValue

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.checks import reports
from ptoc.interp.checks.byte_sets import ByteSet, shared_bytes
from ptoc.interp.checks.epochs import phases
from ptoc.interp.checks.records import AccessForm, ArrayLog, Record, RecordSet
from ptoc.interp.checks.reports import RacingAccess
from ptoc.interp.checks.scalar_cache import EVERY_LINE, FENCE, Flush, line_at, through_caches
from ptoc.interp.checks.shadows import ShadowMap
from ptoc.interp.checks.vector_clocks import VectorClock
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.cores import pipe_of
from ptoc.interp.machine.findings import Finding
from ptoc.interp.machine.values import Array, HostArray, Pointer
from ptoc.interp.machine.wave import Meeting
from ptoc.interp.translate.program import Program
from ptoc.target import Space

_NOBODY, _SEVERAL = 0, -1


class AccessLog:
    """The GM accesses of a launch."""

    def __init__(
        self,
        program: Program,
        watched: Sequence[Collection[HostArray]],
        ignored: Container[SSAValue | None] = (),
    ) -> None:
        """Watches sets of arrays that share no memory, except through the `ignored` operands."""
        self._program = program
        self._flushes = list[Flush]()
        self.meetings = dict[Meeting, None]()
        self._ignored = ignored
        self._logs = [ArrayLog(program) for _ in watched]
        self._log_of: dict[HostArray | Space, ArrayLog] = {
            buffer: log for log, each in zip(self._logs, watched, strict=True) for buffer in each
        }

    def record(
        self, bound: BoundOp, position: int, batch: Batch, time: int, known: VectorClock
    ) -> None:
        access = bound.accesses[position]
        log = self._log_of.get(access.memory)
        if log is None or access.operand in self._ignored:
            return
        if bound.narrowing and bound.narrowing[0] == position and batch.computes:
            access = bound.narrowing[1](access)
        if access is not None:
            log.add(bound, access, batch, time, known)

    def flush(self, batch: Batch, pointer: Pointer | None, time: int) -> None:
        lines = line_at(pointer.buffer.address, pointer.offset) if pointer else EVERY_LINE
        self._flushes.append(Flush(time, batch.core.index, batch.blocks, lines))

    def finish_flushes(self, batch: Batch, time: int) -> None:
        self._flushes.append(Flush(time, batch.core.index, batch.blocks, FENCE))

    def poll(self, op: Operation, count: Pointer, batch: Batch) -> None:
        """The cores update a barrier's count atomically, and so never race on it."""

    def written_otherwise(self, other: "AccessLog") -> HostArray | None:
        """An array of which another run of the same launch wrote other bytes."""
        differing = (a for a, log in self._log_of.items() if not log.writes_as(other._log_of[a]))
        return next((array for array in differing if isinstance(array, HostArray)), None)

    def keeps_block_order(self) -> bool:
        """Whether no block's atomic store has come after a later block's to the same byte."""
        logs = (log for log in self._logs if any(form.atomic for form in log.forms))
        return all(_adds_in_order(phase) for log in logs for phase in phases(log, self.meetings))

    def check(self) -> None:
        for finding in self.races():
            raise finding.error from None

    def races(self) -> Iterator[Finding]:
        for log in self._logs:
            if any(form.writes for form in log.forms) and not self._is_sequential(log):
                found = list(self._races_in(log))
                yield from found
                if not found and any(form.is_cached for form in log.forms):
                    cached = through_caches(log, self._flushes)
                    yield from map(reports.through_cache, self._races_in(cached))

    def _is_sequential(self, log: ArrayLog) -> bool:
        """Whether one block made all the accesses, on one thread that runs them in order."""
        return self._is_in_order(log.forms) and not _last_block(log)

    def _is_in_order(self, forms: Iterable[AccessForm]) -> bool:
        first, *others = {form.thread for form in forms}
        return not others and pipe_of(first) in self._program.target.in_order

    def _races_in(self, whole: ArrayLog) -> Iterator[Finding]:
        for log in phases(whole, self.meetings):
            if not (layout := ShadowMap(log)).is_disjoint():
                yield from (found := list(_between_blocks(log, layout)))
                if not found and not self._is_in_order(log.forms):
                    yield from self._within_blocks(log, layout)

    def _within_blocks(self, log: ArrayLog, layout: ShadowMap) -> Iterator[Finding]:
        """Replays the log over the time at which each cell was last touched in each way."""
        ways = {_way(form): form for form in log.forms}
        clock_type = np.min_scalar_type(log.last_time)
        times = {way: layout.shadow(clock_type) for way in ways}

        @cache
        def shadows(form: AccessForm) -> tuple[Array, list[tuple[int, Array]]]:
            """Its own, and those of the ways that it may race with."""
            return layout.placements(times[_way(form)], form.pattern), [
                (other.thread, layout.placements(times[way], form.pattern))
                for way, other in ways.items()
                if other.conflicts_with(form) and not self._is_in_order([form, other])
            ]

        reported = set[tuple[PipeOp, int]]()
        for position, record in enumerate(log):
            (own, conflicts), cells = shadows(record.form), layout.cells(record.starts)
            for thread, shadow in conflicts:
                late = shadow[cells] > record.known(thread)
                if np.count_nonzero(late) and (log.op_of(record), thread) not in reported:
                    reported.add((log.op_of(record), thread))
                    yield _race_within(
                        log, position, record, _marked(late)[0], thread, self._program
                    )
            own[cells] = record.time


def _way(form: AccessForm) -> tuple[int, bool, bool]:
    return form.thread, form.writes, form.atomic


def _marked(marks: Array) -> list[int]:
    """The windows that have a marked cell."""
    return np.flatnonzero(marks.reshape(len(marks), -1).any(axis=1)).tolist()


def _last_block(log: ArrayLog) -> int:
    return max(int(records.blocks.max()) for records in log.record_sets())


def _adds_in_order(log: ArrayLog) -> bool:
    if (layout := ShadowMap(log)).is_disjoint():
        return True
    latest = layout.shadow(np.min_scalar_type(_last_block(log)))
    for record in log:
        if record.form.atomic:
            placements = layout.placements(latest, record.form.pattern)
            cells, blocks = layout.cells(record.starts), record.blocks
            marks = blocks.reshape(-1, *[1] * (placements.ndim - 1))
            if (placements[cells] > marks).any():
                return False
            placements[cells] = marks
    return True


def _between_blocks(log: ArrayLog, layout: ShadowMap) -> Iterator[Finding]:
    """Gives each cell to one of the blocks that write it, then looks for trespassers."""
    if not (last_block := _last_block(log)):
        return
    owners = layout.shadow(np.min_scalar_type(-2 - last_block))

    def claims() -> Iterator[tuple[RecordSet, Array, Array, Array]]:
        """Each set, its placements among the owners, its cells, and each window's own mark."""
        for records in layout.record_sets():
            placements = layout.placements(owners, records.form.pattern)
            marks = (
                (records.blocks + 1).astype(owners.dtype).reshape(-1, *[1] * (placements.ndim - 1))
            )
            yield records, placements, layout.cells(records.starts), marks

    for records, placements, cells, marks in claims():
        if records.form.writes:
            placements[cells] = marks
    for records, placements, cells, marks in claims():
        if records.form.atomic:
            found = placements[cells]
            foreign = (found != marks) & (found != _SEVERAL)
            # One by one, or a window would restore what another of the set has changed.
            for window in _marked(foreign):
                placements[cells[window]][foreign[window]] = _SEVERAL
    reported = set[PipeOp]()
    for records, placements, cells, marks in claims():
        if not records.form.atomic:
            found = placements[cells]
            for record, core in map(records.record, _marked((found != marks) & (found != _NOBODY))):
                if log.op_of(record) not in reported:
                    reported.add(log.op_of(record))
                    yield _race_between(log, record, core)


def _meetings(
    log: ArrayLog, others: Iterable[Record], record: Record, core: int, same_block: bool
) -> Iterator[tuple[RacingAccess, range]]:
    """The accesses that conflict with one, and the bytes of its array that they share."""
    form, block = record.form, record.blocks[core]
    footprint = ByteSet(int(record.starts[core]), form.pattern)
    for other in others:
        if other.form.conflicts_with(form):
            starts, pattern = other.starts, other.form.pattern
            near = (footprint.start - pattern.extent < starts) & (starts < footprint.end)
            for conflict in _marked(near & ((other.blocks == block) == same_block)):
                if shared := shared_bytes(footprint, ByteSet(int(starts[conflict]), pattern)):
                    in_array = range(shared.start - form.address, shared.stop - form.address)
                    yield log.racing_access(other, conflict), in_array


def _race_within(
    log: ArrayLog, position: int, record: Record, core: int, thread: int, program: Program
) -> Finding:
    unfinished = (
        other
        for other in islice(log, position)
        if other.form.thread == thread and other.time > record.known(thread)
    )
    [(earlier, shared)] = deque(_meetings(log, unfinished, record, core, same_block=True), maxlen=1)
    return reports.race(earlier, log.racing_access(record, core), shared, program)


def _race_between(log: ArrayLog, record: Record, core: int) -> Finding:
    other, shared = next(_meetings(log, log, record, core, same_block=False))
    return reports.race_between_cores(other, log.racing_access(record, core), shared)
