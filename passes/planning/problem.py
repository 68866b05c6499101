"""States the placement of a function's tiles, a space at a time, as blocks for the packer."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.passes.analysis.footprints import Footprint, size_of, tile_type_of
from ptoc.passes.analysis.liveness import Interval, Liveness
from ptoc.passes.analysis.outline import Item, Outline, Region, Use
from ptoc.passes.planning import packing
from ptoc.passes.planning.packing import Block, merged
from ptoc.passes.planning.ties import check_tie, ties
from ptoc.target import Pipe, Space, alignment

_SAME_PIPE_SLACK = 6
"""Points for which a tile that one pipe uses is kept clear, so that reuse needs no barrier."""


@dataclass(eq=False)
class Tenant:
    """Something that needs memory."""

    root: SSAValue | None
    size: int
    lifetime: list[Interval]
    address: int | None = None
    pipes: set[Pipe] = field(default_factory=set[Pipe])
    guests: list[SSAValue | None] = field(default_factory=list[SSAValue | None])
    """Other roots that must have its address."""
    partners: list["Tenant"] = field(default_factory=list["Tenant"])


Addresses = dict[Tenant, int]


@dataclass
class Problem:
    space: Space
    outline: Outline
    tenants: list[Tenant] = field(default_factory=list[Tenant])

    @property
    def capacity(self) -> int:
        return self.outline.target.plannable(self.space)

    @property
    def unplaced(self) -> list[Tenant]:
        return [tenant for tenant in self.tenants if tenant.address is None]

    def peak(self) -> tuple[int, int]:
        """The most bytes that are live at once, and the first point when they are."""
        return packing.peak(Block(tenant.size, tenant.lifetime) for tenant in self.tenants)

    def solve(self) -> Addresses | None:
        """Reuse makes one op wait for another, so tiles are kept as far apart as will fit."""
        return self.without_reuse() or self._spaced(True) or self._spaced(False) or self.tightly()

    def without_reuse(self) -> Addresses | None:
        if sum(tenant.size for tenant in self.unplaced) > self.capacity:
            return None
        return self.fit({tenant: [(0, 1)] for tenant in self.tenants}, in_order=True)

    def _spaced(self, keep_for_loop: bool) -> Addresses | None:
        """The placement with the most slack between tiles that share memory.

        With `keep_for_loop`, a tile that passes between pipes shares with nothing in its loop.
        """
        loops = self._innermost_loops()
        if keep_for_loop and not any(loops):
            return None

        def lifetimes(slack: int, same_pipe: int = 0) -> dict[Tenant, list[Interval]]:
            return {
                t: _widened(
                    _whole_loops(t.lifetime, loops) if keep_for_loop else t.lifetime, slack, loops
                )
                if len(t.pipes) > 1
                else _widened(t.lifetime, same_pipe, loops)
                for t in self.tenants
            }

        slacks = [*(1 << bit for bit in reversed(range(self.outline.length.bit_length() + 2))), 0]
        first = bisect_left(slacks, True, key=lambda slack: self._has_room(lifetimes(slack)))
        for slack in slacks[first:]:
            if found := self.fit(lifetimes(slack, _SAME_PIPE_SLACK)) or self.fit(lifetimes(slack)):
                return found
        return None

    def _has_room(self, lifetimes: Mapping[Tenant, list[Interval]]) -> bool:
        blocks = (self._block(tenant, lifetimes[tenant]) for tenant in self.unplaced)
        return packing.peak(blocks)[0] * alignment(self.space) <= self.capacity

    def tightly(self) -> Addresses | None:
        return self.fit({tenant: tenant.lifetime for tenant in self.tenants}, search=True)

    def fit(
        self,
        lifetimes: Mapping[Tenant, list[Interval]],
        *,
        in_order: bool = False,
        search: bool = False,
    ) -> Addresses | None:
        if not self._has_room(lifetimes):
            return None
        unit = alignment(self.space)
        capacity = self.capacity // unit
        blocks = {tenant: self._block(tenant, lifetimes[tenant]) for tenant in self.tenants}
        for tenant, block in blocks.items():
            block.partners = [blocks[partner] for partner in tenant.partners if partner in blocks]
        order = list(blocks.values()) if in_order else packing.largest_first(blocks.values())
        found = packing.pack(order, capacity) if search else packing.first_fit(order, capacity)
        if not isinstance(found, dict):
            return None
        return {tenant: found[blocks[tenant]] * unit for tenant in self.unplaced}

    def _block(self, tenant: Tenant, lifetime: list[Interval]) -> Block:
        unit = alignment(self.space)
        if tenant.address is None:
            return Block(-(-tenant.size // unit), lifetime)
        start, end = (min(x, self.capacity) for x in (tenant.address, tenant.address + tenant.size))
        return Block(-(-end // unit) - start // unit, lifetime, start // unit)

    def _innermost_loops(self) -> list[Item | None]:
        """For each item's place in program order, the innermost loop around it."""
        loops: list[Item | None] = [None] * self.outline.length
        for item in self.outline.items:
            if item.loop:
                loops[item.start + 1 : item.end] = [item] * (item.end - item.start - 1)
        return loops


def _whole_loops(lifetime: list[Interval], loops: list[Item | None]) -> list[Interval]:
    around = (
        loops[min(p // 2, len(loops) - 1)] for start, end in lifetime for p in (start, end - 1)
    )
    return merged([*lifetime, *((2 * loop.start, 2 * loop.end) for loop in around if loop)])


def _widened(lifetime: list[Interval], slack: int, loops: list[Item | None]) -> list[Interval]:
    """A lifetime with some slack at each end, which wraps round the back edge of a loop."""
    if not slack:
        return lifetime
    spans = list[Interval]()
    for start, end in lifetime:
        spans.append((start - slack, end + slack))
        for point, direction in ((start, -1), (end - 1, 1)):
            loop = loops[min(point // 2, len(loops) - 1)]
            while loop is not None:
                top, bottom = 2 * loop.start, 2 * loop.end
                beyond = min(
                    slack - (point - top if direction < 0 else bottom - point), bottom - top
                )
                if beyond <= 0:
                    break
                spans.append((bottom - beyond, bottom) if direction < 0 else (top, top + beyond))
                loop = loops[loop.start]
    return merged(spans)


def problems(outline: Outline, liveness: Liveness) -> Iterator[Problem]:
    """One for each space in which a tile has no address."""
    by_space = defaultdict[Space, list[Tenant]](list)
    free = dict[SSAValue, Tenant]()
    reserved = defaultdict[Space, list[tuple[range, list[Interval]]]](list)
    for root in outline.allocations:
        space, lifetime = tile_type_of(root).space, liveness.intervals(root)
        if (addresses := outline.addresses.get(root)) is not None:
            reserved[space].append((range(addresses[0], addresses[1] + size_of(root)), lifetime))
        elif lifetime:
            free[root] = Tenant(root, size_of(root), lifetime)
            by_space[space].append(free[root])
    for op, roots in ties(outline):
        check_tie(op, roots, liveness)
        _unite([free[root] for root in roots], free, by_space[tile_type_of(roots[0]).space])
    for item in outline.items:
        if not item.arms:
            _constrain(item, free, outline)
    hidden = [use for use in outline.uses if isinstance(use.place, Region)]
    for space, tenants in by_space.items():
        fixed = [*_clusters(reserved[space], outline), *_regions(hidden, space)]
        yield Problem(space, outline, [*fixed, *tenants])


def _unite(tied: list[Tenant], free: dict[SSAValue, Tenant], tenants: list[Tenant]) -> None:
    host, *guests = dict.fromkeys(tied)
    for guest in guests:
        host.size = max(host.size, guest.size)
        host.lifetime = merged([*host.lifetime, *guest.lifetime])
        host.guests += [guest.root, *guest.guests]
        tenants.remove(guest)
    free.update((root, host) for root in host.guests if root)


def _constrain(item: Item, free: dict[SSAValue, Tenant], outline: Outline) -> None:
    """A source may die where a destination is born only if the op can run in place."""
    uses = [(use, place, free[place.root]) for use, place in item.tile_uses() if place.root in free]
    for use, _, tenant in uses:
        tenant.pipes.add(use.pipe)
    for written, written_place, writer in uses:
        if written.access is not EffectKind.WRITE:
            continue
        for read, read_place, reader in uses:
            if read.writes or reader is writer:
                continue
            if tile_type_of(written_place.root).space is not tile_type_of(read_place.root).space:
                continue
            if _can_run_in_place(written, written_place, read, read_place, outline):
                writer.partners.append(reader)
                reader.partners.append(writer)
            else:
                point = 2 * item.start
                reader.lifetime = merged([*reader.lifetime, (point, point + 2)])


def _can_run_in_place(
    written: Use, written_place: Footprint, read: Use, read_place: Footprint, outline: Outline
) -> bool:
    op, a, b = written.item.op, written_place.layout, read_place.layout
    if not (written_place.is_whole and read_place.is_whole and a and b and isinstance(op, PipeOp)):
        return False
    assert written.value is not None and read.value is not None
    alike = (a.shape, a.strides, a.dtype.size) == (b.shape, b.strides, b.dtype.size)
    return alike and op.may_share(written.value, read.value, outline.target)


def _clusters(placed: list[tuple[range, list[Interval]]], outline: Outline) -> Iterator[Tenant]:
    """Placed tiles pass data to one another by address, so those that overlap live as one."""
    placed = sorted((entry for entry in placed if entry[1]), key=lambda entry: entry[0].start)
    outermost = [(2 * i.start, 2 * i.end) for i in outline.items if i.loop and not i.scope.loop]
    position = 0
    for start, end in merged((bytes.start, bytes.stop - 1) for bytes, _ in placed):
        points = list[int]()
        while position < len(placed) and placed[position][0].start <= end:
            points += (point for span in placed[position][1] for point in span)
            position += 1
        first, last = min(points), max(points)
        around = [(top, bottom) for top, bottom in outermost if top < last and first < bottom]
        yield Tenant(None, end + 1 - start, merged([(first, last), *around]), start, set(Pipe))


def _regions(uses: list[Use], space: Space) -> Iterator[Tenant]:
    moments = defaultdict[range, list[Interval]](list)
    for use in uses:
        if isinstance(use.place, Region) and use.place.space is space and use.value is None:
            moments[use.place.bytes].append((2 * use.item.start, 2 * use.item.start + 2))
    for bytes, spans in moments.items():
        yield Tenant(None, len(bytes), merged(spans), bytes.start, {Pipe.V})
