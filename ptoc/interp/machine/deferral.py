"""Tiles that hold a value in place of its bytes, which are written only when something needs them.

A tile that is loaded, moved and multiplied is then never copied or put into boxes. A held value is
made only of arrays that nothing will change, so it is the same whenever it is written. The checks
go by what ops ask to touch, and see nothing of this.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Protocol

import numpy as np

from ptoc.interp.machine.accessors import Accessor, ViewAccessor
from ptoc.interp.machine.grids import WHOLE, Grid, Place, place_in
from ptoc.interp.machine.host import Host
from ptoc.interp.machine.values import Array

WORTHWHILE_BYTES = 64 << 10
"""Over all the cores. Fewer are quicker to copy than to keep account of."""


class Deferred(Protocol):
    """Elements that have not been worked out."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def write(self, out: Array) -> None: ...

    def part(self, place: Place) -> "Deferred | None":
        """None if that would take working out the whole."""
        ...


HeldValue = Array | Deferred


@dataclass(slots=True)
class Call:
    """A function of arrays, which takes the array for its result last."""

    function: Callable[..., object]
    inputs: Sequence[Array]
    dtype: np.dtype[Any]

    def write(self, out: Array) -> None:
        self.function(*self.inputs, out)

    def part(self, place: Place) -> None:
        return None


@dataclass(slots=True)
class Repeated:
    """Tiles of which several cores have the same."""

    distinct: Array
    choices: list[int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.distinct.dtype

    def write(self, out: Array) -> None:
        out[...] = self.distinct[self.choices]

    def part(self, place: Place) -> "Repeated":
        return Repeated(place.of(self.distinct), self.choices)


_start, _end = attrgetter("start"), attrgetter("end")


class Backlog(list["Region"]):
    """The regions of one memory whose bytes are out of date, in order. None overlap."""

    def __init__(self, memory: Array, host: Host) -> None:
        self.memory = memory
        self.host = host

    def within(self, span: range) -> list["Region"]:
        first = bisect_right(self, span.start, key=_end)
        return self[first : bisect_left(self, span.stop, first, key=_start)]

    def settle(self, span: range) -> None:
        """Brings these bytes up to date."""
        for region in self.within(span):
            region.write_out()

    def forget(self) -> None:
        for region in self:
            region.value = None
        self.clear()


class Region:
    """A rectangle of a tile, as one op sees it. An accessor."""

    def __init__(
        self, backlog: Backlog, grid: Grid, stored: Accessor, cores: int, dtype: np.dtype[Any]
    ) -> None:
        self.backlog, self.grid, self.dtype = backlog, grid, dtype
        self.shape = cores, grid.rows.length, grid.cols.length
        self.span, self._is_dense, self._stored = grid.span, grid.is_dense, stored
        self.view = stored.view if isinstance(stored, ViewAccessor) else None
        """Of its bytes, unless they are in boxes. They may be out of date."""
        self.defers = bool(self.span) and (
            self.view is None or self.view.nbytes >= WORTHWHILE_BYTES
        )
        """Whether holding a value is quicker than writing it."""
        self.value: HeldValue | None = None
        self.start = self.end = 0
        """The bytes that the value still stands for. Those to either side have been overwritten."""
        self._holder: Region | None = None
        self._place: Place | None = None

    def held(self) -> HeldValue | None:
        """Its elements, if some region holds them all as a value."""
        if not (holder := self._holder) or not holder._stands_for(self.span):
            found = self.backlog.within(self.span)
            if not found or not found[0]._stands_for(self.span):
                return None
            self._holder = holder = found[0]
            # What stands for boxes may lie in any order, and NumPy's order of sums goes by that.
            is_suited = self.view is None or holder.view is not None
            self._place = place_in(holder.grid, self.grid) if is_suited else None
        value, place = holder.value, self._place
        if place is None or value is None:
            return None
        if isinstance(value, np.ndarray):
            array = value if place is WHOLE else place.of(value)
            return array if holder.dtype is self.dtype else array.view(self.dtype)
        if value.dtype != self.dtype:
            return None
        return value if place is WHOLE else value.part(place)

    def get(self) -> Array:
        if self.backlog:
            if isinstance(value := self.held(), np.ndarray):
                return value
            self.settle()
        return self._stored.get()

    def frozen(self) -> HeldValue:
        """Its elements, as a value that later ops will not change."""
        if (value := self.held()) is not None:
            return value
        self.settle()
        return self._stored.get() if self.view is None else self.backlog.host.copy(self.view)

    def set(self, values: Array) -> None:
        self.release()
        self._stored.set(values)

    def hold(self, value: HeldValue) -> None:
        """Takes a value of its own shape and type, that nothing will change."""
        span = self.span
        if not self._stands_for(span):
            self.release()
            self.start, self.end = span.start, span.stop
            self.backlog.insert(bisect_left(self.backlog, span.start, key=_start), self)
        self.value = value

    def settle(self) -> None:
        """Must come before `view` is read."""
        self.backlog.settle(self.span)

    def release(self) -> None:
        """Must come before `view` is overwritten. Drops what that makes needless to write."""
        start, end = self.span.start, self.span.stop
        for other in self.backlog.within(self.span):
            has_head, has_tail = other.start < start, other.end > end
            if not (has_head or has_tail) and (self._is_dense or place_in(self.grid, other.grid)):
                other._drop()
            elif not self._is_dense or (has_head and has_tail):
                other.write_out()
            elif has_head:
                other.end = start
            else:
                other.start = end

    def write_out(self) -> None:
        value, span, memory = self.value, self.span, self.backlog.memory
        assert value is not None
        self._drop()
        sides = slice(span.start, self.start), slice(self.end, span.stop)
        newer = [(side, memory[:, side].copy()) for side in sides if side.start < side.stop]
        if isinstance(value, np.ndarray):
            self._stored.set(value)
        elif self.view is not None:
            value.write(self.view)
        else:
            value.write(plain := self.backlog.host.empty(self.shape, self.dtype))
            self._stored.set(plain)
        for side, saved in newer:
            memory[:, side] = saved

    def _stands_for(self, span: range) -> bool:
        return self.value is not None and self.start <= span.start and span.stop <= self.end

    def _drop(self) -> None:
        del self.backlog[bisect_left(self.backlog, self.start, key=_start)]
        self.value = None
