from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops import gather as ops
from ptoc.dialects.pto.ops.compare import CmpMode
from ptoc.dialects.pto.types import TileBufType
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.rearrange import bits
from ptoc.target import BLOCK_BYTES, round_up


def take(array: Array, positions: Array, out: Array | None = None) -> Array:
    """The elements at flat positions that are known to be in range."""
    return array.take(positions, out=out, mode="wrap")  # None wraps: it is just the quickest loop.


def _indexed(
    bind: Binder, operand: TileValue, tile: Array, reach: int = 1
) -> tuple[Array, Callable[[Array], Array]]:
    """The memory of `tile` on all cores as one flat array, and a map from indices into that.

    An index counts elements from the start of its own core's tile, and must leave `reach` of them.
    """
    pitch, down, across = (stride // tile.itemsize for stride in tile.strides)
    _, rows, cols = tile.shape
    span = (rows - 1) * down + (cols - 1) * across + 1
    memory = as_strided(tile, ((bind.cores - 1) * pitch + span,), (tile.itemsize,))
    starts = np.arange(bind.cores).reshape(-1, 1, 1) * pitch
    name, unit = name_of(bind.tile(operand).origin), "element" if reach == 1 else "byte"

    def locate(indices: Array) -> Array:
        if (beyond := bits(indices).max(initial=0)) > span - reach:
            given = indices[bits(indices) == beyond][0]
            raise bind.fault("bounds", f"is given {unit} {given} of {name}, which has {span}")
        return bits(indices) + starts

    return memory, locate


def _lanes(op: ops.MaskableOp, mask: ops.MaskPattern, wide: Array) -> Array:
    lanes = slice(mask.first, None, mask.step)
    return wide[:, :, lanes] if op.along_rows else wide[:, lanes]


@semantics(ops.TGatherOp)
def gather(op: ops.TGatherOp, bind: Binder) -> Action:
    if op.mask is not None:
        return _gather_masked(op, op.mask.data, bind)
    if op.indices is None:
        return _list_matches(op, bind)
    indices = bind.read(op.indices, bind.tile(op.dst).valid)
    src, locate = _indexed(bind, op.src, bits(bind.read(op.src, op.src.type.shape)))
    dst = bits(bind.write(op.dst))
    bind.scratch(op.tmp)
    return lambda: np.copyto(dst, take(src, locate(indices)))


def _gather_masked(op: ops.TGatherOp, mask: ops.MaskPattern, bind: Binder) -> Action:
    kept = _lanes(op, mask, bits(bind.read(op.src)))
    _, rows, cols = kept.shape
    if op.along_rows and cols != op.dst.type.cols:  # Hardware packs them, whatever dst's rows are.
        dst = bind.line(op.dst, rows * cols, writes=True)
    else:
        dst = bind.region(op.dst, (rows, cols), writes=True)
    return partial(np.copyto, bits(bind.in_place(dst, overwrites=True)).reshape(kept.shape), kept)


def _list_matches(op: ops.TGatherOp, bind: Binder) -> Action:
    assert op.k is not None and op.counts is not None
    src = bind.read(op.src)
    _, rows, _ = src.shape
    if isinstance(op.k.type, TileBufType):
        k = bind.flat(op.k, rows)[:, :, None]
    else:
        k = bind.scalar(op.k, op.src.type.dtype)
    dst = bind.write(op.dst, (rows, bind.tile(op.dst).valid[1]))
    counts = bind.flat(op.counts, rows, writes=True)
    bind.scratch(op.tmp)
    compare = np.greater if op.mode is CmpMode.GT else np.equal
    offset = op.offset.value.data if op.offset else 0
    unit = dst.itemsize if bind.target.works_in_registers else 1  # It stores a register of bytes.
    is_unsigned = bind.target.works_in_registers and op.src.type.dtype.is_integer

    def action() -> None:
        operands = src, k.astype(src.dtype)
        matches = compare(*(map(bits, operands) if is_unsigned else operands))
        counts[...] = matches.sum(axis=2) * unit
        core, row, col = matches.nonzero()
        place = matches.cumsum(axis=2)[core, row, col] - 1
        if place.max(initial=-1) >= dst.shape[2]:
            message = f"finds {place.max() + 1} matches in a row, but dst holds {dst.shape[2]}"
            raise bind.fault("bounds", message)
        dst[core, row, place] = offset + row * op.src.type.cols + col

    return action


@semantics(ops.TGatherBOp)
def gather_blocks(op: ops.TGatherBOp, bind: Binder) -> Action:
    if not op.OFFSETS.allows(bind.target, op.offsets.type.dtype):
        raise Unsupported(location_of(op), f"{op.name}: hardware takes only 32-bit offsets")
    whole = bind.read(op.src, op.src.type.shape)
    whole = whole if op.src.type.is_row_major else whole.swapaxes(1, 2)
    src, locate = _indexed(bind, op.src, whole.view(np.uint8), reach=BLOCK_BYTES)
    dst = bits(bind.write(op.dst))
    _, rows, cols = dst.shape
    size = round_up(cols * dst.itemsize, BLOCK_BYTES)
    offsets = bind.read(op.offsets, (rows, size // BLOCK_BYTES))

    def action() -> None:
        blocks = sliding_window_view(src, BLOCK_BYTES)[locate(offsets)]
        dst[...] = blocks.reshape(bind.cores, rows, size).view(dst.dtype)[:, :, :cols]

    return action


@semantics(ops.TScatterOp)
def scatter(op: ops.TScatterOp, bind: Binder) -> Action:
    dst = bits(bind.write(op.dst, op.dst.type.shape))
    if op.mask is not None:
        src, lanes = bits(bind.read(op.src)), _lanes(op, op.mask.data, dst)
        _, rows, cols = src.shape
        if rows > lanes.shape[1] or cols > lanes.shape[2]:
            raise bind.fault("bounds", f"cannot spread {rows}x{cols} elements within dst")
        place = partial(np.copyto, lanes[:, :rows, :cols], src)
    else:
        assert op.indices is not None
        indices = bind.read(op.indices)
        src = bits(bind.read(op.src, bind.tile(op.indices).valid))
        memory, locate = _indexed(bind, op.dst, dst)

        def place() -> None:
            memory.put(locate(indices), src)

    def action() -> None:
        dst.fill(0)
        place()

    return action
