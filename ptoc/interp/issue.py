"""The instructions that hand ops to the pipes, and show them to the monitors."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import SSAValue

from ptoc.dialects.op import PipeOp
from ptoc.dialects.ops import sync
from ptoc.dialects.ops.scalar import LoadOp, StoreOp
from ptoc.dialects.types import PtrType, ShapedType
from ptoc.interp.arith import from_elements
from ptoc.interp.binder import Binder
from ptoc.interp.code import Code, Instruction
from ptoc.interp.group import Group
from ptoc.interp.steps import Step
from ptoc.interp.values import uniform

_CACHED_STEPS = 1 << 15


def _key_function(code: Code, op: PipeOp) -> Callable[[list[Any]], Any]:
    """What decides how the op is bound, given the registers: all but where its windows lie."""
    site = code.fresh()
    code.constant(site, site)
    operands = list(op.operands)
    if isinstance(op, LoadOp | StoreOp):
        operands.remove(op.ptr)
        operands.remove(op.offset)
    varying = [value for value in operands if code.register(value) not in code.constants]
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
        self._op = op
        self._registers: dict[Any, int] = {value: code.register(value) for value in op.operands}
        self.key_of = _key_function(code, op)

    def find(self, group: Group, r: list[Any]) -> Step:
        key = self.key_of(r)
        try:
            step = group.chip.steps.get(key)
        except TypeError:  # The cores differ in an integer, which is then an array and no key.
            return Binder(self._op, group, self._registers).bind()
        if step is None:
            return self._bind(group, key)
        step.touches = step.touches.copy()  # A monitor may have kept the list.
        for position, window in step.windows:
            step.touches[position] = window.move(r)
        return step

    def _bind(self, group: Group, key: Any) -> Step:
        step, steps = Binder(self._op, group, self._registers).bind(), group.chip.steps
        if len(steps) >= _CACHED_STEPS:
            steps.clear()
        if not any(window.is_pinned for _, window in step.windows):
            steps[key], step.may_recur = step, True
        return step


def pipe_op(code: Code, op: PipeOp) -> Instruction:
    finder = StepFinder(code, op)
    find, key_of, results = finder.find, finder.key_of, code.registers(op.results)
    types = op.result_types

    def execute(group: Group, r: list[Any]) -> None:
        step = find(group, r)
        for monitor in group.monitors:
            monitor.step(step, group)
        if results:
            r[results[0]] = from_elements(step.action(), types[0])
        elif group.computes:
            step.action()

    def execute_on_chip(group: Group, r: list[Any]) -> None:
        """The same, with one call fewer, which is a tenth of a small op's time."""
        try:
            step = group.chip.steps[key_of(r)]
        except (KeyError, TypeError):
            step = find(group, r)
        for monitor in group.monitors:
            monitor.step(step, group)
        if group.computes:
            step.action()

    in_gm = any(isinstance(value.type, PtrType | ShapedType) for value in op.operands)
    return execute if results or in_gm else execute_on_chip


def sync_op(code: Code, op: sync.SyncOp) -> Instruction:
    def register_of(id: int | SSAValue) -> int:
        return code.register(id) if isinstance(id, SSAValue) else code.constant(code.fresh(), id)

    if isinstance(op, sync.FlagOp):
        event = register_of(op.event)

        def execute(group: Group, r: list[Any]) -> None:
            id = r[event]
            for monitor in group.monitors:
                monitor.flag(op, id if type(id) is int else uniform(id), group)

    elif isinstance(op, sync.BufferLockOp):
        buffer = register_of(op.buffer)

        def execute(group: Group, r: list[Any]) -> None:
            for monitor in group.monitors:
                monitor.lock(op, uniform(r[buffer]), group)

    else:
        assert isinstance(op, sync.AnyBarrierOp)

        def execute(group: Group, r: list[Any]) -> None:
            for monitor in group.monitors:
                monitor.barrier(op, group)

    return execute
