"""The timing model against the vendor's measurements, and the fit of its figures.

The measurements are from the READMEs beside the originals of `measured_kernels.py`. The exit status
is 1 if an error is over its limit.
"""

import sys
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import click
import numpy as np
from measured_kernels import add, gemm, loads, topk

import ptoc
from ptoc.costs import A3_COSTS, A5_COSTS
from ptoc.interp.timing import profile
from ptoc.interp.translate.program import Program


class Row(NamedTuple):
    name: str
    shape: tuple
    blocks: int
    microseconds: float
    shares: tuple[float, ...] = ()
    """In per cent, for the table's first pipes."""
    fitted: bool = True
    times: int = 1
    """The measured kernel goes on for so many times as long as the one that is timed."""


class Table(NamedTuple):
    kernel: object
    pipes: tuple[str, ...]
    rows: list[Row]
    time_limit: float
    share_limit: float = 100


def _topk(dtype, rows, k, *measured, fitted=False):
    return Row(f"{dtype} {rows} {k}", (dtype, rows, k), 48, *measured, fitted)


def _loads(vector_cores, *measured):
    """Each is the time of the task, and of MTE2 or else of the core."""
    sweeps = {"4 sweeps": (12288, 1, 4), "4 sweeps of each quarter": (12288, 4, 4)}
    cases = [
        ("vec", 1, 64, "", (12288, 1, 1, 192), 64),
        *(("vec", 64, cols, "", (), 1) for cols in (64, 1024)),
        ("vec", 64, 1024, "odd pitch", (12287,), 1),
        *(("vec", 64, 1024, *sweep, 1) for sweep in sweeps.items()),
        *(("mat", 64, cols, "", (), 1) for cols in (64, 256)),
        ("mat", 64, 256, "odd pitch", (12287,), 1),
        *(("mat", 64, 1024, *sweep, 1) for sweep in sweeps.items()),
    ]
    rows = []
    for (space, *tile, note, rest, times), (task, busy) in zip(cases, measured, strict=True):
        blocks = vector_cores // (2 if space == "mat" else 1)
        name = ", ".join(filter(None, ["{} {}x{}".format(space, *tile), note]))
        shape, share = (space, blocks, *tile, *rest), 100 * busy / task
        rows.append(Row(name, shape, blocks, task, (share,), times=times))
    return Table(loads, ("MTE2",), rows, 0.15)


def _add(cores, large, *measured):
    """Each is the time of the task, and then of some pipes."""
    cases = [
        ("1 core, by element", (1, 4096, 1, 8192, True), 8192),
        ("1 core, 4096", (1, 4096, 1, 1 << 20), 64),
        (f"{cores} cores, 4096", (cores, 4096), 1),
        (f"{cores} cores, {large}", (cores, large), 1),
        (f"{cores} cores, {large}, 2 slots", (cores, large, 2), 1),
    ]
    rows = [
        Row(name, shape, shape[0], task, (*(100 * each / task for each in busy),), times=times)
        for (name, shape, times), (task, *busy) in zip(cases, measured, strict=True)
    ]
    return Table(add, ("V", "MTE2", "MTE3"), rows, 0.2)


TABLES = {
    "a3": [
        Table(
            topk,
            ("V", "MTE2", "MTE3"),
            [
                _topk("f32", 4800, 1000, 324.106, (94, 11.7, 10.4), fitted=True),
                _topk("f32", 3456, 1000, 238.819, (91.5, 12.3, 10.5)),
                _topk("f32", 2304, 1000, 161.375, (88.7, 12.4, 10.1), fitted=True),
                _topk("f16", 4800, 1008, 326.886, (93.7, 11.5, 9.6)),
            ],
            time_limit=0.05,
            share_limit=3,
        ),
        Table(
            gemm,
            ("M", "MTE1", "MTE2", "FIX"),
            [
                Row(str(n), (n,), 24, *measured, fitted=n == 3072)
                for n, *measured in [
                    (1536, 38.8, (54.5, 42.2, 72.2, 7.7)),
                    (3072, 206.7, (79.0, 62.0, 90.9, 5.8)),
                    (6144, 1506.0, (86.7, 68.1, 95.2, 3.1)),
                    (7680, 3168.0, (80.6, 63.0, 98.4, 2.4)),
                ]
            ],
            time_limit=0.07,
        ),
        _loads(
            48,
            *[(564.84, 548.161), (233.54, 220.772), (215.82, 202.657), (275.3, 259.047)],
            *[(828.06, 816.05), (365.74, 354.56), (300.7, 283.508), (230.24, 214.519)],
            *[(438.76, 422.515), (899.34, 872.19), (414.96, 397.8)],
        ),
        _add(
            *(48, 16384, (1239689.1,), (6909.6, 761.65, 6208.762, 2613.205)),
            *[(306.58, 15.885, 215.485, 54.33), (268.5, 12.845, 184.369, 57.354)],
            (264.02, 12.846, 250.528, 84.988),
        ),
    ],
    "a5": [
        _loads(
            64,
            *[(884.06, 881.13), (208.64, 205.99), (188.52, 185.66), (192.07, 189.16)],
            *[(741.58, 740.75), (354.95, 354.19), (245.1, 241.56), (190.52, 187.19)],
            *[(206.61, 202.97), (732.809, 732.11), (390.347, 389.64)],
        ),
        _add(
            *(64, 21760, (1228475.435,), (8924.021, 943.362), (310.489, 15.465)),
            *[(251.684, 11.121), (247.665, 10.976)],
        ),
    ],
}
COSTS = {"a3": A3_COSTS, "a5": A5_COSTS}

_TRANSFERS = [
    ("fixed", "gm->vec", "gm->mat", "vec->gm", "acc->gm"),
    ("fixed", "l2 miss"),
    ("slope", "scalar load"),
]
_PER_CORE = [("fixed", "launch"), ("slope", "l2 miss")]
FITS = {
    "a3": {
        (loads, add): [*_TRANSFERS, ("latency", "vec->gm", "acc->gm")],
        (topk, gemm): [
            *_PER_CORE,
            ("slope", "launch"),
            ("slope", "sort", "merge"),
            ("slope", "gm->mat"),
            ("slope", "acc->gm"),
            ("fixed", "mat->left", "mat->right"),
        ],
    },
    "a5": {(loads, add): [*_TRANSFERS, *_PER_CORE]},
}
"""The figures that some kernels fix. Each is a field of `Rate`, then the rates that share it."""


@cache
def program(kernel, shape, arch="a3"):
    return Program(ptoc.compile(kernel(*shape), arch, "manual").function)


def errors(arch, table, row, costs):
    """The error in time as a share, then in each pipe's busy share as points."""
    result = profile(program(table.kernel, row.shape, arch), (), row.blocks, costs)
    cycles = result.launch_cycles + row.times * (result.cycles - result.launch_cycles)
    busy = np.array([result.busy[pipe] for pipe in table.pipes[: len(row.shares)]])
    shares = 100 * busy * result.cycles * row.times / cycles
    return cycles / costs.gigahertz / 1000 / row.microseconds - 1, *(shares - row.shares)


def fit(arch, kernels, unknowns, start):
    """Gauss-Newton on the fitted rows alone. One per cent of time weighs as one point of share."""
    tables = [table for table in TABLES[arch] if table.kernel in kernels]
    rows = [(table, row) for table in tables for row in table.rows if row.fitted]

    def costs_with(values):
        rates = dict(start.rates)
        for value, (field, *names) in zip(values, unknowns, strict=True):
            rates |= {name: rates[name]._replace(**{field: value}) for name in names}
        return replace(start, rates=rates)

    def residuals(values):
        found = [errors(arch, *each, costs_with(values)) for each in rows]
        return np.concatenate([(100 * time, *shares) for time, *shares in found])

    values = np.array([getattr(start.rates[name], field) for field, name, *_ in unknowns])
    for _ in range(3):
        here, steps = residuals(values), values / 20
        slopes = np.transpose([residuals(values + step) - here for step in np.diag(steps)])
        values = values - steps * np.linalg.lstsq(slopes, here)[0]
    for value, (field, *names) in zip(values, unknowns, strict=True):
        print(f"{arch} {', '.join(names)}: {field} {value:.4g} (1/{1 / value:.4g})")
    return costs_with(values)


def report(arch, table, costs):
    """Prints a Markdown table, and says whether every error is within its limit."""
    heads = [f"{table.kernel.__name__} on {arch}", "Role", "Measured µs", "Modelled µs", "Error"]
    heads += [f"{pipe} % (error)" for pipe in table.pipes]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    within = True
    for row in table.rows:
        time, *shares = errors(arch, table, row, costs)
        cells = [row.name, "fitted" if row.fitted else "predicted"]
        cells += [f"{row.microseconds:.1f}", f"{row.microseconds * (1 + time):.1f}", f"{time:+.1%}"]
        cells += [f"{a + b:.1f} ({b:+.1f})" for a, b in zip(row.shares, shares, strict=True)]
        print(f"| {' | '.join(cells)} |")
        within &= abs(time) <= table.time_limit
        within &= all(abs(share) <= table.share_limit for share in shares)
    print()
    return within


@click.command(help=__doc__)
@click.argument("targets", nargs=-1, type=click.Choice([*TABLES]))
@click.option("--fit", "refit", is_flag=True, help="Print the figures that fit best.")
@click.option("--published", is_flag=True, help="Use the published figures, with none fitted.")
def main(targets, refit, published):
    verdicts = []
    for arch in targets or TABLES:
        costs = COSTS[arch].published() if published and not refit else COSTS[arch]
        if refit:
            for group in FITS[arch].items():
                costs = fit(arch, *group, costs)
        else:
            verdicts += [report(arch, table, costs) for table in TABLES[arch]]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
