"""A function, translated once into instructions that any number of launches can run."""

import importlib
import pkgutil
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.module import target_of
from ptoc.dialects.pto.lifetimes import is_fresh
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops import buffers, scalar, sync
from ptoc.interp import semantics
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics import arith, views
from ptoc.interp.semantics.binder import SEMANTICS
from ptoc.interp.translate import core_state, issue
from ptoc.interp.translate.code import Code
from ptoc.interp.translate.control_flow import ControlFlow
from ptoc.interp.translate.data_flow import DataFlow

for _family in pkgutil.iter_modules(semantics.__path__):
    importlib.import_module(f"{semantics.__name__}.{_family.name}")


class Program:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.target = target_of(function)
        self.code = Code()
        self.registers = self.code.register_of
        self._arguments = self.code.registers(function.args)
        self._ops = list[Operation]()
        self._control = ControlFlow(self.code, self._visit)
        with np.errstate(all="ignore"):
            self.results = self._control.translate_from(function)

    @cached_property
    def flow(self) -> DataFlow:
        return DataFlow(self.walk())

    @cached_property
    def is_serial(self) -> bool:
        """Whether the outcome depends on the order of the blocks, which then run one by one."""
        return any(isinstance(op, PipeOp) and op.depends_on_block_order for op in self.walk())

    def registers_for(self, arguments: Sequence[Any]) -> list[Any]:
        registers = self.code.initial_registers.copy()
        for register, value in zip(self._arguments, arguments, strict=True):
            registers[register] = value
        return registers

    def new_results(self, blocks: int) -> list[Array | None]:
        """Room for the scalars that the blocks return. Tiles and views end with the launch."""
        return [
            np.zeros(blocks, arith.float_type(type) if isinstance(type, AnyFloat) else np.int64)
            if isinstance(type, AnyFloat | IntegerType | IndexType)
            else None
            for type in self.function.function_type.outputs
        ]

    def walk(self) -> Sequence[Operation]:
        """The ops of the function, and of those that it calls."""
        return self._ops

    def _visit(self, op: Operation) -> None:
        self._ops.append(op)
        outer, self.code.origin = self.code.origin, op
        self.translate(op)
        self._control.pass_by(op)
        self.code.origin = outer

    def translate(self, op: Operation) -> None:
        code = self.code
        match op:
            case PipeOp() if type(op) in SEMANTICS:
                code.emit(issue.pipe_op(code, op))
            case sync.SyncOp():
                code.emit(issue.sync_op(code, op))
            case ConstantOp():
                code.constant(code.register(op.result), arith.constant(op))
            case scalar.IdentityOp():
                code.emit(core_state.identity(code, op))
            case scalar.DeclareArrayOp():
                code.emit(core_state.declare_array(code, op))
            case buffers.GetValidShapeOp():
                for axis, result in enumerate(code.registers(op.results)):
                    code.compute(partial(views.valid_extent, axis), op.operands, result)
            case _ if isinstance(op, core_state.ArrayAccessOp):
                code.emit(core_state.access_array(code, op))
            case _ if not self._control.translate(op):
                self._translate_function_of_operands(op)
            case _:
                pass

    def _translate_function_of_operands(self, op: Operation) -> None:
        function = arith.function_of(op) or views.function_of(op)
        if function is None:
            raise Unsupported(location_of(op), f"ptoc cannot run {op.name}")
        value = (op.results or op.operands)[0]
        result = self.code.register(value)
        if buffers.is_resized(value) or not self.code.fold(function, op.operands, result):
            self.code.compute(function, op.operands, result)
        if is_fresh(op) and not issue.is_overwritten_at_once(op, self.target):
            self.code.emit(issue.renewal(self.code, value))
