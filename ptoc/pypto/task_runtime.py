"""What PyPTO's runtime does for an orchestrator: it holds tensors, and orders and runs tasks."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.ir import Operation

from ptoc.diagnostics import ExecutionError, KernelFault, Location, PtocError
from ptoc.interp.checks.byte_sets import pattern_of
from ptoc.interp.runtime.launch import Progress
from ptoc.pypto.chip_tensors import ChipTensor, Heap, Sizes, Slab, Storage, elements
from ptoc.pypto.doubts import DoubtingRun, Doubts, Harm, Journal, in_task
from ptoc.pypto.orchestration import Create
from ptoc.pypto.task_kernel import TaskKernel
from ptoc.pypto.task_launch import TaskLaunch
from ptoc.pypto.task_log import SlabBytes, TaskAccess
from ptoc.pypto.task_races import TaskRaces
from ptoc.pypto.tasks import Task, TaskQueue
from ptoc.pypto.tensor_map import TaskSet, TensorMap, Use

_WAITING_TASKS = 4096
_WAITING_BYTES = 256 << 20
"""Tasks wait for others to run with, until there are so many or they have created so much."""


@dataclass
class Tally:
    """How one kernel was used."""

    launches: int = 0
    blocks: int = 0
    microseconds: float | None = None
    """Modelled, for the first launch."""


class Device:
    def __init__(
        self, progress: Progress | None = None, blamed: Container[Operation] | None = None
    ) -> None:
        self.doubts = Doubts(blamed)
        self.tensor_map = TensorMap()
        self.tallies = dict[TaskKernel, Tally]()
        self.journal = Journal()
        """Of the writes to the slabs that are `kept`."""
        self.kept = set[Slab]()
        self.submitted = 0
        self._progress = progress
        self._heap, self._queue, self._races = Heap(), TaskQueue(), TaskRaces()
        self._finished = self._created_bytes = 0
        self._awaited: TaskSet = 0
        """What the orchestrator has waited for, and so comes before all that it submits."""
        self._used_by_waiting, self._written_by_waiting = set[Storage](), set[Storage]()

    def create(
        self, op: Create, shape: Sizes, expected: int, location: Location | None
    ) -> ChipTensor:
        """The statement may run `expected` times."""
        if min(shape, default=0) < 0:
            raise ExecutionError(None, f"{op.name} cannot have the shape {list(shape)}")
        size = math.prod(shape) * op.dtype.size
        slab, span = self._heap.take(op, size, expected)
        storage = Storage(op.name, slab, span, shape, op.dtype, location, is_created=True)
        if op.fill is None:
            self.doubts.holds_no_value(storage)
        elif op.fill:
            elements(storage.data, op.dtype).fill(op.fill)
        self._created_bytes += size
        return ChipTensor.of(storage, op.is_tracked)

    def submit(self, task: Task, uses: Sequence[Use], is_manual: bool) -> TaskSet:
        """Its `id` holds the tasks that it names. Returns its whole id."""
        own = task.id | self._awaited | 1 << task.name.number
        task.id = self.tensor_map.enter(own, uses, is_manual)
        self.submitted += 1
        self._queue.add(task)
        self._used_by_waiting.update(tensor.storage for tensor, _ in uses)
        self._written_by_waiting.update(tensor.storage for tensor in task.written())
        if (
            self.submitted - self._finished >= _WAITING_TASKS
            or self._created_bytes > _WAITING_BYTES
        ):
            self.finish()
        return task.id

    def read(self, tensor: ChipTensor, index: Sizes, task: Task | None = None) -> int | float:
        """For the orchestrator, or for a task's predicate."""
        if task is None:
            if tensor.storage in self._written_by_waiting:
                self.finish()
            self._awaited |= self.tensor_map.producers(tensor)
        storage, windows = tensor.storage, self._element(tensor, index, False, task)
        if self.doubts.first_in(storage) is not None and windows.get(windows.slab.doubt).any():
            element = storage.element(windows.starts.item())
            if causes := self.doubts.causes(storage):
                raise Harm(causes, f"that changes {element}, which steers the tasks")
            raise KernelFault("uninit", None, f"{element} is read, but nothing has written it")
        return elements(windows.get(windows.slab.data), storage.dtype).item()

    def write(self, tensor: ChipTensor, index: Sizes, value: float) -> None:
        if tensor.storage in self._used_by_waiting:
            self.finish()
        self._awaited |= self.tensor_map.users(tensor)
        windows, dtype = self._element(tensor, index, True), tensor.storage.dtype
        if windows.slab in self.kept:
            self.journal.save(windows, windows.slab.data)
        element = elements(np.zeros(dtype.size, np.uint8), dtype)
        element[:] = np.array(value).astype(element.dtype)
        windows.set(windows.slab.data, element.view(np.uint8))
        if self.doubts.first_in(tensor.storage) is not None:
            windows.set(windows.slab.doubt, 0)

    def _element(
        self, tensor: ChipTensor, index: Sizes, writes: bool, task: Task | None = None
    ) -> SlabBytes:
        storage = tensor.storage
        pattern = pattern_of((), (), storage.dtype.size)[1]
        windows = SlabBytes(storage.slab, pattern, np.array([tensor.byte(index)]))
        access = TaskAccess(None, storage, windows, writes)
        self._races.add(task and task.name, task.id if task else self._awaited, [access])
        return windows

    def finish(self) -> None:
        """Runs every task that has been submitted."""
        for tasks in self._queue.drain():
            if wanted := [task for task in tasks if self._is_wanted(task)]:
                self._run(wanted)
            self._finished += len(tasks)
        self._used_by_waiting.clear()
        self._written_by_waiting.clear()
        self._created_bytes = 0

    def _is_wanted(self, task: Task) -> bool:
        return task.predicate is None or task.predicate(task)

    def _run(self, tasks: Sequence[Task]) -> None:
        kernel = tasks[0].kernel
        if kernel not in self.tallies:
            first = TaskLaunch(tasks[:1]).registers()
            self.tallies[kernel] = Tally(microseconds=kernel.microseconds(first, tasks[0].blocks))
        progress = self._progress and partial(self._show, self._progress, len(tasks))
        run = DoubtingRun(TaskLaunch(tasks, progress), self.doubts)
        try:
            accesses = run.run()
        except PtocError as error:
            run.journal.undo()
            if len(tasks) == 1:
                raise in_task(error, tasks[0].name) from None
            for task in tasks:  # Alone, each has its own bounds and counts its own blocks.
                self._run([task])
            return
        finally:
            entries = run.journal.entries
            self.journal.entries += (e for e in entries if e[0].slab in self.kept)
        for task, own in zip(tasks, accesses, strict=True):
            self._races.add(task.name, task.id, own)
            self.tallies[kernel].launches += 1
            self.tallies[kernel].blocks += task.blocks

    def _show(self, progress: Progress, running: int, share: float) -> None:
        progress((self._finished + running * share) / self.submitted)
