"""What the timing model charges on each target, in cycles.

A plain number is published: by the cost model and its tests in hw-native-sys/pto-isa, the platform
files of hicann/pypto, or the instruction tables and benchmarks of hicann/asc-devkit. A `Fitted` one
was fitted to the vendor's measurements by `benchmarks/calibration.py --fit`. An `Assumed` one has
no source.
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

    def cycles(self, units: float) -> float:
        return self.fixed + self.slope * units


class SharedMemory(NamedTuple):
    """What lies between the cores and GM. Bandwidths are the whole chip's, in bytes a cycle."""

    l2_bytes: float
    l2_bandwidth: float
    gm_bandwidth: float
    store_speed: float = 1
    """Of L2, as a share of its bandwidth."""
    line: int = 512
    """A row that starts between blocks straddles up to this many more bytes."""
    sector: int = 128
    """Each run of bytes that is contiguous in GM takes a whole number of these from the chip."""
    requests: tuple[int, int] = 256, 512
    """And it keeps its own core for a whole number of these: if L2 holds it, and if not."""


@dataclass(frozen=True, eq=False)
class Costs:
    gigahertz: float
    rates: Mapping[str, Rate]
    memory: SharedMemory
    calibrated: bool
    """Whether whole kernels of this target have been fitted, and not only its transfers."""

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
    memory=SharedMemory(192 * KIB * KIB, 110 * A3.cube_cores, 32 * A3.cube_cores, 86 / 110),
    rates={
        # Once for a whole launch. A unit is a core.
        "launch": Rate(Fitted(7780), Fitted(468)),
        # Issuing any op, and running a set, wait, barrier or scalar store. A unit is an element.
        "scalar": Rate(0, 1),
        "scalar load": Rate(0, Fitted(14.6, 1)),
        "arithmetic": Rate(0, Assumed(1)),
        "division": Rate(0, Assumed(20)),
        # A scalar access to a line of GM that the core's cache does not hold.
        "cache miss": Rate(Assumed(300)),
        # From a set to the end of its wait: on another core of the block, or in another block.
        "core signal": Rate(0, 0, Assumed(300)),
        "block signal": Rate(0, 0, Assumed(1000)),
        # What a transfer's latency gains if L2 does not hold its bytes. A unit is a core.
        "l2 miss": Rate(Fitted(254, 150), Fitted(15)),
        # Transfers. A unit is a byte. Starts are published for `vec` alone, and mostly overlap.
        "gm->vec": Rate(Fitted(15), 1 / 128, 265),
        "gm->mat": Rate(Fitted(15), Fitted(1 / 92.25, 1 / 110), Assumed(265)),
        "vec->gm": Rate(Assumed(15), 1 / 109.4, Fitted(197, 107)),
        "acc->gm": Rate(Assumed(15), Fitted(1 / 80.4, 1 / 40.6), Assumed(197)),
        "mat->left": Rate(Fitted(43.8, 28), 1 / 256),
        "mat->right": Rate(Fitted(43.8, 28), 1 / 128),
        "acc->mat": Rate(20, 1 / 128),
        "other transfer": Rate(20, 1 / 32),
        # A unit is a 16x16 fractal of the result and 32 bytes of the inner dimension.
        "mmad": Rate(6, 1),
        "mmad f32": Rate(6, 2),
        # Vector instructions. A unit is a repeat, and the fixed part is the head and the tail. Two
        # whole sources are taken to meet in the banks of UB, which costs a cycle more.
        "move": Rate(0, 1),
        "add": Rate(24, 2),
        "mul": Rate(25, 2),
        "and": Rate(20, 2),
        "select": Rate(27, 2),
        "spread": Rate(24, 107 / 64),
        "adds": Rate(31, 1),
        "muls": Rate(26, 1),
        "maxs": Rate(23, 1),
        "copy": Rate(24, 1),
        "abs": Rate(29, 1),
        "rsqrt": Rate(24, 1),
        "convert": Rate(32, 1),
        "transpose": Rate(6, 2),
        "block reduce": Rate(38, 1),
        # Those of PER_ELEMENT. A unit is a repeat of 32-bit elements.
        "div": Rate(30, 4),
        "exp": Rate(31, 2),
        "ln": Rate(33, 2),
        "sqrt": Rate(39, 2),
        "gather": Rate(24, 64 / 5),
        # A unit is a row.
        "reduce": Rate(46, 7),
        "mask gather": Rate(34, 14),
        # A unit is a pair of a value and an index. One slope was fitted for both.
        "sort": Rate(6, Fitted(1.277, 1 / 2)),
        "merge": Rate(20, Fitted(1.277, 1 / 2)),
    },
)

A5_COSTS = Costs(
    gigahertz=1.65,
    calibrated=False,
    memory=SharedMemory(128 * KIB * KIB, 100 * A5.cube_cores, 31 * A5.cube_cores, line=128),
    rates={
        **A3_COSTS.rates,
        "launch": Rate(Fitted(5180)),
        "scalar load": Rate(0, Fitted(12.6, 1)),
        "core signal": Rate(0, 0, Assumed(50)),
        "l2 miss": Rate(Fitted(298), Fitted(17.3)),
        **dict.fromkeys(("gm->vec", "gm->mat"), Rate(Fitted(31.2), 1 / 100, Assumed(265))),
        **dict.fromkeys(("vec->gm", "acc->gm"), Rate(Assumed(31.2), 1 / 100, Assumed(197))),
        **dict.fromkeys(("mat->left", "mat->right"), Rate(30, 1 / 256)),
        **dict.fromkeys(("mat->left_scales", "mat->right_scales"), Rate(0, 1 / 32)),
        **dict.fromkeys(("acc->mat", "acc->vec", "vec->mat", "mat->vec"), Rate(26, 1 / 128)),
        "mmad f32": Rate(6, 8),
        "div": Rate(30, 2),
        "rsqrt": Rate(24, 4),
    },
)
"""A 950PR with 32 cubes. Each figure that is not given here is assumed to be A3's."""

_COSTS = PerTarget(a3=A3_COSTS, a5=A5_COSTS)


PER_ELEMENT = frozenset({"div", "exp", "ln", "sqrt", "gather"})
"""The vector instructions whose time follows the number of elements, and not of bytes."""


def costs_of(target: Target) -> Costs:
    return _COSTS[target]
