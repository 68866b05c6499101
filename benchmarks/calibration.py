"""The timing model against the vendor's measurements on A3, and the fit of its figures.

The measurements are from the READMEs of `kernels/manual/a2a3/{topk,gemm_performance}` in
hw-native-sys/pto-isa. The exit status is 1 if an error is over its limit.
"""

import sys
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import click
import numpy as np
from measured_kernels import gemm, topk

import ptoc
from ptoc.costs import A3_COSTS
from ptoc.interp.timing import profile
from ptoc.interp.translate.program import Program


class Row(NamedTuple):
    shape: tuple
    microseconds: float
    shares: tuple[float, ...]
    """In per cent, for the table's pipes."""
    fitted: bool = False


@dataclass(frozen=True)
class Table:
    kernel: object
    blocks: int
    pipes: tuple[str, ...]
    rows: tuple[Row, ...]
    time_limit: float
    share_limit: float | None
    unknowns: tuple[tuple[str, ...], ...]
    """Each is a field of `Rate`, then the rates that share one value for it."""


TOPK = Table(
    topk,
    48,
    ("V", "MTE2", "MTE3"),
    (
        Row(("f32", 4800, 1000), 324.106, (94, 11.7, 10.4), fitted=True),
        Row(("f32", 3456, 1000), 238.819, (91.5, 12.3, 10.5)),
        Row(("f32", 2304, 1000), 161.375, (88.7, 12.4, 10.1), fitted=True),
        Row(("f16", 4800, 1008), 326.886, (93.7, 11.5, 9.6)),
    ),
    time_limit=0.05,
    share_limit=3,
    unknowns=(
        ("slope", "sort", "merge"),
        ("fixed", "vector launch"),
        ("latency", "l2 miss"),
        ("latency", "vec->gm"),
    ),
)
GEMM = Table(
    gemm,
    24,
    ("M", "MTE1", "MTE2", "FIX"),
    (
        Row((1536,), 38.8, (54.5, 42.2, 72.2, 7.7)),
        Row((3072,), 206.7, (79.0, 62.0, 90.9, 5.8), fitted=True),
        Row((6144,), 1506.0, (86.7, 68.1, 95.2, 3.1)),
        Row((7680,), 3168.0, (80.6, 63.0, 98.4, 2.4)),
    ),
    time_limit=0.07,
    share_limit=None,
    unknowns=(
        ("fixed", "cube launch"),
        ("slope", "gm->mat"),
        ("fixed", "mat->left", "mat->right"),
        ("slope", "acc->gm"),
    ),
)


@cache
def program(kernel, shape, arch="a3"):
    return Program(ptoc.compile(kernel(*shape), arch, "manual").function)


def errors(table, row, costs):
    """The error in time as a share, then in each pipe's busy share as points."""
    result = profile(program(table.kernel, row.shape), (), table.blocks, costs)
    shares = np.array([100 * result.busy[pipe] for pipe in table.pipes])
    return result.microseconds / row.microseconds - 1, *(shares - row.shares)


def fit(table, start):
    """Gauss-Newton on the fitted rows alone. One per cent of time weighs as one point of share."""

    def costs_with(values):
        rates = dict(start.rates)
        for value, (field, *names) in zip(values, table.unknowns, strict=True):
            rates |= {name: rates[name]._replace(**{field: value}) for name in names}
        return replace(start, rates=rates)

    def residuals(values):
        found = [errors(table, row, costs_with(values)) for row in table.rows if row.fitted]
        return np.concatenate([(100 * time, *shares) for time, *shares in found])

    values = np.array([getattr(start.rates[name], field) for field, name, *_ in table.unknowns])
    for _ in range(4):
        here, steps = residuals(values), values / 20
        slopes = np.transpose([residuals(values + step) - here for step in np.diag(steps)])
        values = values - steps * np.linalg.lstsq(slopes, here)[0]
    for value, (field, *names) in zip(values, table.unknowns, strict=True):
        print(f"{', '.join(names)}: {field} {value:.4g} (1/{1 / value:.4g})")
    return costs_with(values)


def report(table, costs):
    """Prints a Markdown table, and says whether every error is within its limit."""
    heads = [table.kernel.__name__, "Role", "Measured µs", "Modelled µs", "Error"]
    heads += [f"{pipe} % (error)" for pipe in table.pipes]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    within = True
    for row in table.rows:
        time, *shares = errors(table, row, costs)
        cells = [" ".join(map(str, row.shape)), "fitted" if row.fitted else "predicted"]
        cells += [f"{row.microseconds:.1f}", f"{row.microseconds * (1 + time):.1f}", f"{time:+.1%}"]
        cells += [f"{a + b:.1f} ({b:+.1f})" for a, b in zip(row.shares, shares, strict=True)]
        print(f"| {' | '.join(cells)} |")
        within &= abs(time) <= table.time_limit
        within &= table.share_limit is None or max(map(abs, shares)) <= table.share_limit
    print()
    return within


@click.command(help=__doc__)
@click.option("--fit", "refit", is_flag=True, help="Print the figures that fit best.")
@click.option("--published", is_flag=True, help="Use the published figures, with none fitted.")
def main(refit, published):
    if refit:
        fit(TOPK, fit(GEMM, A3_COSTS))
    else:
        costs = A3_COSTS.published() if published else A3_COSTS
        verdicts = [report(table, costs) for table in (TOPK, GEMM)]
        sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
