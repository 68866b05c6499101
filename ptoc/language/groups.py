"""Tiles that are used in rotation."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from math import prod
from typing import cast

from ptoc.dialects.pto.ops.buffers import MAX_SLOTS, MultiTileGetOp
from ptoc.dialects.pto.ops.sync import BUFFER_IDS
from ptoc.dialects.pto.types import MultiTileBufType
from ptoc.language.emitter import emit, emitter, expect, intrinsic, name_value, require
from ptoc.language.indexing import position_in
from ptoc.language.scalars import Whole, index
from ptoc.language.structured import pick
from ptoc.language.tiles import Tile, TileType, allocate, check_address, in_elements
from ptoc.language.valid_shapes import resize, set_descriptor


def _address_of(slot: Whole, addresses: Sequence[int]) -> Whole:
    gaps = {b - a for a, b in pairwise(addresses)}
    return addresses[0] + slot * gaps.pop() if len(gaps) == 1 else pick(addresses, slot)


class TileGroup:
    """A ring of tiles with a cursor, which starts on the last, so that `next()` gives slot 0."""

    def __init__(self, type: TileType, addresses: Sequence[int] | None, depth: int) -> None:
        tile, valid = expect(type, TileType).resolved(emitter().target)
        self.depth, self._type, self._addresses = depth, type, addresses
        self._given = list[Tile]()
        self._resizable = depth > 1 and valid is not None
        self._identity = emitter().reserve_identities(depth)
        self._name: str | None = None
        if depth > 1:
            emitter().state[self, "cursor"] = depth - 1
        if valid and self._resizable:
            self._remember(valid)
        for address in addresses or ():
            check_address(tile, address)
        packed = all(b - a == tile.size for a, b in pairwise(addresses or ()))
        # The slots of one buffer cannot be resized, so those are tiles of their own.
        if packed and depth <= MAX_SLOTS and not self._resizable:
            self.buffers = [allocate(type, addresses[0] if addresses else None, depth)]
        else:
            self.buffers = [] if addresses else [allocate(type, None) for _ in range(depth)]

    def _remember(self, valid: Sequence[Whole]) -> None:
        emitter().state[self, "rows"], emitter().state[self, "cols"] = valid

    def _state(self, name: str) -> Whole:
        return cast(Whole, emitter().state.get((self, name), 0))

    def name(self, name: str) -> None:
        self._name = self._name or name
        for buffer in self.buffers:
            name_value(buffer, name)

    def __len__(self) -> int:
        return self.depth

    def __iter__(self) -> Iterator[Tile]:
        return (self[slot] for slot in range(self.depth))

    def __getitem__(self, slot: Whole) -> Tile:
        slot = position_in(slot, self.depth, "a group")
        if self._addresses and not self.buffers:
            value = allocate(self._type, _address_of(slot, self._addresses))
            if self._name:
                name_value(value, self._name)
        elif isinstance(ring := self.buffers[0].type, MultiTileBufType):
            operands = [self.buffers[0], index(slot)]
            value = emit(MultiTileGetOp.build(operands=operands, result_types=[ring.slot])).result
        elif self.depth == 1 and self._given:
            return self._given[0]
        else:
            value = pick([*map(Tile, self.buffers)], slot).value
        tile = Tile(value, self._identity + slot)
        if self._resizable:
            set_descriptor(tile, [self._state("rows"), self._state("cols")])
        self._given.append(tile)
        return tile

    def current(self) -> Tile:
        return self[self._state("cursor") % self.depth]

    def previous(self) -> Tile:
        return self[(self._state("cursor") + (self.depth - 1)) % self.depth]

    def next(self) -> Tile:
        """Moves the cursor on, and gives the tile under it."""
        if self.depth > 1:
            emitter().state[self, "cursor"] = self._state("cursor") + 1
        return self.current()

    def resize(self, valid: Sequence[Whole]) -> None:
        if not self._resizable:
            return resize(self[0], valid)
        for tile in self._given:
            if emitter().sees(tile.value):
                resize(tile, valid)
        return self._remember(valid)


class PyptoGroup(TileGroup):
    """Under PyPTO's rules each slot is a tile that keeps its own valid shape."""

    def __init__(self, type: TileType, addresses: Sequence[int | None]) -> None:
        self.depth, self._name = len(addresses), None
        self.tiles = [Tile(allocate(type, address)) for address in addresses]
        self.buffers = [tile.value for tile in self.tiles]
        if self.depth > 1:
            emitter().state[self, "cursor"] = self.depth - 1

    def __getitem__(self, slot: Whole) -> Tile:
        return pick(self.tiles, position_in(slot, self.depth, "a group"))

    def resize(self, valid: Sequence[Whole]) -> None:
        for tile in self.tiles:
            resize(tile, valid)


@intrinsic
def make_tile_group(
    *,
    type: TileType,
    addrs: int | Sequence[int] | None = None,
    mutex_ids: Sequence[int | Sequence[int]] | None = None,
    depth: int | None = None,
) -> TileGroup:
    """Tiles of one type: packed from one address, each at its own, or placed by the compiler."""
    counts = {len(each) for each in (addrs, mutex_ids or None) if isinstance(each, Sequence)}
    counts |= set() if depth is None else {depth}
    require(len(counts) <= 1, "`addrs`, `mutex_ids` and `depth` disagree on the number of slots")
    depth = max(counts, default=1)
    require(1 <= depth <= BUFFER_IDS, f"a group has 1 to {BUFFER_IDS} slots, not {depth}")
    locks = [tuple(ids) if isinstance(ids, Sequence) else (ids,) for ids in mutex_ids or ()]
    for id in chain(*locks):
        require(id in range(BUFFER_IDS), f"a mutex id is 0 to {BUFFER_IDS - 1}, not {id}")
        emitter().has_mutexes = True

    if not (addrs is None or isinstance(addrs, Sequence)):
        size = expect(type, TileType).resolved(emitter().target)[0].size
        if emitter().pypto:  # It leaves a byte for each 4-bit value, and nothing for padding.
            size = prod(type.shape) * type.dtype.size
        addrs = range(addrs, addrs + depth * size, size)
    if (pypto := emitter().pypto) is None:
        return TileGroup(type, addrs, depth)
    group = PyptoGroup(type, addrs or [None] * depth)
    pypto.mutexes |= {t.number: (t, ids) for t, ids in zip(group.tiles, locks, strict=False)}
    return group


@intrinsic
def set_validshape(tile: Tile | TileGroup, shape: Sequence[Whole]) -> None:
    """Sets the rows and columns that hold data, in a tile or in every tile of a group."""
    first = tile.tiles[0] if isinstance(tile, PyptoGroup) else tile
    if isinstance(first, Tile):
        shape = in_elements(shape, first.space, first.dtype)
    if isinstance(tile, TileGroup):
        tile.resize(shape)
    else:
        resize(expect(tile, Tile), shape)
