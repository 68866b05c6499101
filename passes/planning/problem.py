"""States the placement of a function's tiles, a space at a time, as allocations for the packer."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.pipe_setup import ReserveBufferOp
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, Node, RawBytes
from ptoc.passes.analysis.footprints import Footprint, size_of, tile_type_of
from ptoc.passes.analysis.intervals import Interval, merged
from ptoc.passes.analysis.liveness import Liveness
from ptoc.passes.planning import packing
from ptoc.passes.planning.packing import Allocation
from ptoc.passes.planning.ties import check_tie, ties
from ptoc.target import Pipe, Space, alignment

_SAME_PIPE_SLACK = 6
"""Points for which a tile that one pipe uses is kept clear, so that reuse needs no barrier."""


@dataclass(eq=False)
class Buffer:
    """Something that needs memory."""

    root: SSAValue | None
    size: int
    lifetime: list[Interval]
    address: int | None = None
    pipes: set[Pipe] = field(default_factory=set[Pipe])
    aliases: list[SSAValue | None] = field(default_factory=list[SSAValue | None])
    """Other roots that must have its address."""
    in_place_candidates: list["Buffer"] = field(default_factory=list["Buffer"])
    reservation: ReserveBufferOp | None = None
    """If it is the ring of a pipe."""

    @property
    def roots(self) -> list[SSAValue]:
        return [root for root in (self.root, *self.aliases) if root]


Addresses = dict[Buffer, int]


@dataclass
class Problem:
    space: Space
    tree: AccessTree
    buffers: list[Buffer] = field(default_factory=list[Buffer])

    @property
    def capacity(self) -> int:
        return self.tree.target.plannable(self.space)

    @property
    def unplaced(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers if buffer.address is None]

    def peak(self) -> tuple[int, int]:
        """The most bytes that are live at once, and the first point when they are."""
        return packing.peak(Allocation(buffer.size, buffer.lifetime) for buffer in self.buffers)

    def solve(self) -> Addresses | None:
        """Reuse makes one op wait for another, so tiles are kept as far apart as will fit."""
        return self.without_reuse() or self._paired() or self._apart() or self.tightly()

    def _apart(self) -> Addresses | None:
        return self._spaced(True) or self._spaced(False)

    def _paired(self) -> Addresses | None:
        """Tiles on the two sides of a branch in a loop look close, but are a whole round apart."""
        sides = defaultdict[tuple[Node, int], tuple[list[Buffer], ...]](lambda: ([], []))
        for buffer in self.unplaced:
            if buffer.root and not buffer.in_place_candidates:
                scope = self.tree.allocations[buffer.root].scope
                if scope.loop and (branch := scope.parent) and isinstance(branch.op, scf.IfOp):
                    sides[branch, buffer.size][branch.regions.index(scope)].append(buffer)
        hosts = dict[Buffer, Buffer]()
        for a, b in (pair for both in sides.values() for pair in zip(*both, strict=False)):
            if a.lifetime[-1][1] <= b.lifetime[0][0]:
                hosts[a] = hosts[b] = replace(a, lifetime=merged([*a.lifetime, *b.lifetime]))
        paired = replace(self, buffers=[*dict.fromkeys(hosts.get(b, b) for b in self.buffers)])
        found = (paired.without_reuse() or paired._apart()) if hosts else None
        return {b: found[hosts.get(b, b)] for b in self.unplaced} if found else None

    def without_reuse(self) -> Addresses | None:
        if sum(buffer.size for buffer in self.unplaced) > self.capacity:
            return None
        return self.fit({buffer: [(0, 1)] for buffer in self.buffers}, in_order=True)

    def _spaced(self, keep_for_loop: bool) -> Addresses | None:
        """The placement with the most slack between tiles that share memory.

        With `keep_for_loop`, a tile that passes between pipes shares with nothing in its loop.
        """
        loops = self._innermost_loops()
        if keep_for_loop and not any(loops):
            return None

        def lifetimes(slack: int, same_pipe: int = 0) -> dict[Buffer, list[Interval]]:
            return {
                b: _widened(
                    _whole_loops(b.lifetime, loops) if keep_for_loop else b.lifetime, slack, loops
                )
                if len(b.pipes) > 1
                else _widened(b.lifetime, same_pipe, loops)
                for b in self.buffers
            }

        slacks = [*(1 << bit for bit in reversed(range(self.tree.length.bit_length() + 2))), 0]
        first = bisect_left(slacks, True, key=lambda slack: self._has_room(lifetimes(slack)))
        for slack in slacks[first:]:
            if found := self.fit(lifetimes(slack, _SAME_PIPE_SLACK)) or self.fit(lifetimes(slack)):
                return found
        return None

    def _has_room(self, lifetimes: Mapping[Buffer, list[Interval]]) -> bool:
        allocations = (self._allocation(buffer, lifetimes[buffer]) for buffer in self.unplaced)
        return packing.peak(allocations)[0] * alignment(self.space) <= self.capacity

    def tightly(self) -> Addresses | None:
        return self.fit({buffer: buffer.lifetime for buffer in self.buffers}, search=True)

    def fit(
        self,
        lifetimes: Mapping[Buffer, list[Interval]],
        *,
        in_order: bool = False,
        search: bool = False,
    ) -> Addresses | None:
        if not self._has_room(lifetimes):
            return None
        unit = alignment(self.space)
        capacity = self.capacity // unit
        allocations = {
            buffer: self._allocation(buffer, lifetimes[buffer]) for buffer in self.buffers
        }
        for buffer, allocation in allocations.items():
            allocation.in_place_candidates = [
                allocations[candidate]
                for candidate in buffer.in_place_candidates
                if candidate in allocations
            ]
        order = (
            list(allocations.values()) if in_order else packing.largest_first(allocations.values())
        )
        found = packing.pack(order, capacity) if search else packing.first_fit(order, capacity)
        if not isinstance(found, dict):
            return None
        return {buffer: found[allocations[buffer]] * unit for buffer in self.unplaced}

    def _allocation(self, buffer: Buffer, lifetime: list[Interval]) -> Allocation:
        unit = alignment(self.space)
        if buffer.address is None:
            return Allocation(-(-buffer.size // unit), lifetime)
        start, end = (min(x, self.capacity) for x in (buffer.address, buffer.address + buffer.size))
        return Allocation(-(-end // unit) - start // unit, lifetime, start // unit)

    def _innermost_loops(self) -> list[Node | None]:
        """For each node's place in program order, the innermost loop around it."""
        loops: list[Node | None] = [None] * self.tree.length
        for node in self.tree.nodes:
            if node.loop:
                loops[node.start + 1 : node.end] = [node] * (node.end - node.start - 1)
        return loops


def _whole_loops(lifetime: list[Interval], loops: list[Node | None]) -> list[Interval]:
    around = (
        loops[min(p // 2, len(loops) - 1)] for start, end in lifetime for p in (start, end - 1)
    )
    return merged([*lifetime, *((2 * loop.start, 2 * loop.end) for loop in around if loop)])


def _widened(lifetime: list[Interval], slack: int, loops: list[Node | None]) -> list[Interval]:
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


def problems(tree: AccessTree, liveness: Liveness) -> Iterator[Problem]:
    """One for each space in which a tile or a ring has no address."""
    by_space = defaultdict[Space, list[Buffer]](list)
    free = dict[SSAValue, Buffer]()
    reserved = defaultdict[Space, list[tuple[range, list[Interval]]]](list)
    # Another core may write a ring, or a shared tile, at any time.
    always = [(0, 2 * tree.length + 2)]
    for ring in tree.reservations:
        space, size = ring.space.data, ring.number("size")
        if (base := ring.placed_base) is None:
            by_space[space].append(Buffer(None, size, always, reservation=ring))
        else:
            reserved[space].append((range(base, base + size), always))
    for tile, bytes in tree.popped.items():
        reserved[tile.type.space] += [(bytes, always)] if bytes else []
    for root in tree.allocations:
        space = tile_type_of(root).space
        lifetime = always if root in tree.shared_roots else liveness.intervals(root)
        if (addresses := tree.addresses.get(root)) is not None:
            reserved[space].append((range(addresses[0], addresses[1] + size_of(root)), lifetime))
        elif lifetime:
            free[root] = Buffer(root, size_of(root), lifetime)
            by_space[space].append(free[root])
    for op, roots in ties(tree):
        check_tie(op, roots, liveness)
        _unite([free[root] for root in roots], free, by_space[tile_type_of(roots[0]).space])
    for node in tree.nodes:
        if not node.regions:
            _constrain(node, free, tree)
    hidden = [access for access in tree.accesses if isinstance(access.place, RawBytes)]
    for space, buffers in by_space.items():
        fixed = [*_clusters(reserved[space], tree), *_raw_bytes(hidden, space)]
        yield Problem(space, tree, [*fixed, *buffers])


def fits(function: FuncOp) -> bool:
    tree = AccessTree(function)
    return all(problem.tightly() for problem in problems(tree, Liveness(tree)))


def _unite(tied: list[Buffer], free: dict[SSAValue, Buffer], buffers: list[Buffer]) -> None:
    host, *aliases = dict.fromkeys(tied)
    for alias in aliases:
        host.size = max(host.size, alias.size)
        host.lifetime = merged([*host.lifetime, *alias.lifetime])
        host.aliases += [alias.root, *alias.aliases]
        buffers.remove(alias)
    free.update((root, host) for root in host.aliases if root)


def _constrain(node: Node, free: dict[SSAValue, Buffer], tree: AccessTree) -> None:
    """A source may die where a destination is born only if the op can run in place."""
    accesses = [
        (access, place, free[place.root])
        for access, place in node.tile_accesses()
        if place.root in free
    ]
    for access, _, buffer in accesses:
        buffer.pipes.add(access.pipe)
    for written, written_place, writer in accesses:
        if written.kind is not EffectKind.WRITE:
            continue
        for read, read_place, reader in accesses:
            if read.writes or reader is writer:
                continue
            if tile_type_of(written_place.root).space is not tile_type_of(read_place.root).space:
                continue
            if _can_run_in_place(written, written_place, read, read_place, tree):
                writer.in_place_candidates.append(reader)
                reader.in_place_candidates.append(writer)
            else:
                point = 2 * node.start
                reader.lifetime = merged([*reader.lifetime, (point, point + 2)])


def _can_run_in_place(
    written: MemoryAccess,
    written_place: Footprint,
    read: MemoryAccess,
    read_place: Footprint,
    tree: AccessTree,
) -> bool:
    op, a, b = written.node.op, written_place.layout, read_place.layout
    if not (written_place.is_whole and read_place.is_whole and a and b and isinstance(op, PipeOp)):
        return False
    assert written.value is not None and read.value is not None
    alike = (a.shape, a.strides, a.dtype.size) == (b.shape, b.strides, b.dtype.size)
    return alike and op.may_share(written.value, read.value, tree.target)


def _clusters(placed: list[tuple[range, list[Interval]]], tree: AccessTree) -> Iterator[Buffer]:
    """Placed tiles pass data to one another by address, so those that overlap live as one."""
    placed = sorted((entry for entry in placed if entry[1]), key=lambda entry: entry[0].start)
    outermost = [(2 * i.start, 2 * i.end) for i in tree.nodes if i.loop and not i.scope.loop]
    position = 0
    for start, end in merged((bytes.start, bytes.stop - 1) for bytes, _ in placed):
        points = list[int]()
        while position < len(placed) and placed[position][0].start <= end:
            points += (point for span in placed[position][1] for point in span)
            position += 1
        first, last = min(points), max(points)
        around = [(top, bottom) for top, bottom in outermost if top < last and first < bottom]
        yield Buffer(None, end + 1 - start, merged([(first, last), *around]), start, set(Pipe))


def _raw_bytes(accesses: list[MemoryAccess], space: Space) -> Iterator[Buffer]:
    moments = defaultdict[range, list[Interval]](list)
    for access in accesses:
        if (
            isinstance(access.place, RawBytes)
            and access.place.space is space
            and access.value is None
        ):
            moments[access.place.bytes].append((2 * access.node.start, 2 * access.node.start + 2))
    for bytes, spans in moments.items():
        yield Buffer(None, len(bytes), merged(spans), bytes.start, {Pipe.V})
