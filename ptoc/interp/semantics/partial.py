import numpy as np

from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops import partial as ops
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics.binder import Binder, semantics

COMBINATIONS: dict[type[ops.PartialOp], np.ufunc] = {
    ops.TPartAddOp: np.add,
    ops.TPartMulOp: np.multiply,
    ops.TPartMaxOp: np.maximum,
    ops.TPartMinOp: np.minimum,
}
PREFERS_SRC0: dict[type[ops.PartialArgOp], np.ufunc] = {
    ops.TPartArgMaxOp: np.greater_equal,
    ops.TPartArgMinOp: np.less_equal,
}


def _within(bind: Binder, src: TileValue, dst: TileValue) -> Array:
    (rows, cols), (most_rows, most_cols) = bind.tile(src).valid, bind.tile(dst).valid
    return bind.read(src, (min(rows, most_rows), min(cols, most_cols)))


def _common(a: Array, b: Array) -> tuple[Array, Array]:
    corner = tuple(map(slice, map(min, a.shape, b.shape)))
    return a[corner], b[corner]


def _overlay(dst: Array, *layers: Array) -> Array:
    """What dst holds once each layer in turn has been laid on its top-left corner."""
    result = np.zeros_like(dst)
    for layer in layers:
        result[tuple(map(slice, layer.shape))] = layer
    return result


@semantics(*COMBINATIONS)
def combine(op: ops.PartialOp, bind: Binder) -> Action:
    a, b = _within(bind, op.src0, op.dst), _within(bind, op.src1, op.dst)
    dst, both, ufunc = bind.write(op.dst), _common(a, b), COMBINATIONS[type(op)]
    if a.shape == b.shape == dst.shape:
        return lambda: ufunc(a, b, out=dst)
    return lambda: np.copyto(dst, _overlay(dst, a, b, ufunc(*both)))


@semantics(*PREFERS_SRC0)
def choose(op: ops.PartialArgOp, bind: Binder) -> Action:
    values = _within(bind, op.src0, op.dst), _within(bind, op.src1, op.dst)
    indices = (
        bind.read(op.src0_idx, values[0].shape[1:]),
        bind.read(op.src1_idx, values[1].shape[1:]),
    )
    dst, dst_idx = bind.write(op.dst), bind.write(op.dst_idx, bind.tile(op.dst).valid)

    def action() -> None:
        first = PREFERS_SRC0[type(op)](*_common(*values))
        dst[...], dst_idx[...] = (
            _overlay(out, *pair, np.where(first, *_common(*pair)))
            for out, pair in ((dst, values), (dst_idx, indices))
        )

    return action
