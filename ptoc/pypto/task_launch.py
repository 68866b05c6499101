"""One launch of a kernel, for one task or for several in lock step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptoc.diagnostics import ExecutionError, KernelFault
from ptoc.interp.checks.checker import Checker
from ptoc.interp.checks.suspects import Suspects
from ptoc.interp.machine.findings import ExecutionPoint
from ptoc.interp.machine.values import HostArray, Pointer
from ptoc.interp.runtime.launch import Launch, Progress
from ptoc.pypto.chip_tensors import ChipTensor
from ptoc.pypto.task_kernel import TaskValue, host_array
from ptoc.pypto.task_log import Exposure, TaskAccess, TaskLog, Watcher
from ptoc.pypto.tasks import Task, TaskName


class TaskLaunch:
    def __init__(self, tasks: Sequence[Task], progress: Progress | None = None) -> None:
        self.tasks, self.kernel = tasks, tasks[0].kernel
        self.exposures = dict[HostArray, Exposure]()
        self._columns = list(map(self._column, zip(*(task.values for task in tasks), strict=True)))
        self._task_of_block = np.repeat(np.arange(len(tasks)), [task.blocks for task in tasks])
        self._progress = progress

    def _column(self, values: Sequence[TaskValue]) -> Sequence[Any]:
        """A kernel may stray from a view, as on the chip, but not from its storage."""
        if not (tensors := [value for value in values if isinstance(value, ChipTensor)]):
            return values
        storages = [tensor.storage for tensor in tensors]
        slab, spans = storages[0].slab, [storage.span for storage in storages]
        start, stop = min(span.start for span in spans), max(span.stop for span in spans)
        array = host_array(storages[0].name, slab.data[start:stop])
        self.exposures[array] = Exposure(slab, start, storages)
        return [
            Pointer(array, span.start - start + tensor.offset * tensor.storage.dtype.size)
            for tensor, span in zip(tensors, spans, strict=True)
        ]

    def registers(self) -> list[Any]:
        return self.kernel.bind(self._columns, [task.blocks for task in self.tasks])

    def run(
        self, watcher: Watcher, suspects: Suspects, prints: bool = True
    ) -> list[list[TaskAccess]]:
        """Runs under every check but `uninit`, and returns what each task touched."""
        registers, interpreter = self.registers(), self.kernel.interpreter
        launch = Launch(registers, len(self._task_of_block), self._progress, prints=prints)
        launch = launch._replace(keeps_block_order=not self.kernel.takes_turns)
        log = TaskLog(self.kernel, registers, self.exposures, watcher)
        try:
            interpreter.run(launch, lambda: Checker(interpreter.index, log, suspects))
        except (KernelFault, ExecutionError):
            log.check()  # A race in GM is found late, but it came first.
            raise
        log.check()
        accesses = log.accesses(self._task_of_block)
        for _, storage, (_, pattern, starts), *_ in (t for own in accesses for t in own):
            if starts[0] < storage.span.start or starts[-1] + pattern.extent > storage.span.stop:
                raise KernelFault("bounds", None, f"a task goes outside {storage.name}")
        return accesses

    def within_task(self, point: ExecutionPoint) -> tuple[ExecutionPoint, TaskName]:
        """Counts the block from its task's first."""
        block = point.block or 0
        position = self._task_of_block.item(block)
        first = int(self._task_of_block.searchsorted(position))
        return point._replace(block=block - first), self.tasks[position].name
