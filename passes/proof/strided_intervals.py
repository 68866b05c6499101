"""Sets of integers that an interval and a congruence describe."""

from __future__ import annotations

from math import gcd, inf, lcm
from typing import NamedTuple


class StridedInterval(NamedTuple):
    """The integers from `low` to `high` that equal `residue` modulo `modulus`."""

    low: float = -inf
    high: float = inf
    modulus: int = 1
    """0 if there is only one."""
    residue: int = 0

    @property
    def value(self) -> int | None:
        return None if self.modulus else self.residue

    @property
    def size(self) -> float:
        span = self.high - self.low
        return span if span == inf else span // (self.modulus or 1) + 1

    def members(self) -> range:
        return range(int(self.low), int(self.high) + 1, self.modulus or 1)

    def plus(self, other: StridedInterval, times: int = 1) -> StridedInterval:
        low, high = (other.low, other.high) if times > 0 else (other.high, other.low)
        modulus = gcd(self.modulus, other.modulus * times)
        residue = self.residue + other.residue * times
        return StridedInterval(
            self.low + low * times,
            self.high + high * times,
            modulus,
            residue % modulus if modulus else residue,
        )

    def times(self, other: StridedInterval) -> StridedInterval:
        corners = [a * b if a and b else 0 for a in self[:2] for b in other[:2]]
        (m, r), (n, s) = self[2:], other[2:]
        return tightened(min(corners), max(corners), gcd(m * n, m * s, n * r), r * s) or ANY

    def solved(self, scale: int, offset: int) -> StridedInterval | None:
        """The x for which `scale * x + offset` is a member."""
        multiples = self.plus(exactly(-offset)).meet(tightened(-inf, inf, abs(scale), 0) or ANY)
        if multiples is None:
            return None
        low, high = sorted(
            end * scale if abs(end) == inf else end // scale for end in multiples[:2]
        )
        return tightened(low, high, multiples.modulus // abs(scale), multiples.residue // scale)

    def meet(self, other: StridedInterval) -> StridedInterval | None:
        (m, r), (n, s) = self[2:], other[2:]
        low, high = max(self.low, other.low), min(self.high, other.high)
        if n == 1 or m == 1:
            return tightened(low, high, *((m, r) if n == 1 else (n, s)))
        common = gcd(m, n)
        if (s - r) % common if common else s != r:
            return None
        if not (m and n):
            return tightened(low, high, 0, s if m else r)
        steps = (s - r) // common * pow(m // common, -1, n // common)
        return tightened(low, high, lcm(m, n), r + m * steps)

    def join(self, other: StridedInterval) -> StridedInterval:
        modulus = gcd(self.modulus, other.modulus, self.residue - other.residue)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return StridedInterval(
            low, high, modulus, self.residue % modulus if modulus else self.residue
        )


def tightened(
    low: float, high: float, modulus: int = 1, residue: int = 0
) -> StridedInterval | None:
    """With its ends on members. None if it has none."""
    if not modulus:
        return exactly(residue) if low <= residue <= high else None
    if modulus > 1:
        low = low if low == -inf else low + (residue - low) % modulus
        high = high if high == inf else high - (high - residue) % modulus
    if low >= high:
        return exactly(int(low)) if low == high else None
    return StridedInterval(low, high, modulus, residue % modulus)


def exactly(value: int) -> StridedInterval:
    return StridedInterval(value, value, 0, value)


def between(low: float, high: float) -> StridedInterval:
    return tightened(low, max(low, high)) or ANY


ANY, BOOLEAN, NATURAL, POSITIVE, NEGATIVE = (
    StridedInterval(),
    StridedInterval(0, 1),
    StridedInterval(0),
    StridedInterval(1),
    StridedInterval(high=-1),
)
