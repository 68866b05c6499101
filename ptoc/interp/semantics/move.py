from typing import cast

from ptoc.dialects.pto.ops.move import AccToVec, MoveOp, TMovOp
from ptoc.dialects.pto.ops.part_move import TExtractOp, TInsertOp
from ptoc.interp.machine.accessors import Accessor
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.cores import SECOND_VECTOR, VECTORS
from ptoc.interp.machine.deferral import Region
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics.binder import Binder, Shape, semantics
from ptoc.interp.semantics.fixpipe import conversion
from ptoc.interp.semantics.mx_scales import box_exponents
from ptoc.interp.semantics.small_floats import PackedAccessor
from ptoc.target import Space


def _copy(
    op: MoveOp, bind: Binder, shape: Shape, start: Shape = (0, 0), to: Shape = (0, 0)
) -> Action:
    mode = op.acc_to_vec.data if op.acc_to_vec else AccToVec.FIRST
    if op.splits:
        return _copy_halves(op, bind, shape, start, to, by_rows=mode is AccToVec.SPLIT_ROWS)
    if mode is AccToVec.SECOND:
        bind.vector_core = SECOND_VECTOR
    return _copy_rectangle(op, bind, shape, start, to)


def _copy_rectangle(op: MoveOp, bind: Binder, shape: Shape, start: Shape, to: Shape) -> Action:
    if op.unpacks:
        pairs = bind.reader(op.source, (shape[0], -(-shape[1] // 2)), start)
        src: Accessor = PackedAccessor(pairs, 2, shape[1])
    else:
        src = bind.reader(op.source, shape, start)
    dst = bind.writer(op.destination, shape, to)
    convert = conversion(op, bind, op.destination.type.dtype, shape[1])
    if isinstance(src, Region) and isinstance(dst, Region) and dst.defers and dst.view is None:
        if op.source.type.space is Space.ACC:
            return lambda: dst.hold(convert(cast(Array, src.frozen())))
        if src.dtype == dst.dtype:
            return lambda: dst.hold(src.frozen())
    return lambda: dst.set(convert(src.get()))


def _copy_halves(
    op: MoveOp, bind: Binder, shape: Shape, start: Shape, to: Shape, by_rows: bool
) -> Action:
    """Each vector core receives a half, at one address."""
    (rows, cols), actions = shape, list[Action]()
    half = (rows // 2, cols) if by_rows else (rows, cols // 2)
    for core in VECTORS if bind.is_mixed else VECTORS[:1]:
        bind.vector_core, skipped = core, core.subblock * half[not by_rows]
        corner = (start[0] + skipped, start[1]) if by_rows else (start[0], start[1] + skipped)
        actions.append(_copy_rectangle(op, bind, half, corner, to))
    return lambda: [action() for action in actions]


def _available(op: MoveOp, bind: Binder) -> Shape:
    """The valid shape of the source, as the destination counts it."""
    rows, cols = bind.tile(op.source).valid
    return rows, 2 * cols if op.unpacks else cols


@semantics(TMovOp)
def move(op: TMovOp, bind: Binder) -> Action:
    if op.exponent_scratch is not None:
        return box_exponents(op, bind)
    rows, cols = bind.tile(op.dst).valid
    if op.splits:
        rows, cols = bind.tile(op.src).valid
    elif op.src.type.space is not Space.MAT:
        available = _available(op, bind)
        rows, cols = min(rows, available[0]), min(cols, available[1])
    return _copy(op, bind, (rows, cols))


@semantics(TExtractOp)
def extract(op: TExtractOp, bind: Binder) -> Action:
    corner = bind.integer(op.row), bind.integer(op.col)
    return _copy(op, bind, bind.tile(op.dst).valid, start=corner)


@semantics(TInsertOp)
def insert(op: TInsertOp, bind: Binder) -> Action:
    corner = bind.integer(op.row), bind.integer(op.col)
    return _copy(op, bind, _available(op, bind), to=corner)
