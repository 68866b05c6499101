"""Cuts a log into parts, within each of which no meeting of the blocks orders two accesses.

A meeting *releases* an access if a signal from its block came after it. Two accesses are ordered
if the later knows of a meeting that released the earlier.
"""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.interp.checks.records import BLOCK, FORM, TIME, ArrayLog
from ptoc.interp.checks.vector_clocks import EPOCHS
from ptoc.interp.machine.values import Array
from ptoc.interp.machine.wave import Meeting

_NEVER = np.iinfo(np.int64).max


def phases(log: ArrayLog, meetings: Iterable[Meeting]) -> Iterator[ArrayLog]:
    """Any two accesses that no meeting orders are together in one of these."""
    ordered = sorted(meetings, key=lambda meeting: meeting.number)
    if not ordered:
        yield log
        return
    rows = log.rows()
    known = rows[:, -EPOCHS:]
    released = np.stack(
        [_releases(log, rows, [m for m in ordered if kind in m.kinds]) for kind in KernelKind],
        axis=1,
    )
    for phase in _joins(known):
        pending = rows[(known <= phase).all(axis=1) & (released > phase).all(axis=1)]
        if len(pending):
            yield log.with_rows(pending)


def _joins(known: Array) -> list[tuple[int, ...]]:
    """What any two accesses know between them."""
    rows: list[list[int]] = known.tolist()
    seen = sorted({tuple(row) for row in rows})
    if (np.diff(seen, axis=0) >= 0).all():
        return seen
    return sorted({tuple(map(max, a, b)) for a, b in product(seen, seen)})


def _releases(log: ArrayLog, rows: Array, meetings: list[Meeting]) -> Array:
    """For each row, the number of the first of these meetings to release it in all its blocks."""
    numbers = np.array([*(meeting.number for meeting in meetings), _NEVER])
    released = np.full(len(rows), _NEVER)
    if not meetings:
        return released
    blocks = 1 + max(int(some.max()) for meeting in meetings for some, _ in meeting.signals)
    covered: Array = np.zeros((len(meetings), blocks + 1, len(meetings[0].signals[0][1])), np.int64)
    for position, meeting in enumerate(meetings):
        for some, clock in meeting.signals:
            covered[position, some] = np.maximum(covered[position, some], clock)
    np.maximum.accumulate(covered, axis=0, out=covered)
    kinds, kind_of_row = np.unique(rows[:, [FORM, BLOCK]], axis=0, return_inverse=True)
    for number, (form_number, first) in enumerate(kinds.tolist()):
        form, chosen = log.forms[int(form_number)], kind_of_row == number
        times = covered[:, np.minimum(form.blocks + first, blocks), form.thread].min(axis=1)
        released[chosen] = numbers[times.searchsorted(rows[chosen, TIME])]
    return released
