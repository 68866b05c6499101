from ptoc.dialects.pto.ops.scalar import LoadOp, StoreOp, TGetValOp, TSetValOp
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.semantics.binder import Binder, semantics


@semantics(LoadOp)
def load(op: LoadOp, bind: Binder) -> Action:
    return bind.element(op.ptr, op.offset).get


@semantics(StoreOp)
def store(op: StoreOp, bind: Binder) -> Action:
    element = bind.element(op.ptr, op.offset, writes=True)
    value = bind.scalar(op.value, op.ptr.type.dtype).reshape(-1)
    return lambda: element.set(value)


@semantics(TGetValOp)
def get_value(op: TGetValOp, bind: Binder) -> Action:
    element = bind.flat(op.src, 1, bind.integer(op.offset))[:, 0]
    return lambda: element


@semantics(TSetValOp)
def set_value(op: TSetValOp, bind: Binder) -> Action:
    element = bind.flat(op.dst, 1, bind.integer(op.offset), writes=True)
    value = bind.scalar(op.value, op.dst.type.dtype)[:, 0]
    return lambda: element.__setitem__(..., value)
