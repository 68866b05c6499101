"""Every form is one integer sort, of keys that hold a value's rank above its position.

A merge of sorted runs is the stable sort of all their pairs. So the sort waits until its result is
read, and a chain of merges costs only the last.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.ops import sort as ops
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.deferral import Region
from ptoc.interp.machine.grids import Place
from ptoc.interp.machine.host import Host
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.gather import take
from ptoc.target import round_up

PAIR = np.dtype(np.int64)
_MAGNITUDE_AND_FIRST_NAN = {2: (0x7FFF, 0x7C01), 4: (0x7FFF_FFFF, 0x7F80_0001)}
_SORT_NANOSECONDS = 6
"""Roughly, for each key."""


@lru_cache(maxsize=8)
def _positions(count: int, dtype: np.dtype[Any]) -> Array:
    return np.arange(count, dtype=dtype)


@dataclass(slots=True)
class Runs:
    """Rows of pairs that are yet to be sorted, each `length` by themselves. A deferred value."""

    pairs: Array
    ranks: Array
    length: int
    dtype: np.dtype[Any]
    """Of the tile. It takes the first of the sorted elements, if it has no room for all."""
    host: Host

    def write(self, out: Array) -> None:
        pairs = self.pairs if self.pairs.flags.c_contiguous else self.host.copy(self.pairs)
        merged = take(pairs, self.order(), self.host.empty(pairs.shape, PAIR))
        out[...] = merged.view(self.dtype)[..., : out.shape[2]]

    def part(self, place: Place) -> "Runs | None":
        elements = self.length * PAIR.itemsize // self.dtype.itemsize
        start, stop = place.cols.start, place.cols.stop
        if place.is_transposed or start % elements or stop % elements:
            return None
        runs = Place(place.rows, slice(*(n // elements * self.length for n in (start, stop))))
        return Runs(runs.of(self.pairs), runs.of(self.ranks), self.length, self.dtype, self.host)

    def order(self) -> Array:
        """The flat position that each sorted pair comes from. Quicker than a stable `argsort`."""
        ranks = self.ranks
        bits = 16 if ranks.itemsize == 2 and ranks.size <= 1 << 16 else 32
        keys = self.host.empty(ranks.shape, f"i{bits // 4}")
        keys[...] = ranks
        keys <<= bits
        keys |= _positions(keys.size, keys.dtype).reshape(keys.shape)
        self.host.share(
            keys.size * _SORT_NANOSECONDS, np.ndarray.sort, keys.reshape(-1, self.length)
        )
        order = keys if bits == 32 else self.host.empty(keys.shape, np.int64)
        return np.bitwise_and(keys, (1 << bits) - 1, out=order)


def _ranks(values: Array, size: int, host: Host) -> Array:
    """Integers that ascend as the values descend. Zeros tie, and so do NaNs of one sign."""
    magnitude, nan = _MAGNITUDE_AND_FIRST_NAN[size]
    signs, ranks = (host.empty(values.shape, f"i{size}") for _ in range(2))
    signs[...] = values
    if np.bitwise_and(signs, magnitude, out=ranks).max(initial=0) > nan:
        np.minimum(ranks, nan, out=ranks)
    signs >>= 8 * size - 1
    ranks ^= signs
    return np.subtract(signs, ranks, out=ranks)


def _runs(src: Region, length: int, host: Host) -> Runs:
    """The lists that a merge is given. No pair outranks one before it, as it only takes heads."""
    held, size = src.held(), src.dtype.itemsize
    if isinstance(held, Runs) and held.length == length and held.pairs[0].nbytes == len(src.span):
        return held
    pairs = host.copy(src.get()).view(PAIR)
    ranks = _ranks(pairs, size, host)
    lists = ranks.reshape(-1, length)
    if (lists[:, 1:] < lists[:, :-1]).any():
        np.maximum.accumulate(lists, axis=1, out=lists)
    return Runs(pairs, ranks, length, src.dtype, host)


def _joined(arrays: Sequence[Array], host: Host) -> Array:
    shape = *arrays[0].shape[:2], sum(array.shape[2] for array in arrays)
    return np.concatenate(arrays, axis=2, out=host.empty(shape, arrays[0].dtype))


@semantics(ops.TSort32Op)
def sort_blocks(op: ops.TSort32Op, bind: Binder) -> Action:
    dtype, host = NUMPY_TYPES[op.src.type.dtype], bind.host
    rows, cols = bind.tile(op.dst).valid[0], bind.tile(op.src).valid[1]
    padded = round_up(cols, ops.SORTED_BLOCK)
    idx_rows, idx_cols = bind.tile(op.idx).valid
    indexed = min(padded, max(cols, idx_cols))
    values = bind.region(op.src, (rows, cols))
    indices = bind.region(op.idx, (1 if idx_rows == 1 else rows, indexed))
    dst = bind.region(op.dst, (rows, padded * PAIR.itemsize // dtype.itemsize), writes=True)
    if padded != cols:
        bind.scratch(op.tmp, padded * dtype.itemsize)
    filler = np.array([np.copysign(np.nan, -1)], dtype).view(f"u{dtype.itemsize}")

    def action() -> None:
        pairs = host.empty((bind.cores, rows, padded), PAIR)
        words = pairs.view(np.uint32).reshape(*pairs.shape, 2)
        words[:, :, cols:] = filler[0], 0
        words[:, :, :cols, 0] = values.get().view(filler.dtype)
        words[:, :, :indexed, 1] = indices.get().view(np.uint32)
        ranks = _ranks(pairs, dtype.itemsize, host)
        dst.hold(Runs(pairs, ranks, ops.SORTED_BLOCK, dst.dtype, host))

    return action if dst.span else lambda: None


@semantics(ops.TMrgSortOp)
def merge(op: ops.TMrgSortOp, bind: Binder) -> Action:
    dtype = NUMPY_TYPES[op.dst.type.dtype]
    if not op.DTYPES.allows(bind.target, op.dst.type.dtype):
        raise Unsupported(location_of(op), f"{op.name}: hardware merges only f16 and f32")
    if op.block_len is None:
        return _merge_lists(op, bind, dtype)
    length = bind.integer(op.block_len)
    if length <= 0 or length % ops.RUN_MULTIPLE:
        message = f"needs a run length that is a positive multiple of {ops.RUN_MULTIPLE}"
        raise bind.fault("bounds", f"{message}, not {length}")
    groups = bind.tile(op.src0).valid[1] // (ops.MERGE_WAYS * length)
    count, run = groups * ops.MERGE_WAYS * length, length * dtype.itemsize // PAIR.itemsize
    src, dst = bind.line(op.src0, count), bind.line(op.dst, count, writes=True)

    def action() -> None:
        runs = _runs(src, run, bind.host)
        dst.hold(Runs(runs.pairs, runs.ranks, ops.MERGE_WAYS * run, dtype, bind.host))

    return action if count else lambda: None


def _merge_lists(op: ops.TMrgSortOp, bind: Binder, dtype: np.dtype[Any]) -> Action:
    per_pair, host = PAIR.itemsize // dtype.itemsize, bind.host
    lengths = [bind.tile(src).valid[1] // per_pair for src in op.srcs]
    lists = [
        (bind.line(src, length * per_pair), length)
        for src, length in zip(op.srcs, lengths, strict=True)
        if length
    ]
    if not lists:
        return lambda: None
    total, lasts = sum(lengths), np.array([*accumulate(filter(None, lengths))]) - 1
    kept = min(total * per_pair, bind.tile(op.dst).valid[1])
    dst = bind.line(op.dst, kept, writes=True)
    bind.scratch(op.tmp, total * PAIR.itemsize)

    def merged() -> Runs:
        runs = [_runs(src, length, host) for src, length in lists]
        pairs, ranks = [each.pairs for each in runs], [each.ranks for each in runs]
        return Runs(_joined(pairs, host), _joined(ranks, host), total, dtype, host)

    def until_one_ends() -> None:
        order = (runs := merged()).order()
        final = np.isin(order % total, lasts).argmax(axis=2, keepdims=True)
        elements = take(runs.pairs, order).view(dtype)[..., :kept]
        dst.set(np.where(np.arange(kept) // per_pair <= final, elements, dst.get()))

    if not kept:
        return lambda: None
    return until_one_ends if op.stops_early else lambda: dst.hold(merged())
