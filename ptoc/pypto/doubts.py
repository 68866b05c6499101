"""`uninit`, judged on a program's outputs.

Memory that holds no value is zero. Beside it lies its *doubt*: how it would differ had that memory
held poison. A launch that reads a byte in doubt, or a tile's byte that holds no value, runs again
with the poison, and what it then stores differently is in doubt too. Other launches run once.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.ir import Operation

from ptoc.diagnostics import Diagnostic, ExecutionError, KernelFault, PtocError, note
from ptoc.interp.checks.suspects import POISONS, Suspect, Suspects
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.findings import ExecutionPoint, finding
from ptoc.interp.machine.values import Array, HostArray
from ptoc.pypto.chip_tensors import Slab, Storage
from ptoc.pypto.task_launch import TaskLaunch
from ptoc.pypto.task_log import SlabBytes, TaskAccess
from ptoc.pypto.tasks import TaskName

_CHUNK_BYTES = 1 << 16

Causes = dict[Operation, Callable[[str], PtocError]]
"""Ops that read what holds no value, each with its report, given what came of it."""


class Harm(Exception):
    """Poison has changed what matters. One of the causes is to blame."""

    def __init__(self, causes: Causes, outcome: str) -> None:
        self.causes, self.outcome = causes, outcome


class Journal:
    """Takes back writes."""

    def __init__(self) -> None:
        self.entries = list[tuple[SlabBytes, Array, Array]]()

    def save(self, windows: SlabBytes, plane: Array) -> Array:
        self.entries.append((windows, plane, old := windows.get(plane)))
        return old

    def keep(self, slabs: Container[Slab]) -> None:
        """Lets the writes to these stand."""
        self.entries = [entry for entry in self.entries if entry[0].slab not in slabs]

    def undo(self) -> None:
        while self.entries:
            windows, plane, old = self.entries.pop()
            windows.set(plane, old)


@dataclass
class _Doubt:
    settled: int = 0
    """So many of the first bytes are known to be beyond doubt."""
    causes: Causes = field(default_factory=Causes)
    """Of what tasks have stored. With none, all that is in doubt has never been written."""
    stored: list[SlabBytes] = field(default_factory=list[SlabBytes])


class Doubts:
    def __init__(self, blamed: Container[Operation] | None = None) -> None:
        """If only some causes are `blamed`, the others find zeros."""
        self._blamed = blamed
        self._of = WeakKeyDictionary[Storage, _Doubt]()

    def holds_no_value(self, storage: Storage) -> None:
        doubt, poison = storage.slab.doubt[storage.span], POISONS[0]
        whole = len(doubt) - len(doubt) % len(poison)
        doubt[:whole].reshape(-1, len(poison))[:] = poison
        doubt[whole:] = poison[: len(doubt) - whole]
        self._of[storage] = _Doubt()

    def first_in(self, storage: Storage) -> int | None:
        """The first byte of its slab that is in doubt and is the storage's."""
        if (state := self._of.get(storage)) is None:
            return None
        doubt = storage.slab.doubt[storage.span]
        while len(chunk := doubt[state.settled :][:_CHUNK_BYTES]):
            if chunk.max():
                state.settled += int(np.argmax(chunk != 0))
                return storage.span.start + state.settled
            state.settled += len(chunk)
        del self._of[storage]
        return None

    def causes(self, storage: Storage) -> Causes:
        return state.causes if (state := self._of.get(storage)) else {}

    def blames(self, op: Operation) -> bool:
        return self._blamed is None or op in self._blamed

    def spread(self, access: TaskAccess, causes: Causes) -> None:
        state = self._of.setdefault(access.storage, _Doubt())
        state.settled, state.causes = 0, state.causes | causes
        state.stored.append(access.windows)

    def check_output(self, output: Storage) -> None:
        for windows in state.stored if (state := self._of.get(output)) else ():
            if (byte := windows.first_set(output.slab.doubt)) is not None:
                raise Harm(self.causes(output), f"that changes {output.element(byte)}")


class DoubtingRun:
    """Runs a launch, and follows doubt through it."""

    def __init__(self, launch: TaskLaunch, doubts: Doubts) -> None:
        self.journal = Journal()
        """Of what the launch has done to the slabs."""
        self._launch, self._doubts = launch, doubts
        self._doubtful = {
            array: [a for a in dict.fromkeys(each.storages) if doubts.first_in(a) is not None]
            for array, each in launch.exposures.items()
        }
        self._causes = Causes()
        self._settled = set[tuple[Operation, HostArray]]()
        """Reads that are known to meet doubt."""

    def run(self) -> list[list[TaskAccess]]:
        accesses = self._launch.run(self._watch, suspects := Suspects())
        for op, (point, read) in suspects.found.items():
            if self._doubts.blames(op):
                at, task = self._launch.within_task(point)
                self._causes[op] = partial(_in_tile, Suspect(at, read), task)
        is_steered = suspects.found and self._launch.kernel.interpreter.is_steered_by_tiles
        for poison in range(len(POISONS) if is_steered else 1) if self._causes else ():
            if self._try_poison(_writes(accesses), Suspects(self._causes, poison)):
                break
        return accesses

    def _watch(self, op: Operation, access: Access, batch: Batch, poisons: bool = False) -> None:
        array = access.memory
        assert isinstance(array, HostArray)
        doubtful = self._doubtful[array]
        reads = doubtful and (access.atomic or not access.writes)
        reads = reads and (poisons or (op, array) not in self._settled)
        if not (reads or access.writes):
            return
        windows = self._launch.exposures[array].windows(access, access.start)
        slab = windows.slab
        if reads and (byte := windows.first_set(slab.doubt)) is not None:
            causes = self._causes_of(op, batch, doubtful, byte)
            self._causes = causes | self._causes
            self._settled.add((op, array))
            if causes and poisons:
                doubt = self.journal.save(windows, slab.doubt)
                windows.set(slab.data, self.journal.save(windows, slab.data) ^ doubt)
                windows.set(slab.doubt, 0)
        if access.writes:
            self.journal.save(windows, slab.data)
            if doubtful:
                self.journal.save(windows, slab.doubt)
                windows.set(slab.doubt, 0)

    def _causes_of(
        self, op: Operation, batch: Batch, storages: Sequence[Storage], byte: int
    ) -> Causes:
        causes = {op: r for each in storages for op, r in self._doubts.causes(each).items()}
        if causes or not self._doubts.blames(op):
            return causes
        tensor = next((a for a in storages if a.span.start <= byte < a.span.stop), None)
        at, task = self._launch.within_task(ExecutionPoint.of(op, batch))
        if tensor is None:  # It is another task's, and so this is out of bounds.
            return {}
        made = note(tensor.location, f"{tensor.name} starts with no value")
        return {op: partial(_in_tensor, at, task, tensor.element(byte), made)}

    def _try_poison(self, writes: list[TaskAccess], suspects: Suspects) -> bool:
        """Whether anything is stored differently."""
        results = [(windows, windows.get(windows.slab.data)) for _, _, windows, *_ in writes]
        self.journal.undo()
        try:
            watcher = partial(self._watch, poisons=True)
            writes = writes + _writes(self._launch.run(watcher, suspects, prints=False))
        except (KernelFault, ExecutionError) as error:
            outcome = f"with other contents the run fails: {error.diagnostic.message}"
            raise Harm(self._causes, outcome) from None
        poisoned = [w.get(w.slab.data) ^ w.get(w.slab.doubt) for _, _, w, *_ in writes]
        self.journal.undo()
        for windows, values in results:
            self.journal.save(windows, windows.slab.data)
            windows.set(windows.slab.data, values)
        differs = False
        for access, values in zip(writes, poisoned, strict=True):
            windows = access.windows
            self.journal.save(windows, windows.slab.doubt)
            windows.set(windows.slab.doubt, doubt := values ^ windows.get(windows.slab.data))
            if doubt.any():
                self._doubts.spread(access, self._causes)
                differs = True
        return differs


def _writes(accesses: Iterable[list[TaskAccess]]) -> list[TaskAccess]:
    return [access for own in accesses for access in own if access.writes]


def in_task(error: PtocError, task: TaskName) -> PtocError:
    error.diagnostic = replace(error.diagnostic, notes=[*error.diagnostic.notes, task.note()])
    return error


def _in_tile(suspect: Suspect, task: TaskName, outcome: str) -> PtocError:
    return in_task(suspect.finding(outcome).error, task)


def _in_tensor(
    at: ExecutionPoint, task: TaskName, element: str, made: Diagnostic, outcome: str
) -> PtocError:
    message = f"reads {element}, which nothing has written, and {outcome}"
    help = "write it first: on the chip it holds whatever was left there"
    error = finding("uninit", at, message, help=help).error
    error.diagnostic = replace(error.diagnostic, notes=[made])
    return in_task(error, task)
