"""What is known, while compiling, of the size of a run-time number."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

_LIMIT = 1 << 63


class ValueRange(NamedTuple):
    """The least and the greatest value, which may be infinite."""

    low: float = -inf
    high: float = inf

    @staticmethod
    def spanning(*ends: float) -> ValueRange:
        low, high = min(ends), max(ends)
        return ValueRange(low if abs(low) < _LIMIT else -inf, high if abs(high) < _LIMIT else inf)

    def union(self, other: ValueRange) -> ValueRange:
        return ValueRange.spanning(*self, *other)

    def plus(self, other: ValueRange) -> ValueRange:
        return ValueRange.spanning(self.low + other.low, self.high + other.high)

    def minus(self, other: ValueRange) -> ValueRange:
        return ValueRange.spanning(self.low - other.high, self.high - other.low)

    def times(self, other: ValueRange) -> ValueRange:
        return ValueRange.spanning(*(a and b and a * b for a in self for b in other))

    def quotient(self, other: ValueRange) -> ValueRange:
        if min(self.low, other.low) < 0:
            return ANY
        return ValueRange(0, self.high if self.high == inf else self.high // max(other.low, 1))

    def remainder(self, other: ValueRange) -> ValueRange:
        return ValueRange(0, max(other.high - 1, 0)) if other.low >= 0 else ANY

    def masked(self, other: ValueRange) -> ValueRange:
        masks = [each.high for each in (self, other) if each.low >= 0]
        return ValueRange(0, min(masks)) if masks else ANY

    def mixed(self, other: ValueRange) -> ValueRange:
        """For `|`, `^` and the shifts."""
        return NATURAL if min(self.low, other.low) >= 0 else ANY

    def least(self, other: ValueRange) -> ValueRange:
        return ValueRange(*map(min, self, other))

    def greatest(self, other: ValueRange) -> ValueRange:
        return ValueRange(*map(max, self, other))


ANY, NATURAL, TRUTH = ValueRange(), ValueRange(0), ValueRange(0, 1)
