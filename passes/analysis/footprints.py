"""Which bytes of which buffer a tile may name."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import Block, SSAValue

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops import buffers
from ptoc.dialects.pto.types import MultiTileBufType, TileBufType
from ptoc.dialects.regions import forwardings, sources_of
from ptoc.passes.analysis.affine import Integers, Linear
from ptoc.target import BLOCK_BYTES, Space

MAX_ROOTS = 256
"""An access to a value is an access to all its roots, so time grows with the square of this."""


class Patch(NamedTuple):
    """`lines` runs of `width` bytes, `pitch` apart."""

    start: int
    width: int
    lines: int = 1
    pitch: int = 0

    @property
    def end(self) -> int:
        return self.start + (self.lines - 1) * self.pitch + self.width

    @property
    def hull(self) -> Patch:
        return Patch(self.start, self.end - self.start)

    def moved(self, offset: int) -> Patch:
        return Patch(self.start + offset, *self[1:])

    def overlaps(self, other: Patch) -> bool:
        if self.end <= other.start or other.end <= self.start:
            return False
        pitches = {patch.pitch for patch in (self, other) if patch.lines > 1}
        if len(pitches) != 1:
            return True
        (pitch,) = pitches
        gap = (other.start - self.start) % pitch
        return gap < self.width or gap + other.width > pitch


@dataclass(frozen=True)
class Slot:
    """The slot `(counter + offset) % count` of a multi-slot tile."""

    counter: Linear
    offset: int
    count: int
    value: SSAValue = field(compare=False)
    """A value that holds the slot's number."""


class Footprint(NamedTuple):
    root: SSAValue
    """An allocation, the result of a `tassign`, or an argument of the function."""
    patch: Patch
    """From the start of the root, or of the slot if there is one."""
    layout: TileBufType | None
    """Gives the strides, if the tile is known to start where the patch does."""
    slot: Slot | None = None

    @property
    def is_whole(self) -> bool:
        return (
            self.layout is not None
            and not self.slot
            and self.patch == (0, size_of(self.root), 1, 0)
        )


def size_of(root: SSAValue) -> int:
    assert isinstance(root.type, TileBufType | MultiTileBufType)
    return root.type.size


def tile_type_of(root: SSAValue) -> TileBufType:
    assert isinstance(root.type, TileBufType | MultiTileBufType)
    return root.type.slot if isinstance(root.type, MultiTileBufType) else root.type


def bytes_type(size: int, space: Space) -> TileBufType:
    """A tile from which others of up to this size can be carved."""
    return TileBufType.full(DType.I8, 1, -(-size // BLOCK_BYTES) * BLOCK_BYTES, space)


def is_tile(value: SSAValue) -> bool:
    return isinstance(value.type, TileBufType | MultiTileBufType)


def lineage(tile: SSAValue) -> list[SSAValue]:
    """A tile, what it is an alias of, and so on."""
    names = [tile]
    while isinstance(names[-1].owner, buffers.AliasOp):
        names.append(names[-1].owner.aliased)
    return names


def _choices(value: SSAValue) -> list[SSAValue]:
    """The values that a select or control flow may pass on as this one."""
    op = value.owner
    return [op.lhs, op.rhs] if isinstance(op, arith.SelectOp) else sources_of(value)


def passed_on(blocks: Iterable[Block]) -> set[SSAValue]:
    """The roots of the tiles that these blocks hand on when they end."""
    ends = (op for block in blocks if (op := block.last_op) and not op.regions)
    values = (value for op in ends for given, _ in forwardings(op) for value in given)
    return {root for value in values if is_tile(value) for root in roots_of(value)}


def carried_by(block: Block) -> list[SSAValue]:
    """The roots of the tiles that a block takes as arguments."""
    return [root for value in block.args if is_tile(value) for root in roots_of(value)]


def roots_of(value: SSAValue) -> list[SSAValue]:
    """What a tile, pointer or view may be a part of, through any aliases and control flow."""
    seen, pending, roots = {value}, [value], list[SSAValue]()
    while pending:
        current = pending.pop()
        owner = current.owner
        earlier = [owner.aliased] if isinstance(owner, buffers.AliasOp) else _choices(current)
        if not earlier:
            roots.append(current)
            if len(roots) > MAX_ROOTS:
                op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
                message = f"{name_of(value)} may be any of more than {MAX_ROOTS} buffers"
                raise Unsupported(location_of(op), f"{message}, which is too many to follow")
        for source in earlier:
            if source not in seen:
                seen.add(source)
                pending.append(source)
    return roots


class Footprints:
    def __init__(self, integers: Integers) -> None:
        self._integers = integers
        self._known = dict[SSAValue, tuple[Footprint, ...]]()

    def __getitem__(self, tile: SSAValue) -> tuple[Footprint, ...]:
        if (known := self._known.get(tile)) is None:
            known = self._known[tile] = self._resolve(tile)
        return known

    def _resolve(self, tile: SSAValue) -> tuple[Footprint, ...]:
        op = tile.owner
        if isinstance(op, buffers.AliasOp):
            return tuple(self._narrow(op, whole) for whole in self[op.aliased])
        if not _choices(tile):
            return (Footprint(tile, Patch(0, size_of(tile)), tile_type_of(tile)),)
        return tuple(Footprint(root, Patch(0, size_of(root)), None) for root in roots_of(tile))

    def _narrow(self, op: buffers.AliasOp, whole: Footprint) -> Footprint:
        tile, layout, start = tile_type_of(op.results[0]), whole.layout, whole.patch.start
        if layout is None:
            return whole._replace(patch=whole.patch.hull)
        if isinstance(op, buffers.MultiTileGetOp):
            index = self._integers[op.slot]
            if index.value is not None:
                return whole._replace(patch=Patch(index.value * op.source.type.stride, tile.size))
            return Footprint(whole.root, Patch(0, tile.size), layout, self._slot(op, index))
        if isinstance(op, buffers.CarveOp):
            return whole._replace(patch=Patch(start + op.offset.value.data, tile.size), layout=tile)
        if isinstance(op, buffers.SubviewOp):
            row, col = (self._integers[offset].value for offset in op.offsets)
            if row is None or col is None:
                return whole._replace(layout=None)
            return whole._replace(
                patch=_rectangle(tile, layout).moved(start + layout.offset(row, col))
            )
        source = tile_type_of(op.aliased)
        if (source.shape, source.strides) == (tile.shape, tile.strides):
            return whole
        return whole._replace(patch=Patch(start, tile.size), layout=tile)

    def _slot(self, op: buffers.MultiTileGetOp, index: Linear) -> Slot:
        count = op.source.type.count
        (symbol, factor), *others = index.terms
        if not others and (index.constant, factor) == (0, 1) and symbol.remainder:
            dividend, divisor = symbol.remainder
            index = dividend if divisor == count else index
        return Slot(Linear(0, index.terms), index.constant % count, count, op.slot)


def _rectangle(part: TileBufType, layout: TileBufType) -> Patch:
    if part.shape == layout.shape:
        return Patch(0, layout.size)
    size = part.dtype.size
    if layout.is_boxed:
        return Patch(0, layout.offset(part.rows - 1, part.cols - 1) + size)
    lines, length = part.shape if layout.is_row_major else reversed(part.shape)
    pitch = layout.strides[0 if layout.is_row_major else 2]
    width = -(-length * size // BLOCK_BYTES) * BLOCK_BYTES  # Transfers move whole blocks.
    if lines == 1 or width >= pitch:
        return Patch(0, (lines - 1) * pitch + width)
    return Patch(0, width, lines, pitch)
