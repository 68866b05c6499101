"""Which bytes on chip hold a value, and from when to when."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ptoc.interp.timing.prices import TouchedRange
from ptoc.interp.timing.timeline import Span
from ptoc.target import Space


@dataclass(eq=False, slots=True)
class Lifetime:
    """From the start of the op that writes some bytes to the end of the last that reads them."""

    extent: TouchedRange
    start: float
    end: float


class _Owners:
    """The lifetime that each byte of a space is in. `owners[i]` starts at `edges[i]`."""

    def __init__(self) -> None:
        self._edges = [0]
        self._owners: list[Lifetime | None] = [None]

    def of(self, extent: TouchedRange) -> list[Lifetime]:
        first = bisect_right(self._edges, extent.start) - 1
        owners = self._owners[first : bisect_left(self._edges, extent.end)]
        return [owner for owner in owners if owner]

    def give(self, extent: TouchedRange, owner: Lifetime) -> None:
        first, last = bisect_left(self._edges, extent.start), bisect_right(self._edges, extent.end)
        self._owners[first:last] = owner, self._owners[last - 1]
        self._edges[first:last] = extent.start, extent.end


def lifetimes(spans: Iterable[Span]) -> list[Lifetime]:
    """Given the spans in program order. An update in place prolongs a lifetime."""
    found, spaces = list[Lifetime](), defaultdict[tuple[int, Space], _Owners](_Owners)
    for span in spans:
        read = [o for e in span.extents if not e.writes for o in spaces[e.owner, e.space].of(e)]
        for owner in read:
            owner.end = max(owner.end, span.end)
        for extent in span.extents:
            if extent.writes and not any(_covers(owner.extent, extent) for owner in read):
                found.append(Lifetime(extent, span.start, span.end))
                spaces[extent.owner, extent.space].give(extent, found[-1])
    return found


def _covers(outer: TouchedRange, inner: TouchedRange) -> bool:
    same_tile = (outer.space, outer.name) == (inner.space, inner.name)
    return same_tile and outer.start <= inner.start and inner.end <= outer.end
