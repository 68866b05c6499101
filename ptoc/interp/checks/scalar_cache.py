"""Stretches the scalar accesses of a log over the time for which their lines are in the cache.

A load sees memory as it was when its line was filled. A store lands when the line is written back,
by the fence after a flush or by the end, and the rest of the line then returns to what it was at
the fill.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptoc.interp.checks.byte_sets import pattern_of
from ptoc.interp.checks.records import BLOCK, FORM, KNOWN, START, TIME, AccessForm, ArrayLog
from ptoc.interp.machine.cores import MIXED, THREADS_PER_CORE
from ptoc.interp.machine.values import Array
from ptoc.target import CACHE_LINE_BYTES

EVERY_LINE, FENCE = -1, -2

_LINE = pattern_of((), (), CACHE_LINE_BYTES)[1]


class Flush(NamedTuple):
    time: int
    core: int
    blocks: Array
    lines: Array | int
    """The address of each block's line on the host, or `EVERY_LINE`. `FENCE` awaits the others."""


def line_at(array_address: int, offset: Array | int) -> Array | int:
    """On the device every array starts a line."""
    return array_address + offset - offset % CACHE_LINE_BYTES


def through_caches(log: ArrayLog, flushes: Sequence[Flush]) -> ArrayLog:
    rows = log.rows()
    at, caches, lines = _scalar_accesses(log, rows)
    times, end = rows[at, TIME], max([log.last_time, *(flush.time for flush in flushes)]) + 1
    dropped = np.minimum(
        _next_flush(caches, lines, times, flushes, end),
        _next_flush(caches, np.full_like(lines, EVERY_LINE), times, flushes, end),
    )
    written_back = _next_flush(caches, np.full_like(lines, FENCE), dropped, flushes, end)
    # Where the blocks of a batch differ, the longest stay in the cache stands for all.
    stay = _numbered(caches, lines, dropped)
    first_of_stay = np.full(stay.max() + 1, len(rows))
    np.minimum.at(first_of_stay, stay, at)
    fill, landing = np.arange(len(rows)), rows[:, TIME].copy()
    np.minimum.at(fill, at, first_of_stay[stay])
    np.maximum.at(landing, at, written_back)

    writes = np.array([form.writes for form in log.forms])[rows[:, FORM]]
    stores = np.unique(at[writes[at]])
    whole_lines, forms = _as_whole_lines(log, rows[stores])
    whole_lines[:, KNOWN:], whole_lines[:, TIME] = rows[fill[stores], KNOWN:], landing[stores]
    rows[~writes, KNOWN:] = rows[fill[~writes], KNOWN:]
    rows[stores, TIME] = landing[stores]
    return log.with_rows(np.insert(rows, stores + 1, whole_lines, axis=0), forms)


def _cache(core: int, blocks: Array) -> Array:
    return blocks * len(MIXED) + core


def _scalar_accesses(log: ArrayLog, rows: Array) -> Array:
    """For each access of each block: its row, its cache and its line."""
    found = list[Array]()
    for number, form in enumerate(log.forms):
        if form.is_cached:
            at = np.flatnonzero(rows[:, FORM] == number)[:, None]
            caches = _cache(form.thread // THREADS_PER_CORE, rows[at, BLOCK] + form.blocks)
            lines = line_at(form.address, rows[at, START] + form.origins - form.address)
            found.append(np.stack(np.broadcast_arrays(at, caches, lines)).reshape(3, -1))
    return np.concatenate(found, axis=1)


def _numbered(*columns: Array) -> Array:
    """Equal numbers for equal combinations."""
    order = np.lexsort(columns)
    differs = np.any([np.diff(column[order]) for column in columns], axis=0)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.concatenate([[0], differs.cumsum()])
    return numbers


def _next_flush(
    caches: Array, lines: Array, times: Array, flushes: Sequence[Flush], end: int
) -> Array:
    if not flushes:
        return np.full(len(times), end)
    flushed = [
        np.stack(np.broadcast_arrays(_cache(f.core, f.blocks), f.lines, f.time)) for f in flushes
    ]
    cache, line, time = np.concatenate([np.stack([caches, lines, times]), *flushed], axis=1)
    keys = _numbered(cache, line) * (span := end + 1) + time
    ours, theirs = keys[: len(times)], np.append(np.sort(keys[len(times) :]), keys.max() + span)
    following = theirs[theirs.searchsorted(ours)]
    return np.where(following // span == ours // span, following % span, end)


def _as_whole_lines(log: ArrayLog, stores: Array) -> tuple[Array, list[AccessForm]]:
    """Reads of the stores' lines: putting back what was there clashes only with a write."""
    within = stores[:, START] % CACHE_LINE_BYTES
    kinds, kind_of_row = np.unique(
        np.stack([stores[:, FORM], within], 1), axis=0, return_inverse=True
    )
    forms = list[AccessForm]()
    for number, offset in kinds.tolist():
        form = log.forms[int(number)]
        origins = np.asarray(line_at(form.address, form.origins - form.address + offset))
        forms.append(replace(form, writes=False, pattern=_LINE, origins=origins))
    stores[:, FORM], stores[:, START] = len(log.forms) + kind_of_row, stores[:, START] - within
    return stores, forms
