"""What a step does to on-chip memory, worked out once for all the runs of a program."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.checks.aliasing import Overlap, forbidden_overlap
from ptoc.interp.checks.byte_sets import ByteSet
from ptoc.interp.checks.vector_clocks import POSITION, positions_of
from ptoc.interp.machine.bound_op import Access, BoundOp
from ptoc.interp.machine.values import TileDescriptor
from ptoc.interp.translate.program import Program
from ptoc.target import CHAINED_BYTES, CHAINED_FRACTALS, Pipe, Space

_PAGE_BYTES = 4096
_CACHED_PLANS = 1 << 15


@dataclass(eq=False, slots=True)
class AliasClass:
    """The whole of a tile, as one pipe reads it or writes it. A quick bound on its accesses."""

    pipe: int
    writes: bool
    span: range
    conflicts: list["AliasClass"] = field(default_factory=list["AliasClass"])
    """The areas whose accesses may conflict with those here."""


@dataclass(frozen=True, eq=False, slots=True)
class LocalAccess:
    """Equal accesses are one object, because only the last of them needs to be remembered."""

    alias_class: AliasClass
    footprint: ByteSet
    feeds: Hashable
    """The tile, if the op makes it in such a way that the same pipe may use it with no barrier."""
    follows: Hashable
    """The tile, if the op uses it in that way."""


@dataclass(frozen=True, eq=False, slots=True)
class LocalAccesses:
    op: PipeOp
    pipe: int
    accesses: dict[LocalAccess, Access]
    overlap: Overlap | None


def _identity(tile: TileDescriptor) -> Hashable:
    return tile.address, tile.type.dtype, tile.layout.box, tile.layout.strides, tile.valid


def _chaining(touch: Access, pipe: Pipe, touches: Sequence[Access]) -> tuple[Hashable, Hashable]:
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


class AccessIndex:
    """Every access that a program has made, and which may conflict."""

    def __init__(self, program: Program) -> None:
        self.positions = positions_of(program.walk())
        self._target = program.target
        self._in_order = {POSITION[pipe] for pipe in program.target.in_order}
        self._plans = dict[Hashable, LocalAccesses]()
        self._accesses = dict[Hashable, LocalAccess]()
        self._alias_classes = dict[Hashable, AliasClass]()
        self._pages = defaultdict[tuple[Space, int], list[AliasClass]](list)

    def plan(self, step: BoundOp) -> LocalAccesses:
        touches = [touch for touch in step.accesses if isinstance(touch.memory, Space)]
        key = step.op, *touches
        if plan := self._plans.get(key):
            return plan
        if len(self._plans) >= _CACHED_PLANS:
            self._plans.clear()
        accesses = {self._access(touch, step.pipe, touches): touch for touch in touches}
        overlap = forbidden_overlap(step.op, touches, self._target)
        plan = self._plans[key] = LocalAccesses(step.op, POSITION[step.pipe], accesses, overlap)
        return plan

    def _access(self, touch: Access, pipe: Pipe, touches: Sequence[Access]) -> LocalAccess:
        assert isinstance(touch.memory, Space)
        footprint = ByteSet.of(touch)
        span = range(footprint.start, footprint.end)
        if tile := touch.tile:
            span = range(min(tile.address, span.start), max(tile.address + tile.span, span.stop))
        alias_class = self._alias_class(touch.memory, POSITION[pipe], touch.writes, span)
        key = alias_class, footprint, *_chaining(touch, pipe, touches)
        return self._accesses.setdefault(key, LocalAccess(*key))

    def _alias_class(self, space: Space, pipe: int, writes: bool, span: range) -> AliasClass:
        key = space, pipe, writes, span
        if key in self._alias_classes:
            return self._alias_classes[key]
        alias_class = self._alias_classes[key] = AliasClass(pipe, writes, span)
        near = dict[AliasClass, None]()
        for page in range(span.start // _PAGE_BYTES, (span.stop - 1) // _PAGE_BYTES + 1):
            self._pages[space, page].append(alias_class)
            near |= dict.fromkeys(self._pages[space, page])
        for other in near:
            overlaps = other.span.start < span.stop and span.start < other.span.stop
            in_order = other.pipe == pipe and pipe in self._in_order
            if overlaps and (writes or other.writes) and not in_order:
                alias_class.conflicts.append(other)
                if other is not alias_class:
                    other.conflicts.append(alias_class)
        return alias_class
