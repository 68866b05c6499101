"""The timing model against measurements that play no part in its fit.

They are from the READMEs beside the originals of `held_out_kernels.py`. No figure may be tuned to
them. `docs/timing-model.md` says which are blind tests. The exit status is 1 if the mean error,
over the first three tables alike, is more than 15%.
"""

import sys
from dataclasses import replace
from statistics import mean
from typing import NamedTuple

import click
from calibration import program
from held_out_kernels import attention, convolution, devkit_gemm, mx_matmul, queued_gemm

from ptoc.costs import Rate, costs_of
from ptoc.interp.timing import profile

LIMIT = 0.15
KEYS = 1024, 2048, 4096, 8192


class Measurement(NamedTuple):
    name: str
    shape: tuple
    blocks: int
    microseconds: float


class HeldOut(NamedTuple):
    kernel: object
    arch: str
    gigahertz: float
    """Of the part that was measured."""
    rows: list[Measurement]
    is_warm: bool = False
    """Whether it was timed over repeated launches, on data that all fit in L2."""


TABLES = {
    "attention": HeldOut(
        *(attention, "a3", 1.8),
        [
            Measurement(f"{queries} x {keys}", (keys,), queries // 128, mean(times))
            # One column was timed from an aarch64 host, and one from an x86 host.
            for queries, *columns in [
                (128, (19.200, 23.420, 38.317, 68.778), (16.54, 23.98, 40.94, 72.14)),
                (256, (18.604, 23.939, 39.838, 71.212), (16.77, 22.96, 40.43, 72.39)),
                (512, (18.603, 24.787, 41.475, 74.903), (18.03, 25.02, 41.21, 73.93)),
                (1024, (19.439, 26.221, 43.127, 76.855), (18.70, 26.76, 44.20, 77.65)),
                (2048, (23.424, 36.055, 59.690, 107.780), (23.27, 35.15, 58.43, 100.93)),
            ]
            for keys, *times in zip(KEYS, *columns, strict=True)
        ],
        is_warm=True,
    ),
    "convolution": HeldOut(
        *(convolution, "a3", 1.85),
        [
            Measurement("{} x {} x {} to {}".format(16 * shape[0], *shape[1:]), (*shape,), 24, time)
            for *shape, time in [
                (8, 8, 48, 1536, 32.2),
                (16, 12, 64, 3072, 147.3),
                (24, 12, 96, 4608, 470.9),
                (32, 16, 96, 6144, 1097.9),
                (40, 15, 128, 7680, 2131.2),
            ]
        ],
    ),
    "mx": HeldOut(
        *(mx_matmul, "a5", 1.65),
        [
            Measurement("{} {} x {} x {}".format(*shape), (*shape,), 32, time)
            for *shape, time in [
                ("fp8", 2048, 2048, 2048, 38.3),
                ("fp8", 4096, 4096, 4096, 187.9),
                ("fp8", 6144, 6144, 6144, 602.0),
                ("fp8", 8192, 8192, 8192, 1474.9),
                ("fp4", 2048, 2048, 2048, 42.5),
                ("fp4", 2048, 4096, 4096, 100.3),
                ("fp4", 4096, 1024, 8192, 122.6),
                ("fp4", 1024, 12288, 4096, 137.7),
                ("fp4", 2048, 8192, 8192, 348.9),
                ("fp4", 2040, 8192, 8100, 377.3),
            ]
        ],
    ),
    **{
        f"queued-gemm-{arch}": HeldOut(
            *(queued_gemm, arch, gigahertz),
            [Measurement("5504 x 6144 x 1536", (blocks,), blocks, time)],
            is_warm=True,
        )
        for arch, gigahertz, blocks, time in [("a3", 1.85, 24, 368.1), ("a5", 1.65, 32, 323.2)]
    },
    **{
        f"devkit-gemm-{arch}": HeldOut(
            *(devkit_gemm, arch, gigahertz),
            [
                Measurement(f"8192 cubed, {share} rows at a time", (*tiling, share), blocks, time)
                for share, time in zip((2048, 1024), times, strict=True)
            ],
        )
        for arch, gigahertz, blocks, tiling, times in [
            ("a3", 1.85, 24, (128, 8, 1536), (4121.16, 4081.64)),
            ("a5", 1.65, 32, (256, 4, 1024), (2572.047, 2574.492)),
        ]
    },
    "devkit-fp4": HeldOut(
        *(mx_matmul, "a5", 1.65),
        [Measurement("fp4 8192 x 8192 x 8192", ("fp4", 8192, 8192, 8192), 32, 681.056)],
    ),
}
FIRST = "attention", "convolution", "mx"


def warmed(costs):
    """With nothing ever missing from L2."""
    memory = costs.memory._replace(gm_bandwidth=costs.memory.l2_bandwidth)
    return replace(costs, memory=memory, rates={**costs.rates, "l2 miss": Rate(0)})


def predict(table, row):
    """The error as a share, and the row of a Markdown table."""
    compiled = program(table.kernel, row.shape, table.arch)
    costs = costs_of(compiled.target)
    result = profile(compiled, (), row.blocks, warmed(costs) if table.is_warm else costs)
    modelled = result.cycles / table.gigahertz / 1000
    error = modelled / row.microseconds - 1
    return error, f"| {row.name} | {row.microseconds:.1f} | {modelled:.1f} | {error:+.1%} |"


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*TABLES]))
def main(names):
    means = {}
    for name in names or TABLES:
        errors, lines = zip(*(predict(TABLES[name], row) for row in TABLES[name].rows), strict=True)
        means[name] = mean(map(abs, errors))
        print(f"| {name} | Measured µs | Modelled µs | Error |\n|---|---|---|---|")
        print(*lines, f"| mean absolute error | | | {means[name]:.1%} |\n", sep="\n")
    if means.keys() >= {*FIRST}:
        print(f"mean of the first three tables: {(error := mean(map(means.get, FIRST))):.1%}")
        sys.exit(error > LIMIT)


if __name__ == "__main__":
    main()
