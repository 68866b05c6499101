"""Which bytes come from L2 and which from GM, and how long a transfer takes among the others."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ptoc.costs import Costs
from ptoc.interp.machine.values import Array
from ptoc.interp.timing.tape import Transfer

_ROUNDS = 50
_TOLERANCE = 1e-3


class Streams(NamedTuple):
    """A launch's transfers. Each array has an entry for each."""

    costs: Costs
    blocks: Array
    """How many make it, in lock step."""
    writes: Array
    bytes: Array
    charged: Array
    slopes: Array
    misses: Array
    """The share of its bytes that pass between L2 and GM."""

    @classmethod
    def of(cls, transfers: Sequence[Transfer], resident: int, costs: Costs) -> Self:
        rows = [
            (len(t.blocks), t.traffic.writes, t.traffic.bytes, t.traffic.charged, t.traffic.slope)
            for t in transfers
        ]
        misses = _misses(transfers, resident, costs.memory.l2_bytes) if rows else np.zeros(0)
        blocks, writes, size, charged, slopes = np.array(rows, float).reshape(-1, 5).T
        return cls(costs, blocks, writes, size, charged, slopes, misses)

    @property
    def l2_bytes(self) -> float:
        """All that passes between the cores and L2, in granules."""
        return float(self.blocks @ self.charged)

    @property
    def gm_bytes(self) -> float:
        return float(self.blocks @ (self.charged * self.misses))

    @property
    def least_cycles(self) -> float:
        """What the bytes need at the chip's bandwidths, however they are spread."""
        memory, missed = self.costs.memory, self.gm_bytes
        return missed / memory.gm_bandwidth + (self.l2_bytes - missed) / memory.l2_bandwidth

    def cycles(self, crowd: float) -> Array:
        """For which each moves bytes, if `crowd` transfers share the bandwidths equally."""
        memory = self.costs.memory
        hit = np.maximum(self.slopes, crowd / memory.l2_bandwidth)
        miss = np.maximum(self.slopes, crowd / memory.gm_bandwidth)
        return self.charged * (hit + self.misses * (miss - hit))

    def added(self, crowd: float) -> tuple[list[float], list[float]]:
        """To each transfer's own cycles, and to its latency."""
        holds = self.cycles(crowd) - self.bytes * self.slopes
        latencies = self.misses * (1 - self.writes) * self.costs.rates["l2 miss"].latency
        return holds.tolist(), latencies.tolist()


def _misses(transfers: Sequence[Transfer], resident: int, capacity: float) -> Array:
    """L2 starts empty, and once it is full it evicts at random. It knows a window by its start."""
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
        return np.bincount(owners, fresh * (1 - writes)) / counts

    def absent(earlier: Array, evicted: Array) -> Array:
        gone = -np.expm1((evicted[earlier] - evicted) / capacity)
        return np.where(earlier < 0, np.where(fresh > 0, fresh, 1), gone)

    misses, evicted = fresh, np.zeros(len(fresh))
    for _ in range(_ROUNDS):
        total, evicted = evicted[-1], np.maximum(np.cumsum(misses * size) - capacity, 0)
        misses = absent(earlier, evicted)
        if evicted[-1] - total <= _TOLERANCE * total:
            break
    # A store costs GM a write-back, if L2 is full and the window was not waiting for one already.
    written_back = absent(_earlier(keys * 2 + writes), evicted) * (evicted > 0)
    return np.bincount(owners, np.where(writes, written_back, misses)) / counts


def _earlier(keys: Array) -> Array:
    """Where each key last came before, or -1."""
    order, earlier = np.argsort(keys, kind="stable"), np.full(len(keys), -1)
    again = keys[order[1:]] == keys[order[:-1]]
    earlier[order[1:][again]] = order[:-1][again]
    return earlier
