"""How long an op keeps its pipe: the work that it declares, at the target's rates."""

from collections.abc import Callable
from typing import NamedTuple, cast

from ptoc.costs import Costs, costs_of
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


def cost_of(op: PipeOp, target: Target, valid: ValidShapes, costs: Costs) -> Cost:
    sources, results = ValidRegions(), ValidRegions()
    for value, access in op.declared_effects(target):
        if isinstance(value.type, TileBufType) and access is not EffectKind.SCRATCH:
            region = ValidRegion(value.type, *valid(cast(TileValue, value)))
            (sources if access is EffectKind.READ else results).append(region)
    pipe = op.pipe(target)
    work = [(costs.rate(name), units) for name, units in op.work(pipe, sources, results)]
    total = sum(rate.fixed + rate.slope * units for rate, units in work)
    latency = work[-1][0].fixed if pipe is Pipe.V else 0
    return Cost(total - latency, latency)


def static_cycles(op: PipeOp, target: Target) -> float:
    """The op's cycles from start to finish, with its tiles as full as they may be."""
    return sum(cost_of(op, target, _largest_shape, costs_of(target)))


def _largest_shape(tile: TileValue) -> tuple[int, int]:
    return tile.type.at_most(static_valid_shape(tile))
