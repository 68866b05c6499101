"""Which bytes come from L2 and which from GM, and how long a transfer takes among the others."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ptoc.costs import Costs
from ptoc.interp.machine.values import Array
from ptoc.interp.timing.tape import Transfer


class Streams(NamedTuple):
    """A launch's transfers. Each array has an entry for each."""

    costs: Costs
    blocks: Array
    """How many make it, in lock step."""
    writes: Array
    bytes: Array
    charged: Array
    slopes: Array
    requested: Array
    """Has two rows: for a hit in L2, and for a miss."""
    misses: Array
    """The share of its bytes that pass between L2 and GM."""
    latencies: Array
    """For how long it waits for GM."""

    @classmethod
    def of(cls, transfers: Sequence[Transfer], resident: int, cores: int, costs: Costs) -> Self:
        """Given how many blocks run at once, and on how many cores."""
        rows = [
            (len(blocks), t.writes, t.bytes, t.charged, t.slope, t.burst, *t.requested)
            for t, _, _, blocks, *_ in transfers
        ]
        columns, memory = np.array(rows, float).reshape(-1, 8).T, costs.memory
        blocks, writes, size, charged, slopes, bursts = columns[:6]
        absent, misses = _misses(transfers, resident, memory.l2_bytes) if rows else (size, size)
        # A store waits only for the rest of a line that it leaves unfinished.
        waits = absent * ((writes == 0) | (bursts % memory.line > 0))
        latencies = waits * costs.rates["l2 miss"].cycles(cores)
        return cls(costs, blocks, writes, size, charged, slopes, columns[6:], misses, latencies)

    @property
    def _shared_cycles(self) -> Array:
        """What each needs with the chip's bandwidth to itself: if it hits, and if it misses."""
        memory = self.costs.memory
        speeds = memory.l2_bandwidth * np.where(self.writes, memory.store_speed, 1)
        return np.stack([self.charged / speeds, self.charged / memory.gm_bandwidth])

    @property
    def least_cycles(self) -> float:
        """What the bytes need at the chip's bandwidths, however they are spread."""
        hit, miss = self._shared_cycles
        return float(self.blocks @ (hit + self.misses * (miss - hit)))

    def cycles(self, crowd: float) -> Array:
        """For which each moves bytes, if `crowd` transfers share the bandwidths equally."""
        hit, miss = np.maximum(self.requested * self.slopes, crowd * self._shared_cycles)
        return hit + self.misses * (miss - hit)

    def added(self, crowd: float) -> tuple[list[float], list[float]]:
        """To each transfer's own cycles, and to its latency."""
        return (self.cycles(crowd) - self.bytes * self.slopes).tolist(), self.latencies.tolist()


def _misses(transfers: Sequence[Transfer], resident: int, capacity: float) -> tuple[Array, Array]:
    """The share of each that L2 does not hold, and the share that passes to or from GM.

    L2 starts empty, evicts roughly what was used least recently, and knows a window by its start.
    """
    counts = np.array([len(t.blocks) for t in transfers])
    arrays = dict[str, int]()
    rows = [
        (turn, arrays.setdefault(array, len(arrays)), t.reach, t.charged, t.writes, t.is_indexed)
        for t, array, _, _, turn, _ in transfers
    ]
    columns = np.array(rows, np.int64).T
    starts = np.concatenate(
        [np.full(len(t.blocks), t.start) if type(t.start) is int else t.start for t in transfers]
    )
    # From here on there is an entry for each block's window, in the order that the chip sees them.
    owners = np.repeat(np.arange(len(transfers)), counts)
    waves = np.concatenate([t.blocks for t in transfers]) // resident
    order = np.argsort(waves << 32 | columns[0][owners], kind="stable")
    owners, starts = owners[order], starts[order]
    array, reach, size, writes, is_indexed = (column[owners] for column in columns[1:])
    keys = np.where(is_indexed, -1 - np.arange(len(starts)), starts * len(arrays) + array)

    earlier = _earlier(keys)
    fresh = (earlier < 0).astype(float)
    for own in (array == number for number in range(len(arrays))):
        # Windows that overlap, or cut an array in two ways, bring each byte in only once.
        if (span := (starts + reach)[own].max() - starts[own].min()) <= capacity:
            fresh[own] *= min(1, span / (fresh[own] @ size[own]))
    if fresh @ size <= capacity:
        absent, written_back = fresh, 0
    else:
        footprint, clock = _footprint(earlier, fresh, size), np.cumsum(size)

        def evicted(earlier: Array) -> Array:
            # Sets fill unevenly, so the edge is soft.
            gone = np.clip(footprint(clock - clock[earlier]) / capacity - 0.5, 0, 1)
            return np.where(earlier < 0, np.where(fresh > 0, fresh, 1), gone)

        absent = evicted(earlier)
        # A store costs a write-back if L2 is full and its window was not waiting for one already.
        is_full = np.cumsum(fresh * size) > capacity
        written_back = evicted(_earlier(keys * 2 + writes)) * is_full
    misses = np.where(writes, written_back, absent)
    return np.bincount(owners, absent) / counts, np.bincount(owners, misses) / counts


def _footprint(earlier: Array, fresh: Array, size: Array) -> Callable[[Array], Array]:
    """How many distinct bytes so much traffic touches on average, as StatStack reckons it."""
    clock, is_reuse = np.cumsum(size), earlier >= 0
    gaps = (clock - clock[earlier])[is_reuse]
    order = np.argsort(gaps)
    gaps, shares = gaps[order], size[is_reuse][order] / clock[-1]
    within, spent = (np.append(0, np.cumsum(each)) for each in (shares, shares * gaps))
    counted = fresh @ size / clock[-1] + within[-1]

    def distinct(traffic: Array) -> Array:
        shorter = np.searchsorted(gaps, traffic)
        return spent[shorter] + traffic * (counted - within[shorter])

    return distinct


def _earlier(keys: Array) -> Array:
    """Where each key last came before, or -1."""
    order, earlier = np.argsort(keys, kind="stable"), np.full(len(keys), -1)
    again = keys[order[1:]] == keys[order[:-1]]
    earlier[order[1:][again]] = order[:-1][again]
    return earlier
