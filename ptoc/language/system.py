"""Synchronisation by hand: `pl.system`. Inferred result types let an editor show signatures."""

from collections.abc import Callable

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute

from ptoc.dialects.pto.attributes import PipeAttr
from ptoc.dialects.pto.ops import sync
from ptoc.language.emitter import emit, intrinsic, require
from ptoc.language.scalars import Whole, index, static
from ptoc.target import EVENT_IDS, Pipe


def _flag(name: str, sets: bool):
    def flag(*, set_pipe: Pipe, wait_pipe: Pipe, event_id: Whole) -> None:
        known = static(event_id)
        require(0 <= (known or 0) < EVENT_IDS, f"an event id is 0 to {EVENT_IDS - 1}, not {known}")
        pipes = Pipe(set_pipe), Pipe(wait_pipe)
        emit(sync.flag_op(sets, pipes, index(event_id) if known is None else known))

    return intrinsic(flag, f"system.{name}")


def _barrier(pipe: Pipe) -> Callable[[], None]:
    def barrier() -> None:
        emit(sync.BarrierOp.on(pipe))

    return intrinsic(barrier, f"system.bar_{pipe.name.lower()}")


def _lock(name: str, fixed: type[sync.BufferLockOp], computed: type[sync.BufferLockOp]):
    def lock(*, pipe: Pipe, mutex_id: Whole, mode: int = 0) -> None:
        fields: dict[str, Attribute] = {
            "op_type": PipeAttr(Pipe(pipe)),
            "mode": IntegerAttr(mode, i32),
        }
        if (known := static(mutex_id)) is None:
            emit(computed.from_parsed([index(mutex_id)], fields))
        else:
            emit(fixed.from_parsed([], fields | {"buf_id": IntegerAttr(known, i32)}))

    return intrinsic(lock, f"system.{name}")


sync_src = _flag("sync_src", sets=True)
sync_dst = _flag("sync_dst", sets=False)
bar_v = _barrier(Pipe.V)
bar_m = _barrier(Pipe.M)
bar_mte1 = _barrier(Pipe.MTE1)
bar_mte2 = _barrier(Pipe.MTE2)
bar_mte3 = _barrier(Pipe.MTE3)
bar_fix = _barrier(Pipe.FIX)
bar_all = _barrier(Pipe.ALL)
mutex_lock = _lock("mutex_lock", sync.GetBufOp, sync.GetBufDynOp)
mutex_unlock = _lock("mutex_unlock", sync.RlsBufOp, sync.RlsBufDynOp)
