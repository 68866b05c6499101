from functools import partial

import numpy as np

from ptoc.dialects.pto.ops import rearrange as ops
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics.binder import Binder, semantics


def bits(array: Array) -> Array:
    """The same memory as unsigned integers, which NumPy moves fastest and never alters."""
    return array.view(f"u{array.itemsize}")


@semantics(ops.TTransOp)
def transpose(op: ops.TTransOp, bind: Binder) -> Action:
    rows, cols = bind.tile(op.src).valid
    src = bind.read(op.src)
    dst = bind.in_place(bind.region(op.dst, (cols, rows), writes=True), overwrites=True)
    bind.scratch(op.tmp, op.scratch_bytes(rows, cols))
    return partial(np.copyto, bits(dst), bits(src).swapaxes(1, 2))


@semantics(ops.TConcatOp)
def concat(op: ops.TConcatOp, bind: Binder) -> Action:
    rows = bind.tile(op.dst).valid[0]
    parts = [bind.read(src, (rows, bind.tile(src).valid[1])) for src in (op.src0, op.src1)]
    dst = bind.write(op.dst, (rows, sum(part.shape[2] for part in parts)))
    return partial(np.concatenate, parts, axis=2, out=dst)


@semantics(ops.TConcatIdxOp)
def concat_counted(op: ops.TConcatIdxOp, bind: Binder) -> Action:
    rows, cols = bind.tile(op.dst).valid
    parts = [bind.read(src, (rows, bind.tile(src).valid[1])) for src in (op.src0, op.src1)]
    sizes = [bits(bind.read(count, (rows, 1))) for count in (op.count0, op.count1)]
    dst, columns = bind.write(op.dst), np.arange(cols)

    def action() -> None:
        start = np.zeros((1, 1, 1), np.int64)
        for part, size in zip(parts, sizes, strict=True):
            stop = start + np.minimum(size.astype(np.int64) // size.itemsize, part.shape[2])
            if part.size:
                moved = np.take_along_axis(part, (columns - start) % part.shape[2], axis=2)
                np.copyto(dst, moved, where=(start <= columns) & (columns < stop))
            start = stop

    return action


@semantics(ops.TInterleaveOp)
def interleave(op: ops.TInterleaveOp, bind: Binder) -> Action:
    rows, cols = shape = bind.tile(op.dst0).valid
    srcs = [bind.read(src, shape) for src in (op.src0, op.src1)]
    dst0, dst1 = bind.write(op.dst0), bind.write(op.dst1, shape)

    def action() -> None:
        woven = np.stack(srcs, axis=3).reshape(bind.cores, rows, 2 * cols)
        dst0[...], dst1[...] = woven[..., :cols], woven[..., cols:]

    return action


@semantics(ops.TDeinterleaveOp)
def deinterleave(op: ops.TDeinterleaveOp, bind: Binder) -> Action:
    rows, cols = shape = bind.tile(op.dst0).valid
    if op.src1 is None:
        srcs = [bind.read(op.src0, (rows, 2 * cols))]
    else:
        srcs = [bind.read(src, shape) for src in (op.src0, op.src1)]
    dst0, dst1 = bind.write(op.dst0), bind.write(op.dst1, shape)

    def action() -> None:
        woven = np.concatenate(srcs, axis=2)
        dst0[...], dst1[...] = woven[..., ::2], woven[..., 1::2]

    return action
