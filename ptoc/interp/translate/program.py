"""A function, translated once into instructions that any number of launches can run."""

import importlib
import pkgutil
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.connections import Connections
from ptoc.dialects.entries import identity_of
from ptoc.dialects.module import target_of
from ptoc.dialects.placement import kind_of, kinds_in, own_kind, reachable
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.lifetimes import is_fresh
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops import buffers, scalar, structs, sync
from ptoc.dialects.pto.ops.cross_core import CacheFlushOp, CrossCoreOp, SetFftsOp, SyncAllOp
from ptoc.dialects.pto.ops.debug import PrintingOp
from ptoc.dialects.pto.ops.mx_matmul import is_rebound
from ptoc.dialects.pto.ops.pipe_setup import InitializePipeOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp
from ptoc.dialects.pto.ops.remote import CallStyleOp, RemoteOp
from ptoc.dialects.pto.ops.sections import SectionOp, declared_kind
from ptoc.dialects.pto.synchronisation import Reach
from ptoc.dialects.pto.types import ShapedType
from ptoc.interp import semantics
from ptoc.interp.machine.cores import FIRST_VECTOR, MIXED, Core
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics import arith, views
from ptoc.interp.semantics.binder import SEMANTICS
from ptoc.interp.translate import between_cores, between_devices, core_state, issue
from ptoc.interp.translate.code import Code, Instruction, Label
from ptoc.interp.translate.control_flow import ControlFlow
from ptoc.interp.translate.data_flow import DataFlow
from ptoc.interp.translate.pipes import Pipes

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
        ops = reachable(function)
        kinds = kinds_in(ops)
        self.cores = MIXED if len(kinds) > 1 else (Core(0, min(kinds, default=KernelKind.VECTOR)),)
        """Those of one block."""
        self.connections = Connections(ops)
        self._pipes = Pipes(self.code, self.connections, self.target, self._visit)
        self._control = ControlFlow(self.code, self._visit, self._pipes.close)
        for argument in function.args:
            if kind := identity_of(argument):
                self.code.emit(core_state.identity_unless_given(self.code, kind, argument))
        with np.errstate(all="ignore"):
            self.results = self._control.translate_from(function)

    @cached_property
    def flow(self) -> DataFlow:
        return DataFlow(self.walk(), self._pipes.dependents)

    @cached_property
    def joins_blocks(self) -> bool:
        """Whether a core may wait for those of other blocks."""
        return any(
            isinstance(op, SyncAllOp) or (isinstance(op, CrossCoreOp) and op.reach is Reach.CHIP)
            for op in self.walk()
        )

    @cached_property
    def remote_op(self) -> RemoteOp | None:
        """The first op that needs another device."""
        return next((op for op in self.walk() if isinstance(op, RemoteOp)), None)

    @property
    def resident_blocks(self) -> int:
        """How many the chip runs at once."""
        has_cube = self.cores[0].kind is KernelKind.CUBE
        return self.target.cube_cores if has_cube else self.target.vector_cores

    @cached_property
    def needs_block_order(self) -> bool:
        """Whether what is left in GM depends on which block gets there first."""
        ops = (op for op in self.walk() if isinstance(op, PipeOp) and op.depends_on_block_order)
        return any(not (isinstance(op, PrintingOp) or _combines_exactly(op)) for op in ops)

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
        if len(self.cores) > 1 and (cores := self._cores_of(op)) != self.cores:
            self._translate_for(cores, op)
        else:
            self._translate_with_stand_ins(op)
        self._control.pass_by(op)
        self.code.origin = outer

    def _cores_of(self, op: Operation) -> tuple[Core, ...]:
        """Those of a mixed block that run the op, if they reach it."""
        holder = self._control.callee(op) if isinstance(op, CallOp) else op
        if isinstance(op, CallOp | SectionOp):
            kind = declared_kind(holder)
        elif op.parent_op() is self.function and op.next_op:
            kind = kind_of(op)
        else:
            kind = op.parent_op() and not declared_kind(op) and own_kind(op)
        if kind is KernelKind.VECTOR and holder.regions and self._is_for_first_vector(holder):
            return (FIRST_VECTOR,)
        return tuple(core for core in self.cores if not kind or core.kind is kind)

    def _is_for_first_vector(self, holder: Operation) -> bool:
        """With direct links, ptoas keeps the second core out of code whose pipes are not split."""
        ops = reachable(holder) if self.target.has_direct_links else []
        users = (op for op in ops if isinstance(op, InitializePipeOp | PipeTrafficOp))
        asks = any(isinstance(op, scalar.GetSubblockIdxOp | scalar.GetSubblockNumOp) for op in ops)
        return not asks and any(not self.connections[op].is_split for op in users)

    def _translate_for(self, cores: tuple[Core, ...], op: Operation) -> None:
        code, skipped, end = self.code, Label(), Label()
        code.emit(lambda batch, r: None if batch.core in cores else skipped.position)
        self._translate_with_stand_ins(op)
        code.jump(end)
        code.place(skipped)
        for result in op.results:
            code.assign(code.register(result), views.without_memory(result))
        code.place(end)

    def _translate_with_stand_ins(self, op: Operation) -> None:
        self.translate(op)
        if isinstance(op, CallStyleOp):
            for stand_in in between_devices.stand_ins(self.code, op, self._pipes.dependents):
                self._visit(stand_in)

    def translate(self, op: Operation) -> None:
        code = self.code
        if isinstance(op, sync.SyncOp) and op.finishes_flushes:
            code.emit(between_cores.finish_flushes)
        match op:
            case PipeOp() if type(op) in SEMANTICS:
                if isinstance(op, PrintingOp):
                    code.emit(issue.announcement(op))
                code.emit(self.issue(op))
            case RemoteOp():
                pass  # Its stand-ins do all that it does within the device.
            case structs.DeclareStructOp():
                code.emit(core_state.declare_struct(code, op))
            case structs.FieldAccessOp():
                code.emit(core_state.access_field(code, op))
            case CrossCoreOp():
                code.emit(between_cores.counter_op(code, op, self.target))
            case SyncAllOp():
                for instruction in between_cores.rendezvous(code, op):
                    code.emit(instruction)
            case CacheFlushOp():
                code.emit(between_cores.cache_flush(code, op))
            case SetFftsOp():
                pass  # Only hardware needs to be told where the counters are.
            case sync.SyncOp():
                code.emit(issue.sync_op(code, op))
            case ConstantOp():
                code.constant(code.register(op.result), arith.constant(op))
            case scalar.IdentityOp():
                code.emit(core_state.identity(code, type(op), op.result))
            case scalar.DeclareArrayOp():
                code.emit(core_state.declare_array(code, op))
            case buffers.GetValidShapeOp():
                for axis, result in enumerate(code.registers(op.results)):
                    code.compute(partial(views.valid_extent, axis), op.operands, result)
            case _ if isinstance(op, core_state.ArrayAccessOp):
                code.emit(core_state.access_array(code, op))
            case _ if not (self._control.translate(op) or self._pipes.translate(op)):
                self._translate_function_of_operands(op)
            case _:
                pass

    def issue(self, op: PipeOp) -> Instruction:
        return issue.pipe_op(self.code, op)

    def _translate_function_of_operands(self, op: Operation) -> None:
        function = arith.function_of(op) or views.function_of(op)
        if function is None:
            raise Unsupported(location_of(op), f"ptoc cannot run {op.name}")
        value = (op.results or op.operands)[0]
        result = self.code.register(value)
        changes = buffers.is_resized(value) or is_rebound(value)
        if changes or not self.code.fold(function, op.operands, result):
            self.code.compute(function, op.operands, result)
        if is_fresh(op) and not issue.is_overwritten_at_once(op, self.target):
            self.code.emit(issue.renewal(self.code, value))


def _combines_exactly(op: PipeOp) -> bool:
    in_gm = (value.type for value in op.operands if isinstance(value.type, ShapedType))
    return op.is_atomic and all(type.dtype.is_integer for type in in_gm)
