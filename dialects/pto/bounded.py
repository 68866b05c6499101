"""Integers that are known only by their bounds, so that a plain predicate can be asked about them.

A comparison that the bounds do not settle is a fork, and the predicate is run once for each way.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import cast

_KeyedBounds = tuple[Hashable, int, int]


class Forks:
    def __init__(self) -> None:
        self._script = list[bool]()
        self._taken = dict[Hashable, bool]()

    def integer(self, key: Hashable, low: int, high: int) -> int:
        """Stands in for an `int`. Two that have one key are equal."""
        return low if low == high else cast(int, Bounded(self, key, low, high))

    def decide(self, question: Hashable) -> bool:
        if question not in self._taken:
            asked = len(self._taken)
            self._taken[question] = asked >= len(self._script) or self._script[asked]
        return self._taken[question]

    def can_hold(self, predicate: Callable[..., object], *arguments: object) -> bool:
        """Whether it holds on any path. Most predicates have only one."""
        self._script = []
        self._taken.clear()
        if predicate(*arguments):
            return True
        return bool(self._taken) and any(self.outcomes(lambda: predicate(*arguments)))

    def outcomes(self, predicate: Callable[[], object]) -> Iterator[bool]:
        """What the predicate says on each path. Some paths may be impossible; none is left out."""
        self._script = list[bool]()
        while True:
            self._taken.clear()
            yield bool(predicate())
            path = [*self._taken.values()]
            while path and not path[-1]:
                path.pop()
            if not path:
                return
            self._script = [*path[:-1], False]


def _term(number: object) -> _KeyedBounds:
    return number.term if isinstance(number, Bounded) else cast(_KeyedBounds, (number,) * 3)


class Bounded:
    """Division is by a positive `int` only."""

    def __init__(self, forks: Forks, key: Hashable, low: int, high: int) -> None:
        self._forks, self.term = forks, (key, low, high)

    def __str__(self) -> str:
        return "?"

    def __add__(self, other: int) -> int:
        (a, low, high), (b, least, most) = self.term, _term(other)
        return self._forks.integer(a if b == 0 else ("+", a, b), low + least, high + most)

    def __mul__(self, other: int) -> int:
        (a, *ours), (b, *theirs) = self.term, _term(other)
        ends = [x * y for x in ours for y in theirs]
        return self._forks.integer(a if b == 1 else ("*", a, b), min(ends), max(ends))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> int:
        return self * -1

    def __sub__(self, other: int) -> int:
        return self + -other

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __floordiv__(self, divisor: int) -> int:
        key, low, high = self.term
        return self._forks.integer(("//", key, divisor), low // divisor, high // divisor)

    def __mod__(self, divisor: int) -> int:
        return self._forks.integer(("%", self.term[0], divisor), 0, divisor - 1)

    def _is_below(self, lesser: _KeyedBounds, greater: _KeyedBounds) -> bool:
        (a, low, high), (b, least, most) = lesser, greater
        return a != b and low < most and (high < least or self._forks.decide(("<", a, b)))

    def __lt__(self, other: int) -> bool:
        return self._is_below(self.term, _term(other))

    def __gt__(self, other: int) -> bool:
        return self._is_below(_term(other), self.term)

    def __le__(self, other: int) -> bool:
        return not self > other

    def __ge__(self, other: int) -> bool:
        return not self < other

    def __eq__(self, other: object) -> bool:
        return not (self < cast(int, other) or self > cast(int, other))

    def __hash__(self) -> int:
        return hash(self.term)

    def __bool__(self) -> bool:
        return self != 0
