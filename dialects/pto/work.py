"""The terms in which an op says what it costs."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from ptoc.costs import PER_ELEMENT
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import REPEAT_BYTES

Work = Iterator[tuple[str, float]]
"""Names of the rates in `ptoc.costs`, each with a number of units."""


class ValidRegion(NamedTuple):
    type: TileBufType
    rows: int
    cols: int

    @property
    def bytes(self) -> int:
        return self.rows * self.cols * self.type.dtype.size // max(self.type.packing)

    @property
    def repeats(self) -> int:
        return self._repeats(self.type.dtype.size / max(self.type.packing))

    def repeats_of(self, instruction: str) -> int:
        return self._repeats(4) if instruction in PER_ELEMENT else self.repeats

    def _repeats(self, size: float) -> int:
        """A repeat cannot span two rows that have a gap between them."""
        if self.cols == self.type.cols or not self.type.is_row_major:
            return ceil(self.rows * self.cols * size / REPEAT_BYTES)
        return self.rows * ceil(self.cols * size / REPEAT_BYTES)


ValidRegions = list[ValidRegion]
