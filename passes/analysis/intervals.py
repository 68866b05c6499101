"""Stretches of time, or of memory."""

from collections.abc import Iterable

Interval = tuple[int, int]
"""From the first point up to, but not including, the second."""


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    result = list[Interval]()
    for start, end in sorted(intervals):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result
