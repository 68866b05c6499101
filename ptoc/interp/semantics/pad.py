import numpy as np

from ptoc.dialects.pto.ops import pad as ops
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.values import NUMPY_TYPES
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.rearrange import bits
from ptoc.interp.semantics.transfer import pad_value
from ptoc.target import Space


@semantics(ops.TFillPadOp)
def fill_pad(op: ops.TFillPadOp, bind: Binder) -> Action:
    tile, (rows, cols) = op.dst.type, bind.tile(op.src).valid
    filled = bind.tile(op.dst).valid
    if not (all(filled) or bind.target.works_in_registers or tile.space is Space.MAT):
        return lambda: None
    shape = tile.shape if tile.space is Space.MAT else (max(rows, filled[0]), tile.cols)
    src, dst = bind.reader(op.src), bind.writer(op.dst, shape)
    pad = pad_value(tile)

    def action() -> None:
        padded = np.full((bind.cores, *shape), pad, NUMPY_TYPES[tile.dtype])
        bits(padded)[:, :rows, :cols] = bits(src.get())
        dst.set(padded)

    return action
