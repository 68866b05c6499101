from ptoc.dialects.ops.scalar import LoadOp, StoreOp, TGetValOp, TSetValOp
from ptoc.interp.binder import Binder, meaning
from ptoc.interp.steps import Action


@meaning(LoadOp)
def load(op: LoadOp, bind: Binder) -> Action:
    return bind.element(op.ptr, op.offset).get


@meaning(StoreOp)
def store(op: StoreOp, bind: Binder) -> Action:
    element = bind.element(op.ptr, op.offset, writes=True)
    value = bind.scalar(op.value, op.ptr.type.dtype).reshape(-1)
    return lambda: element.set(value)


@meaning(TGetValOp)
def get_value(op: TGetValOp, bind: Binder) -> Action:
    element = bind.flat(op.src, 1, bind.integer(op.offset))[:, 0]
    return lambda: element


@meaning(TSetValOp)
def set_value(op: TSetValOp, bind: Binder) -> Action:
    element = bind.flat(op.dst, 1, bind.integer(op.offset), writes=True)
    value = bind.scalar(op.value, op.dst.type.dtype)[:, 0]
    return lambda: element.__setitem__(..., value)
