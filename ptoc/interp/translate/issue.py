"""The instructions that hand ops to the pipes, and show them to the monitors."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import SSAValue

from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops import sync
from ptoc.dialects.pto.types import PtrType, ShapedType, TileBufType
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.values import uniform
from ptoc.interp.semantics.arith import element_reader
from ptoc.interp.semantics.binder import Binder
from ptoc.interp.translate.code import Code, Instruction

_CACHED_STEPS = 1 << 15


def _key_function(code: Code, site: int, varying: Sequence[SSAValue]) -> Callable[[list[Any]], Any]:
    """What decides how an op is bound, given the registers: all but where its windows lie."""
    floats = code.registers([value for value in varying if isinstance(value.type, AnyFloat)])
    views = code.registers([value for value in varying if isinstance(value.type, ShapedType)])
    others = itemgetter(site, *(r for r in code.registers(varying) if r not in floats + views))
    if not floats and not views:
        return others
    if not floats and len(views) == 1:
        return lambda r: (others(r), r[views[0]].shape, r[views[0]].strides)
    return lambda r: (
        others(r),
        *[r[register].tobytes() for register in floats],
        *[(r[register].shape, r[register].strides) for register in views],
    )


class StepFinder:
    """Binds an op to its operands, or finds the step that they were bound in before."""

    def __init__(self, code: Code, op: PipeOp) -> None:
        self._code = code
        self._op = op
        self.site = code.fresh()
        code.constant(self.site, self.site)
        self._registers: dict[Any, int] = {value: code.register(value) for value in op.operands}
        self.varying = [value for value, r in self._registers.items() if r not in code.constants]
        self._deciding = self.varying
        self.key_of = _key_function(code, self.site, self._deciding)

    def find(self, batch: Batch, r: list[Any]) -> BoundOp:
        try:
            step = batch.memory.steps[self.key_of(r)]
        except (KeyError, TypeError):
            return self._bind(batch, r)
        step.accesses = step.accesses.copy()  # A monitor may have kept the list.
        for position, window in step.windows:
            step.accesses[position] = window.move(r)
        for register, elements in step.scalars:
            elements[:] = np.asarray(r[register])
        return step

    def _bind(self, batch: Batch, r: list[Any]) -> BoundOp:
        binder = Binder(self._op, batch, self._registers, self.varying)
        step, steps, free = binder.bind(), batch.memory.steps, binder.free_operands
        if not free.isdisjoint(self._deciding):
            self._deciding = [value for value in self._deciding if value not in free]
            self.key_of = _key_function(self._code, self.site, self._deciding)
        if len(steps) >= _CACHED_STEPS:
            steps.clear()
        if not any(window.is_pinned for _, window in step.windows):
            # An integer in which the cores differ is an array, and so no key.
            with suppress(TypeError):
                steps[self.key_of(r)], step.may_recur = step, True
        return step


def pipe_op(code: Code, op: PipeOp) -> Instruction:
    finder = StepFinder(code, op)
    find, key_of, results = finder.find, finder.key_of, code.registers(op.results)
    scalar = element_reader(op.results[0].type) if results else None

    def execute(batch: Batch, r: list[Any]) -> None:
        step = find(batch, r)
        for monitor in batch.monitors:
            monitor.step(step, batch)
        if scalar:
            r[results[0]] = scalar(step.action())
        elif batch.computes:
            step.action()

    def execute_on_chip(batch: Batch, r: list[Any]) -> None:
        """The same, with one call fewer, which is a tenth of a small op's time."""
        try:
            step = batch.memory.steps[key_of(r) if varies else site]
        except (KeyError, TypeError):
            step = find(batch, r)
        for monitor in batch.monitors:
            monitor.step(step, batch)
        if batch.computes:
            step.action()

    site, varies = finder.site, bool(finder.varying)
    in_gm = any(isinstance(value.type, PtrType | ShapedType) for value in op.operands)
    has_scalars = any(not isinstance(value.type, TileBufType) for value in finder.varying)
    return execute if results or in_gm or has_scalars else execute_on_chip


def sync_op(code: Code, op: sync.SyncOp) -> Instruction:
    def register_of(id: int | SSAValue) -> int:
        return code.register(id) if isinstance(id, SSAValue) else code.constant(code.fresh(), id)

    if isinstance(op, sync.FlagOp):
        event = register_of(op.event)

        def execute(batch: Batch, r: list[Any]) -> None:
            id = r[event]
            for monitor in batch.monitors:
                monitor.flag(op, id if type(id) is int else uniform(id), batch)

    elif isinstance(op, sync.BufferLockOp):
        buffer = register_of(op.buffer)

        def execute(batch: Batch, r: list[Any]) -> None:
            for monitor in batch.monitors:
                monitor.lock(op, uniform(r[buffer]), batch)

    else:
        assert isinstance(op, sync.AnyBarrierOp)

        def execute(batch: Batch, r: list[Any]) -> None:
            for monitor in batch.monitors:
                monitor.barrier(op, batch)

    return execute
