"""Which earlier accesses an access conflicts with. Unknown means conflict."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from xdsl.ir import SSAValue

from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, RawBytes
from ptoc.passes.analysis.affine import Loop
from ptoc.passes.analysis.footprints import Footprint, Patch, Slot, size_of, tile_type_of
from ptoc.passes.analysis.windows import Window, may_meet
from ptoc.target import Pipe, Space

_COMPARED_WINDOWS = 24
"""Beyond this many accesses by one pipe to one array, the older ones are assumed to conflict."""


class Site(NamedTuple):
    """Bytes on chip: by address if the tile has one, and otherwise within its root."""

    memory: Space | SSAValue
    patch: Patch
    ring: SSAValue | None = None
    """For a slot chosen at run time: the multi-slot tile, all of which the patch covers."""
    slot: Slot | None = None
    within_slot: Patch | None = None

    def overlaps(self, other: "Site") -> bool:
        if self.ring is other.ring and self.within_slot and other.within_slot:
            return self.within_slot.overlaps(other.within_slot)
        return self.patch.overlaps(other.patch)


class Sites:
    """The distinct sites of a function, numbered, with those that each overlaps."""

    def __init__(self, tree: AccessTree) -> None:
        self._tree = tree
        numbers = dict[Site, int]()
        self.number = {
            access: numbers.setdefault(self._site(access.place), len(numbers))
            for access in tree.accesses
            if not isinstance(access.place, Window)
        }
        self.sites = list(numbers)
        self.neighbours = [[number] for number in range(len(numbers))]
        open_sites = defaultdict[Space | SSAValue, list[Site]](list)
        for site in sorted(self.sites, key=lambda site: site.patch.start):
            others = [o for o in open_sites[site.memory] if o.patch.end > site.patch.start]
            for other in filter(site.overlaps, others):
                self.neighbours[numbers[site]].append(numbers[other])
                self.neighbours[numbers[other]].append(numbers[site])
            open_sites[site.memory] = [*others, site]

    def __getitem__(self, access: MemoryAccess) -> Site | None:
        return self.sites[self.number[access]] if access in self.number else None

    def _site(self, place: Footprint | RawBytes) -> Site:
        if isinstance(place, RawBytes):
            return Site(place.space, Patch(place.bytes.start, len(place.bytes)))
        root = place.root
        addresses = self._tree.addresses.get(root)
        memory = root if addresses is None else tile_type_of(root).space
        lowest, highest = addresses or (0, 0)
        whole = Patch(lowest, highest - lowest + size_of(root))
        if lowest != highest:
            return Site(memory, whole)
        if place.slot:
            return Site(memory, whole, root, place.slot, place.patch)
        return Site(memory, place.patch.moved(lowest))


class History:
    """The last access of each kind to each site or window, in a run of accesses."""

    def __init__(self, sites: Sites, accesses: Iterable[MemoryAccess] = ()) -> None:
        self._sites = sites
        self._on_chip = dict[int, dict[tuple[Pipe, bool], MemoryAccess]]()
        self._in_gm = dict[SSAValue | None, dict[tuple[Pipe, bool], dict[Window, MemoryAccess]]]()
        self.record(accesses)

    def record(self, accesses: Iterable[MemoryAccess]) -> None:
        for access in accesses:
            kind = access.pipe, self._is_exclusive(access)
            if isinstance(access.place, Window):
                recent = self._in_gm.setdefault(access.place.root, {}).setdefault(kind, {})
                recent.pop(access.place, None)
                recent[access.place] = access
            else:
                self._on_chip.setdefault(self._sites.number[access], {})[kind] = access

    def conflicts(self, access: MemoryAccess, carrier: Loop | None) -> Iterator[MemoryAccess]:
        """The recorded accesses that may conflict: at one time, or in earlier iterations.

        Only the latest of each pipe need be among them. Slots are not told apart here.
        """
        if isinstance(access.place, Window):
            yield from self._conflicts_in_gm(access, access.place, carrier)
            return
        exclusive = self._is_exclusive(access)
        for number in self._sites.neighbours[self._sites.number[access]]:
            if last := self._on_chip.get(number):
                for (_, other_exclusive), other in last.items():
                    if exclusive or other_exclusive:
                        yield other

    def _conflicts_in_gm(
        self, access: MemoryAccess, window: Window, carrier: Loop | None
    ) -> Iterator[MemoryAccess]:
        for root in (window.root, None) if window.root else self._in_gm:
            for (pipe, writes), recent in self._in_gm.get(root, {}).items():
                if not (writes or access.writes) or pipe is access.pipe is Pipe.S:
                    continue
                latest = islice(reversed(recent.items()), _COMPARED_WINDOWS + 1)
                for rank, (other, other_access) in enumerate(latest):
                    if rank == _COMPARED_WINDOWS or may_meet(other, window, carrier):
                        yield other_access
                        break

    def _is_exclusive(self, access: MemoryAccess) -> bool:
        # Like ptoas, never let the cube and another pipe read one accumulator at once.
        if access.pipe is Pipe.M and isinstance(access.place, Footprint):
            return access.writes or tile_type_of(access.place.root).space is Space.ACC
        return access.writes
