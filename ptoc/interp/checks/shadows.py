"""Arrays that stand for GM, with a cell for each piece that no window divides."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.interp.checks.byte_sets import Pattern
from ptoc.interp.checks.records import ArrayLog, RecordSet
from ptoc.interp.machine.values import Array

MAX_CELLS = 1 << 31
_UNMERGED_SPANS = 1 << 18
_BATCH_CELLS = 1 << 22


def merged_spans(spans: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The starts and ends of the stretches that some spans cover."""
    starts, ends = (np.sort(np.concatenate(side)) for side in zip(*spans, strict=True))
    apart = starts[1:] > ends[:-1]
    return starts[np.append(True, apart)], ends[np.append(apart, True)]


class ShadowMap:
    """Where the windows of a log fall in a shadow. What lies between them has no cells."""

    def __init__(self, log: ArrayLog) -> None:
        self._log = log
        self._window_bytes = hull_bytes = waiting = 0
        patterns = {form.pattern for form in log.forms}
        cell = math.gcd(*(step for each in patterns for step in (each.run, *each.strides)))
        anchor, spans = next(log.record_sets()).starts[0], list[tuple[Array, Array]]()
        for records in log.record_sets():
            starts, pattern = records.starts, records.form.pattern
            self._window_bytes += len(starts) * pattern.size
            hull_bytes += len(starts) * pattern.extent
            spans.append((starts, starts + pattern.extent))
            cell = math.gcd(cell, np.gcd.reduce(starts - anchor))
            if (waiting := waiting + len(starts)) > max(_UNMERGED_SPANS, len(spans[0][0])):
                spans, waiting = [merged_spans(spans)], 0
        starts, self._ends = merged_spans(spans)
        covered = np.cumsum(self._ends - starts)
        self._skipped = self._ends - covered
        self._hulls_meet = hull_bytes > int(covered[-1])
        self._cell, self._size = cell, int(covered[-1]) // cell

    def is_disjoint(self) -> bool:
        """True only if no byte is in two windows."""
        if not self._hulls_meet:
            return True
        total = self._window_bytes // self._cell
        if total > self._size:
            return False
        covered = self.shadow(np.bool_)
        for records in self.record_sets():
            self.placements(covered, records.form.pattern)[self.cells(records.starts)] = True
        return int(np.count_nonzero(covered)) == total

    def record_sets(self) -> Iterator[RecordSet]:
        return self._log.record_sets(_BATCH_CELLS * self._cell)

    def shadow(self, dtype: Any) -> Array:
        if self._size > MAX_CELLS:
            op = self._log.op_of(next(iter(self._log)))
            span = f"{self._size * self._cell:,} bytes"
            message = f"ptoc cannot check for races among windows that interleave over {span}"
            raise Unsupported(location_of(op), message)
        return np.zeros(self._size, dtype)

    def cells(self, addresses: Array) -> Array:
        return (addresses - self._skipped[self._ends.searchsorted(addresses)]) // self._cell

    def placements(self, shadow: Array, pattern: Pattern) -> Array:
        """The pattern's cells if it starts at the first cell, at the second, and so on."""
        cell, size = self._cell, shadow.itemsize
        shape = self._size - pattern.extent // cell + 1, *pattern.counts, pattern.run // cell
        strides = size, *(stride // cell * size for stride in pattern.strides), size
        return np.ndarray(shape, shadow.dtype, shadow, 0, strides)
