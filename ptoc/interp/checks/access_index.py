"""What a bound op does to on-chip memory, worked out once for all the runs of a program."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.checks.aliasing import Overlap, forbidden_overlap
from ptoc.interp.checks.byte_sets import ByteSet
from ptoc.interp.checks.definedness import ByteUse, byte_uses
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.cores import pipe_of
from ptoc.interp.machine.memory import ANNEX
from ptoc.interp.machine.values import TileDescriptor
from ptoc.interp.translate.program import Program
from ptoc.target import CHAINED_BYTES, CHAINED_FRACTALS, Pipe, Space

_PAGE_BYTES = 4096
_CACHED_SUMMARIES = 1 << 15


@dataclass(eq=False, slots=True)
class AliasClass:
    """The whole of a tile, as one pipe reads it or writes it. A quick bound on its accesses."""

    thread: int
    writes: bool
    span: range
    conflicts: list["AliasClass"] = field(default_factory=list["AliasClass"])
    """The classes whose accesses may conflict with those here."""


@dataclass(frozen=True, eq=False, slots=True)
class LocalAccess:
    """Equal accesses are one object, because only the last of them needs to be remembered."""

    alias_class: AliasClass
    bytes: ByteSet
    feeds: Hashable
    """The tile, if the op makes it in such a way that the same pipe may use it with no barrier."""
    follows: Hashable
    """The tile, if the op uses it in that way."""


@dataclass(frozen=True, eq=False, slots=True)
class LocalAccesses:
    op: PipeOp
    thread: int
    by_local: dict[LocalAccess, Access]
    overlap: Overlap | None
    uses: Sequence[ByteUse]


def _identity(tile: TileDescriptor) -> Hashable:
    return tile.address, tile.type.dtype, tile.layout.box, tile.layout.strides, tile.valid


def _chaining(access: Access, pipe: Pipe, accesses: Sequence[Access]) -> tuple[Hashable, Hashable]:
    """An access's `feeds` and `follows`."""
    if access.tile is None or access.scratch:
        return None, None
    identity, (rows, cols) = _identity(access.tile), access.tile.valid
    if pipe is Pipe.M and access.memory is Space.ACC:
        large = math.ceil(rows / 16) * math.ceil(cols / 16) >= CHAINED_FRACTALS
        return identity if large else None, identity
    if pipe is not Pipe.V:
        return None, None
    same = [t for t in accesses if t.tile and not t.scratch and _identity(t.tile) == identity]
    large = rows * cols * access.tile.type.dtype.size >= CHAINED_BYTES
    return (
        identity if large and any(t.writes for t in same) else None,
        identity if any(not t.writes for t in same) else None,
    )


class AccessIndex:
    """Every access that a program has made, and which may conflict."""

    def __init__(self, program: Program) -> None:
        self._target = program.target
        self.program = program
        self._summaries = dict[Hashable, LocalAccesses]()
        self._interned = dict[Hashable, LocalAccess]()
        self._alias_classes = dict[Hashable, AliasClass]()
        self._pages = defaultdict[tuple[Hashable, int], list[AliasClass]](list)

    def summarise(self, bound: BoundOp) -> LocalAccesses:
        bound.summary = summary = bound.summary or self._summary(bound)
        return summary

    def _summary(self, bound: BoundOp) -> LocalAccesses:
        accesses = [access for access in bound.accesses if isinstance(access.memory, Space)]
        key = bound.op, bound.thread, *accesses
        if summary := self._summaries.get(key):
            return summary
        if len(self._summaries) >= _CACHED_SUMMARIES:
            self._summaries.clear()
        by_local = {self._intern(access, bound.thread, accesses): access for access in accesses}
        uses = byte_uses(bound, accesses, self._target)
        overlap = forbidden_overlap(bound.op, accesses, self._target)
        summary = self._summaries[key] = LocalAccesses(
            bound.op, bound.thread, by_local, overlap, uses
        )
        return summary

    def _intern(self, access: Access, thread: int, accesses: Sequence[Access]) -> LocalAccess:
        assert isinstance(access.memory, Space)
        bytes = ByteSet.of(access)
        span = range(bytes.start, bytes.end)
        if tile := access.tile:
            end = min(tile.address + tile.span, ANNEX)  # A tile may claim more than any memory has.
            span = range(min(tile.address, span.start), max(end, span.stop))
        alias_class = self._alias_class((access.owner, access.memory), thread, access.writes, span)
        key = alias_class, bytes, *_chaining(access, pipe_of(thread), accesses)
        return self._interned.setdefault(key, LocalAccess(*key))

    def _alias_class(self, space: Hashable, thread: int, writes: bool, span: range) -> AliasClass:
        key = space, thread, writes, span
        if key in self._alias_classes:
            return self._alias_classes[key]
        alias_class = self._alias_classes[key] = AliasClass(thread, writes, span)
        near = dict[AliasClass, None]()
        for page in range(span.start // _PAGE_BYTES, (span.stop - 1) // _PAGE_BYTES + 1):
            self._pages[space, page].append(alias_class)
            near |= dict.fromkeys(self._pages[space, page])
        for other in near:
            overlaps = other.span.start < span.stop and span.start < other.span.stop
            in_order = other.thread == thread and pipe_of(thread) in self._target.in_order
            if overlaps and (writes or other.writes) and not in_order:
                alias_class.conflicts.append(other)
                if other is not alias_class:
                    other.conflicts.append(alias_class)
        return alias_class
