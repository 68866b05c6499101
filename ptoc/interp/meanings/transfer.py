from ptoc.dialects.ops.transfer import TLoadOp, TStoreOp
from ptoc.interp.binder import Binder, meaning
from ptoc.interp.steps import Action


@meaning(TLoadOp)
def load(op: TLoadOp, bind: Binder) -> Action:
    src, dst = bind.window(op.src), bind.writer(op.dst)
    shape = bind.cores, *bind.tile(op.dst).valid
    return lambda: dst.set(src.get().reshape(shape))


@meaning(TStoreOp)
def store(op: TStoreOp, bind: Binder) -> Action:
    src, dst = bind.reader(op.src), bind.window(op.dst, writes=True)
    shape = bind.cores, *bind.window_shape(op.dst)
    return lambda: dst.set(src.get().reshape(shape))
