"""The conflicts on one pipe that the hardware orders by itself."""

import math
from functools import cache
from typing import cast

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import EffectKind, TileValue
from ptoc.dialects.pto.ops.buffers import static_valid_shape
from ptoc.dialects.pto.types import TileBufType
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, Node
from ptoc.passes.analysis.dependences import Sites
from ptoc.passes.analysis.footprints import Footprint
from ptoc.target import CHAINED_BYTES, CHAINED_FRACTALS, Pipe, Space


class Exemptions:
    def __init__(self, tree: AccessTree, sites: Sites) -> None:
        self._tree = tree
        self._sites = sites
        self._exact = cache(self._describe)

    def apply(self, earlier: MemoryAccess, later: MemoryAccess, *, adjacent: bool = False) -> bool:
        """`adjacent` says that both run in the same pass through their scope."""
        pipe = earlier.pipe
        if pipe is not later.pipe:
            return False
        if pipe in self._tree.target.in_order:
            return True
        if pipe not in (Pipe.V, Pipe.M):
            return False
        tile = self._exact(earlier)
        if tile is None or tile != self._exact(later):
            return False
        *_, space, dtype, (rows, cols) = tile
        if pipe is Pipe.M:
            return space is Space.ACC and (rows // 16) * (cols // 16) >= CHAINED_FRACTALS
        # Only where nothing can come between, as an older access might hide behind the producer.
        return (
            adjacent
            and earlier.node.scope is later.node.scope
            and math.prod((rows, cols, dtype.size)) >= CHAINED_BYTES
            and self._has(earlier.node, EffectKind.WRITE, tile)
            and self._has(later.node, EffectKind.READ, tile)
        )

    def _has(self, node: Node, kind: EffectKind, tile: "_Exact") -> bool:
        return any(access.kind is kind and self._exact(access) == tile for access in node.accesses)

    def _describe(self, access: MemoryAccess) -> "_Exact | None":
        """What tells a tile from any other, if all of that is known."""
        place = access.place
        if (
            not isinstance(place, Footprint)
            or place.layout is None
            or access.kind is EffectKind.SCRATCH
        ):
            return None
        addresses = self._tree.addresses.get(place.root)
        if access.value is None or (addresses and addresses[0] != addresses[1]):
            return None
        tile = cast(TileValue, access.value)
        rows, cols = static_valid_shape(tile)
        if rows is None or cols is None:
            return None
        type: TileBufType = tile.type
        layout = type.shape, type.strides, place.layout.strides
        return self._sites.number[access], layout, type.space, type.dtype, (rows, cols)


_Exact = tuple[int, object, Space, DType, tuple[int, int]]
