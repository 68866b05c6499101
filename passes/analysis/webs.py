"""Recovers the buffers of a placed function from how data flows between its addresses.

Front ends write through one `alloc_tile` and read through another at the same address. A web is a
set of allocations that pass data to one another, and so must stay together.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from xdsl.ir import SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from ptoc.dialects.pto.op import EffectKind, PipeOp, TileValue
from ptoc.dialects.pto.ops.buffers import is_resized, static_valid_shape
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, Node
from ptoc.passes.analysis.footprints import Footprint
from ptoc.passes.analysis.forward import ForwardAnalysis
from ptoc.target import BLOCK_BYTES, Pipe


@dataclass
class Web:
    members: list[SSAValue] = field(default_factory=list[SSAValue])
    carriers: set[Node] = field(default_factory=set[Node])
    """The loops round whose back edges its data flows."""


class _Data(NamedTuple):
    """Data that may still be in memory."""

    blocks: int
    """A bit for each 32 bytes."""
    hidden_from: frozenset[SSAValue] = frozenset()
    """Roots that have since been overwritten, so that what they read is their own."""


_Memory = dict[tuple[SSAValue, Node | None], _Data]
"""By the root that wrote it, and the outermost back edge that it has come round."""


def webs(tree: AccessTree, addresses: dict[SSAValue, int]) -> list[Web]:
    """`addresses` has every placed root of the space, in program order."""
    flow = _ReachingData(addresses, tree)
    flow.walk(tree.body, {})
    found = defaultdict[SSAValue, Web](Web)
    for root in addresses:
        web = found[flow.sets.find(root)]
        web.members.append(root)
        web.carriers |= flow.carriers[root]
    return list(found.values())


class _ReachingData(ForwardAnalysis[_Memory]):
    def __init__(self, addresses: dict[SSAValue, int], tree: AccessTree) -> None:
        super().__init__()
        self._addresses = addresses
        self._target = tree.target
        self.sets = DisjointSet(list(addresses))
        self.carriers = defaultdict[SSAValue, set[Node]](set)
        self._leftovers = dict[Node, _Memory]()
        self._renamed = {
            access.place.root
            for access in tree.accesses
            if isinstance(access.place, Footprint) and access.value is not access.place.root
        }

    def any_iteration(self, loop: Node, entry: _Memory) -> list[_Memory]:
        """What comes round the back edge is marked with the loop, and needs no fixed point."""
        if loop not in self._leftovers:
            left = self.iteration(loop, {})[-1]
            marked: list[_Memory] = [{(root, loop): data} for (root, _), data in left.items()]
            self._leftovers[loop] = self.join({}, *marked)
        return self.iteration(loop, self.join(entry, self._leftovers[loop]))

    def join(self, first: _Memory, *others: _Memory) -> _Memory:
        joined = first.copy()
        for other in others:
            for key, data in other.items():
                blocks, hidden_from = joined.get(key, data)
                joined[key] = _Data(blocks | data.blocks, hidden_from & data.hidden_from)
        return joined

    def step(self, node: Node, state: _Memory) -> _Memory:
        memory = state
        accesses = [
            (access, place)
            for access, place in node.tile_accesses()
            if place.root in self._addresses
        ]
        for access, place in accesses:
            if access.kind in (EffectKind.READ, EffectKind.UPDATE):
                self._read(place.root, self._touched(place), memory)
        for access, place in accesses:
            if access.writes:
                memory = self._write(access, place, memory)
                for _, other in accesses if self._stays_in_place(node) else ():
                    if self._touched(other) & self._touched(place):
                        self.sets.union(other.root, place.root)
        return memory

    def _stays_in_place(self, node: Node) -> bool:
        """Whether what the author laid together must remain so. The cube accumulates in place."""
        op = node.op
        return node.pipe is not Pipe.V or (
            isinstance(op, PipeOp) and op.differs_in_place(self._target)
        )

    def _read(self, root: SSAValue, blocks: int, memory: _Memory) -> None:
        for (writer, carrier), data in memory.items():
            if data.blocks & blocks and root not in data.hidden_from:
                self.sets.union(writer, root)
                self.carriers[root].update([carrier] if carrier else ())

    def _write(self, access: MemoryAccess, place: Footprint, memory: _Memory) -> _Memory:
        root, touched = place.root, self._touched(place)
        overwritten, hides = 0, frozenset[SSAValue]()
        if access.kind is EffectKind.WRITE and place.layout is not None:
            tile = cast(TileValue, access.value)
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
            if access.kind is EffectKind.SCRATCH
            else self.join(kept, {(root, None): _Data(touched)})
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
