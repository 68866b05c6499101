"""What one execution of an op costs, what it moves through GM, and which bytes it touches."""

from math import prod
from typing import Any, NamedTuple

from ptoc.costs import Costs
from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.pto.cost import Cost, Demand, demand_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.values import HostArray, TileDescriptor
from ptoc.interp.translate.program import Program
from ptoc.target import BLOCK_BYTES, Pipe, Space, round_up

_FRACTAL = 16


class TouchedRange(NamedTuple):
    """From the first to the last byte that an op touches in a tile."""

    space: Space
    start: int
    end: int
    writes: bool
    name: str
    owner: int


class Traffic(NamedTuple):
    """What one core moves to or from GM."""

    position: int
    """Of the access."""
    writes: bool
    is_indexed: bool
    """Whether indices choose its rows, from anywhere in the window."""
    bytes: int
    burst: int
    """The length of its contiguous runs."""
    charged: int
    """What it takes of the chip's bandwidths, in bytes."""
    requested: tuple[int, int]
    """What it takes of its own core's: if it hits in L2, and if it misses."""
    is_aligned: bool
    """Whether its runs are whole blocks apart."""
    reach: int
    """From the window's first byte to its last."""
    slope: float
    """Cycles for a byte, if no other core competes."""


class Price(NamedTuple):
    op: PipeOp
    pipe: Pipe
    cost: Cost
    extents: tuple[TouchedRange, ...]
    traffic: Traffic | None
    operations: float
    """Multiplications and additions on the cube, and elements on a vector core."""
    ideal_cycles: float
    """What those would take with no start-up and no padding."""


class PriceList:
    def __init__(self, program: Program, costs: Costs) -> None:
        self._registers = program.registers
        self._costs = costs
        self._known = dict[Any, Price]()
        self.peak = dict[Space, int]()
        """The end of the highest tile in each space."""

    def of(self, bound: BoundOp, batch: Batch) -> Price:
        places = ((a.tile, a.start if a.tile else a.strides, a.shape) for a in bound.accesses)
        key = bound.op, bound.thread, *places
        if key not in self._known:
            self._known[key] = self._price(bound, batch)
        return self._known[key]

    def _price(self, bound: BoundOp, batch: Batch) -> Price:
        demand = demand_of(
            bound.op,
            batch.target,
            lambda tile: batch.registers[self._registers[tile]].valid,
            self._costs,
        )
        extents = tuple(self._extent(a, a.tile) for a in bound.accesses if a.tile)
        traffic = self._traffic(bound, demand)
        return Price(bound.op, demand.pipe, demand.cost, extents, traffic, *_operations(demand))

    def _extent(self, access: Access, tile: TileDescriptor) -> TouchedRange:
        space, start = tile.type.space, int(access.start)
        end = start + _reach(access)
        self.peak[space] = max(self.peak.get(space, 0), end, tile.address + tile.type.size)
        return TouchedRange(space, start, end, access.writes, name_of(tile.origin), access.owner)

    def _traffic(self, bound: BoundOp, demand: Demand) -> Traffic | None:
        in_gm = [i for i, a in enumerate(bound.accesses) if isinstance(a.memory, HostArray)]
        if not in_gm:
            return None
        access = bound.accesses[position := bound.narrowing[0] if bound.narrowing else in_gm[0]]
        size, burst = prod(access.shape) * access.size, _burst(access)
        if bound.narrowing:  # Each index starts a run.
            data, *indices = demand.results + demand.sources
            size = data.bytes
            burst = size // max(indices[0].rows * indices[0].cols if indices else data.rows, 1)
        if not burst:
            return None
        memory, runs = self._costs.memory, size // burst
        axes = zip(access.shape, access.strides, strict=True)
        is_aligned = not any(n > 1 and step > burst and step % BLOCK_BYTES for n, step in axes)
        span = burst if is_aligned else burst + min(burst, memory.line)
        charged, hit, miss = (runs * round_up(span, n) for n in (memory.sector, *memory.requests))
        routes = [name for name in demand.names if "gm" in name and name != "gm->gm"]
        rate = self._costs.rate(routes[0] if routes else "vec->gm" if access.writes else "gm->vec")
        is_indexed = bound.narrowing is not None
        amounts = size, burst, charged, (hit, miss), is_aligned
        return Traffic(position, access.writes, is_indexed, *amounts, _reach(access), rate.slope)


def _reach(access: Access) -> int:
    axes = zip(access.shape, access.strides, strict=True)
    return sum((n - 1) * abs(stride) for n, stride in axes) + access.size


def _burst(access: Access) -> int:
    burst = access.size
    for stride, n in sorted(zip(map(abs, access.strides), access.shape, strict=True)):
        burst *= n if stride == burst else 1
    return burst


def _operations(demand: Demand) -> tuple[float, float]:
    cycles = sum(rate.slope * units for rate, units in demand.rates)
    tiles = demand.sources + demand.results
    if demand.pipe is Pipe.V:
        return max((tile.rows * tile.cols for tile in tiles), default=0), cycles
    if demand.pipe is not Pipe.M:
        return 0, 0
    left, right = (next(t for t in tiles if t.type.space is s) for s in (Space.LEFT, Space.RIGHT))
    area = left.rows * right.cols
    padded = round_up(left.rows, _FRACTAL) * round_up(right.cols, _FRACTAL)
    return 2 * area * left.cols, cycles * area / (padded or 1)
