"""How long an op keeps its pipe: the instructions that it stands for, at the target's rates."""

from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple, cast

from ptoc.costs import Costs, costs_of
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import EffectKind, PipeOp, TileValue
from ptoc.dialects.pto.ops.buffers import static_valid_shape
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import BLOCK_BYTES, REPEAT_BYTES, Pipe, Space, Target

ValidShapes = Callable[[TileValue], tuple[int, int]]

Work = Iterator[tuple[str, float]]
"""Names of rates, each with a number of units."""

_PAIR_BYTES = 8

_OPS_BY_INSTRUCTIONS = {
    "mul": "tmul trowexpandmul tcolexpandmul tpartmul tcolprod",
    "div": "tdiv tdivs trecip trowexpanddiv tcolexpanddiv",
    "adds": "tadds tsubs",
    "muls": "tmuls tneg tlrelu taxpy",
    "maxs": "tmaxs tmins trelu",
    "copy": "texpands trowexpand tcolexpand tfillpad tconcat tci ttri",
    "move": "tmov textract tinsert",
    "abs": "tabs",
    "rsqrt": "trsqrt",
    "exp": "texp",
    "ln": "tlog",
    "sqrt": "tsqrt",
    "and": "tand tands tor tors tnot tshl tshls tshr tshrs",
    "convert": "tcvt",
    "select": "tsel tsels",
    "gather": "tgather tgatherb tscatter",
    "transpose": "ttrans",
    "add add": "taddc taddsc tsubc tsubsc",
    "add exp": "trowexpandexpdif tcolexpandexpdif",
    "and and and and": "txor txors",
    "ln mul exp": "tpow tpows",
    "div convert mul add": "tfmod tfmods trem trems",
    "convert mul add": "tquant tdequant",
    "add mul select": "tprelu",
}
INSTRUCTIONS = {
    f"pto.{op}": instructions.split()
    for instructions, ops in _OPS_BY_INSTRUCTIONS.items()
    for op in ops.split()
}
"""What a vector op runs over its largest tile. Any other op is charged as an add."""

ROW_REDUCTIONS = {f"pto.trow{kind}" for kind in ("sum", "prod", "max", "min", "argmax", "argmin")}


class Cost(NamedTuple):
    cycles: float
    """Until the pipe can start another op."""
    latency: float
    """From then until the op has finished. Only a barrier or a flag waits for it."""


class _ValidRegion(NamedTuple):
    type: TileBufType
    rows: int
    cols: int

    @property
    def bytes(self) -> int:
        return self.rows * self.cols * self.type.dtype.size

    @property
    def repeats(self) -> int:
        """A repeat cannot span two rows that have a gap between them."""
        if self.cols == self.type.cols or not self.type.is_row_major:
            return ceil(self.bytes / REPEAT_BYTES)
        return self.rows * ceil(self.cols * self.type.dtype.size / REPEAT_BYTES)


def cost_of(op: PipeOp, target: Target, valid: ValidShapes, costs: Costs) -> Cost:
    sources, results = list[_ValidRegion](), list[_ValidRegion]()
    for value, access in op.effects(target):
        if isinstance(value.type, TileBufType) and access is not EffectKind.SCRATCH:
            region = _ValidRegion(value.type, *valid(cast(TileValue, value)))
            (sources if access is EffectKind.READ else results).append(region)
    pipe = op.pipe(target)
    if pipe is Pipe.S:
        work = [("scalar", _scalar_accesses(op, results))]
    elif pipe is Pipe.M:
        work = [("mmad", _fractals(sources))]
    elif pipe is Pipe.V:
        work = list(_vector_work(op, sources, results))
    else:
        work = [_transfer(sources, results, costs)]
    total = sum(costs.rates[name].fixed + costs.rates[name].slope * units for name, units in work)
    latency = costs.rates[work[-1][0]].fixed if pipe is Pipe.V else 0
    return Cost(total - latency, latency)


def static_cycles(op: PipeOp, target: Target) -> float:
    """The op's cycles from start to finish, with its tiles as full as they may be."""
    return sum(cost_of(op, target, _largest_shape, costs_of(target)))


def _largest_shape(tile: TileValue) -> tuple[int, int]:
    rows, cols = static_valid_shape(tile)
    return tile.type.rows if rows is None else rows, tile.type.cols if cols is None else cols


def _scalar_accesses(op: PipeOp, results: list[_ValidRegion]) -> int:
    """One, unless the op is a loop over a tile."""
    return 1 if op.name == "pto.tsetval" else max((r.rows * r.cols for r in results), default=1)


def _fractals(sources: list[_ValidRegion]) -> int:
    by_space = {region.type.space: region for region in sources}
    left, right = by_space[Space.LEFT], by_space[Space.RIGHT]
    depth = ceil(left.cols * left.type.dtype.size / BLOCK_BYTES)
    passes = 2 if left.type.dtype is DType.F32 else 1
    return ceil(left.rows / 16) * ceil(right.cols / 16) * depth * passes


def _transfer(
    sources: list[_ValidRegion], results: list[_ValidRegion], costs: Costs
) -> tuple[str, float]:
    ends = [*sources[:1], *results[:1]]
    path = "->".join(side[0].type.space if side else Space.GM for side in (sources, results))
    # An extract moves what its destination holds, and an insert what its source does.
    moved = min((end.bytes for end in ends), default=0)
    return path if path in costs.rates else "other transfer", moved


def _vector_work(op: PipeOp, sources: list[_ValidRegion], results: list[_ValidRegion]) -> Work:
    repeats = [region.repeats for region in sources + results] or [1]
    if op.name == "pto.tsort32":
        yield "sort", sources[0].rows * ceil(sources[0].cols / 32) * 32
    elif op.name == "pto.tmrgsort":
        yield "merge", sum(source.bytes for source in sources) / _PAIR_BYTES
        if len(sources) > 1:  # Several lists are merged into scratch, then copied.
            yield "move", results[0].repeats
    elif op.name in ROW_REDUCTIONS:
        if folds := sources[0].repeats - min(sources[0].rows, sources[0].repeats):
            yield "add", folds
        yield "reduce", sources[0].rows
    elif op.name == "pto.tgather" and "maskPattern" in op.properties:
        yield "copy", sources[0].repeats
        yield "mask gather", sources[0].rows
    else:
        for name in INSTRUCTIONS.get(op.name, ["add"]):
            yield name, min(repeats) if name == "move" else max(repeats)
