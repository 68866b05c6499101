"""Which on-chip bytes hold a value.

A tile that the compiler placed holds only what was written through its own buffer, since it was
last made afresh and last displaced. So a read that sees stale or foreign data is noticed, whatever
the compiler believed. The tiles that the author placed share one set of bytes for each space.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from xdsl.ir import Operation

from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.interp.checks.byte_sets import ByteSet, Pattern
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.cores import THREADS_PER_CORE
from ptoc.interp.machine.values import Array, PlannedBuffer, TileDescriptor
from ptoc.target import Target

_MemoryKey = tuple[int, object]
"""The index of a core, and one of its spaces."""

_Owner = tuple[_MemoryKey, int, int] | _MemoryKey
"""A buffer's memory, number and address; or a memory, for the tiles that the author placed."""


class ByteUse(NamedTuple):
    """An access, as a bit for each byte from `shift` bytes into its owner."""

    owner: _Owner
    shift: int
    mask: int
    defines: bool
    access: Access
    discards: bool
    """Whether the op is declared to overwrite the whole buffer, and yet writes less."""
    is_remote: bool
    """Whether the memory is another core's."""


@lru_cache(maxsize=1 << 10)
def _mask(pattern: Pattern) -> int:
    marks = np.zeros(pattern.extent, np.bool_)
    ByteSet(0, pattern).view(marks).fill(True)
    return int.from_bytes(np.packbits(marks, bitorder="little").tobytes(), "little")


def _owner(memory: _MemoryKey, buffer: PlannedBuffer | None) -> _Owner:
    return memory if buffer is None else (memory, buffer.number, buffer.address)


def byte_uses(bound: BoundOp, accesses: Sequence[Access], target: Target) -> list[ByteUse]:
    """Of an op's accesses on chip. Its reads come first, and its results last."""
    op, uses = bound.op, list[ByteUse]()
    for access in sorted(accesses, key=lambda access: (access.writes, not access.scratch)):
        bytes, buffer = ByteSet.of(access), access.tile and access.tile.buffer
        owner, shift = (
            _owner((access.owner, access.memory), buffer),
            bytes.start - (buffer.address if buffer else 0),
        )
        defines = access.writes and not access.scratch
        is_first = not any(use.defines and use.owner == owner for use in uses)
        discards = defines and is_first and _falls_short(op, access, accesses, target)
        is_remote = access.owner != bound.thread // THREADS_PER_CORE
        uses.append(
            ByteUse(owner, shift, _mask(bytes.pattern), defines, access, discards, is_remote)
        )
    return uses


def _falls_short(op: PipeOp, access: Access, accesses: Sequence[Access], target: Target) -> bool:
    tile = access.tile
    if tile is None or tile.buffer is None or tile.buffer.size > tile.type.size:
        return False
    written = sum(ByteSet.of(a).pattern.size for a in accesses if a.writes and a.tile is tile)
    is_short = written < tile.valid[0] * tile.valid[1] * tile.type.dtype.size
    overwritten = (value for value, kind in op.effects(target) if kind is EffectKind.WRITE)
    return is_short and any(value is access.operand for value in overwritten)


@dataclass(eq=False, slots=True)
class _DefinedBytes:
    start: int = 0
    end: int = 0
    defined: int = 0
    """A bit for each byte."""
    is_resident: bool = True
    """False once another buffer has been written where it lies."""
    is_shared: bool = False
    """Whether another core writes it, and so may do so before its own has made the tile."""
    spoilers: dict[Operation, tuple[int, int]] = field(
        default_factory=dict[Operation, tuple[int, int]]
    )
    """The ops that have used some of its bytes as scratch, each with a shift and a mask."""


class Undefined(NamedTuple):
    """Bytes that were read, though they hold no value."""

    access: Access
    addresses: Array
    spoiler: Operation | None
    """The op that last used some of them as scratch."""


class Definedness:
    """Follows one batch."""

    def __init__(self) -> None:
        self.version = 0
        """While this stays the same, an op that runs again learns and changes nothing."""
        self._contents = dict[_Owner, _DefinedBytes]()
        self._residents = dict[_MemoryKey, list[_DefinedBytes]]()
        """The buffers that nothing has displaced, by address."""

    def copy(self) -> Self:
        twin = type(self)()
        twins = {c: replace(c, spoilers=c.spoilers.copy()) for c in self._contents.values()}
        twin._contents = {owner: twins[contents] for owner, contents in self._contents.items()}
        twin._residents = {s: [twins[c] for c in each] for s, each in self._residents.items()}
        return twin

    def renew(self, tile: TileDescriptor, core: int) -> None:
        contents = tile.buffer and self._contents.get(_owner((core, tile.type.space), tile.buffer))
        if contents and not contents.is_shared:
            self.version += contents.defined != 0
            contents.defined = 0
            contents.spoilers.clear()

    def follow(self, op: Operation, uses: Sequence[ByteUse], looks: bool) -> Sequence[Undefined]:
        """Carries out an op's writes. If it `looks`, returns what it reads that is not defined."""
        found: tuple[Undefined, ...] = ()
        for owner, shift, mask, defines, access, discards, is_remote in uses:
            contents = self._contents.get(owner) or self._add(owner, access)
            defined, bits = contents.defined, mask << shift if shift else mask
            if not access.writes:
                if looks and defined != bits and defined & bits != bits:
                    found += (_undefined(contents, bits & ~defined, access),)
                continue
            contents.is_shared |= is_remote
            if not contents.is_resident:
                self._admit(contents, access)
            if not defines:
                self._spoil(op, contents, shift, mask, access)
            elif (grown := bits if discards or not defined else defined | bits) != defined:
                contents.defined = grown
                self.version += 1
        return found

    def _add(self, owner: _Owner, access: Access) -> _DefinedBytes:
        contents = self._contents[owner] = _DefinedBytes()
        if buffer := access.tile and access.tile.buffer:
            contents.start, contents.end = buffer.address, buffer.address + buffer.size
            contents.is_resident = False
        return contents

    def _admit(self, contents: _DefinedBytes, access: Access) -> None:
        """Displaces whatever lies where a buffer does."""
        space, start, end = (access.owner, access.memory), contents.start, contents.end
        residents = self._residents.setdefault(space, [])
        overlapping = _overlapping(residents, start, end)
        for other in residents[overlapping]:
            other.defined, other.is_resident, self.version = 0, False, self.version + 1
            other.spoilers.clear()
        residents[overlapping], contents.is_resident = [contents], True
        if placed := self._contents.get(space):
            self._erase(placed, (1 << end) - (1 << start))

    def _spoil(
        self, op: Operation, contents: _DefinedBytes, shift: int, mask: int, access: Access
    ) -> None:
        victims = [(contents, shift, mask)]
        if access.tile is None:
            residents = self._residents.get((access.owner, access.memory), [])
            for other in residents[_overlapping(residents, shift, shift + access.size)]:
                victims.append(
                    (other, max(shift - other.start, 0), mask >> max(other.start - shift, 0))
                )
        for victim, shift, mask in victims:
            self._erase(victim, mask << shift)
            victim.spoilers.pop(op, None)
            victim.spoilers[op] = shift, mask

    def _erase(self, contents: _DefinedBytes, bits: int) -> None:
        if lost := contents.defined & bits:
            contents.defined ^= lost
            self.version += 1


def _overlapping(residents: list[_DefinedBytes], start: int, end: int) -> slice:
    first = bisect_left(residents, start + 1, key=lambda contents: contents.end)
    return slice(first, bisect_left(residents, end, first, key=lambda contents: contents.start))


def _undefined(contents: _DefinedBytes, bits: int, access: Access) -> Undefined:
    packed = np.frombuffer(bits.to_bytes(bits.bit_length() // 8 + 1, "little"), np.uint8)
    addresses = np.flatnonzero(np.unpackbits(packed, bitorder="little")) + contents.start
    spoilers = reversed(contents.spoilers.items())
    spoiler = next((op for op, (shift, mask) in spoilers if mask << shift & bits), None)
    return Undefined(access, addresses, spoiler)
