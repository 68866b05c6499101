"""The instructions that hand ops to the pipes, and show them to the monitors."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import SSAValue

from ptoc.dialects.op import PipeOp
from ptoc.dialects.ops import sync
from ptoc.dialects.types import PtrType, ShapedType
from ptoc.interp.arith import from_elements
from ptoc.interp.binder import Binder
from ptoc.interp.code import Code, Instruction
from ptoc.interp.group import Group
from ptoc.interp.steps import Step
from ptoc.interp.values import uniform

_CACHED_STEPS = 1 << 15


Finder = Callable[[Group, list[Any]], Step]


def _key_function(code: Code, op: PipeOp) -> Callable[[list[Any]], Any]:
    """What decides how the op is bound, given the registers: all but where its windows lie."""
    site = code.fresh()
    code.constant(site, site)
    varying = [value for value in op.operands if code.register(value) not in code.constants]
    floats = code.registers([value for value in varying if isinstance(value.type, AnyFloat)])
    views = code.registers([value for value in varying if isinstance(value.type, ShapedType)])
    others = itemgetter(site, *(r for r in code.registers(varying) if r not in floats + views))
    if not floats and not views:
        return others
    return lambda r: (
        others(r),
        *[r[register].tobytes() for register in floats],
        *[(r[register].shape, r[register].strides) for register in views],
    )


def step_finder(code: Code, op: PipeOp) -> Finder:
    """Binds the op to its operands, or finds the step that they were bound in before."""
    registers: dict[Any, int] = {value: code.register(value) for value in op.operands}
    if any(isinstance(value.type, PtrType) for value in op.operands):
        return lambda group, r: Binder(op, group, registers).bind()
    key_of = _key_function(code, op)

    def find(group: Group, r: list[Any]) -> Step:
        try:
            step, windows = group.chip.bindings[key_of(r)]
        except KeyError:
            return bind(group, key_of(r))
        except TypeError:  # The cores differ in an integer, which is then an array and no key.
            return Binder(op, group, registers).bind()
        if not windows:
            return step
        touches = step.touches.copy()
        for position, register, window in windows:
            touches[position] = window.move_to(r[register])
        return Step(op, step.pipe, touches, step.action, step)

    def bind(group: Group, key: Any) -> Step:
        binder, bindings = Binder(op, group, registers), group.chip.bindings
        step = binder.bind()
        if len(bindings) >= _CACHED_STEPS:
            bindings.clear()
        if not any(window.is_pinned for window in binder.windows.values()):
            windows = [
                (at, registers[step.touches[at].operand], w) for at, w in binder.windows.items()
            ]
            bindings[key] = step, windows
        return step

    return find


def pipe_op(code: Code, op: PipeOp) -> Instruction:
    find = step_finder(code, op)
    result = code.register(op.results[0]) if op.results else None

    def execute(group: Group, r: list[Any]) -> None:
        step = find(group, r)
        for monitor in group.monitors:
            monitor.step(step, group)
        if result is not None:
            r[result] = from_elements(step.action(), op.results[0].type)
        elif group.computes:
            step.action()

    return execute


def sync_op(code: Code, op: sync.SyncOp) -> Instruction:
    def register_of(id: int | SSAValue) -> int:
        return code.register(id) if isinstance(id, SSAValue) else code.constant(code.fresh(), id)

    if isinstance(op, sync.FlagOp):
        event = register_of(op.event)

        def execute(group: Group, r: list[Any]) -> None:
            for monitor in group.monitors:
                monitor.flag(op, uniform(r[event]), group)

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
