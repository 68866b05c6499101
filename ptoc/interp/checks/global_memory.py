"""Races through GM: within a core, and between cores.

A window is seldom touched twice, so a launch only logs its windows, and they are compared in
bulk when it ends. Most launches are cleared at once, because no two windows meet.
"""

from collections.abc import Collection, Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ptoc.dialects.op import PipeOp
from ptoc.interp.checks import reports
from ptoc.interp.checks.clocks import POSITION, Clock
from ptoc.interp.checks.footprints import Footprint, shared_bytes
from ptoc.interp.checks.reports import Finding, Moment, Party
from ptoc.interp.checks.shadows import Layout
from ptoc.interp.group import Group, Loop
from ptoc.interp.steps import Step, Touch
from ptoc.interp.values import Array, Buffer
from ptoc.target import Pipe, Target

_NOBODY, _SEVERAL = 0, -1


class Visit(NamedTuple):
    """The cores of a group touch a window each."""

    op: PipeOp
    pipe: Pipe
    touch: Touch
    blocks: Array
    loop: Loop
    time: int
    known: Clock

    @property
    def address(self) -> int:
        assert isinstance(self.touch.memory, Buffer)
        return self.touch.memory.address

    def footprint(self, core: int) -> Footprint:
        """In the host's addresses, where arrays that overlap can be seen to."""
        start, pattern = Footprint.of(self.touch, core)
        return Footprint(self.address + start, pattern)

    def party(self, core: int) -> Party:
        return Party(Moment(self.op, self.loop, int(self.blocks[core])), self.pipe, self.touch)


def _conflict(a: Touch, b: Touch) -> bool:
    return (a.writes or b.writes) and not (a.atomic and b.atomic)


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
        self._logs = [list[Visit]() for _ in watched]
        self._log_of = {b: log for log, each in zip(self._logs, watched, strict=True) for b in each}

    def record(self, step: Step, touch: Touch, group: Group, time: int, known: Clock) -> None:
        assert isinstance(touch.memory, Buffer)
        log = self._log_of.get(touch.memory)
        if log is not None and touch.operand not in self._ignored:
            log.append(
                Visit(step.op, step.pipe, touch, group.blocks, group.loop, time, known.copy())
            )

    def check(self) -> None:
        for finding in self.races():
            raise finding.error from None

    def races(self) -> Iterator[Finding]:
        for visits in self._logs:
            if len(visits) == 1 == len(visits[0].blocks) or not any(v.touch.writes for v in visits):
                continue
            # Threads may have interleaved their groups. Each core's own order is kept.
            visits.sort(key=lambda visit: (visit.time, int(visit.blocks[0])))
            layout = Layout([(v.address, v.touch, len(v.blocks)) for v in visits])
            if not layout.is_disjoint():
                is_shared = len({int(v.blocks[end]) for v in visits for end in (0, -1)}) > 1
                between = list(_between_cores(visits, layout)) if is_shared else []
                yield from between or self._within_cores(visits, layout)

    def _within_cores(self, visits: Sequence[Visit], layout: Layout) -> Iterator[Finding]:
        """Replays the log over the time at which each cell was last touched in each way."""
        times = dict[tuple[Pipe, bool, bool], tuple[Touch, Array]]()
        reported = set[tuple[PipeOp, Pipe]]()
        for position, visit in enumerate(visits):
            touch = visit.touch
            for (pipe, _, _), (kind, shadow) in times.items():
                in_order = pipe is visit.pipe and pipe in self._target.in_order
                if in_order or not _conflict(kind, touch) or (visit.op, pipe) in reported:
                    continue
                late = layout.read(shadow, position) > visit.known[POSITION[pipe]]
                if late.any():
                    reported.add((visit.op, pipe))
                    yield _race_within(visits[:position], visit, _first_core(late), pipe)
            key = visit.pipe, touch.writes, touch.atomic
            if key not in times:
                times[key] = touch, layout.shadow(np.min_scalar_type(visits[-1].time))
            layout.write(times[key][1], position, visit.time)


def _first_core(marks: Array) -> int:
    return int(marks.reshape(len(marks), -1).any(axis=1).argmax())


def _between_cores(visits: Sequence[Visit], layout: Layout) -> Iterator[Finding]:
    """Gives each cell to one of the blocks that write it, then looks for trespassers."""
    owners = layout.shadow(np.min_scalar_type(-2 - max(int(v.blocks[-1]) for v in visits)))

    def owner(position: int) -> Array:
        return layout.by_core(position, visits[position].blocks + 1).astype(owners.dtype)

    for position, visit in enumerate(visits):
        if visit.touch.writes:
            layout.write(owners, position, owner(position))
    for position, visit in enumerate(visits):
        if visit.touch.atomic:
            found = layout.read(owners, position)
            if (foreign := found != owner(position)).any():
                layout.write_where(owners, position, foreign, _SEVERAL)
    reported = set[PipeOp]()
    for position, visit in enumerate(visits):
        if not visit.touch.atomic and visit.op not in reported:
            found = layout.read(owners, position)
            if (foreign := (found != owner(position)) & (found != _NOBODY)).any():
                reported.add(visit.op)
                yield _race_between(visits, visit, _first_core(foreign))


def _meetings(
    others: Sequence[Visit], visit: Visit, core: int, same_block: bool
) -> Iterator[tuple[Party, range]]:
    """The accesses that conflict with one, and the bytes of its array that they share."""
    footprint = visit.footprint(core)
    for other in others:
        if _conflict(other.touch, visit.touch):
            for rival in np.flatnonzero((other.blocks == visit.blocks[core]) == same_block):
                if shared := shared_bytes(footprint, other.footprint(int(rival))):
                    in_array = range(shared.start - visit.address, shared.stop - visit.address)
                    yield other.party(int(rival)), in_array


def _race_within(before: Sequence[Visit], visit: Visit, core: int, pipe: Pipe) -> Finding:
    on_pipe = [other for other in reversed(before) if other.pipe is pipe]
    earlier, shared = next(_meetings(on_pipe, visit, core, same_block=True))
    return reports.race(earlier, visit.party(core), shared)


def _race_between(visits: Sequence[Visit], visit: Visit, core: int) -> Finding:
    other, shared = next(_meetings(visits, visit, core, same_block=False))
    return reports.race_between_cores(other, visit.party(core), shared)
