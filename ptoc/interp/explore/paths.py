"""One run of a function on guesses, in which ops are bound and checked but never computed."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation

from ptoc.diagnostics import ExecutionError, KernelFault
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.entries import identity_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.ops.views import PartitionViewOp
from ptoc.interp.checks.access_index import AccessIndex
from ptoc.interp.checks.array_uses import ArrayUses
from ptoc.interp.checks.checker import Checker
from ptoc.interp.checks.global_memory import AccessLog
from ptoc.interp.explore.unknowns import MANY, Case, Launching, Loaded, Unknown, Unknowns, deciders
from ptoc.interp.machine.batch import Batch, new_cluster
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.findings import Finding
from ptoc.interp.machine.memory import LocalMemory
from ptoc.interp.machine.wave import Wave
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

    def but(self, unknown: Unknown, value: int) -> "Guesses":
        return Guesses(self.default, frozenset((dict(self.chosen) | {unknown: value}).items()))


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
    cases: set[Case] = field(default_factory=set[Case])
    executed: set[Operation] = field(default_factory=set[Operation])
    findings: dict[Hashable, PathFinding] = field(default_factory=dict[Hashable, PathFinding])
    is_steered: bool = False
    has_returned: bool = False
    _reads: Counter[Operation] = field(default_factory=Counter[Operation])
    _memory: dict[Hashable, int] = field(default_factory=dict[Hashable, int])

    def draw(self, unknown: Unknown) -> int:
        if unknown not in self.drawn:
            default = {Launching.INDEX: 0, Launching.COUNT: max(self.guesses.default, 1)}
            guess = default[unknown] if isinstance(unknown, Launching) else self.guesses.default
            self.drawn[unknown] = dict(self.guesses.chosen).get(unknown, guess)
        return self.drawn[unknown]

    def load(self, bound: BoundOp) -> int:
        """Two reads of one element of GM agree, as copies of an op made by a pass must."""
        self._reads[bound.op] += 1
        guess = self.draw(Loaded(bound.op, 1 - self._reads[bound.op] % 2))
        if bound.accesses and (access := bound.accesses[0]).tile is None:
            return self._memory.setdefault(
                (access.memory, np.asarray(access.start).tobytes()), guess
            )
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
        self._index = AccessIndex(self)
        self._arrays = ArrayUses(self)
        self._memories = dict[int, LocalMemory]()

    def translate(self, op: Operation) -> None:
        if isinstance(op, PipeOp) and type(op) in SEMANTICS:
            return self.code.emit(self._pipe_op(op))
        if isinstance(op, SyncOp):
            self.code.emit(lambda batch, r: self._path.executed.add(op))
        if deciders(op):
            self.code.emit(self._probe(op))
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
            if batch.monitor:
                batch.monitor.issue(bound, batch)
            for register, scalar in results:
                r[register] = scalar(path.load(bound))

        return execute

    def _probe(self, op: Operation) -> Instruction:
        values = deciders(op)
        registers = self.code.registers(values)

        def probe(batch: Batch, r: list[Any]) -> None:
            if (op, 0) not in self.unknowns.cases:
                return
            self._path.is_steered |= not self.unknowns.guessed.isdisjoint(values)
            given = [r[each] for each in registers]
            agree = all(type(value) is int for value in given)
            for held in [given] if agree else np.broadcast(*(np.asarray(v, object) for v in given)):
                if not isinstance(op, scf.ForOp):
                    self._path.cases.add((op, held[0]))
                elif held[2] > 0:
                    trips = -((held[0] - held[1]) // held[2])
                    self._path.cases.add((op, min(max(trips, 0), MANY)))

        return probe

    def _loosen(self, op: PartitionViewOp) -> Instruction:
        """Guesses seldom fit a window into its tensor, but its op should be checked anyway."""
        result = self.code.register(op.result)

        def loosen(batch: Batch, r: list[Any]) -> None:
            if op.result in self.unknowns.guessed:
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
        access_log = AccessLog(self, self._arrays.watched(values), self.unknowns.guessed)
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
            path.see(finding)
        return path

    def _launch(self, path: ExecutionPath, values: list[Any], access_log: AccessLog) -> None:
        if self.blocks is None:
            first = path.draw(Launching.INDEX)
            blocks = range(first, first + 1)
            count = path.drawn[Launching.COUNT] = max(path.draw(Launching.COUNT), first + 1)
            path.is_steered = first > 0
        else:
            blocks, count = range(self.blocks), self.blocks
        width = self.resident_blocks if self.joins_blocks else BATCH_CORES
        for start in range(0, len(blocks), width):
            chosen = np.array(blocks[start : start + width])
            # Nothing is computed, so what a memory holds never matters.
            memory = LocalMemory(self.target, len(chosen), self._annex)
            memory = self._memories.setdefault(len(chosen), memory)
            checker = Checker(self._index, access_log, report=path.report)
            wave, registers = Wave(len(blocks), self.resident_blocks), self.registers_for(values)
            cluster = new_cluster(
                self.cores, memory, chosen, count, wave, registers, checker, False, path.spend
            )
            for part in run_wave(self, wave, [cluster]):
                path.spend(part[0])
