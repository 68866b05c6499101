"""A kernel as PyPTO's wrapper calls it, for one task or for several at once."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any, cast

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Region

from ptoc.diagnostics import ArgumentError, PtocError
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.entries import entry_function, identity_of, joined, ring_bytes
from ptoc.dialects.module import Module, functions
from ptoc.dialects.pto.attributes import KernelKind, KernelKindAttr
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.scalar import GetBlockIdxOp, GetBlockNumOp, IdentityOp
from ptoc.dialects.pto.ops.sections import declared_kind
from ptoc.dialects.pto.types import PtrType
from ptoc.interp.checks.runs import CheckingInterpreter
from ptoc.interp.machine.values import NUMPY_TYPES, Array, HostArray, Integer, Pointer, simplest
from ptoc.interp.runtime.arguments import bind_argument, is_scalar, supplied
from ptoc.interp.semantics.arith import is_integer, wrapper
from ptoc.interp.timing import profile
from ptoc.interp.translate.program import Program
from ptoc.pypto.chip_tensors import ChipTensor
from ptoc.pypto.orchestration import KernelSource

TaskValue = ChipTensor | int | float | None


class TaskKernel:
    def __init__(self, source: KernelSource, module: Module) -> None:
        self.name = source.name
        halves = [entry_function(module, name) for name in source.functions]
        halves.sort(key=lambda half: declared_kind(half) is KernelKind.VECTOR)
        if len(halves) < source.lanes:
            halves.insert(0, _idle_cube(module))
        function = halves[0]
        if len(halves) > 1:
            function = joined(module, "__ptoc_block", halves, takes_blocks=True)
        self.program = Program(function)
        self.interpreter = CheckingInterpreter(self.program)
        ops = (op for op in self.program.walk() if isinstance(op, PipeOp))
        self.takes_turns = any(op.depends_on_block_order and not op.is_atomic for op in ops)
        """Atomic stores need not: the chip makes them in any order too."""
        self.can_share_a_launch = not (self.program.joins_blocks or self.takes_turns)
        self._given = [argument for argument in function.args if not identity_of(argument)]
        probes = [Pointer(host_array("", np.zeros(0, np.uint8)), 0) for _ in function.args]
        written = self.interpreter.arrays.written(probes)
        self.writes = [probes[argument.index].buffer in written for argument in self._given]
        self._rings = ring_bytes(halves[0])

    def check_arguments(self, values: Sequence[TaskValue]) -> None:
        function = self.program.function
        expected = list(map(is_scalar, self._given))
        if [isinstance(value, int | float) for value in values] != expected[: len(values)] or any(
            expected[len(values) :]
        ):
            message = f"the arguments of a task do not fit {self.name}"
            raise ArgumentError(location_of(function), message)

    def bind(self, columns: Sequence[Sequence[Any]], blocks: Sequence[int]) -> list[Any]:
        """The registers of a launch, given each argument's value for each task.

        A tensor is given as a `Pointer`, in an array that is the same for all the tasks.
        """
        registers, given = list[Any](), chain(columns, repeat([None]))
        for argument in self.program.function.args:
            if kind := identity_of(argument):
                registers.append(_identity(kind, blocks))
            elif (column := next(given))[0] is None:
                registers.append(self._workspace(argument, sum(blocks)))
            elif isinstance(column[0], Pointer):
                offsets = np.repeat([pointer.offset for pointer in column], blocks)
                registers.append(Pointer(column[0].buffer, simplest(offsets)))
            elif is_integer(argument.type):
                numbers = [wrapper(argument.type)(int(number)) for number in column]
                registers.append(simplest(np.repeat(np.array(numbers, np.int64), blocks)))
            else:
                floats = np.concatenate([bind_argument(argument, number) for number in column])
                is_uniform = floats.tobytes() == floats[:1].tobytes() * len(floats)
                registers.append(floats[:1] if is_uniform else np.repeat(floats, blocks))
        return registers

    def _workspace(self, argument: BlockArgument, blocks: int) -> Pointer:
        ring = np.zeros(self._rings.get(argument.index, 0) * blocks, np.uint8)
        return supplied(argument, blocks) or Pointer(host_array("the pipe's ring", ring), 0)

    def microseconds(self, registers: Sequence[Any], blocks: int) -> float | None:
        """The modelled time of a launch of one task, unless it goes wrong."""
        arguments = list(map(_as_argument, self.program.function.args, registers))
        with suppress(PtocError):
            return profile(self.program, arguments, blocks).microseconds
        return None


def _idle_cube(module: Module) -> FuncOp:
    """A block has two vector cores only if it has a cube."""
    name = "__ptoc_idle_cube"
    if (idle := next((f for f in functions(module) if f.sym_name.data == name), None)) is None:
        module.body.block.add_op(idle := FuncOp(name, ((), ()), Region(Block([ReturnOp()]))))
        idle.attributes[KernelKindAttr.name] = KernelKindAttr(KernelKind.CUBE)
    return idle


def _identity(kind: type[IdentityOp], blocks: Sequence[int]) -> Integer | None:
    """None where a launch's own count is the task's."""
    if len(blocks) > 1 and kind is GetBlockIdxOp:
        return simplest(np.concatenate([np.arange(count) for count in blocks]))
    return (
        simplest(np.repeat(blocks, blocks)) if len(blocks) > 1 and kind is GetBlockNumOp else None
    )


def host_array(name: str, data: Array) -> HostArray:
    return HostArray(name, data, data.ctypes.data, len(data))


def _as_argument(argument: BlockArgument, register: Any) -> Any:
    if isinstance(register, Pointer) and isinstance(argument.type, PtrType):
        data, dtype = register.buffer.bytes[register.offset :], argument.type.dtype
        return data[: len(data) - len(data) % dtype.size].view(NUMPY_TYPES[dtype])
    if identity_of(argument):
        return None
    return register if isinstance(register, int) else float(cast(Array, register)[0])
