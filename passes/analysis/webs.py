"""Recovers the buffers of a placed function from how data flows between its addresses.

Front ends write through one `alloc_tile` and read through another at the same address. A web is a
set of allocations that pass data to one another, and so must stay together.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from xdsl.dialects import scf
from xdsl.ir import SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from ptoc.dialects.pto.op import EffectKind, TileValue
from ptoc.dialects.pto.ops.buffers import is_resized, static_valid_shape
from ptoc.passes.analysis.footprints import Footprint
from ptoc.passes.analysis.outline import Item, Outline, Scope, Use
from ptoc.target import BLOCK_BYTES, Pipe


@dataclass
class Web:
    members: list[SSAValue] = field(default_factory=list[SSAValue])
    carriers: set[Item] = field(default_factory=set[Item])
    """The loops round whose back edges its data flows."""


class _Data(NamedTuple):
    """Data that may still be in memory."""

    blocks: int
    """A bit for each 32 bytes."""
    hidden_from: frozenset[SSAValue] = frozenset()
    """Roots that have since been overwritten, so that what they read is their own."""


_Memory = dict[tuple[SSAValue, Item | None], _Data]
"""By the root that wrote it, and the outermost back edge that it has come round."""


def webs(outline: Outline, addresses: dict[SSAValue, int]) -> list[Web]:
    """`addresses` has every placed root of the space, in program order."""
    flow = _Flow(addresses, outline)
    flow.walk(outline.body, {})
    found = defaultdict[SSAValue, Web](Web)
    for root in addresses:
        web = found[flow.sets.find(root)]
        web.members.append(root)
        web.carriers |= flow.carriers[root]
    return list(found.values())


class _Flow:
    def __init__(self, addresses: dict[SSAValue, int], outline: Outline) -> None:
        self._addresses = addresses
        self.sets = DisjointSet(list(addresses))
        self.carriers = defaultdict[SSAValue, set[Item]](set)
        self._leftovers = dict[Item, _Memory]()
        self._renamed = {
            use.place.root
            for use in outline.uses
            if isinstance(use.place, Footprint) and use.value is not use.place.root
        }

    def walk(self, scope: Scope, memory: _Memory) -> _Memory:
        for item in scope.items:
            if item.loop:
                memory = self._loop(item, memory)
            elif item.arms:
                skipped = isinstance(item.op, scf.IfOp) and len(item.arms) == 1
                memory = _join(*(self.walk(arm, memory) for arm in item.arms), *[memory] * skipped)
            else:
                memory = self._op(item, memory)
        return memory

    def _loop(self, item: Item, memory: _Memory) -> _Memory:
        def body(start: _Memory) -> list[_Memory]:
            ends = [start]
            for arm in item.arms:
                ends.append(self.walk(arm, ends[-1]))
            return ends[1:]

        if item not in self._leftovers:
            left: list[_Memory] = [{(root, item): data} for (root, _), data in body({})[-1].items()]
            self._leftovers[item] = _join({}, *left)
        ends = body(_join(memory, self._leftovers[item]))
        assert item.loop is not None
        return _join(*ends, *[memory] * (item.loop.trips[0] == 0))

    def _op(self, item: Item, memory: _Memory) -> _Memory:
        uses = [(use, place) for use, place in item.tile_uses() if place.root in self._addresses]
        for use, place in uses:
            if use.access in (EffectKind.READ, EffectKind.UPDATE):
                self._read(place.root, self._touched(place), memory)
        for use, place in uses:
            if use.writes:
                memory = self._write(use, place, memory)
                # The cube accumulates in place, so what the author laid together stays together.
                for _, other in uses if item.pipe is not Pipe.V else ():
                    if self._touched(other) & self._touched(place):
                        self.sets.union(other.root, place.root)
        return memory

    def _read(self, root: SSAValue, blocks: int, memory: _Memory) -> None:
        for (writer, carrier), data in memory.items():
            if data.blocks & blocks and root not in data.hidden_from:
                self.sets.union(writer, root)
                self.carriers[root].update([carrier] if carrier else ())

    def _write(self, use: Use, place: Footprint, memory: _Memory) -> _Memory:
        root, touched = place.root, self._touched(place)
        overwritten, hides = 0, frozenset[SSAValue]()
        if use.access is EffectKind.WRITE and place.layout is not None:
            tile = cast(TileValue, use.value)
            if static_valid_shape(tile) == tile.type.shape and _is_dense(tile, place):
                overwritten = touched
            elif root not in self._renamed and not is_resized(tile):
                hides = frozenset({root})
        kept: _Memory = {
            key: _Data(blocks, data.hidden_from | hides if blocks & touched else data.hidden_from)
            for key, data in memory.items()
            if (blocks := data.blocks & ~overwritten)
        }
        return (
            kept
            if use.access is EffectKind.SCRATCH
            else _join(kept, {(root, None): _Data(touched)})
        )

    def _touched(self, place: Footprint) -> int:
        start, width, lines, pitch = place.patch.moved(self._addresses[place.root])
        blocks = 0
        for first in range(start, start + lines * pitch, pitch) if lines > 1 else [start]:
            blocks |= (1 << -(-(first + width) // BLOCK_BYTES)) - (1 << first // BLOCK_BYTES)
        return blocks


def _is_dense(tile: TileValue, place: Footprint) -> bool:
    """Whether the patch is the tile's own bytes and no more, in whole blocks."""
    start, width, lines, _ = place.patch
    return width * lines == tile.type.size and (start | width) % BLOCK_BYTES == 0


def _join(first: _Memory, *others: _Memory) -> _Memory:
    joined = first.copy()
    for other in others:
        for key, data in other.items():
            known = joined.get(key, data)
            joined[key] = _Data(known.blocks | data.blocks, known.hidden_from & data.hidden_from)
    return joined
