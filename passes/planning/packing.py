"""Packs blocks with lifetimes into a memory. It knows nothing of the IR.

Sizes and offsets count units of the memory's alignment, and a set of units is an integer's bits.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, combinations

Interval = tuple[int, int]

_REORDERINGS = 30
_SEARCH_STEPS = 300_000
_SEARCHED_BLOCKS = 200


@dataclass(eq=False)
class Block:
    size: int
    lifetime: Sequence[Interval]
    """Disjoint, half-open and in order."""
    offset: int | None = None
    """Where it must go, if it has no choice."""
    partners: list["Block"] = field(default_factory=list["Block"])
    """Blocks that it may lie exactly on, or clear of, but not partly on."""


Placement = dict[Block, int]


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    result = list[Interval]()
    for start, end in sorted(intervals):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


def peak(blocks: Iterable[Block]) -> tuple[int, int]:
    """The most units that are ever live at once, and the first time when they are."""
    changes = defaultdict[int, int](int, {0: 0})
    for block in blocks:
        for start, end in block.lifetime:
            changes[start] += block.size
            changes[end] -= block.size
    times = sorted(changes)
    totals = list(accumulate(changes[time] for time in times))
    return max(totals), times[totals.index(max(totals))]


class _Occupancy:
    """The units in use at each time: a segment tree of bit sets."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        times = sorted({time for block in blocks for span in block.lifetime for time in span})
        self._leaf = {time: len(times) + rank for rank, time in enumerate(times)}
        self._throughout = [0] * (2 * len(times))
        self._sometime = [0] * (2 * len(times))

    def _nodes(self, block: Block) -> tuple[list[int], set[int]]:
        """The nodes that together span the lifetime, and those above them."""
        spanning, above = list[int](), set[int]()
        for start, end in block.lifetime:
            low, high = self._leaf[start], self._leaf[end]
            for leaf in (low, high - 1):
                above.update(leaf >> level for level in range(1, leaf.bit_length()))
            while low < high:
                if low & 1:
                    spanning.append(low)
                if high & 1:
                    spanning.append(high - 1)
                low, high = (low + 1) // 2, high // 2
        return spanning, above

    def place(self, block: Block, choose: Callable[[int], int | None]) -> int | None:
        """Puts a block where `choose` says, given the units that others use in its lifetime."""
        spanning, above = self._nodes(block)
        taken = 0
        for node in spanning:
            taken |= self._sometime[node]
        for node in above:
            taken |= self._throughout[node]
        offset = choose(taken)
        if offset is not None:
            units = _run(offset, block.size)
            for node in spanning:
                self._throughout[node] |= units
            for node in (*spanning, *above):
                self._sometime[node] |= units
        return offset


def _run(start: int, length: int) -> int:
    return (1 << length) - 1 << start


def _lowest_fit(
    block: Block, taken: int, capacity: int, placed: Placement, floor: int = 0
) -> int | None:
    starts, length = _run(0, capacity) & ~taken, 1
    while length < block.size:
        step = min(length, block.size - length)
        starts &= starts >> step
        length += step
    for partner in block.partners:
        if (offset := placed.get(partner)) is not None:
            first = max(offset - block.size + 1, 0)
            starts &= ~_run(first, offset + partner.size - first) | 1 << offset
    starts = starts >> floor << floor
    return (starts & -starts).bit_length() - 1 if starts else None


def first_fit(order: Sequence[Block], capacity: int) -> Placement | Block:
    """Puts each block in turn as low as it goes. Returns the first that does not fit, if any."""
    occupancy, placed = _Occupancy(order), Placement()
    for block in sorted(order, key=lambda block: block.offset is None):

        def choose(taken: int, block: Block = block) -> int | None:
            return (
                _lowest_fit(block, taken, capacity, placed)
                if block.offset is None
                else block.offset
            )

        if (offset := occupancy.place(block, choose)) is None:
            return block
        placed[block] = offset
    return placed


def largest_first(blocks: Iterable[Block]) -> list[Block]:
    return sorted(blocks, key=lambda block: (-block.size, block.lifetime[:1]))


def pack(blocks: Sequence[Block], capacity: int) -> Placement | None:
    """Tries hard: greedy orders first, and then a search that is complete up to its budget."""
    fixed = [block for block in blocks if block.offset is not None]
    placed = Placement()
    for group in _independent_groups([block for block in blocks if block.offset is None]):
        found = _by_reordering([*fixed, *group], capacity)
        if found is None and len(group) <= _SEARCHED_BLOCKS:
            found = _Search([*fixed, *group], capacity).run()
        if found is None:
            return None
        placed |= found
    return placed


def _independent_groups(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    group, end = list[Block](), -1
    for block in sorted(blocks, key=lambda block: block.lifetime[0]):
        if (
            group and block.lifetime[0][0] > end
        ):  # Partners' lifetimes touch, so they stay together.
            yield group
            group = []
        group.append(block)
        end = max(end, block.lifetime[-1][1])
    if group:
        yield group


def _by_reordering(blocks: Sequence[Block], capacity: int) -> Placement | None:
    longest_first = sorted(blocks, key=lambda b: sum(start - end for start, end in b.lifetime))
    for order in (largest_first(blocks), longest_first):
        for _ in range(_REORDERINGS):
            result = first_fit(order, capacity)
            if not isinstance(result, Block):
                return result
            order.remove(result)
            order.insert(0, result)
    return None


def _meet(a: Block, b: Block) -> bool:
    return any(s < f and t < e for s, e in a.lifetime for t, f in b.lifetime)


class _Search:
    """Depth-first search over placements built from the bottom up.

    Any packing can be let down until each block rests on another or on the floor, so it is enough
    to choose which block comes next by offset, and put it as low as it then goes.
    """

    def __init__(self, blocks: Sequence[Block], capacity: int) -> None:
        self._capacity = capacity
        self._steps = _SEARCH_STEPS
        self._placed = {block: block.offset for block in blocks if block.offset is not None}
        self._free = [block for block in largest_first(blocks) if block.offset is None]
        self._neighbours = {block: list[Block]() for block in blocks}
        for a, b in combinations(blocks, 2):
            if _meet(a, b):
                self._neighbours[a].append(b)
                self._neighbours[b].append(a)

    def run(self) -> Placement | None:
        return self._placed if self._extend(0, -1) else None

    def _fit(self, block: Block, floor: int) -> int | None:
        taken = 0
        for other in self._neighbours[block]:
            if other in self._placed:
                taken |= _run(self._placed[other], other.size)
        return _lowest_fit(block, taken, self._capacity, self._placed, floor)

    def _extend(self, floor: int, last_rank: int) -> bool:
        waiting = {
            rank: block for rank, block in enumerate(self._free) if block not in self._placed
        }
        if not waiting:
            return True
        self._steps -= len(waiting)
        if self._steps < 0 or floor + peak(waiting.values())[0] > self._capacity:
            return False
        choices = list[tuple[int, int]]()
        for rank, block in waiting.items():
            if (offset := self._fit(block, floor)) is None:
                return False
            # Blocks at one offset are taken in one order only.
            if (offset, rank) > (floor, last_rank):
                choices.append((offset, rank))
        for offset, rank in sorted(choices):
            self._placed[waiting[rank]] = offset
            if self._extend(offset, rank):
                return True
            del self._placed[waiting[rank]]
        return False
