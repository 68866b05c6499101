"""The accesses that a kernel may make, each with a bit, so that a set of them is an integer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from math import ceil
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation

from ptoc.dialects.pto.op import EffectKind
from ptoc.passes.analysis.footprints import Patch
from ptoc.passes.proof.constraints import Constraint, Constraints
from ptoc.passes.proof.model import Model, Touch, ViewUse
from ptoc.passes.proof.overlap import (
    are_always_apart,
    are_apart,
    are_apart_as_twins,
    where_not_empty,
)
from ptoc.passes.proof.places import SymbolicView
from ptoc.passes.proof.strided_intervals import NATURAL
from ptoc.passes.proof.terms import ONE, Atom, Substitution, Term, bits_of
from ptoc.target import CHAINED_BYTES, CHAINED_FRACTALS, PIPES, Pipe, Space

_PAGE_BYTES = 4096
_MAX_PAGES = 256


def thread_of(core: int, pipe: Pipe) -> int:
    return core * len(PIPES) + PIPES.index(pipe)


@dataclass(eq=False)
class LocalSite:
    """Some bytes on chip, and the accesses to just those."""

    patch: Patch
    reads: int = 0
    writes: int = 0
    neighbours: list[LocalSite] = field(default_factory=list["LocalSite"])
    """Those that overlap it, itself among them."""


class LocalUse(NamedTuple):
    site: LocalSite
    writes: bool
    follows: Hashable
    """The tile, if its own pipe needs no barrier after an op that makes just that."""


class Lag(NamedTuple):
    """How a symbol has changed since an access whose window mentions it."""

    symbol: Atom
    step: int
    """What each change added, or 0 if nothing is known."""
    is_recent: bool = False
    """Whether it has changed only once."""


class GlobalAccess(NamedTuple):
    touch: Touch
    thread: int
    use: ViewUse
    lags: tuple[Lag, ...] = ()


class Accesses:
    def __init__(self, model: Model) -> None:
        self._trips, self._limits = model.trips, model.limits
        self.touches = list[Touch | None]()
        """What made each."""
        self.by_thread = defaultdict[int, int](int)
        self.feeding = defaultdict[Hashable, int](int)
        """By `LocalUse.follows`: those that make such a tile."""
        self.halves = defaultdict[Operation, int](int)
        """By op: those of `Touch.is_half`."""
        self._in_array = defaultdict[BlockArgument, int](int)
        self.gm_writes = self.atomic = 0
        self.comparisons = 0
        self._sites = dict[tuple[Hashable, Patch], LocalSite]()
        self._pages = defaultdict[Hashable, list[LocalSite]](list)
        self._local = dict[Hashable, tuple[list[LocalUse], int]]()
        self._in_gm = dict[int, GlobalAccess]()
        self._numbers = dict[GlobalAccess, int]()
        self._mentioning = defaultdict[Atom, int](int)
        self._apart = defaultdict[SymbolicView, int](int)
        """For a window, the accesses that it avoids whatever the facts."""
        self._aged = dict[tuple[Atom, int, int], int]()

    def reserve(self, touch: Touch | None, thread: int, count: int = 1) -> int:
        """The position of the first of some new bits."""
        first = len(self.touches)
        self.touches += [touch] * count
        self.by_thread[thread] |= (1 << count) - 1 << first
        if touch and touch.is_half:
            self.halves[touch.op] |= 1 << first
        return first

    # On chip.

    def on_chip(self, touch: Touch, thread: int, facts: Constraints) -> tuple[list[LocalUse], int]:
        """What the op does under these facts, and the bits for that."""
        terms = [
            t for use in touch.tiles for t in (use.tile.base, use.tile.offset, *use.tile.valid)
        ]
        key = touch, *(facts.range(term) for term in terms if term.symbols)
        if key not in self._local:
            self._local[key] = self._resolve(touch, thread, facts)
        return self._local[key]

    def _resolve(self, touch: Touch, thread: int, facts: Constraints) -> tuple[list[LocalUse], int]:
        placed = list[tuple[LocalSite, bool, Hashable, bool]]()
        for tile, kind, owner, keeps_to_rows in touch.tiles:
            base, offset = facts.range(tile.base), facts.range(tile.offset).value
            is_exact = tile.layout is not None and offset is not None
            patch = tile.patch.moved(offset or 0) if is_exact else tile.within
            if tile.layout and not is_exact:
                low, high, *_ = facts.range(tile.offset)
                start, end = max(low, patch.start), min(high + tile.patch.end, patch.end)
                patch = Patch(int(start), int(end - start)) if start < end else patch
            patch = patch if keeps_to_rows else patch.hull
            if base.value is None:
                low, high = (int(max(min(end, 1 << 62), -1 << 62)) for end in base[:2])
                patch = Patch(low + patch.start, high - low + patch.hull.width)
            rows, cols = (facts.range(extent).value for extent in tile.valid)
            identity, is_large = None, False
            if tile.layout and is_exact and rows and cols and base.value is not None:
                if kind is not EffectKind.SCRATCH and touch.pipe in (Pipe.V, Pipe.M):
                    layout = tile.layout.box, tile.layout.strides, tile.type.dtype, tile.type.space
                    identity = thread, owner, base.value + (offset or 0), layout, rows, cols
                if touch.pipe is Pipe.M:
                    fractals = ceil(rows / 16) * ceil(cols / 16)
                    is_large = tile.type.space is Space.ACC and fractals >= CHAINED_FRACTALS
                else:
                    is_large = rows * cols * tile.type.dtype.size >= CHAINED_BYTES
            site = self._site((owner, tile.type.space), patch.moved(base.value or 0))
            placed.append((site, kind is not EffectKind.READ, identity, is_large))
        made = {identity for _, writes, identity, is_large in placed if writes and is_large}
        read = {identity for _, writes, identity, _ in placed if not writes or touch.pipe is Pipe.M}
        uses, bits = list[LocalUse](), 0
        for site, writes, identity, _ in dict.fromkeys(placed):
            bits |= (bit := 1 << self.reserve(touch, thread))
            site.writes, site.reads = site.writes | bit * writes, site.reads | bit
            if identity and identity in made:
                self.feeding[identity] |= bit
            uses.append(LocalUse(site, writes, identity if identity in read else None))
        return uses, bits

    def _site(self, memory: Hashable, patch: Patch) -> LocalSite:
        if site := self._sites.get((memory, patch)):
            return site
        site = self._sites[memory, patch] = LocalSite(patch)
        first, last = patch.start // _PAGE_BYTES, (patch.end - 1) // _PAGE_BYTES
        is_vast = last - first > _MAX_PAGES
        pages = ["vast"] if is_vast else range(first, last + 1)
        for page in (*pages, "all"):
            self._pages[memory, page].append(site)
        near = ("all",) if is_vast else (*pages, "vast")
        for other in {other: None for page in near for other in self._pages[memory, page]}:
            if other is site or other.patch.overlaps(patch):
                site.neighbours.append(other)
                other.neighbours += [site] * (other is not site)
        return site

    # In GM.

    def in_gm(self, access: GlobalAccess) -> int:
        """Its bit."""
        if (number := self._numbers.get(access)) is None:
            number = self._numbers[access] = self.reserve(access.touch, access.thread)
            self._in_gm[number], bit, use = access, 1 << number, access.use
            for array in use.view.arrays:
                self._in_array[array] |= bit
            self.gm_writes |= bit * use.writes
            self.atomic |= bit * use.is_atomic
            lost = {lag.symbol for lag in access.lags if not lag.step}
            for symbol in {atom for atom in use.view.atoms() if atom.is_symbol} - lost:
                self._mentioning[symbol] |= bit
        return 1 << number

    def mentioning(self, symbol: Atom) -> int:
        return self._mentioning.get(symbol, 0)

    def aged(self, mask: int, symbol: Atom, step: int) -> int:
        """The same accesses, once `step` has been added to a symbol. 0 is any change."""
        if not (affected := mask & self._mentioning[symbol]):
            return mask
        if (older := self._aged.get((symbol, step, affected))) is None:
            older = 0
            for access in map(self._in_gm.__getitem__, bits_of(affected)):
                lags = {lag.symbol: lag for lag in access.lags}
                before = lags.get(symbol)
                keeps = before is None or before.step == step
                lags[symbol] = Lag(symbol, step * keeps, bool(step) and before is None)
                ordered = tuple(sorted(lags.values(), key=lambda lag: lag.symbol.label))
                older |= self.in_gm(access._replace(lags=ordered))
            self._aged[symbol, step, affected] = older
        return mask ^ affected | older

    def within_line(self, mask: int, line: SymbolicView, facts: Constraints) -> int:
        """Those that are sure to lie in one line of the scalar cache."""
        found = 0
        for number in bits_of(mask if line.base else 0):
            _, _, use, lags = self._in_gm[number]
            own = use.view.cache_line
            if not lags and own.base and len(own.arrays | line.arrays) == 1:
                found |= (facts.range(own.start - line.start).value == 0) << number
        return found

    def meeting(self, mask: int, view: SymbolicView, facts: Constraints) -> Iterator[int]:
        """The positions of those accesses that may share a byte with a window."""
        mask &= reduce(int.__or__, (self._in_array[array] for array in view.arrays), 0)
        for number in bits_of(mask & ~self._apart[view] if mask else 0):
            self.comparisons += 1
            if _avoids(earlier := self._in_gm[number], view, Constraints()):
                self._apart[view] |= 1 << number
            elif not self._is_clear(earlier, view, facts):
                cases = where_not_empty(view, facts)
                if cases == [facts] or not all(self._is_clear(earlier, view, c) for c in cases):
                    yield number

    def _is_clear(self, earlier: GlobalAccess, view: SymbolicView, facts: Constraints) -> bool:
        return _avoids(earlier, view, facts) or self._stops_short(earlier, view, facts)

    def _stops_short(self, earlier: GlobalAccess, view: SymbolicView, facts: Constraints) -> bool:
        """Counts a loop's rounds back from its end, as a peeled last round needs."""
        ended = [atom for atom in earlier.use.view.atoms() if not atom.symbols & view.symbols]
        back = {
            counter: trips - 1 - counter.copy(3, NATURAL).term
            for counter in ended
            if (trips := self._trips.get(counter))
        }
        then = {lag.symbol: lag.symbol.copy(2).term for lag in earlier.lags}
        if back and are_apart(earlier.use.view.map(Substitution(then | back)), view, facts):
            return True
        # With a step that is known only at run time, it is the index that is plainly bounded.
        limits = [limit for counter in ended for limit in self._limits.get(counter, ())]
        past = Substitution(then | {c: c.copy(2).term for c in ended if c in self._limits})
        known = facts.assume_all((past(limit), NATURAL) for limit in limits) if limits else None
        return known is not None and are_apart(earlier.use.view.map(past), view, known)


def _avoids(earlier: GlobalAccess, view: SymbolicView, facts: Constraints) -> bool:
    has_aged = any(lag.symbol.symbols & view.symbols for lag in earlier.lags)
    return _avoids_since(earlier, view, facts) or (
        not has_aged and are_apart_as_twins(view, earlier.use.view, facts)
    )


def _avoids_since(earlier: GlobalAccess, view: SymbolicView, facts: Constraints) -> bool:
    if not earlier.lags:
        return are_apart(earlier.use.view, view, facts)
    then, bounds, lost = dict[Atom, Term](), list[Constraint](), list[tuple[Atom, Atom]]()
    for symbol, step, is_recent in earlier.lags:
        if not step:
            then[symbol] = symbol.copy(2).term
            lost += [(symbol, symbol.copy(2))] * bool(symbol.symbols & view.symbols)
        else:
            changes = ONE if is_recent else symbol.copy(3, NATURAL).term + 2
            then[symbol] = symbol.term.plus(changes, -step)
            bounds.append((then[symbol], symbol.bounds))
    window = earlier.use.view.map(Substitution(then))
    if are_apart(window, view, facts):
        return True
    known = facts.assume_all(bounds)
    free = Substitution({lag.symbol: lag.symbol.copy(2).term for lag in earlier.lags})
    return (
        known is None
        or are_apart(earlier.use.view.map(free), view, facts)
        or are_always_apart(view, window, known, lost)
    )
