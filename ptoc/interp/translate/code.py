"""A flat list of closures over a register file: what a function is translated into.

A batch's whole state is then its registers, its memory and a counter, so it can split anywhere.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import PtocError
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.values import uniform

Instruction = Callable[[Batch, list[Any]], int | None]
"""Acts on a batch and its registers. Returns where to jump, or None to go on."""


@dataclass(slots=True)
class Label:
    position: int = -1


class Code:
    def __init__(self) -> None:
        self.instructions = list[Instruction]()
        self.origins = list[Operation | None]()
        """The op that each instruction does the work of."""
        self.origin: Operation | None = None
        self.initial_registers = list[Any]()
        self.constants = set[int]()
        """The registers that no instruction writes."""
        self.register_of = dict[SSAValue, int]()

    def fresh(self) -> int:
        self.initial_registers.append(None)
        return len(self.initial_registers) - 1

    def register(self, value: SSAValue) -> int:
        if value not in self.register_of:
            self.register_of[value] = self.fresh()
        return self.register_of[value]

    def registers(self, values: Sequence[SSAValue]) -> list[int]:
        return [self.register(value) for value in values]

    def constant(self, register: int, value: Any) -> int:
        self.initial_registers[register] = value
        self.constants.add(register)
        return register

    def holding(self, value: SSAValue | int) -> int:
        is_computed = isinstance(value, SSAValue)
        return self.register(value) if is_computed else self.constant(self.fresh(), value)

    def emit(self, instruction: Instruction) -> None:
        self.instructions.append(instruction)
        self.origins.append(self.origin)

    def place(self, label: Label) -> Label:
        label.position = len(self.instructions)
        return label

    def jump(self, label: Label) -> None:
        self.emit(lambda batch, r: label.position)

    def jump_unless(self, condition: SSAValue, label: Label) -> None:
        register = self.register(condition)
        self.emit(lambda batch, r: None if uniform(r[register]) else label.position)

    def move(self, values: Sequence[SSAValue], targets: Sequence[int]) -> None:
        sources = self.registers(values)

        def move(batch: Batch, r: list[Any]) -> None:
            for target, value in zip(targets, [r[source] for source in sources], strict=True):
                r[target] = value

        if targets:
            self.emit(move)

    def assign(self, register: int, value: Any) -> None:
        self.emit(lambda batch, r: r.__setitem__(register, value))

    def fold(self, function: Callable[..., Any], values: Sequence[SSAValue], result: int) -> bool:
        """Makes the result a constant, if it is one. An error waits until the op is reached."""
        operands = self.registers(values)
        if self.constants.issuperset(operands):
            with suppress(PtocError):
                self.constant(result, function(*(self.initial_registers[o] for o in operands)))
        return result in self.constants

    def compute(self, function: Callable[..., Any], values: Sequence[SSAValue], to: int) -> None:
        operands = self.registers(values)
        first, second = operands[0], operands[-1]
        gather = itemgetter(*operands)

        def unary(batch: Batch, r: list[Any]) -> None:
            r[to] = function(r[first])

        def binary(batch: Batch, r: list[Any]) -> None:
            r[to] = function(r[first], r[second])

        def general(batch: Batch, r: list[Any]) -> None:
            r[to] = function(*gather(r))

        self.emit({1: unary, 2: binary}.get(len(operands), general))
