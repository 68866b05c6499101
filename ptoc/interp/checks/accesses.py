"""What a step does to on-chip memory, worked out once for all the runs of a program."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ptoc.dialects.op import PipeOp
from ptoc.interp.checks.aliasing import Overlap, forbidden_overlap
from ptoc.interp.checks.clocks import POSITION, positions_of
from ptoc.interp.checks.footprints import Footprint
from ptoc.interp.program import Program
from ptoc.interp.steps import Step, Touch
from ptoc.interp.values import Tile
from ptoc.target import CHAINED_BYTES, CHAINED_FRACTALS, Pipe, Space

_PAGE_BYTES = 4096
_CACHED_PLANS = 1 << 15


@dataclass(eq=False, slots=True)
class Area:
    """The whole of a tile, as one pipe reads it or writes it. A quick bound on its accesses."""

    pipe: int
    writes: bool
    span: range
    rivals: list["Area"] = field(default_factory=list["Area"])
    """The areas whose accesses may conflict with those here."""


@dataclass(frozen=True, eq=False, slots=True)
class Access:
    """Equal accesses are one object, because only the last of them needs to be remembered."""

    area: Area
    footprint: Footprint
    feeds: Hashable
    """The tile, if the op makes it in such a way that the same pipe may use it with no barrier."""
    follows: Hashable
    """The tile, if the op uses it in that way."""


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    op: PipeOp
    pipe: int
    accesses: dict[Access, Touch]
    overlap: Overlap | None


def _identity(tile: Tile) -> Hashable:
    return tile.address, tile.type.dtype, tile.layout.box, tile.layout.strides, tile.valid


def _chaining(touch: Touch, pipe: Pipe, touches: Sequence[Touch]) -> tuple[Hashable, Hashable]:
    """An access's `feeds` and `follows`."""
    if touch.tile is None or touch.scratch:
        return None, None
    identity, (rows, cols) = _identity(touch.tile), touch.tile.valid
    if pipe is Pipe.M and touch.memory is Space.ACC:
        large = math.ceil(rows / 16) * math.ceil(cols / 16) >= CHAINED_FRACTALS
        return identity if large else None, identity
    if pipe is not Pipe.V:
        return None, None
    same = [t for t in touches if t.tile and not t.scratch and _identity(t.tile) == identity]
    large = rows * cols * touch.tile.type.dtype.size >= CHAINED_BYTES
    return (
        identity if large and any(t.writes for t in same) else None,
        identity if any(not t.writes for t in same) else None,
    )


class Atlas:
    """Every access that a program has made, and which may conflict."""

    def __init__(self, program: Program) -> None:
        self.positions = positions_of(program.walk())
        self._target = program.target
        self._in_order = {POSITION[pipe] for pipe in program.target.in_order}
        self._plans = dict[Hashable, Plan]()
        self._accesses = dict[Hashable, Access]()
        self._areas = dict[Hashable, Area]()
        self._pages = defaultdict[tuple[Space, int], list[Area]](list)

    def plan(self, step: Step) -> Plan:
        touches = [touch for touch in step.touches if isinstance(touch.memory, Space)]
        key = step.op, *touches
        if plan := self._plans.get(key):
            return plan
        if len(self._plans) >= _CACHED_PLANS:
            self._plans.clear()
        accesses = {self._access(touch, step.pipe, touches): touch for touch in touches}
        overlap = forbidden_overlap(step.op, touches, self._target)
        plan = self._plans[key] = Plan(step.op, POSITION[step.pipe], accesses, overlap)
        return plan

    def _access(self, touch: Touch, pipe: Pipe, touches: Sequence[Touch]) -> Access:
        assert isinstance(touch.memory, Space)
        footprint = Footprint.of(touch)
        span = range(footprint.start, footprint.end)
        if tile := touch.tile:
            span = range(min(tile.address, span.start), max(tile.address + tile.span, span.stop))
        area = self._area(touch.memory, POSITION[pipe], touch.writes, span)
        key = area, footprint, *_chaining(touch, pipe, touches)
        return self._accesses.setdefault(key, Access(*key))

    def _area(self, space: Space, pipe: int, writes: bool, span: range) -> Area:
        key = space, pipe, writes, span
        if key in self._areas:
            return self._areas[key]
        area = self._areas[key] = Area(pipe, writes, span)
        near = dict[Area, None]()
        for page in range(span.start // _PAGE_BYTES, (span.stop - 1) // _PAGE_BYTES + 1):
            self._pages[space, page].append(area)
            near |= dict.fromkeys(self._pages[space, page])
        for other in near:
            overlaps = other.span.start < span.stop and span.start < other.span.stop
            in_order = other.pipe == pipe and pipe in self._in_order
            if overlaps and (writes or other.writes) and not in_order:
                area.rivals.append(other)
                if other is not area:
                    other.rivals.append(area)
        return area
