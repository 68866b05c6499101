"""Tiles that are used in rotation."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ptoc.dialects.pto.ops.buffers import MAX_SLOTS, MultiTileGetOp
from ptoc.dialects.pto.ops.sync import BUFFER_IDS
from ptoc.dialects.pto.types import MultiTileBufType
from ptoc.language.builder import builder, emit, intrinsic, require
from ptoc.language.control import pick
from ptoc.language.scalars import Scalar, expect, index
from ptoc.language.tiles import Tile, TileType, allocate, check_address, resize


def _address_of(slot: Any, addresses: Sequence[int]) -> Any:
    gaps = {b - a for a, b in pairwise(addresses)}
    return addresses[0] + slot * gaps.pop() if len(gaps) == 1 else pick(addresses, slot)


class TileGroup:
    """A ring of tiles with a cursor, which starts on the last, so that `next()` gives slot 0."""

    def __init__(self, type: TileType, addresses: Sequence[int] | None, depth: int) -> None:
        tile, valid = expect(type, TileType).resolved(builder().target)
        self.depth, self._type, self._addresses = depth, type, addresses
        self._given = list[Tile]()
        self._resizable = depth > 1 and valid[0] is not None
        if depth > 1:
            builder().state[self, "cursor"] = depth - 1
        if self._resizable:
            self._remember(valid)
        for address in addresses or ():
            check_address(tile, address)
        packed = all(b - a == tile.size for a, b in pairwise(addresses or ()))
        # The slots of one buffer cannot be resized, so those are tiles of their own.
        if packed and depth <= MAX_SLOTS and not self._resizable:
            self.buffers = [allocate(type, addresses[0] if addresses else None, depth)]
        else:
            self.buffers = [] if addresses else [allocate(type, None) for _ in range(depth)]

    def _remember(self, valid: Sequence[Any]) -> None:
        builder().state[self, "rows"], builder().state[self, "cols"] = valid

    def _state(self, name: str, default: Any = None) -> Any:
        return builder().state.get((self, name), default)

    def __getitem__(self, slot: Any) -> Tile:
        require(
            isinstance(slot, Scalar) or 0 <= slot < self.depth,
            f"the group has slots 0 to {self.depth - 1}, not {slot}",
        )
        if self._addresses and not self.buffers:
            tile = Tile(allocate(self._type, _address_of(slot, self._addresses)))
        elif isinstance(ring := self.buffers[0].type, MultiTileBufType):
            operands = [self.buffers[0], index(slot)]
            tile = Tile(
                emit(MultiTileGetOp.build(operands=operands, result_types=[ring.slot])).result
            )
        else:
            tile = pick([*map(Tile, self.buffers)], slot)
        if self._resizable:
            resize(tile, [self._state("rows"), self._state("cols")])
        self._given.append(tile)
        return tile

    def current(self) -> Tile:
        return self[self._state("cursor", 0) % self.depth]

    def previous(self) -> Tile:
        return self[(self._state("cursor", 0) + (self.depth - 1)) % self.depth]

    def next(self) -> Tile:
        """Moves the cursor on, and gives the tile under it."""
        if self.depth > 1:
            builder().state[self, "cursor"] = self._state("cursor", 0) + 1
        return self.current()

    def resize(self, valid: Sequence[Any]) -> None:
        if not self._resizable:
            return resize(self[0], valid)
        for tile in self._given:
            if builder().sees(tile.value):
                resize(tile, valid)
        return self._remember(valid)


@intrinsic
def make_tile_group(
    *,
    type: TileType,
    addrs: int | Sequence[int] | None = None,
    mutex_ids: Sequence[int | Sequence[int]] | None = None,
    depth: int | None = None,
) -> TileGroup:
    """Tiles of one type: packed from one address, each at its own, or placed by the compiler."""
    counts = {len(each) for each in (addrs, mutex_ids) if isinstance(each, Sequence)}
    counts |= set() if depth is None else {depth}
    require(len(counts) <= 1, "`addrs`, `mutex_ids` and `depth` disagree on the number of slots")
    depth = max(counts, default=1)
    require(1 <= depth <= BUFFER_IDS, f"a group has 1 to {BUFFER_IDS} slots, not {depth}")
    for ids in mutex_ids or ():
        for id in ids if isinstance(ids, Sequence) else [ids]:
            require(id in range(BUFFER_IDS), f"a mutex id is 0 to {BUFFER_IDS - 1}, not {id}")
        builder().has_mutexes = True

    if addrs is None or isinstance(addrs, Sequence):
        return TileGroup(type, addrs, depth)
    size = expect(type, TileType).resolved(builder().target)[0].size
    return TileGroup(type, range(addrs, addrs + depth * size, size), depth)


@intrinsic
def set_validshape(tile: Tile | TileGroup, shape: Sequence[Any]) -> None:
    """Sets the rows and columns that hold data, in a tile or in every tile of a group."""
    if isinstance(tile, TileGroup):
        tile.resize(shape)
    else:
        resize(expect(tile, Tile), shape)
