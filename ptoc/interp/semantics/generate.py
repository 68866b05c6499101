from functools import partial

import numpy as np

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops import generate as ops
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.semantics.binder import Binder, semantics


@semantics(ops.TCIOp)
def count(op: ops.TCIOp, bind: Binder) -> Action:
    cols = bind.tile(op.dst).valid[1]
    dst = bind.flat(op.dst, cols, writes=True)
    bind.scratch(op.tmp)
    start = bind.scalar(op.start, op.dst.type.dtype)[:, 0]
    steps = np.arange(cols).astype(dst.dtype)
    return partial(np.subtract if op.descending else np.add, start, steps, dst)


@semantics(ops.TTriOp)
def triangle(op: ops.TTriOp, bind: Binder) -> Action:
    dst, (rows, cols) = bind.write(op.dst), bind.tile(op.dst).valid
    diagonal = bind.scalar(op.diagonal, DType.I32)
    side = np.greater_equal if op.upper and op.upper.value.data else np.less_equal
    return lambda: np.copyto(dst, side(np.arange(cols) - np.arange(rows)[:, None], diagonal))
