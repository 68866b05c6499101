"""Every form is one integer sort, of keys that hold a value's rank above its position."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.ops import sort as ops
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.gather import take
from ptoc.target import round_up

PAIR = np.dtype(np.int64)
_MAGNITUDE_AND_FIRST_NAN = {2: (0x7FFF, 0x7C01), 4: (0x7FFF_FFFF, 0x7F80_0001)}


@lru_cache(maxsize=8)
def _positions(count: int, dtype: np.dtype[Any]) -> Array:
    return np.arange(count, dtype=dtype)


class _Sorter:
    """Sorts `pairs` along their last axis. The lists that begin at `starts` are merged instead."""

    def __init__(
        self, bind: Binder, shape: tuple[int, ...], dtype: np.dtype[Any], starts: Sequence[int] = ()
    ) -> None:
        self._starts, self._size = starts, dtype.itemsize
        self._bits = 16 if dtype.itemsize == 2 and math.prod(shape) <= 1 << 16 else 32
        self.pairs, self._sorted = (bind.temporary(shape, PAIR) for _ in range(2))
        self._signs, self._ranks = (bind.temporary(shape, f"i{dtype.itemsize}") for _ in range(2))
        self._falls = bind.temporary((math.prod(shape),), bool)
        self.order = bind.temporary(shape, np.int64)
        """The flat position that each sorted pair came from."""
        self._keys = self.order if self._bits == 32 else bind.temporary(shape, np.int32)

    def __call__(self) -> Array:
        self._rank()
        if self._starts:
            self._hold_back()
        # A stable argsort, and much quicker than NumPy's own.
        keys = self._keys
        keys[...] = self._ranks
        keys <<= self._bits
        keys |= _positions(keys.size, keys.dtype).reshape(keys.shape)
        keys.sort()
        np.bitwise_and(keys, (1 << self._bits) - 1, out=self.order)
        return take(self.pairs, self.order, self._sorted)

    def _rank(self) -> None:
        """Integers that ascend as the values descend. Zeros tie, and so do NaNs of one sign."""
        (magnitude, nan), signs, ranks = (
            _MAGNITUDE_AND_FIRST_NAN[self._size],
            self._signs,
            self._ranks,
        )
        signs[...] = self.pairs
        if np.bitwise_and(signs, magnitude, out=ranks).max(initial=0) > nan:
            np.minimum(ranks, nan, out=ranks)
        signs >>= 8 * self._size - 1
        ranks ^= signs
        np.subtract(signs, ranks, out=ranks)

    def _hold_back(self) -> None:
        """Ranks no pair ahead of one before it in its list, as a merge only ever takes a head."""
        ranks, falls = self._ranks, self._falls
        flat, width = ranks.reshape(-1), ranks.shape[-1]
        np.less(flat[1:], flat[:-1], out=falls[1:])
        for start in self._starts:
            falls[start::width] = False
        if falls.any():
            for start, stop in pairwise([*self._starts, width]):
                np.maximum.accumulate(ranks[..., start:stop], axis=-1, out=ranks[..., start:stop])


@semantics(ops.TSort32Op)
def sort_blocks(op: ops.TSort32Op, bind: Binder) -> Action:
    dtype = NUMPY_TYPES[op.src.type.dtype]
    rows, cols = bind.tile(op.dst).valid[0], bind.tile(op.src).valid[1]
    padded = round_up(cols, ops.SORTED_BLOCK)
    idx_rows, idx_cols = bind.tile(op.idx).valid
    indexed = min(padded, max(cols, idx_cols))
    values = bind.read(op.src, (rows, cols)).view(f"u{dtype.itemsize}")
    indices = bind.read(op.idx, (1 if idx_rows == 1 else rows, indexed)).view(np.uint32)
    dst = bind.write(op.dst, (rows, padded * PAIR.itemsize // dtype.itemsize)).view(PAIR)
    if padded != cols:
        bind.scratch(op.tmp, padded * dtype.itemsize)
    filler = np.array([np.copysign(np.nan, -1)], dtype).view(values.dtype)[0]
    sorter = _Sorter(bind, (dst.size // ops.SORTED_BLOCK, ops.SORTED_BLOCK), dtype)
    words = sorter.pairs.view(np.uint32).reshape(*dst.shape, 2)

    def action() -> None:
        words[:, :, cols:] = filler, 0
        words[:, :, :cols, 0] = values
        words[:, :, :indexed, 1] = indices
        dst[...] = sorter().reshape(dst.shape)

    return action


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
    shape = bind.cores, groups, ops.MERGE_WAYS * run
    src = bind.flat(op.src0, count).view(PAIR).reshape(shape)
    dst = bind.flat(op.dst, count, writes=True).view(PAIR).reshape(shape)
    sorter = _Sorter(bind, shape, dtype, range(0, shape[-1], run))

    def action() -> None:
        sorter.pairs[...] = src
        dst[...] = sorter()

    return action


def _merge_lists(op: ops.TMrgSortOp, bind: Binder, dtype: np.dtype[Any]) -> Action:
    per_pair = PAIR.itemsize // dtype.itemsize
    lengths = [bind.tile(src).valid[1] // per_pair for src in op.srcs]
    lists = [
        bind.flat(src, length * per_pair).view(PAIR)
        for src, length in zip(op.srcs, lengths, strict=True)
        if length
    ]
    if not lists:
        return lambda: None
    *starts, total = accumulate(filter(None, lengths), initial=0)
    kept = min(total * per_pair, bind.tile(op.dst).valid[1])
    dst = bind.flat(op.dst, kept, writes=True)
    bind.scratch(op.tmp, total * PAIR.itemsize)
    lasts = np.array([*starts[1:], total]) - 1
    sorter = _Sorter(bind, (bind.cores, total), dtype, starts)

    def action() -> None:
        np.concatenate(lists, axis=1, out=sorter.pairs)
        merged = sorter()
        if op.stops_early:
            final = np.isin(sorter.order % total, lasts).argmax(axis=1, keepdims=True)
            reached = np.arange(kept) // per_pair <= final
            np.copyto(dst, merged.view(dtype)[:, :kept], where=reached)
        else:
            dst[...] = merged.view(dtype)[:, :kept]

    return action
