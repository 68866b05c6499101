"""How long an op keeps its pipe: the work that it declares, at the target's rates."""

from collections.abc import Callable
from typing import NamedTuple, cast

from ptoc.costs import Costs, Rate, costs_of
from ptoc.dialects.pto.op import EffectKind, PipeOp, TileValue
from ptoc.dialects.pto.ops.buffers import static_valid_shape
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.work import ValidRegion, ValidRegions
from ptoc.target import Pipe, Target

ValidShapes = Callable[[TileValue], tuple[int, int]]


class Cost(NamedTuple):
    cycles: float
    """Until the pipe can start another op."""
    latency: float
    """From then until the op has finished. Only a barrier or a flag waits for it."""


class Demand(NamedTuple):
    """What one execution of an op asks of its pipe."""

    pipe: Pipe
    sources: ValidRegions
    results: ValidRegions
    names: list[str]
    """Of the rates."""
    rates: list[tuple[Rate, float]]
    """Each instruction's, in order, with its units."""

    @property
    def cost(self) -> Cost:
        """With the chip to itself, long rows, and its data in L2."""
        total = sum(rate.cycles(units) for rate, units in self.rates)
        last, _ = self.rates[-1]
        overlapped = last.fixed if self.pipe is Pipe.V else 0
        return Cost(total - overlapped, overlapped + last.latency)


def demand_of(op: PipeOp, target: Target, valid: ValidShapes, costs: Costs) -> Demand:
    sources, results = ValidRegions(), ValidRegions()
    for value, access in op.declared_effects(target):
        if isinstance(value.type, TileBufType) and access is not EffectKind.SCRATCH:
            region = ValidRegion(value.type, *valid(cast(TileValue, value)))
            (sources if access is EffectKind.READ else results).append(region)
    pipe = op.pipe(target)
    work = [*op.work(pipe, sources, results)]
    rates = [(costs.rate(name), units) for name, units in work]
    return Demand(pipe, sources, results, [name for name, _ in work], rates)


def static_cost(op: PipeOp, target: Target, is_cold: bool = False) -> Cost:
    """With the op's tiles as full as they may be.

    Vector cores mostly load what L2 has not seen, while the cube's operands are read many times,
    unless `is_cold`.
    """
    costs = costs_of(target)
    demand = demand_of(op, target, _largest_shape, costs)
    cycles, latency = demand.cost
    if "gm->vec" in demand.names:
        latency += costs.rates["l2 miss"].cycles(target.vector_cores)
    elif is_cold and "gm->mat" in demand.names:
        latency += costs.rates["l2 miss"].cycles(target.cube_cores)
    return Cost(cycles, latency)


def _largest_shape(tile: TileValue) -> tuple[int, int]:
    return tile.type.at_most(static_valid_shape(tile))
