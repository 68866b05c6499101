"""The conflicts on one pipe that the hardware orders by itself."""

import math
from functools import cache
from typing import cast

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import EffectKind, TileValue
from ptoc.dialects.pto.ops.buffers import static_valid_shape
from ptoc.dialects.pto.types import TileBufType
from ptoc.passes.analysis.dependences import Sites
from ptoc.passes.analysis.footprints import Footprint
from ptoc.passes.analysis.outline import Item, Outline, Use
from ptoc.target import CHAINED_BYTES, CHAINED_FRACTALS, Pipe, Space


class Exemptions:
    def __init__(self, outline: Outline, sites: Sites) -> None:
        self._outline = outline
        self._sites = sites
        self._exact = cache(self._describe)

    def apply(self, earlier: Use, later: Use, *, adjacent: bool = False) -> bool:
        """`adjacent` says that both run in the same pass through their scope."""
        pipe = earlier.pipe
        if pipe is not later.pipe:
            return False
        if pipe in self._outline.target.in_order:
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
            and earlier.item.scope is later.item.scope
            and math.prod((rows, cols, dtype.size)) >= CHAINED_BYTES
            and self._has(earlier.item, EffectKind.WRITE, tile)
            and self._has(later.item, EffectKind.READ, tile)
        )

    def _has(self, item: Item, access: EffectKind, tile: "_Exact") -> bool:
        return any(use.access is access and self._exact(use) == tile for use in item.uses)

    def _describe(self, use: Use) -> "_Exact | None":
        """What tells a tile from any other, if all of that is known."""
        place = use.place
        if (
            not isinstance(place, Footprint)
            or place.layout is None
            or use.access is EffectKind.SCRATCH
        ):
            return None
        addresses = self._outline.addresses.get(place.root)
        if use.value is None or (addresses and addresses[0] != addresses[1]):
            return None
        tile = cast(TileValue, use.value)
        rows, cols = static_valid_shape(tile)
        if rows is None or cols is None:
            return None
        type: TileBufType = tile.type
        layout = type.shape, type.strides, place.layout.strides
        return self._sites.number[use], layout, type.space, type.dtype, (rows, cols)


_Exact = tuple[int, object, Space, DType, tuple[int, int]]
