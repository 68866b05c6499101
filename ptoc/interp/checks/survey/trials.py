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
from ptoc.dialects.locations import location_of
from ptoc.dialects.op import PipeOp
from ptoc.dialects.ops.sync import SyncOp
from ptoc.dialects.ops.views import PartitionViewOp
from ptoc.interp import arith, issue
from ptoc.interp.binder import MEANINGS
from ptoc.interp.checks.accesses import Atlas
from ptoc.interp.checks.arrays import ArrayUses
from ptoc.interp.checks.checker import Checker
from ptoc.interp.checks.global_memory import Traffic
from ptoc.interp.checks.reports import Finding
from ptoc.interp.checks.survey.stand_ins import stand_ins
from ptoc.interp.checks.survey.unknowns import (
    MANY,
    Case,
    Launching,
    Loaded,
    Unknown,
    Unknowns,
    deciders,
)
from ptoc.interp.code import Instruction
from ptoc.interp.group import Chip, Group
from ptoc.interp.launch import GROUP_CORES, dated, run_group
from ptoc.interp.program import Program
from ptoc.interp.steps import Step

_STEPS_BETWEEN_REPORTS = 4096


class Guesses(NamedTuple):
    default: int
    chosen: frozenset[tuple[Unknown, int]] = frozenset()

    def but(self, unknown: Unknown, value: int) -> "Guesses":
        return Guesses(self.default, frozenset((dict(self.chosen) | {unknown: value}).items()))


class Sighting(NamedTuple):
    finding: Finding
    is_unconditional: bool
    """Whether no guess had yet chosen the path."""


class _Stop(Exception):
    """The trial cannot usefully go on."""


@dataclass(eq=False)
class Trial:
    guesses: Guesses
    allowance: int
    """The steps that it may still take. Negative if it was cut short."""
    progress: Callable[[int], None] | None = None
    """Is told the allowance now and then."""
    drawn: dict[Unknown, int] = field(default_factory=dict[Unknown, int])
    cases: set[Case] = field(default_factory=set[Case])
    executed: set[Operation] = field(default_factory=set[Operation])
    sightings: dict[Hashable, Sighting] = field(default_factory=dict[Hashable, Sighting])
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

    def load(self, step: Step) -> int:
        """Two reads of one element of GM agree, as copies of an op made by a pass must."""
        self._reads[step.op] += 1
        guess = self.draw(Loaded(step.op, 1 - self._reads[step.op] % 2))
        if step.touches and (touch := step.touches[0]).tile is None:
            return self._memory.setdefault((touch.memory, np.asarray(touch.start).tobytes()), guess)
        return guess

    def spend(self, group: Group) -> None:
        self.allowance -= 1
        if self.allowance < 0:
            raise _Stop
        if self.progress and not self.allowance % _STEPS_BETWEEN_REPORTS:
            self.progress(self.allowance)

    def see(self, finding: Finding) -> None:
        self.sightings.setdefault(finding.key, Sighting(finding, not self.is_steered))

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
    """A program with probes, which tell the trial in progress what it has covered."""

    def __init__(
        self, function: FuncOp, known: Mapping[BlockArgument, Any], blocks: int | None
    ) -> None:
        self._trial = Trial(Guesses(0), 0)
        super().__init__(function)
        self.unknowns = Unknowns(self, known, blocks)
        self.blocks = blocks
        given, self._annex = stand_ins(function)
        self._given = {**given, **known}
        self._atlas = Atlas(self)
        self._arrays = ArrayUses(self)
        self._chips = dict[int, Chip]()

    def translate(self, op: Operation) -> None:
        if isinstance(op, PipeOp) and type(op) in MEANINGS:
            return self.code.emit(self._pipe_op(op))
        if isinstance(op, SyncOp):
            self.code.emit(lambda group, r: self._trial.executed.add(op))
        if deciders(op):
            self.code.emit(self._probe(op))
        super().translate(op)
        if isinstance(op, PartitionViewOp):
            self.code.emit(self._loosen(op))
        return None

    def _pipe_op(self, op: PipeOp) -> Instruction:
        find = issue.StepFinder(self.code, op).find
        results = [(self.code.register(value), _scalars(value.type)) for value in op.results]

        def execute(group: Group, r: list[Any]) -> None:
            trial = self._trial
            trial.spend(group)
            trial.executed.add(op)
            try:
                step = find(group, r)
            except KernelFault as fault:
                trial.see(Finding(dated(fault, group), (op,)))
                step = Step(op, op.pipe(self.target), [], tuple)
            for monitor in group.monitors:
                monitor.step(step, group)
            for register, scalar in results:
                r[register] = scalar(trial.load(step))

        return execute

    def _probe(self, op: Operation) -> Instruction:
        values = deciders(op)
        registers = self.code.registers(values)

        def probe(group: Group, r: list[Any]) -> None:
            if (op, 0) not in self.unknowns.cases:
                return
            self._trial.is_steered |= not self.unknowns.guessed.isdisjoint(values)
            given = [r[each] for each in registers]
            agree = all(type(value) is int for value in given)
            for held in [given] if agree else np.broadcast(*(np.asarray(v, object) for v in given)):
                if not isinstance(op, scf.ForOp):
                    self._trial.cases.add((op, held[0]))
                elif held[2] > 0:
                    trips = -((held[0] - held[1]) // held[2])
                    self._trial.cases.add((op, min(max(trips, 0), MANY)))

        return probe

    def _loosen(self, op: PartitionViewOp) -> Instruction:
        """Guesses seldom fit a window into its tensor, but its op should be checked anyway."""
        result = self.code.register(op.result)

        def loosen(group: Group, r: list[Any]) -> None:
            if op.result in self.unknowns.guessed:
                r[result] = r[result]._replace(offset=0, parent=None, corner=())

        return loosen

    def attempt(self, trial: Trial) -> Trial:
        self._trial = trial
        values = [
            self._given[argument]
            if argument in self._given
            else _scalars(argument.type)(trial.draw(argument))
            for argument in self.function.args
        ]
        traffic = Traffic(self.target, self._arrays.watched(values), self.unknowns.guessed)
        try:
            self._launch(trial, values, traffic)
            trial.has_returned = True
        except (KernelFault, ExecutionError) as error:
            ops = tuple(op for op in self.walk() if location_of(op) == error.diagnostic.location)
            trial.executed.update(ops)
            trial.see(Finding(error, ops))
        except _Stop:
            pass
        for finding in traffic.races():
            trial.see(finding)
        return trial

    def _launch(self, trial: Trial, values: list[Any], traffic: Traffic) -> None:
        if self.blocks is None:
            first = trial.draw(Launching.INDEX)
            blocks = range(first, first + 1)
            count = trial.drawn[Launching.COUNT] = max(trial.draw(Launching.COUNT), first + 1)
            trial.is_steered = first > 0
        else:
            blocks, count = range(self.blocks), self.blocks
        for start in range(0, len(blocks), GROUP_CORES):
            cores = np.array(blocks[start : start + GROUP_CORES])
            # Nothing is computed, so what a chip holds never matters.
            chip = self._chips.setdefault(len(cores), Chip(self.target, len(cores), self._annex))
            checker = Checker(self._atlas, traffic, report=trial.report)
            registers = self.registers_for(values)
            group = Group(chip, cores, count, registers, [checker], False, trial.spend)
            for part in run_group(self, group):
                trial.spend(part)
