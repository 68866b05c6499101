"""Where tiles and views lie, as terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.ir import BlockArgument

from ptoc.dialects.pto.types import TileBufType
from ptoc.passes.analysis.footprints import Patch
from ptoc.passes.proof.terms import ONE, ZERO, Atom, Term, constant, quotient, remainder, symbols_of
from ptoc.target import BLOCK_BYTES, CACHE_LINE_BYTES, round_up


@dataclass(frozen=True)
class SymbolicTile:
    type: TileBufType
    base: Term
    """The address of the allocation or the slot that it is part of."""
    within: Patch
    """Bytes from there that surely cover it."""
    valid: tuple[Term, Term]
    layout: TileBufType | None
    """Gives the strides. None if only `within` is known."""
    offset: Term = ZERO
    """From the base to its first element."""

    @staticmethod
    def at(type: TileBufType, address: Term, valid: tuple[Term, Term]) -> SymbolicTile:
        return SymbolicTile(type, address, Patch(0, type.size), valid, type)

    @cached_property
    def patch(self) -> Patch:
        """Its bytes from its first element, given a layout."""
        part, layout = self.type, self.layout or self.type
        if (part.shape, part.strides) == (layout.shape, layout.strides):
            return Patch(0, part.size)
        (height, width), (down, row, across, _) = layout.box, layout.strides
        tall, wide = -(-part.rows // height), -(-part.cols // width)
        if layout.is_row_major:
            width, lines, pitch = wide * across, tall, down
        else:
            is_even = layout.is_boxed and down == height * row
            width, lines, pitch = part.rows * row if is_even else tall * down, wide, across
        width = round_up(width, BLOCK_BYTES)  # Transfers move whole blocks.
        patch = Patch(0, width, lines, pitch)
        return patch.hull if lines == 1 or width >= pitch else patch

    def part(
        self, type: TileBufType, row: Term, col: Term, valid: tuple[Term, Term]
    ) -> SymbolicTile:
        if (layout := self.layout) is None or layout.packing != (1, 1):
            return replace(self, type=type, valid=valid, layout=None)
        height, width = layout.box
        steps = quotient(row, height), remainder(row, height), quotient(col, width)
        offset = self.offset
        for step, stride in zip((*steps, remainder(col, width)), layout.strides, strict=True):
            offset = offset.plus(step, stride)
        return replace(self, type=type, valid=valid, offset=offset)._narrowed()

    def retyped(
        self, type: TileBufType, valid: tuple[Term, Term], skipped: int = 0
    ) -> SymbolicTile:
        old, layout = self.type, self.layout
        if layout and (old.shape, old.strides, skipped) == (type.shape, type.strides, 0):
            return replace(self, type=type, valid=valid, layout=replace(layout, dtype=type.dtype))
        # Its bytes run on from its first element, whatever the rows of its parent.
        start = self.within.start
        within = Patch(start, self.within.end - start + skipped + type.size)
        return SymbolicTile(
            type, self.base, within, valid, layout and type, self.offset + skipped
        )._narrowed()

    def _narrowed(self) -> SymbolicTile:
        offset = self.offset.value if self.layout else None
        return self if offset is None else replace(self, within=self.patch.moved(offset))


Axis = tuple[Term, Term, Term]
"""A window's first index on an axis, its size, and the stride in bytes."""


@dataclass(frozen=True)
class SymbolicView:
    """A pointer, a tensor view or a window of one."""

    arrays: frozenset[BlockArgument]
    """The arguments that it may point into."""
    base: Term | None
    """In bytes. None if it may be anywhere in them."""
    element: int = 1
    """Bytes."""
    axes: tuple[Axis, ...] = ()
    shape: tuple[Term, ...] = ()
    """Of the tensor that the window lies in."""

    def terms(self) -> Iterator[Term]:
        yield self.base or ZERO
        yield from (term for axis in self.axes for term in axis)
        yield from self.shape

    def atoms(self) -> set[Atom]:
        return {atom for term in self.terms() if term.symbols for atom in term.atoms()}

    @cached_property
    def symbols(self) -> int:
        return symbols_of(self.terms())

    def map(self, function: Callable[[Term], Term]) -> SymbolicView:
        axes = tuple((function(a), function(b), function(c)) for a, b, c in self.axes)
        base, shape = self.base and function(self.base), tuple(map(function, self.shape))
        return SymbolicView(self.arrays, base, self.element, axes, shape)

    @cached_property
    def start(self) -> Term:
        """The byte of its first element."""
        return sum((index * stride for index, _, stride in self.axes), self.base or ZERO)

    def moved(self, distance: Term, element: int) -> SymbolicView:
        """A pointer, so many bytes on from its first element."""
        return SymbolicView(self.arrays, self.base and self.start + distance, element)

    def tensor(self, shape: tuple[Term, ...], strides: tuple[Term, ...]) -> SymbolicView:
        """At this pointer. The strides count elements."""
        axes = tuple((ZERO, n, step * self.element) for n, step in zip(shape, strides, strict=True))
        return replace(self, axes=axes, shape=shape)

    @property
    def anywhere(self) -> SymbolicView:
        return SymbolicView(self.arrays, None)

    @property
    def cache_line(self) -> SymbolicView:
        """Around its first element. On the device every array starts a line."""
        start = self.start - remainder(self.start, CACHE_LINE_BYTES)
        return SymbolicView(self.arrays, self.base and start, CACHE_LINE_BYTES)


def dense_strides(shape: tuple[Term, ...]) -> tuple[Term, ...]:
    strides = [ONE]
    for size in shape[:0:-1]:
        strides.append(strides[-1] * size)
    return tuple(strides[: len(shape)][::-1])


def constants(*values: int) -> tuple[Term, ...]:
    return tuple(map(constant, values))


def valid_shape(type: TileBufType, rows: Term | None, cols: Term | None) -> tuple[Term, Term]:
    """The type's own extents come first, then those given, then the whole tile."""
    rows, cols = (
        given if static is None and given else constant(size if static is None else static)
        for static, given, size in zip(type.valid, (rows, cols), type.shape, strict=True)
    )
    return rows, cols
