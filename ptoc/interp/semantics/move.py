from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.ops.move import MoveOp, TExtractOp, TInsertOp, TMovOp
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.semantics.binder import Binder, Shape, semantics
from ptoc.interp.semantics.fixpipe import conversion
from ptoc.target import Space


def _copy(
    op: MoveOp, bind: Binder, shape: Shape, start: Shape = (0, 0), to: Shape = (0, 0)
) -> Action:
    if op.splits:
        message = f"ptoc cannot run {op.name} when it splits a tile between two vector cores"
        raise Unsupported(location_of(op), message)
    src, dst = bind.reader(op.source, shape, start), bind.writer(op.destination, shape, to)
    convert = conversion(op, bind, op.destination.type.dtype, shape[1])
    return lambda: dst.set(convert(src.get()))


@semantics(TMovOp)
def move(op: TMovOp, bind: Binder) -> Action:
    if op.exponent_scratch is not None:
        raise Unsupported(location_of(op), f"ptoc cannot run {op.name} on MX exponents")
    rows, cols = bind.tile(op.dst).valid
    if op.src.type.space is not Space.MAT:
        available = bind.tile(op.src).valid
        rows, cols = min(rows, available[0]), min(cols, available[1])
    return _copy(op, bind, (rows, cols))


@semantics(TExtractOp)
def extract(op: TExtractOp, bind: Binder) -> Action:
    corner = bind.integer(op.row), bind.integer(op.col)
    return _copy(op, bind, bind.tile(op.dst).valid, start=corner)


@semantics(TInsertOp)
def insert(op: TInsertOp, bind: Binder) -> Action:
    corner = bind.integer(op.row), bind.integer(op.col)
    return _copy(op, bind, bind.tile(op.src).valid, to=corner)
