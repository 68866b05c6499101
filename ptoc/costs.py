"""What the timing model charges on each target, in cycles.

A plain number is published: it comes from the cost model in hw-native-sys/pto-isa. A `Fitted` one
was fitted to the vendor's measurements by `benchmarks/calibration.py --fit`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ptoc.target import PerTarget, Target


class Fitted(float):
    """A fitted figure, which remembers the published one that it stands in for."""

    published: float

    def __new__(cls, value: float, published: float = 0) -> Self:
        figure = super().__new__(cls, value)
        figure.published = published
        return figure


class Rate(NamedTuple):
    """`fixed + slope * units` cycles."""

    fixed: float
    slope: float = 0


@dataclass(frozen=True, eq=False)
class Costs:
    gigahertz: float
    rates: Mapping[str, Rate]
    calibrated: bool
    """Whether the figures have been compared with measurements of this target."""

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
    rates={
        # Once for a whole launch, by the kind of core.
        "vector launch": Rate(Fitted(29030)),
        "cube launch": Rate(Fitted(21020)),
        # Issuing any op, and running a set, wait, barrier or scalar access. A unit is an element.
        "scalar": Rate(0, 1),
        # Transfers. A unit is a byte, and the fixed part holds the pipe.
        "gm->vec": Rate(Fitted(1286), 1 / 58.6),
        "vec->gm": Rate(Fitted(551), 1 / 109.4),
        "gm->mat": Rate(0, Fitted(1 / 81.8, 1 / 78.4)),
        "mat->left": Rate(Fitted(43.8), 1 / 256),
        "mat->right": Rate(Fitted(43.8), 1 / 128),
        "acc->gm": Rate(0, Fitted(1 / 71.2, 1 / 40.6)),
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
        # A unit is a row.
        "reduce": Rate(46, 7),
        "mask gather": Rate(34, 14),
        # A unit is a pair of a value and an index. One slope was fitted for both.
        "sort": Rate(6, Fitted(1.294, 2 / 32)),
        "merge": Rate(20, Fitted(1.294, 78 / 128)),
    },
)

A5_COSTS = replace(A3_COSTS, gigahertz=1.65, calibrated=False)
"""Uncalibrated: only the clock is A5's own."""

_COSTS = PerTarget(a3=A3_COSTS, a5=A5_COSTS)


def costs_of(target: Target) -> Costs:
    return _COSTS[target]
