"""Which tasks a task waits for, by the rules of PyPTO's runtime (hw-native-sys/simpler).

The runtime remembers only writers, and looks them up only for what a task reads. So it orders
neither a write after a read, nor a write that is declared `OUT` after anything.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ptoc.pypto.chip_tensors import ChipTensor, Sizes, Storage
from ptoc.pypto.orchestration import Intent

TaskSet = int
"""A bit for each task. A task's id is the set of itself and all that must finish before it."""

Use = tuple[ChipTensor, Intent]


class _Box(NamedTuple):
    """A view, as the runtime compares them."""

    start: int
    end: int
    strides: Sizes
    sides: tuple[tuple[int, int], ...] | None
    """Its range on each axis, if it is a block of a row-major array."""

    def meets(self, other: "_Box") -> bool:
        if self.end <= other.start or other.end <= self.start:
            return False
        return all(a < d and c < b for (a, b), (c, d) in self._pairs(other))

    def covers(self, other: "_Box") -> bool:
        pairs = self._pairs(other)
        return bool(pairs) and all(a <= c and d <= b for (a, b), (c, d) in pairs)

    def _pairs(self, other: "_Box") -> list[tuple[tuple[int, int], tuple[int, int]]]:
        if self.sides and other.sides and self.strides == other.strides:
            return list(zip(self.sides, other.sides, strict=True))
        return []


def _box(tensor: ChipTensor) -> _Box:
    size = len(tensor.storage.data) // tensor.storage.dtype.size
    steps = list(pairwise((size, *tensor.strides)))
    sides = None
    if tensor.strides[-1:] == (1,) and all(a and b and not a % b for a, b in steps):
        corner = [tensor.offset % outer // step for outer, step in steps]
        sides = tuple((at, at + count) for at, count in zip(corner, tensor.shape, strict=True))
        if any(end > outer // step for (_, end), (outer, step) in zip(sides, steps, strict=True)):
            sides = None
    return _Box(tensor.offset, tensor.end, tensor.strides, sides)


@dataclass
class _Producers:
    creator: TaskSet = 0
    of_views: dict[_Box, TaskSet] = field(default_factory=dict[_Box, TaskSet])
    of_any: TaskSet = 0
    """Tracked or not."""
    consumers: TaskSet = 0
    """The tracked tasks that have waited for a producer."""


class TensorMap:
    def __init__(self) -> None:
        self._producers = WeakKeyDictionary[Storage, _Producers]()

    def _of(self, tensor: ChipTensor) -> _Producers:
        return self._producers.get(tensor.storage) or self._producers.setdefault(
            tensor.storage, _Producers()
        )

    def writers(self, tensor: ChipTensor) -> TaskSet:
        """Of any part of its storage."""
        return self._of(tensor).of_any

    def producers(self, tensor: ChipTensor) -> TaskSet:
        """What a reader waits for."""
        known = self._of(tensor)
        found, box = known.creator, _box(tensor) if known.of_views else None
        for other, tasks in known.of_views.items():
            if box and box.meets(other):
                found |= tasks
        return found

    def users(self, tensor: ChipTensor) -> TaskSet:
        """What the orchestrator waits for before it writes."""
        known = self._of(tensor)
        return self.producers(tensor) | known.consumers

    def enter(self, task: TaskSet, uses: Iterable[Use], is_manual: bool) -> TaskSet:
        """Given a task and what it names, returns its id."""
        uses = list(uses)
        for tensor, intent in () if is_manual else uses:
            reads = tensor.is_tracked and intent in (Intent.IN, Intent.INOUT)
            task |= self.producers(tensor) if reads else self._of(tensor).creator
        for tensor, intent in uses:
            known = self._of(tensor)
            if intent is Intent.NEW:
                known.creator = task
            if intent is not Intent.IN:
                known.of_any |= task
            if is_manual:
                continue
            if known.creator or known.of_views or tensor.storage.is_created:
                known.consumers |= task
            if tensor.is_tracked and intent in (Intent.OUT, Intent.INOUT):
                box, views = _box(tensor), known.of_views
                for other in [*filter(box.covers, views)] if intent is Intent.INOUT else ():
                    del views[other]
                views[box] = views.get(box, 0) | task
        return task
