"""Races between tasks: two that touch the same bytes, with nothing to order them."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ptoc.diagnostics import KernelFault, note
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.checks.byte_sets import Pattern, pattern_of
from ptoc.interp.checks.shadows import merged_spans
from ptoc.interp.machine.values import Array
from ptoc.pypto.chip_tensors import Storage
from ptoc.pypto.task_log import TaskAccess
from ptoc.pypto.tasks import TaskName
from ptoc.pypto.tensor_map import TaskSet
from ptoc.target import CACHE_LINE_BYTES


class _AccessKind(Enum):
    READ = "reads"
    WRITE = "writes"
    ADD = "adds to"
    WRITE_BACK = "writes back the whole cache line of"


_CONFLICTS = {
    _AccessKind.READ: (_AccessKind.WRITE, _AccessKind.ADD),
    _AccessKind.WRITE: tuple(_AccessKind),
    _AccessKind.ADD: (_AccessKind.READ, _AccessKind.WRITE, _AccessKind.WRITE_BACK),
    _AccessKind.WRITE_BACK: (_AccessKind.WRITE, _AccessKind.ADD),
}
_LINE = pattern_of((), (), CACHE_LINE_BYTES)[1]

_Spans = tuple[Array, Array]
_OpBytes = tuple[PipeOp | None, Pattern, Array]


def _spans(piece: _OpBytes) -> _Spans:
    _, pattern, starts = piece
    runs = np.add.outer(starts, pattern.offsets()).ravel()
    return runs, runs + pattern.run


def _shared_byte(ours: _Spans, theirs: Sequence[_Spans]) -> int | None:
    """Ours are in order, and apart."""
    starts, ends = (np.concatenate(side) for side in zip(*theirs, strict=True))
    following = np.append(ours[0], np.iinfo(np.int64).max)[ours[1].searchsorted(starts, "right")]
    shared = np.maximum(following, starts)[following < ends]
    return int(shared.min()) if len(shared) else None


@dataclass(eq=False)
class _TaskFootprint:
    """What one task does in one way to one tensor."""

    task: TaskName | None
    """None for the orchestrator."""
    way: _AccessKind
    pieces: list[_OpBytes] = field(default_factory=list[_OpBytes])

    @cached_property
    def hull(self) -> tuple[int, int]:
        return (
            min(int(starts[0]) for _, _, starts in self.pieces),
            max(int(starts[-1]) + pattern.extent for _, pattern, starts in self.pieces),
        )

    @cached_property
    def spans(self) -> _Spans:
        return merged_spans(list(map(_spans, self.pieces)))

    def op_at(self, byte: int) -> PipeOp | None:
        place = np.array([byte]), np.array([byte + 1])
        return next(p[0] for p in self.pieces if _shared_byte(place, [_spans(p)]) is not None)


@dataclass
class _History:
    tasks: TaskSet = 0
    each: list[tuple[int, _TaskFootprint]] = field(default_factory=list[tuple[int, _TaskFootprint]])
    hulls: "array[int]" = field(default_factory=lambda: array("q"))

    def add(self, number: int, footprint: _TaskFootprint) -> None:
        self.tasks |= 1 << number
        self.each.append((number, footprint))
        self.hulls.extend(footprint.hull)

    def near(self, footprint: _TaskFootprint, ordered: TaskSet) -> list[_TaskFootprint]:
        """Those of other tasks than the `ordered`, that may meet it."""
        if not (unordered := self.tasks & ~ordered):
            return []
        (starts, ends), (start, end) = np.array(self.hulls).reshape(-1, 2).T, footprint.hull
        near: list[int] = np.flatnonzero((starts < end) & (start < ends)).tolist()
        return [other for n, other in map(self.each.__getitem__, near) if unordered >> n & 1]


class TaskRaces:
    def __init__(self) -> None:
        self._history = WeakKeyDictionary[Storage, defaultdict[_AccessKind, _History]]()

    def add(self, task: TaskName | None, ordered: TaskSet, accesses: Iterable[TaskAccess]) -> None:
        """Takes tasks in an order in which they can run, each with those that come before it.

        What the orchestrator does comes before all that it has yet to submit, and so is not kept.
        """
        for storage, footprint in _footprints(task, accesses):
            history = self._history.setdefault(storage, defaultdict(_History))
            ways = (history[way] for way in _CONFLICTS[footprint.way] if way in history)
            near = [other for way in ways for other in way.near(footprint, ordered)]
            if near and _shared_byte(footprint.spans, [o.spans for o in near]) is not None:
                for other in near:
                    if (byte := _shared_byte(footprint.spans, [other.spans])) is not None:
                        raise _race(storage, byte, other, footprint)
            if task:
                history[footprint.way].add(task.number, footprint)


def _footprints(
    task: TaskName | None, accesses: Iterable[TaskAccess]
) -> Iterator[tuple[Storage, _TaskFootprint]]:
    pieces = defaultdict[tuple[Storage, _AccessKind], list[_OpBytes]](list)
    for op, storage, (_, pattern, starts), writes, atomic, is_cached in accesses:
        way = _AccessKind.ADD if atomic else _AccessKind.WRITE if writes else _AccessKind.READ
        pieces[storage, way].append((op, pattern, starts))
        if writes and is_cached:
            lines = starts - starts % CACHE_LINE_BYTES
            pieces[storage, _AccessKind.WRITE_BACK].append((op, _LINE, lines))
    return ((at, _TaskFootprint(task, way, own)) for (at, way), own in pieces.items())


def _race(tensor: Storage, byte: int, *footprints: _TaskFootprint) -> KernelFault:
    pair = sorted(footprints, key=lambda side: side.task.number if side.task else np.inf)
    (earlier_op, earlier), (later_op, later) = ((side.op_at(byte), side) for side in pair)

    def says(op: PipeOp | None, side: _TaskFootprint) -> str:
        doer = f"{author_name(op) if op else 'the predicate'} in {side.task}"
        return f"{doer if side.task else 'the orchestrator'} {side.way.value}"

    assert earlier.task
    element = tensor.element(byte)
    notes = [
        note(location_of(earlier_op), f"{says(earlier_op, earlier)} {element}"),
        *(side.task.note() for side in pair if side.task),
    ]
    help = f"name task {earlier.task.number} in the `deps` of the later one"
    if _AccessKind.WRITE_BACK in (earlier.way, later.way):
        help += f", or give each its own {CACHE_LINE_BYTES}-byte lines"
    elif earlier.way is _AccessKind.READ:
        help += ": the runtime does not make a writer wait for earlier readers"
    message = f"{says(later_op, later)} {element}, and nothing orders it after {earlier.task}"
    help = help if later.task else "the orchestrator waits only for tasks that the runtime tracks"
    return KernelFault("race", location_of(later_op), message, notes=notes, help=help)
