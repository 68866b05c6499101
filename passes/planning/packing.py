"""Packs allocations with lifetimes into a memory. It knows nothing of the IR.

Sizes and offsets count units of the memory's alignment, and a set of units is an integer's bits.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, combinations

from ptoc.passes.analysis.intervals import Interval

_REORDERINGS = 30
_SEARCH_STEPS = 300_000
_SEARCHED_ALLOCATIONS = 200


@dataclass(eq=False)
class Allocation:
    size: int
    lifetime: Sequence[Interval]
    """Disjoint, half-open and in order."""
    offset: int | None = None
    """Where it must go, if it has no choice."""
    in_place_candidates: list["Allocation"] = field(default_factory=list["Allocation"])
    """Allocations that it may lie exactly on, or clear of, but not partly on."""


Placement = dict[Allocation, int]


def peak(allocations: Iterable[Allocation]) -> tuple[int, int]:
    """The most units that are ever live at once, and the first time when they are."""
    changes = defaultdict[int, int](int, {0: 0})
    for allocation in allocations:
        for start, end in allocation.lifetime:
            changes[start] += allocation.size
            changes[end] -= allocation.size
    times = sorted(changes)
    totals = list(accumulate(changes[time] for time in times))
    return max(totals), times[totals.index(max(totals))]


class _Occupancy:
    """The units in use at each time: a segment tree of bit sets."""

    def __init__(self, allocations: Iterable[Allocation]) -> None:
        times = sorted(
            {time for allocation in allocations for span in allocation.lifetime for time in span}
        )
        self._leaf = {time: len(times) + rank for rank, time in enumerate(times)}
        self._throughout = [0] * (2 * len(times))
        self._sometime = [0] * (2 * len(times))

    def _nodes(self, allocation: Allocation) -> tuple[list[int], set[int]]:
        """The nodes that together span the lifetime, and those above them."""
        spanning, above = list[int](), set[int]()
        for start, end in allocation.lifetime:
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

    def place(self, allocation: Allocation, choose: Callable[[int], int | None]) -> int | None:
        """Puts it where `choose` says, given the units that others use in its lifetime."""
        spanning, above = self._nodes(allocation)
        taken = 0
        for node in spanning:
            taken |= self._sometime[node]
        for node in above:
            taken |= self._throughout[node]
        offset = choose(taken)
        if offset is not None:
            units = _run(offset, allocation.size)
            for node in spanning:
                self._throughout[node] |= units
            for node in (*spanning, *above):
                self._sometime[node] |= units
        return offset


def _run(start: int, length: int) -> int:
    return (1 << length) - 1 << start


def _lowest_fit(
    allocation: Allocation, taken: int, capacity: int, placed: Placement, floor: int = 0
) -> int | None:
    starts, length = _run(0, capacity) & ~taken, 1
    while length < allocation.size:
        step = min(length, allocation.size - length)
        starts &= starts >> step
        length += step
    for candidate in allocation.in_place_candidates:
        if (offset := placed.get(candidate)) is not None:
            first = max(offset - allocation.size + 1, 0)
            starts &= ~_run(first, offset + candidate.size - first) | 1 << offset
    starts = starts >> floor << floor
    return (starts & -starts).bit_length() - 1 if starts else None


def first_fit(order: Sequence[Allocation], capacity: int) -> Placement | Allocation:
    """Puts each in turn as low as it goes. Returns the first that does not fit, if any."""
    occupancy, placed = _Occupancy(order), Placement()
    for allocation in sorted(order, key=lambda allocation: allocation.offset is None):

        def choose(taken: int, allocation: Allocation = allocation) -> int | None:
            return (
                _lowest_fit(allocation, taken, capacity, placed)
                if allocation.offset is None
                else allocation.offset
            )

        if (offset := occupancy.place(allocation, choose)) is None:
            return allocation
        placed[allocation] = offset
    return placed


def largest_first(allocations: Iterable[Allocation]) -> list[Allocation]:
    return sorted(allocations, key=lambda allocation: (-allocation.size, allocation.lifetime[:1]))


def pack(allocations: Sequence[Allocation], capacity: int) -> Placement | None:
    """Tries hard: greedy orders first, and then a search that is complete up to its budget."""
    fixed = [allocation for allocation in allocations if allocation.offset is not None]
    placed = Placement()
    for group in _independent_groups(
        [allocation for allocation in allocations if allocation.offset is None]
    ):
        found = _by_reordering([*fixed, *group], capacity)
        if found is None and len(group) <= _SEARCHED_ALLOCATIONS:
            found = _Search([*fixed, *group], capacity).run()
        if found is None:
            return None
        placed |= found
    return placed


def _independent_groups(allocations: Sequence[Allocation]) -> Iterator[list[Allocation]]:
    group, end = list[Allocation](), -1
    for allocation in sorted(allocations, key=lambda allocation: allocation.lifetime[0]):
        if (
            group and allocation.lifetime[0][0] > end
        ):  # The lifetimes of in-place candidates touch, so they stay together.
            yield group
            group = []
        group.append(allocation)
        end = max(end, allocation.lifetime[-1][1])
    if group:
        yield group


def _by_reordering(allocations: Sequence[Allocation], capacity: int) -> Placement | None:
    longest_first = sorted(allocations, key=lambda b: sum(start - end for start, end in b.lifetime))
    for order in (largest_first(allocations), longest_first):
        for _ in range(_REORDERINGS):
            result = first_fit(order, capacity)
            if not isinstance(result, Allocation):
                return result
            order.remove(result)
            order.insert(0, result)
    return None


def _meet(a: Allocation, b: Allocation) -> bool:
    return any(s < f and t < e for s, e in a.lifetime for t, f in b.lifetime)


class _Search:
    """Depth-first search over placements built from the bottom up.

    Any packing can be let down until each allocation rests on another or on the floor, so it is
    enough to choose which allocation comes next by offset, and put it as low as it then goes.
    """

    def __init__(self, allocations: Sequence[Allocation], capacity: int) -> None:
        self._capacity = capacity
        self._steps = _SEARCH_STEPS
        self._placed = {
            allocation: allocation.offset
            for allocation in allocations
            if allocation.offset is not None
        }
        self._free = [
            allocation for allocation in largest_first(allocations) if allocation.offset is None
        ]
        self._neighbours = {allocation: list[Allocation]() for allocation in allocations}
        for a, b in combinations(allocations, 2):
            if _meet(a, b):
                self._neighbours[a].append(b)
                self._neighbours[b].append(a)

    def run(self) -> Placement | None:
        return self._placed if self._extend(0, -1) else None

    def _fit(self, allocation: Allocation, floor: int) -> int | None:
        taken = 0
        for other in self._neighbours[allocation]:
            if other in self._placed:
                taken |= _run(self._placed[other], other.size)
        return _lowest_fit(allocation, taken, self._capacity, self._placed, floor)

    def _extend(self, floor: int, last_rank: int) -> bool:
        waiting = {
            rank: allocation
            for rank, allocation in enumerate(self._free)
            if allocation not in self._placed
        }
        if not waiting:
            return True
        self._steps -= len(waiting)
        if self._steps < 0 or floor + peak(waiting.values())[0] > self._capacity:
            return False
        choices = list[tuple[int, int]]()
        for rank, allocation in waiting.items():
            if (offset := self._fit(allocation, floor)) is None:
                return False
            # Allocations at one offset are taken in one order only.
            if (offset, rank) > (floor, last_rank):
                choices.append((offset, rank))
        for offset, rank in sorted(choices):
            self._placed[waiting[rank]] = offset
            if self._extend(offset, rank):
                return True
            del self._placed[waiting[rank]]
        return False
