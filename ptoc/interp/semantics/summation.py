"""The order in which the library adds, which decides how a float sum rounds.

Each addition of two vectors rounds to the element type. Where one instruction adds the lanes of a
vector, the order is open, and they are added in f32.
"""

import numpy as np

from ptoc.interp.machine.values import Array
from ptoc.interp.semantics.maths import widened
from ptoc.target import BLOCK_BYTES, REPEAT_BYTES


def _add(a: Array, b: Array) -> Array:
    if a.dtype != np.float16:
        return a + b
    return (widened(a) + widened(b)).astype(np.float16)  # Faster than NumPy's own f16 loop.


def _paired(parts: Array, leftover_joins: int) -> Array:
    """Adds neighbours along the last axis but one."""
    count = parts.shape[-2]
    sums = _add(parts[..., : count - 1 : 2, :], parts[..., 1::2, :])
    if count % 2:
        sums[..., leftover_joins, :] += parts[..., -1, :]
    return sums


def down_columns(fold: np.ufunc, src: Array) -> Array:
    """From top to bottom."""
    if src.shape[2] == 1:  # NumPy would reduce this in an order of its own.
        return fold.accumulate(src, 1, src.dtype)[:, -1:]
    return fold.reduce(src, 1, src.dtype, keepdims=True)


def down_columns_by_twos(fold: np.ufunc, src: Array) -> Array:
    """A5 combines each two rows after the first, and then adds them to the total."""
    paired = src.shape[1] - 1 + src.shape[1] % 2
    twos = fold(src[:, 1:paired:2], src[:, 2:paired:2])
    return down_columns(fold, np.concatenate([src[:, :1], twos, src[:, paired:]], 1))


def down_columns_in_pairs(leftover_joins: int, src: Array) -> Array:
    while src.shape[1] > 1:
        src = _paired(src, leftover_joins)
    return src


def along_rows_in_turn(src: Array) -> Array:
    """A5 adds the lanes of each repeat, and then the repeats from left to right."""
    lanes = REPEAT_BYTES // src.itemsize
    sums = np.add.reduceat(widened(src), range(0, src.shape[2], lanes), 2).astype(src.dtype)
    return np.add.accumulate(sums, 2)[..., -1:]


def along_rows(src: Array) -> Array:
    """A3 folds the repeats of a row into one."""
    lanes = REPEAT_BYTES // src.itemsize
    repeats, tail = divmod(src.shape[2], lanes)
    if src.shape[2] > lanes:
        parts = src[..., : repeats * lanes].reshape(*src.shape[:2], repeats, lanes)
        sums = _paired(parts, leftover_joins=0) if repeats > 1 else parts.copy()
        if tail:
            sums[..., 0, :tail] += src[..., -tail:]
        while sums.shape[2] > 1:
            sums = _paired(sums, leftover_joins=-1)
        src = sums[:, :, 0]
    return _lanes_added(widened(src))


def along_rows_by_blocks(src: Array) -> Array:
    """A3's way with four shapes of f32: blocks become lanes, until few are left to a row."""
    lanes = BLOCK_BYTES // src.itemsize
    (cores, rows, cols), ones = src.shape, np.ones(lanes, src.dtype)
    for _ in range(1 + (cols >= lanes**3)):
        src = src.reshape(cores, -1, lanes) @ ones  # BLAS adds so few lanes three times as fast.
    sums = src.reshape(cores, rows, -1, lanes)
    while sums.shape[2] > 1:
        sums = _paired(sums, leftover_joins=0)
    return _lanes_added(sums[:, :, 0])


def _lanes_added(vectors: Array) -> Array:
    return np.einsum("...i->...", vectors)[..., None]  # `sum` is slower on so few lanes.
