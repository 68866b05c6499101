"""One run of a function on guesses, in which ops are bound and checked but never computed."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from ptoc.diagnostics import ExecutionError, KernelFault
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.entries import identity_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.scalar import GetBlockIdxOp, GetBlockNumOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.ops.views import PartitionViewOp
from ptoc.interp.checks.access_index import AccessIndex
from ptoc.interp.checks.checker import Checker
from ptoc.interp.checks.global_memory import AccessLog
from ptoc.interp.explore.unknowns import Unknown, Unknowns, deciders
from ptoc.interp.machine.batch import Batch, new_cluster
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.findings import Finding
from ptoc.interp.machine.memory import LocalMemory
from ptoc.interp.machine.values import Pointer, View, extremes
from ptoc.interp.machine.wave import Wave
from ptoc.interp.runtime.array_uses import ArrayUses
from ptoc.interp.runtime.launch import BATCH_CORES
from ptoc.interp.runtime.placeholders import placeholders
from ptoc.interp.runtime.scheduler import run_wave, with_context
from ptoc.interp.semantics import arith
from ptoc.interp.semantics.binder import SEMANTICS
from ptoc.interp.translate import issue
from ptoc.interp.translate.code import Instruction
from ptoc.interp.translate.program import Program

_STEPS_BETWEEN_REPORTS = 4096


class Guesses(NamedTuple):
    default: int
    chosen: frozenset[tuple[Unknown, int]] = frozenset()
    alternates: bool = False
    """Whether every second read by an op gives the default, so that its reads can differ."""


class PathFinding(NamedTuple):
    finding: Finding
    is_unconditional: bool
    """Whether no guess had yet chosen the path."""


class _Stop(Exception):
    """The path cannot usefully go on."""


@dataclass(eq=False)
class ExecutionPath:
    guesses: Guesses
    allowance: int
    """The steps that it may still take. Negative if it was cut short."""
    progress: Callable[[int], None] | None = None
    """Is told the allowance now and then."""
    drawn: dict[Unknown, int] = field(default_factory=dict[Unknown, int])
    executed: set[Operation] = field(default_factory=set[Operation])
    findings: dict[Hashable, PathFinding] = field(default_factory=dict[Hashable, PathFinding])
    is_steered: bool = False
    is_impossible: bool = False
    """Whether a window has started before its tensor, which no size of array would allow."""
    has_returned: bool = False
    is_exact: bool = True
    """Whether every op touched just what it would with data."""
    _reads: Counter[Operation] = field(default_factory=Counter[Operation])
    _memory: dict[Hashable, int] = field(default_factory=dict[Hashable, int])

    def draw(self, unknown: Unknown) -> int:
        if unknown not in self.drawn:
            defaults: dict[Unknown, int] = {
                GetBlockIdxOp: 0,
                GetBlockNumOp: self.guesses.default or 1,
            }
            guess = defaults.get(unknown, self.guesses.default)
            self.drawn[unknown] = self._chosen.get(unknown, guess)
        return self.drawn[unknown]

    @cached_property
    def _chosen(self) -> dict[Unknown, int]:
        return dict(self.guesses.chosen)

    def load(self, bound: BoundOp, arrays: Mapping[Any, BlockArgument]) -> int:
        """Two reads of one element of GM agree, as copies of an op made by a pass must."""
        op, access = bound.op, next(iter(bound.accesses), None)
        array = access and arrays.get(access.memory)
        if access and array:
            if isinstance(access.start, int) and (array, access.start) in self._chosen:
                return self.draw((array, access.start))
            if array in self._chosen:
                self._chosen[op] = self._chosen[array]
        self._reads[op] += 1
        is_default = self.guesses.alternates and not self._reads[op] % 2
        guess = self.guesses.default if is_default else self.draw(op)
        if access and array:
            return self._memory.setdefault((array, np.asarray(access.start).tobytes()), guess)
        return guess

    def spend(self, batch: Batch) -> None:
        self.allowance -= 1
        if self.allowance < 0:
            raise _Stop
        if self.progress and not self.allowance % _STEPS_BETWEEN_REPORTS:
            self.progress(self.allowance)

    def see(self, finding: Finding) -> None:
        self.findings.setdefault(finding.key, PathFinding(finding, not self.is_steered))

    def report(self, finding: Finding) -> None:
        self.see(finding)
        if finding.kind == "deadlock":
            raise _Stop


def _scalars(type: Attribute) -> Callable[[int], Any]:
    """Turns a guess into a value of the type."""
    if isinstance(type, AnyFloat):
        return lambda guess: np.array([guess]).astype(arith.float_type(type))
    return arith.wrapper(type)


def _fits(window: View) -> bool:
    assert window.parent is not None
    axes = zip(window.corner, window.shape, window.parent.shape, strict=True)
    return all(extremes(at)[0] >= 0 >= extremes(at + size - limit)[1] for at, size, limit in axes)


class _CuringChecker(Checker):
    """Goes on from a race as if it had been cured, so that what follows from it is not reported."""

    _batch: Batch

    def issue(self, bound: BoundOp, batch: Batch) -> None:
        self._batch = batch
        super().issue(bound, batch)

    def report(self, finding: Finding) -> None:
        super().report(finding)
        if finding.kind == "race" and (pipes := finding.pipes(self._batch.target)):
            later, earlier = map(self._batch.core.thread, pipes)
            signal = self.signal(earlier)
            signal[earlier] -= 1  # The op in hand has had its time, and is still to run.
            self.wait(finding.ops[0], later, 0, [signal])


class GuessingProgram(Program):
    """A program with probes, which tell the path in progress what it has covered."""

    def __init__(
        self, function: FuncOp, known: Mapping[BlockArgument, Any], blocks: int | None
    ) -> None:
        self._path = ExecutionPath(Guesses(0), 0)
        super().__init__(function)
        self.unknowns = Unknowns(self, known, blocks)
        self.blocks = blocks
        given, self._annex = placeholders(function)
        self._given = dict.fromkeys(filter(identity_of, function.args)) | given | dict(known)
        self._arrays_by_buffer = {v.buffer: a for a, v in given.items() if isinstance(v, Pointer)}
        self._misplaced = set[SSAValue | None]()
        """The windows that the present guesses put outside their tensors."""
        self.effectful = {op for op in self.walk() if self._is_probed(op)}
        """What a search should run."""
        self._index = AccessIndex(self)
        self._arrays = ArrayUses(self)
        self._memories = dict[int, LocalMemory]()

    @staticmethod
    def _is_probed(op: Operation) -> bool:
        return isinstance(op, SyncOp) or (isinstance(op, PipeOp) and type(op) in SEMANTICS)

    def translate(self, op: Operation) -> None:
        if isinstance(op, PipeOp) and type(op) in SEMANTICS:
            return self.code.emit(issue.with_own_synchronisation(self.code, op, self._pipe_op(op)))
        if isinstance(op, SyncOp):
            self.code.emit(lambda batch, r: self._path.executed.add(op))
        if deciders(op):
            self.code.emit(self._steer(op))
        super().translate(op)
        if isinstance(op, PartitionViewOp):
            self.code.emit(self._loosen(op))
        return None

    def _pipe_op(self, op: PipeOp) -> Instruction:
        find = issue.BindingCache(self.code, op).find
        results = [(self.code.register(value), _scalars(value.type)) for value in op.results]

        def execute(batch: Batch, r: list[Any]) -> None:
            path = self._path
            path.spend(batch)
            path.executed.add(op)
            try:
                bound = find(batch, r)
            except KernelFault as fault:
                path.see(Finding(with_context(fault, op, batch), (op,)))
                bound = BoundOp(op, batch.core.thread(op.pipe(self.target)), [], tuple)
            path.is_exact &= bound.narrowing is None
            if batch.monitor:
                batch.monitor.issue(bound, batch)
            for register, scalar in results:
                r[register] = scalar(path.load(bound, self._arrays_by_buffer))

        return execute

    def _steer(self, op: Operation) -> Instruction:
        def steer(batch: Batch, r: list[Any]) -> None:
            self._path.is_steered |= not self.unknowns.guessed.isdisjoint(deciders(op))

        return steer

    def _loosen(self, op: PartitionViewOp) -> Instruction:
        """Guesses seldom fit a window into its tensor, but its op should be checked anyway."""
        result = self.code.register(op.result)

        def loosen(batch: Batch, r: list[Any]) -> None:
            if op.result in self.unknowns.guessed:
                if _fits(r[result]) and op.source not in self._misplaced:
                    self._misplaced.discard(op.result)
                else:
                    self._misplaced.add(op.result)
                    self._path.is_impossible |= any(extremes(at)[0] < 0 for at in r[result].corner)
                    r[result] = r[result]._replace(offset=0, parent=None, corner=())

        return loosen

    def attempt(self, path: ExecutionPath) -> ExecutionPath:
        self._path = path
        values = [
            self._given[argument]
            if argument in self._given
            else _scalars(argument.type)(path.draw(argument))
            for argument in self.function.args
        ]
        access_log = AccessLog(self, self._arrays.watched(values), self._misplaced)
        try:
            self._launch(path, values, access_log)
            path.has_returned = True
        except (KernelFault, ExecutionError) as error:
            ops = tuple(op for op in self.walk() if location_of(op) == error.diagnostic.location)
            path.executed.update(ops)
            path.see(Finding(error, ops))
        except _Stop:
            pass
        for finding in access_log.races():
            path.see(finding._replace(is_in_gm=True))
        return path

    def _launch(self, path: ExecutionPath, values: list[Any], access_log: AccessLog) -> None:
        if self.blocks is None:
            first = path.draw(GetBlockIdxOp)
            blocks = range(first, first + 1)
            count = path.drawn[GetBlockNumOp] = max(path.draw(GetBlockNumOp), first + 1)
            path.is_steered = first > 0
        else:
            blocks, count = range(self.blocks), self.blocks
        width = self.resident_blocks if self.joins_blocks else BATCH_CORES
        for start in range(0, len(blocks), width):
            chosen = np.array(blocks[start : start + width])
            # Nothing is computed, so what a memory holds never matters.
            memory = LocalMemory(self.target, len(chosen), self._annex)
            memory = self._memories.setdefault(len(chosen), memory)
            checker = _CuringChecker(self._index, access_log, report=path.report)
            wave, registers = Wave(len(blocks), self.resident_blocks), self.registers_for(values)
            cluster = new_cluster(
                self.cores, memory, chosen, count, wave, registers, checker, False, path.spend
            )
            for part in run_wave(self, wave, [cluster]):
                path.spend(part[0])
