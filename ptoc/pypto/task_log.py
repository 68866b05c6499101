"""The bytes of its tensors that each task of a launch touches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.checks.byte_sets import Pattern, pattern_of
from ptoc.interp.checks.global_memory import AccessLog
from ptoc.interp.checks.vector_clocks import VectorClock
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.values import Array, HostArray, Integer, Pointer
from ptoc.pypto.chip_tensors import Slab, Storage
from ptoc.pypto.task_kernel import TaskKernel


class SlabBytes(NamedTuple):
    """A pattern of bytes, at some places in a slab."""

    slab: Slab
    pattern: Pattern
    starts: Array

    def _placements(self, plane: Array) -> Array:
        run, counts, strides, extent = self.pattern
        shape = len(plane) - extent + 1, *counts, run
        return np.ndarray(shape, np.uint8, plane, 0, (1, *strides, 1))

    def get(self, plane: Array) -> Array:
        """A copy of their part of the slab's data, or of its doubt."""
        return self._placements(plane)[self.starts]

    def set(self, plane: Array, values: Array | int) -> None:
        self._placements(plane)[self.starts] = values

    def first_set(self, plane: Array) -> int | None:
        """The place of a byte of theirs that is not zero."""
        if not (values := self.get(plane)).any():
            return None
        window, *within = np.unravel_index(np.argmax(values != 0), values.shape)
        return int(self.starts[window] + np.dot(within, (*self.pattern.strides, 1)))


class Exposure(NamedTuple):
    """What one argument of a launch lets it reach."""

    slab: Slab
    start: int
    storages: Sequence[Storage]
    """One for each task."""

    def windows(self, access: Access, starts: Integer) -> SlabBytes:
        shift, pattern = pattern_of(access.shape, access.strides, access.size)
        return SlabBytes(self.slab, pattern, np.atleast_1d(starts + (self.start + shift)))


class TaskAccess(NamedTuple):
    """All that one op does in one way to a tensor, within one task."""

    op: PipeOp | None
    """None for the runtime's own."""
    storage: Storage
    windows: SlabBytes
    writes: bool
    atomic: bool = False
    is_cached: bool = False


Watcher = Callable[[Operation, Access, Batch], None]
"""Sees an access before it is made."""


class TaskLog(AccessLog):
    def __init__(
        self,
        kernel: TaskKernel,
        registers: Sequence[Any],
        exposures: Mapping[HostArray, Exposure],
        watcher: Watcher,
    ) -> None:
        super().__init__(kernel.program, kernel.interpreter.arrays.watched(registers))
        self._exposures = exposures
        self._watcher = watcher
        self._sites = dict[object, tuple[PipeOp, Access, list[Integer], list[Array]]]()

    def record(
        self, bound: BoundOp, position: int, batch: Batch, time: int, known: VectorClock
    ) -> None:
        super().record(bound, position, batch, time, known)
        access: Access | None = bound.accesses[position]
        if bound.narrowing and bound.narrowing[0] == position:
            access = bound.narrowing[1](access)
        if access is None or access.memory not in self._exposures or 0 in access.shape:
            return
        self._watcher(bound.op, access, batch)
        key = id(bound.op), position, access.memory, access.shape, access.strides
        if (site := self._sites.get(key)) is None:
            site = self._sites[key] = bound.op, access, [], []
        site[2].append(access.start)
        site[3].append(batch.blocks if access.blocks is None else batch.blocks[access.blocks])

    def poll(self, op: Operation, count: Pointer, batch: Batch) -> None:
        if count.buffer in self._exposures:
            self._watcher(op, Access(None, False, *count, (), (), size=4), batch)

    def accesses(self, task_of_block: Array) -> list[list[TaskAccess]]:
        """For each task, by its position in the launch."""
        found = [list[TaskAccess]() for _ in range(task_of_block[-1] + 1)]
        for op, access, starts, blocks in self._sites.values():
            assert isinstance(access.memory, HostArray)
            exposure = self._exposures[access.memory]
            is_cached = not access.shape and access.blocks is None
            for task, own in _by_task(starts, blocks, task_of_block):
                storage, windows = exposure.storages[task], exposure.windows(access, own)
                found[task].append(
                    TaskAccess(op, storage, windows, access.writes, access.atomic, is_cached)
                )
        return found


def _by_task(
    starts: list[Integer], blocks: list[Array], task_of_block: Array
) -> Iterator[tuple[int, Array]]:
    if all(type(start) is int for start in starts):
        spread = np.repeat(np.array(starts), list(map(len, blocks)))
    else:
        pairs = zip(starts, blocks, strict=True)
        spread = np.concatenate([np.full(len(b), s) if type(s) is int else s for s, b in pairs])
    if not task_of_block[-1]:
        yield 0, np.unique(spread)
        return
    tasks = task_of_block[np.concatenate(blocks)]
    for task in np.unique(tasks).tolist():
        yield int(task), np.unique(spread[tasks == task])
