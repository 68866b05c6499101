"""Every op that works element by element: arithmetic, with scalars too, and bitwise ops."""

from functools import partial

import numpy as np

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops import bitwise, elementwise, tile_scalar, unary
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import ElementwiseOp, VectorOp
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.deferral import Region
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics import maths
from ptoc.interp.semantics.binder import Binder, Shape, semantics

FORMULAS: dict[type[ElementwiseOp], maths.Formula] = {
    elementwise.TAddOp: np.add,
    elementwise.TSubOp: np.subtract,
    elementwise.TMulOp: np.multiply,
    elementwise.TDivOp: maths.divide,
    elementwise.TMaxOp: np.maximum,
    elementwise.TMinOp: np.minimum,
    elementwise.TRemOp: np.remainder,
    elementwise.TFModOp: np.fmod,
    elementwise.TPowOp: maths.power,
    elementwise.TPReluOp: maths.leaky_relu,
    elementwise.TAddReluOp: maths.add_relu,
    elementwise.TAddCOp: maths.add_then_add,
    elementwise.TSubCOp: maths.subtract_then_add,
    tile_scalar.TAddSOp: np.add,
    tile_scalar.TSubSOp: np.subtract,
    tile_scalar.TMulSOp: np.multiply,
    tile_scalar.TDivSOp: maths.divide,
    tile_scalar.TMaxSOp: np.maximum,
    tile_scalar.TMinSOp: np.minimum,
    tile_scalar.TRemSOp: np.remainder,
    tile_scalar.TFModSOp: np.fmod,
    tile_scalar.TPowSOp: maths.power,
    tile_scalar.TLReluOp: maths.leaky_relu,
    tile_scalar.TAddSCOp: maths.add_then_add,
    tile_scalar.TSubSCOp: maths.subtract_then_add,
    unary.TAbsOp: np.absolute,
    unary.TNegOp: np.negative,
    unary.TExpOp: maths.exp,
    unary.TLogOp: maths.log,
    unary.TSqrtOp: maths.sqrt,
    unary.TRsqrtOp: maths.rsqrt,
    unary.TRecipOp: maths.recip,
    unary.TReluOp: maths.relu,
    bitwise.TAndOp: np.bitwise_and,
    bitwise.TOrOp: np.bitwise_or,
    bitwise.TXorOp: np.bitwise_xor,
    bitwise.TNotOp: np.invert,
    bitwise.TShlOp: np.left_shift,
    bitwise.TShrOp: np.right_shift,
    bitwise.TAndSOp: np.bitwise_and,
    bitwise.TOrSOp: np.bitwise_or,
    bitwise.TXorSOp: np.bitwise_xor,
    bitwise.TShlSOp: np.left_shift,
    bitwise.TShrSOp: np.right_shift,
}


def inputs(op: VectorOp, bind: Binder, shape: Shape) -> list[Region | Array]:
    """The op's data in the order written: this much of each tile, and each scalar."""
    tiles = op.tiles()
    dtype = next(tile.type.dtype for name, tile in tiles.items() if name not in op.NOT_DATA)
    data = [
        getattr(op, slot.name)
        for slot in op.slots()
        if not slot.in_outs and slot.name not in ("tmp", *op.NOT_DATA)
    ]
    return [
        bind.region(value, shape)
        if isinstance(value.type, TileBufType)
        else bind.scalar(value, dtype)
        for value in data
    ]


def apply(bind: Binder, formula: maths.Formula, *sources: Region | Array, out: Region) -> Action:
    return bind.compute(maths.for_type(formula, out.dtype), *sources, out=out)


def _formula(op: ElementwiseOp, bind: Binder) -> maths.Formula:
    """A3 takes a short cut with two kinds of scalar."""
    if not bind.target.works_in_registers:
        if isinstance(op, tile_scalar.TSubSOp) and op.dst.type.dtype.signless is DType.I32:
            return maths.subtract_as_f32
        if isinstance(op, tile_scalar.TDivSOp) and not op.dst.type.dtype.is_integer:
            src, dst = (bind.tile(tile).address for tile in op.tiles().values())
            if src == dst and isinstance(op.dividend.type, TileBufType):
                return maths.multiply_by_reciprocal
    return FORMULAS[type(op)]


@semantics(*FORMULAS)
def element_by_element(op: ElementwiseOp, bind: Binder) -> Action:
    dst = op.tiles()["dst"]
    sources = inputs(op, bind, bind.tile(dst).valid)
    bind.scratch(op.given_scratch())
    return apply(bind, _formula(op, bind), *sources, out=bind.region(dst, writes=True))


@semantics(tile_scalar.TAxpyOp)
def accumulate(op: tile_scalar.TAxpyOp, bind: Binder) -> Action:
    sources = inputs(op, bind, bind.tile(op.dst).valid)
    total, dst = bind.region(op.dst), bind.region(op.dst, writes=True)
    return apply(bind, maths.multiply_then_add, *sources, total, out=dst)


@semantics(tile_scalar.TExpandSOp)
def fill(op: tile_scalar.TExpandSOp, bind: Binder) -> Action:
    return partial(bind.writer(op.dst).set, bind.scalar(op.scalar, op.dst.type.dtype))
