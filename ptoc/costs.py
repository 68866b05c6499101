"""What the timing model charges on each target, in cycles.

A plain number is published: by the cost model and its tests in hw-native-sys/pto-isa, or in the
platform files of hicann/pypto. A `Fitted` one was fitted to the vendor's measurements by
`benchmarks/calibration.py --fit`. An `Assumed` one has no source.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ptoc.target import A3, A5, KIB, PerTarget, Target


class Fitted(float):
    """A fitted figure, which remembers the published one that it stands in for."""

    published: float

    def __new__(cls, value: float, published: float = 0) -> Self:
        figure = super().__new__(cls, value)
        figure.published = published
        return figure


class Assumed(float):
    """A guess, which no document gives and no measurement has fixed."""


class Rate(NamedTuple):
    """Holds a pipe for `fixed + slope * units` cycles, and is finished `latency` after that."""

    fixed: float
    slope: float = 0
    latency: float = 0


class SharedMemory(NamedTuple):
    """What lies between the cores and GM. Bandwidths are the whole chip's, in bytes a cycle."""

    l2_bytes: float
    l2_bandwidth: float
    gm_bandwidth: float
    granule: float = Assumed(256)
    """Each run of bytes that is contiguous in GM costs a whole number of these."""


@dataclass(frozen=True, eq=False)
class Costs:
    gigahertz: float
    rates: Mapping[str, Rate]
    memory: SharedMemory
    calibrated: bool
    """Whether any figure has been fitted to measurements of this target."""

    def rate(self, name: str) -> Rate:
        """Transfers that have no rate of their own share one."""
        return self.rates["other transfer" if "->" in name and name not in self.rates else name]

    def published(self) -> Self:
        """The same table without any fitted figure."""
        rates = {
            name: Rate(*(f.published if isinstance(f, Fitted) else f for f in rate))
            for name, rate in self.rates.items()
        }
        return replace(self, rates=rates, calibrated=False)


A3_COSTS = Costs(
    gigahertz=1.85,
    calibrated=True,
    memory=SharedMemory(192 * KIB * KIB, 110 * A3.cube_cores, 32 * A3.cube_cores),
    rates={
        # Once for a whole launch, by the kind of core.
        "vector launch": Rate(Fitted(29990)),
        "cube launch": Rate(Fitted(19520)),
        # Issuing any op, and running a set, wait, barrier or scalar access. A unit is an element.
        "scalar": Rate(0, 1),
        "arithmetic": Rate(0, Assumed(1)),
        "division": Rate(0, Assumed(20)),
        # A scalar access to a line of GM that the core's cache does not hold.
        "cache miss": Rate(Assumed(300)),
        # From a set to the end of its wait: on another core of the block, or in another block.
        "core signal": Rate(0, 0, Assumed(300)),
        "block signal": Rate(0, 0, Assumed(1000)),
        # What a load adds if L2 does not hold its bytes.
        "l2 miss": Rate(0, 0, Fitted(1114, 150)),
        # Transfers. A unit is a byte. The start of a load is published for `vec` alone.
        "gm->vec": Rate(265, 1 / 128, 50),
        "gm->mat": Rate(Assumed(265), Fitted(1 / 116.5, 1 / 110), 50),
        "vec->gm": Rate(107, 1 / 109.4, Fitted(886)),
        "acc->gm": Rate(Assumed(107), Fitted(1 / 75.6, 1 / 40.6)),
        "mat->left": Rate(Fitted(43.8), 1 / 256),
        "mat->right": Rate(Fitted(43.8), 1 / 128),
        "acc->mat": Rate(0, 1 / 74.3),
        "other transfer": Rate(0, 1 / 18.6),
        # A unit is a 16x16 fractal of the result and 32 bytes of the inner dimension.
        "mmad": Rate(6, 1),
        # Vector instructions. A unit is a repeat, and the fixed part is the head and the tail.
        "move": Rate(0, 256 / 594),
        "add": Rate(24, 2),
        "mul": Rate(25, 2),
        "div": Rate(30, 4),
        "adds": Rate(31, 1),
        "muls": Rate(26, 1),
        "maxs": Rate(23, 1),
        "copy": Rate(24, 1),
        "abs": Rate(29, 1),
        "rsqrt": Rate(24, 1),
        "exp": Rate(31, 2),
        "ln": Rate(33, 2),
        "sqrt": Rate(39, 2),
        "and": Rate(20, 2),
        "convert": Rate(32, 2),
        "select": Rate(27, 2),
        "gather": Rate(24, 2),
        "transpose": Rate(6, 2),
        "block reduce": Rate(38, 1),
        # A unit is a row.
        "reduce": Rate(46, 7),
        "mask gather": Rate(34, 14),
        # A unit is a pair of a value and an index. One slope was fitted for both.
        "sort": Rate(6, Fitted(1.294, 2 / 32)),
        "merge": Rate(20, Fitted(1.294, 78 / 128)),
    },
)

_A5_BYTES_A_CYCLE = {
    **dict.fromkeys(("gm->vec", "gm->mat", "vec->gm", "acc->gm"), 100),
    **dict.fromkeys(("mat->left", "mat->right"), 256),
    **dict.fromkeys(("acc->vec", "vec->mat", "mat->vec"), 128),
}

A5_COSTS = Costs(
    gigahertz=1.65,
    calibrated=False,
    memory=SharedMemory(128 * KIB * KIB, 100 * A5.cube_cores, 31 * A5.cube_cores),
    rates={
        **A3_COSTS.rates,
        **{
            route: A3_COSTS.rate(route)._replace(slope=1 / width)
            for route, width in _A5_BYTES_A_CYCLE.items()
        },
        "mat->scaling": Rate(0, Assumed(1 / 128)),
        "core signal": Rate(0, 0, Assumed(50)),
    },
)
"""A 950PR with 32 cubes. Each figure that is not given here is assumed to be A3's."""

_COSTS = PerTarget(a3=A3_COSTS, a5=A5_COSTS)


def costs_of(target: Target) -> Costs:
    return _COSTS[target]
