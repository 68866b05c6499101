"""Tasks that have been submitted, and an order to run them in."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ptoc.diagnostics import Diagnostic, Location, note
from ptoc.interp.runtime.launch import BATCH_CORES
from ptoc.pypto.chip_tensors import ChipTensor
from ptoc.pypto.task_kernel import TaskKernel, TaskValue
from ptoc.pypto.tensor_map import TaskSet


class TaskName(NamedTuple):
    number: int
    kernel: str
    location: Location | None
    indices: tuple[tuple[str, int], ...]
    """Of the loops around it."""

    def __str__(self) -> str:
        indices = "".join(f", {name} = {value}" for name, value in self.indices)
        return f"task {self.number} ({self.kernel}{indices})"

    def note(self) -> Diagnostic:
        return note(self.location, f"{self} is submitted here")


@dataclass(eq=False)
class Task:
    name: TaskName
    kernel: TaskKernel
    values: Sequence[TaskValue]
    blocks: int
    id: TaskSet
    predicate: Callable[["Task"], bool] | None = None

    def written(self) -> Iterator[ChipTensor]:
        """The tensors that its kernel may write, whatever it declares."""
        for value, is_written in zip(self.values, self.kernel.writes, strict=False):
            if is_written and isinstance(value, ChipTensor):
                yield value


class TaskQueue:
    def __init__(self) -> None:
        self._pending: TaskSet = 0
        self._ready = defaultdict[TaskKernel, dict[Hashable, list[Task]]](dict)
        """The kernels are in the order of their first tasks."""
        self._blocked = defaultdict[int, list[Task]](list)
        """Under the number of one task that each still waits for."""

    def __len__(self) -> int:
        return self._pending.bit_count()

    def add(self, task: Task) -> None:
        self._pending |= 1 << task.name.number
        self._ready.setdefault(task.kernel, {})
        self._file(task)

    def _file(self, task: Task) -> None:
        if awaited := task.id & self._pending ^ 1 << task.name.number:
            self._blocked[awaited.bit_length() - 1].append(task)
        else:
            slabs = tuple(v.storage.slab for v in task.values if isinstance(v, ChipTensor))
            self._ready[task.kernel].setdefault(slabs, []).append(task)

    def drain(self) -> Iterator[list[Task]]:
        """Tasks of one kernel that can run in lock step, each lot once the last has run.

        The earliest kernel goes first, so that the tasks of the later ones gather.
        """
        while groups := next(filter(None, self._ready.values()), None):
            for tasks in _batches(groups.pop(next(iter(groups)))):
                yield tasks
                for task in tasks:
                    self._pending ^= 1 << task.name.number
                for task in tasks:
                    for waiter in self._blocked.pop(task.name.number, ()):
                        self._file(waiter)
        self._ready.clear()


def _batches(tasks: list[Task]) -> Iterator[list[Task]]:
    batch, room = list[Task](), 0
    for task in sorted(tasks, key=lambda task: task.name.number):
        if batch and (task.blocks > room or not task.kernel.can_share_a_launch):
            yield batch
            batch = []
        room = (room if batch else BATCH_CORES) - task.blocks
        batch.append(task)
    yield batch
