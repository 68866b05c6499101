"""The softmax kernel, and the running sums that attention shares with it."""

from typing import NamedTuple

import ptoc.language as pl
from ptoc.language.autotuning import Arguments
from ptoc.language.scalars import Whole
from ptoc.ops.kernels import Constant, Matrix, new_tile, share_of
from ptoc.ops.kernels.pointwise import converted

F32 = pl.DT_FP32

WIDEST = 4096
"""Longer rows are read twice, in chunks."""

_LOWEST = -3.4028234663852886e38
"""Finite, so that a chunk of nothing but -inf leaves no NaN behind."""


class Statistic(NamedTuple):
    """A number for each row. Reductions and broadcasts take the column, and other ops the row."""

    column: pl.Tile
    row: pl.Tile


def statistic(rows: int, valid: Whole) -> Statistic:
    rows = max(rows, 8)
    column = new_tile([rows, 1], F32, [valid, 1])
    return Statistic(column, pl.reinterpret(column, F32, [1, rows]))


class RunningSums(NamedTuple):
    peak: Statistic
    mass: Statistic
    """The sum of exp(x - peak)."""


def start_sums(rows: int, valid: Whole) -> RunningSums:
    peak, mass = statistic(rows, valid), statistic(rows, valid)
    pl.expands(peak.row, _LOWEST)
    pl.expands(mass.row, 0.0)
    return RunningSums(peak, mass)


def absorb(sums: RunningSums, chunk: pl.Tile, rows: int, valid: Whole) -> Statistic:
    """Makes the chunk exp(x - peak), and adds it in. Gives what earlier chunks have shrunk by."""
    peak, shrink, added = [statistic(rows, valid) for _ in range(3)]
    pl.maximum(peak.column, chunk, dim=0)
    pl.maximum(peak.row, peak.row, sums.peak.row)
    pl.sub(shrink.row, sums.peak.row, peak.row)
    pl.exp(shrink.row, shrink.row)
    pl.move(sums.peak.row, peak.row)
    pl.expand_sub(chunk, chunk, peak.column)
    pl.exp(chunk, chunk)
    pl.sum(added.column, chunk, dim=0)
    pl.mul(sums.mass.row, sums.mass.row, shrink.row)
    pl.add(sums.mass.row, sums.mass.row, added.row)
    return shrink


def _fetch(x: Matrix, corner: list[Whole], shape: list[int], valid: list[Whole]) -> pl.Tile:
    tile = new_tile(shape, x.dtype, valid)
    pl.load(tile, x, corner)
    return converted(tile, F32, valid)


def rows_in(elements: int, cols: int) -> int:
    return min(elements // cols, 128)


def tiles_of(arguments: Arguments) -> int:
    return -(-arguments["x"].shape[0] // rows_in(arguments["elements"], arguments["cols"]))


def _suits(arguments: Arguments) -> bool:
    """A tile holds a whole row, and is not twice the matrix unless it is the smallest."""
    elements, cols = arguments["elements"], arguments["cols"]
    is_too_large = rows_in(elements, cols) >= 2 * arguments["x"].shape[0]
    return elements >= cols and (elements <= max(cols, 2048) or not is_too_large)


@pl.autotune(pl.Config.product(elements=[2048, 4096, 8192]), keep=_suits)
@pl.jit
def softmax(x: Matrix, y: Matrix, cols: Constant, is_whole: Constant, elements: Constant) -> None:
    height, width = x.shape
    rows = rows_in(elements, cols)
    shape = [rows, cols]
    with pl.section_vector():
        for top in share_of(height, rows):
            m = pl.min(rows, height - top)
            if is_whole:
                valid = [m, pl.min(cols, width)]
                values = _fetch(x, [top, 0], shape, valid)
                peak, mass = statistic(rows, m).column, statistic(rows, m).column
                pl.maximum(peak, values, dim=0)
                pl.expand_sub(values, values, peak)
                pl.exp(values, values)
                pl.sum(mass, values, dim=0)
                pl.expand_div(values, values, mass)
                pl.store(y, converted(values, y.dtype, valid), [top, 0])
            else:
                sums = start_sums(rows, m)
                for left in pl.range(0, width, cols):
                    valid = [m, pl.min(cols, width - left)]
                    absorb(sums, _fetch(x, [top, left], shape, valid), rows, m)
                for left in pl.range(0, width, cols):
                    valid = [m, pl.min(cols, width - left)]
                    values = _fetch(x, [top, left], shape, valid)
                    pl.expand_sub(values, values, sums.peak.column)
                    pl.exp(values, values)
                    pl.expand_div(values, values, sums.mass.column)
                    pl.store(y, converted(values, y.dtype, valid), [top, left])
