"""Races through GM: within a core, and between cores.

A window is seldom touched twice, so a launch only logs its windows, and they are compared in
bulk when it ends. Most launches are cleared at once, because no two windows meet.
"""

from collections import deque
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np
from xdsl.ir import SSAValue

from ptoc.dialects.op import PipeOp
from ptoc.interp.checks import reports
from ptoc.interp.checks.clocks import POSITION, Clock
from ptoc.interp.checks.footprints import Footprint, shared_bytes
from ptoc.interp.checks.reports import Finding, Party
from ptoc.interp.checks.shadows import Layout
from ptoc.interp.checks.visits import Batch, Form, Log, Visit
from ptoc.interp.group import Group
from ptoc.interp.steps import Step, Touch
from ptoc.interp.values import Array, Buffer
from ptoc.target import Pipe, Space, Target

_NOBODY, _SEVERAL = 0, -1


class Traffic:
    """The GM accesses of a launch."""

    def __init__(
        self,
        target: Target,
        watched: Sequence[Collection[Buffer]],
        ignored: Container[SSAValue | None] = (),
    ) -> None:
        """Watches sets of arrays that share no memory, except through the `ignored` operands."""
        self._target = target
        self._ignored = ignored
        self._logs = [Log() for _ in watched]
        self._log_of: dict[Buffer | Space, Log] = {
            buffer: log for log, each in zip(self._logs, watched, strict=True) for buffer in each
        }

    def record(self, step: Step, touch: Touch, group: Group, time: int, known: Clock) -> None:
        log = self._log_of.get(touch.memory)
        if log is not None and touch.operand not in self._ignored:
            log.add(step, touch, group, time, known)

    def check(self) -> None:
        for finding in self.races():
            raise finding.error from None

    def races(self) -> Iterator[Finding]:
        for log in self._logs:
            writes = any(form.writes for form in log.forms)
            if writes and not (layout := Layout(log)).is_disjoint():
                yield from list(_between_cores(log, layout)) or self._within_cores(log, layout)

    def _within_cores(self, log: Log, layout: Layout) -> Iterator[Finding]:
        """Replays the log over the time at which each cell was last touched in each way."""
        ways = {_way(form): form for form in log.forms}
        clock_type = np.min_scalar_type(log.last_time)
        times = {way: layout.shadow(clock_type) for way in ways}

        @cache
        def shadows(form: Form) -> tuple[Array, list[tuple[Pipe, Array]]]:
            """Its own, and those of the ways that it may race with."""
            return layout.placements(times[_way(form)], form.pattern), [
                (other.pipe, layout.placements(times[way], form.pattern))
                for way, other in ways.items()
                if other.conflicts_with(form)
                and not (other.pipe is form.pipe and form.pipe in self._target.in_order)
            ]

        reported = set[tuple[PipeOp, Pipe]]()
        for position, visit in enumerate(log):
            (own, rivals), cells = shadows(visit.form), layout.cells(visit.starts)
            for pipe, shadow in rivals:
                late = shadow[cells] > visit.known(POSITION[pipe])
                if np.count_nonzero(late) and (log.op_of(visit), pipe) not in reported:
                    reported.add((log.op_of(visit), pipe))
                    yield _race_within(log, position, visit, _marked(late)[0], pipe)
            own[cells] = visit.time


def _way(form: Form) -> tuple[Pipe, bool, bool]:
    return form.pipe, form.writes, form.atomic


def _marked(marks: Array) -> list[int]:
    """The windows that have a marked cell."""
    return np.flatnonzero(marks.reshape(len(marks), -1).any(axis=1)).tolist()


def _between_cores(log: Log, layout: Layout) -> Iterator[Finding]:
    """Gives each cell to one of the blocks that write it, then looks for trespassers."""
    if not (last_block := max(int(batch.blocks.max()) for batch in log.batches())):
        return
    owners = layout.shadow(np.min_scalar_type(-2 - last_block))

    def claims() -> Iterator[tuple[Batch, Array, Array, Array]]:
        """Each batch, its placements among the owners, its cells, and each window's own mark."""
        for batch in layout.batches():
            placements = layout.placements(owners, batch.form.pattern)
            marks = (
                (batch.blocks + 1).astype(owners.dtype).reshape(-1, *[1] * (placements.ndim - 1))
            )
            yield batch, placements, layout.cells(batch.starts), marks

    for batch, placements, cells, marks in claims():
        if batch.form.writes:
            placements[cells] = marks
    for batch, placements, cells, marks in claims():
        if batch.form.atomic:
            found = placements[cells]
            foreign = (found != marks) & (found != _SEVERAL)
            # One by one, or a window would restore what another of the batch has changed.
            for window in _marked(foreign):
                placements[cells[window]][foreign[window]] = _SEVERAL
    reported = set[PipeOp]()
    for batch, placements, cells, marks in claims():
        if not batch.form.atomic:
            found = placements[cells]
            for visit, core in map(batch.visit, _marked((found != marks) & (found != _NOBODY))):
                if log.op_of(visit) not in reported:
                    reported.add(log.op_of(visit))
                    yield _race_between(log, visit, core)


def _meetings(
    log: Log, others: Iterable[Visit], visit: Visit, core: int, same_block: bool
) -> Iterator[tuple[Party, range]]:
    """The accesses that conflict with one, and the bytes of its array that they share."""
    form, block = visit.form, visit.blocks[core]
    footprint = Footprint(int(visit.starts[core]), form.pattern)
    for other in others:
        if other.form.conflicts_with(form):
            starts, pattern = other.starts, other.form.pattern
            near = (footprint.start - pattern.extent < starts) & (starts < footprint.end)
            for rival in _marked(near & ((other.blocks == block) == same_block)):
                if shared := shared_bytes(footprint, Footprint(int(starts[rival]), pattern)):
                    in_array = range(shared.start - form.address, shared.stop - form.address)
                    yield log.party(other, rival), in_array


def _race_within(log: Log, position: int, visit: Visit, core: int, pipe: Pipe) -> Finding:
    unfinished = (
        other
        for other in islice(log, position)
        if other.form.pipe is pipe and other.time > visit.known(POSITION[pipe])
    )
    [(earlier, shared)] = deque(_meetings(log, unfinished, visit, core, same_block=True), maxlen=1)
    return reports.race(earlier, log.party(visit, core), shared)


def _race_between(log: Log, visit: Visit, core: int) -> Finding:
    other, shared = next(_meetings(log, log, visit, core, same_block=False))
    return reports.race_between_cores(other, log.party(visit, core), shared)
