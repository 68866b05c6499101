"""Every form is one integer sort, of keys that hold a value's rank above its position."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.ops import sort as ops
from ptoc.dialects.pto.ops.rearrange import round_up
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.gather import take

PAIR = np.dtype(np.int64)
_MAGNITUDE_AND_FIRST_NAN = {2: (0x7FFF, 0x7C01), 4: (0x7FFF_FFFF, 0x7F80_0001)}


def _ranks(pairs: Array, dtype: np.dtype[Any]) -> Array:
    """Integers that ascend as the values descend. Zeros tie, and so do NaNs of one sign."""
    magnitude, nan = _MAGNITUDE_AND_FIRST_NAN[dtype.itemsize]
    signs = pairs.astype(f"i{dtype.itemsize}")
    ranks = signs & magnitude
    if ranks.max(initial=0) > nan:
        np.minimum(ranks, nan, out=ranks)
    signs >>= 8 * dtype.itemsize - 1
    ranks ^= signs
    return np.subtract(signs, ranks, out=ranks)


def _hold_back(ranks: Array, starts: Sequence[int]) -> None:
    """Ranks no pair ahead of one before it in its list, as a merge only ever takes a head.

    The lists lie end to end along the last axis. Sorted ones need no change.
    """
    flat, width = ranks.reshape(-1), ranks.shape[-1]
    falls = np.empty(flat.shape, bool)
    np.less(flat[1:], flat[:-1], out=falls[1:])
    for start in starts:
        falls[start::width] = False
    if falls.any():
        for start, stop in pairwise([*starts, width]):
            np.maximum.accumulate(ranks[..., start:stop], axis=-1, out=ranks[..., start:stop])


@lru_cache(maxsize=8)
def _positions(count: int, dtype: str) -> Array:
    return np.arange(count, dtype=dtype)


def _order(ranks: Array) -> Array:
    """A stable argsort along the last axis, as flat positions. Much quicker than NumPy's own."""
    bits = 16 if ranks.itemsize == 2 and ranks.size <= 1 << 16 else 32
    keys = ranks.astype(key_type := f"i{bits // 4}")
    keys <<= bits
    keys |= _positions(keys.size, key_type).reshape(keys.shape)
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def _merge(pairs: Array, starts: Sequence[int], dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The lists that start at `starts`, merged; and the flat position that each pair came from."""
    ranks = _ranks(pairs, dtype)
    _hold_back(ranks, starts)
    order = _order(ranks)
    return take(pairs, order), order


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

    def action() -> None:
        words = np.empty((*dst.shape, 2), np.uint32)
        words[:, :, cols:] = filler, 0
        words[:, :, :cols, 0] = values
        words[:, :, :indexed, 1] = indices
        pairs = words.view(PAIR).reshape(-1, ops.SORTED_BLOCK)
        dst[...] = take(pairs, _order(_ranks(pairs, dtype))).reshape(dst.shape)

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
    starts = range(0, shape[-1], run)
    return lambda: np.copyto(dst, _merge(src.copy(), starts, dtype)[0])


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

    def action() -> None:
        merged, order = _merge(np.concatenate(lists, axis=1), starts, dtype)
        if op.stops_early:
            final = np.isin(order % total, lasts).argmax(axis=1, keepdims=True)
            reached = np.arange(kept) // per_pair <= final
            np.copyto(dst, merged.view(dtype)[:, :kept], where=reached)
        else:
            dst[...] = merged.view(dtype)[:, :kept]

    return action
