"""How the library cuts a load or a store into bursts of consecutive elements."""

import math
from typing import NamedTuple, Self

from ptoc.dialects.pto.attributes import TensorLayout
from ptoc.dialects.pto.conditions import WindowFacts
from ptoc.dialects.pto.types import Layout, TileBufType
from ptoc.target import Space

_RANK = 5


def natural_layout(tile: TileBufType) -> TensorLayout:
    """The layout in GM whose bursts run as the tile's elements do."""
    order = tile.slayout if tile.is_boxed else tile.blayout
    return TensorLayout.ND if order is Layout.ROW_MAJOR else TensorLayout.DN


class Bursts(NamedTuple):
    """The window's side of a transfer. The tile's lines are its rows, or for dn its columns."""

    layout: TensorLayout
    planes: int
    per_plane: int
    length: int
    pitch: int
    step: int
    """The stride along a burst, which the device takes to be 1."""

    @classmethod
    def of(cls, window: WindowFacts, tile: TileBufType) -> Self:
        missing = _RANK - len(window.shape)
        shape, strides = (1,) * missing + window.shape, (0,) * missing + window.strides
        layout = window.layout
        if layout is None and tile.is_boxed and not missing and math.prod(shape[:3]) > 1:
            layout = TensorLayout.NZ
        elif layout is None and tile.space is Space.MAT and tile.is_boxed:
            layout = TensorLayout.DN if strides[4] != 1 == strides[3] else TensorLayout.ND
        if layout is None or not tile.is_boxed:
            layout = natural_layout(tile)
        if layout is TensorLayout.NZ:
            return cls(layout, shape[0], shape[1], math.prod(shape[2:]), strides[1], 1)
        across, along = (4, 3) if layout is TensorLayout.DN else (3, 4)
        planes = math.prod(shape[:3])
        return cls(layout, planes, shape[across], shape[along], strides[across], strides[along])

    @property
    def lines(self) -> int:
        return self.planes * self.per_plane

    def oriented(self, shape: tuple[int, int]) -> tuple[int, int]:
        """A tile's shape, as lines and their length."""
        return (shape[1], shape[0]) if self.layout is TensorLayout.DN else shape
