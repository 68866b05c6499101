"""Synchronisation by hand: `pl.system`. Inferred result types let an editor show signatures."""

from collections.abc import Callable, Sequence

from ptoc.dialects.pto.ops import sync
from ptoc.language import cross_core
from ptoc.language.emitter import emit, expect, intrinsic, require
from ptoc.language.locks import emit_lock
from ptoc.language.scalars import Whole, any_of, index, static, stop_if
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


def _lock(name: str, acquires: bool):
    def lock(
        *,
        pipe: Pipe,
        mutex_id: Whole,
        mode: int = 0,
        max_mutex_id: int | None = None,
        mutex_ids: Sequence[int] | None = None,
    ) -> None:
        """A run-time id must be among `mutex_ids`, or else below `max_mutex_id`, if given."""
        known = static(mutex_id)
        listed = mutex_ids or range(max_mutex_id or 0)
        if known is None and listed:
            stop_if(any_of(mutex_id == id for id in listed) ^ True, f"the id is not in {[*listed]}")
        emit_lock(acquires, Pipe(pipe), mutex_id, mode)

    return intrinsic(lock, f"system.{name}")


def set_mm_layout_transform(*, enabled: bool) -> None:
    """Makes FIX drain accumulators by columns, or by rows again. The results are the same."""
    expect(enabled, bool)


set_mm_layout_transform = intrinsic(set_mm_layout_transform, "system.set_mm_layout_transform")
sync_src = _flag("sync_src", sets=True)
sync_dst = _flag("sync_dst", sets=False)
bar_v = _barrier(Pipe.V)
bar_m = _barrier(Pipe.M)
bar_mte1 = _barrier(Pipe.MTE1)
bar_mte2 = _barrier(Pipe.MTE2)
bar_mte3 = _barrier(Pipe.MTE3)
bar_fix = _barrier(Pipe.FIX)
bar_all = _barrier(Pipe.ALL)
mutex_lock = _lock("mutex_lock", acquires=True)
mutex_unlock = _lock("mutex_unlock", acquires=False)
set_cross_core, wait_cross_core = cross_core.set_cross_core, cross_core.wait_cross_core
sync_all, dcci = cross_core.sync_all, cross_core.dcci
