from functools import partial

import numpy as np

from ptoc.dialects.ops import elementwise as ops
from ptoc.interp.binder import Binder, meaning
from ptoc.interp.steps import Action

BINARY: dict[type[ops.BinaryVectorOp], np.ufunc] = {ops.TAddOp: np.add, ops.TMulOp: np.multiply}
WITH_SCALAR: dict[type[ops.VectorScalarOp], np.ufunc] = {
    ops.TAddSOp: np.add,
    ops.TMulSOp: np.multiply,
}


@meaning(*BINARY)
def binary(op: ops.BinaryVectorOp, bind: Binder) -> Action:
    shape = bind.tile(op.dst).valid
    src0, src1 = bind.read(op.src0, shape), bind.read(op.src1, shape)
    return partial(BINARY[type(op)], src0, src1, bind.write(op.dst))


@meaning(*WITH_SCALAR)
def with_scalar(op: ops.VectorScalarOp, bind: Binder) -> Action:
    src = bind.read(op.src, bind.tile(op.dst).valid)
    scalar = bind.scalar(op.scalar, op.dst.type.dtype)
    return partial(WITH_SCALAR[type(op)], src, scalar, bind.write(op.dst))
