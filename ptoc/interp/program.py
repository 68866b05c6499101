"""Translates a function, once, into a flat list of closures over a register file.

Control flow becomes jumps and calls are inlined, so a group's whole state is its registers, its
memory and a counter. That is what lets a group split anywhere.
"""

import importlib
import math
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from xdsl.dialects import arith as arith_dialect
from xdsl.dialects import cf, func, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import SymbolTable

from ptoc.diagnostics import CompileError, ExecutionError, KernelFault, Unsupported
from ptoc.dialects.locations import location_of
from ptoc.dialects.module import target_of
from ptoc.dialects.op import PipeOp
from ptoc.dialects.ops import buffers, scalar, sections, sync
from ptoc.dialects.types import EventIdArrayType, LocalArrayType, PtrType, ShapedType
from ptoc.interp import arith, meanings, naming
from ptoc.interp.binder import MEANINGS, Binder
from ptoc.interp.group import Group
from ptoc.interp.values import NUMPY_TYPES, uniform

Instruction = Callable[[Group, list[Any]], int | None]
"""Acts on a group and its registers. Returns where to jump, or None to go on."""

_CACHED_STEPS = 1 << 15

for _family in pkgutil.iter_modules(meanings.__path__):
    importlib.import_module(f"{meanings.__name__}.{_family.name}")


@dataclass
class _Label:
    position: int = -1


class Program:
    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.target = target_of(function)
        self.code = list[Instruction]()
        self.initial_registers = list[Any]()
        self.registers = dict[SSAValue, int]()
        self._constants = set[int]()
        self._calls = [function]
        self.arguments = self._registers_of(function.args)
        self._region(function.body, self._fresh(len(function.function_type.outputs)))

    def _fresh(self, count: int) -> list[int]:
        self.initial_registers += [None] * count
        return [*range(len(self.initial_registers) - count, len(self.initial_registers))]

    def _registers_of(self, values: Sequence[SSAValue]) -> list[int]:
        for value in values:
            if value not in self.registers:
                (self.registers[value],) = self._fresh(1)
        return [self.registers[value] for value in values]

    def _place(self, label: _Label) -> _Label:
        label.position = len(self.code)
        return label

    def _jump(self, label: _Label) -> None:
        self.code.append(lambda group, r: label.position)

    def _jump_unless(self, condition: SSAValue, label: _Label) -> None:
        register = self.registers[condition]
        self.code.append(lambda group, r: None if uniform(r[register]) else label.position)

    def _move(self, values: Sequence[SSAValue], targets: Sequence[int]) -> None:
        sources = self._registers_of(values)

        def move(group: Group, r: list[Any]) -> None:
            for target, value in zip(targets, [r[source] for source in sources], strict=True):
                r[target] = value

        if targets:
            self.code.append(move)

    def _region(self, region: Region, results: Sequence[int]) -> None:
        """Runs a region's blocks, and leaves what it yields or returns in `results`."""
        labels = {block: _Label() for block in region.blocks}
        end = _Label()
        for block, label in labels.items():
            self._place(label)
            self._registers_of(block.args)
            for op in block.ops:
                match op:
                    case scf.YieldOp() | func.ReturnOp():
                        self._move(op.operands, results)
                        if block.next_block is not None:
                            self._jump(end)
                    case cf.BranchOp():
                        self._branch(op.arguments, op.successor, labels)
                    case cf.ConditionalBranchOp():
                        self._jump_unless(op.cond, otherwise := _Label())
                        self._branch(op.then_arguments, op.then_block, labels)
                        self._place(otherwise)
                        self._branch(op.else_arguments, op.else_block, labels)
                    case _:
                        self._op(op)
        self._place(end)

    def _branch(self, values: Sequence[SSAValue], to: Block, labels: dict[Block, _Label]) -> None:
        self._move(values, self._registers_of(to.args))
        self._jump(labels[to])

    def _op(self, op: Operation) -> None:
        results = self._registers_of(op.results)
        match op:
            case PipeOp() if type(op) in MEANINGS:
                self._pipe_op(op, results)
            case arith_dialect.ConstantOp():
                self.initial_registers[results[0]] = arith.constant(op)
                self._constants.add(results[0])
            case sync.SyncOp():
                self._sync(op)
            case scf.ForOp():
                self._for(op, results)
            case scf.WhileOp():
                self._while(op)
            case scf.ConditionOp():
                pass  # `_while` acts on it.
            case scf.IfOp():
                self._jump_unless(op.cond, otherwise := _Label())
                self._region(op.true_region, results)
                self._jump(end := _Label())
                self._place(otherwise)
                self._region(op.false_region, results)
                self._place(end)
            case scf.ExecuteRegionOp() | sections.SectionOp():
                self._region(op.regions[0], results)
            case func.CallOp():
                self._call(op, results)
            case scalar.IdentityOp():
                self._identity(op, results[0])
            case buffers.GetValidShapeOp():
                self._compute(op, lambda tile: tile.valid[0], results[0])
                self._compute(op, lambda tile: tile.valid[1], results[1])
            case scalar.DeclareArrayOp():
                self._declare_array(op, results[0])
            case (
                scalar.LocalArrayAccessOp()
                | scalar.EventIdArrayGetOp()
                | scalar.EventIdArraySetOp()
            ):
                self._access_array(op, results)
            case _:
                function = arith.function_of(op) or naming.function_of(op)
                if function is None:
                    raise Unsupported(location_of(op), f"ptoc cannot run {op.name}")
                self._compute(op, function, (results or self._registers_of(op.operands))[0])

    def _compute(self, op: Operation, function: Callable[..., Any], result: int) -> None:
        operands = self._registers_of(op.operands)
        first, second = operands[0], operands[-1]
        gather = itemgetter(*operands)

        def unary(group: Group, r: list[Any]) -> None:
            r[result] = function(r[first])

        def binary(group: Group, r: list[Any]) -> None:
            r[result] = function(r[first], r[second])

        def general(group: Group, r: list[Any]) -> None:
            r[result] = function(*gather(r))

        self.code.append({1: unary, 2: binary}.get(len(operands), general))

    def _pipe_op(self, op: PipeOp, results: Sequence[int]) -> None:
        registers = {value: self.registers[value] for value in op.operands}
        varying = [register for register in registers.values() if register not in self._constants]
        site = self._fresh(1)[0]
        self.initial_registers[site] = site
        key_of = itemgetter(site, *varying)
        recurs = not any(isinstance(value.type, PtrType | ShapedType) for value in op.operands)

        def execute(group: Group, r: list[Any]) -> None:
            if not recurs:
                step = Binder(op, group, registers).bind()
            else:
                try:
                    step = group.steps[key_of(r)]
                except KeyError:
                    if len(group.steps) >= _CACHED_STEPS:
                        group.steps.clear()
                    step = group.steps[key_of(r)] = Binder(op, group, registers).bind()
                except TypeError:  # An operand is an array, and so no key.
                    step = Binder(op, group, registers).bind()
            for monitor in group.monitors:
                monitor.step(step, group)
            if results:
                r[results[0]] = arith.from_elements(step.action(), op.results[0].type)
            elif group.computes:
                step.action()

        self.code.append(execute)

    def _sync(self, op: sync.SyncOp) -> None:
        def identifier(id: int | SSAValue) -> int:
            if isinstance(id, SSAValue):
                return self.registers[id]
            (register,) = self._fresh(1)
            self.initial_registers[register] = id
            return register

        if isinstance(op, sync.FlagOp):
            event = identifier(op.event)

            def execute(group: Group, r: list[Any]) -> None:
                for monitor in group.monitors:
                    monitor.flag(op, uniform(r[event]), group)

        elif isinstance(op, sync.BufferLockOp):
            buffer = identifier(op.buffer)

            def execute(group: Group, r: list[Any]) -> None:
                for monitor in group.monitors:
                    monitor.lock(op, uniform(r[buffer]), group)

        else:
            assert isinstance(op, sync.AnyBarrierOp)

            def execute(group: Group, r: list[Any]) -> None:
                for monitor in group.monitors:
                    monitor.barrier(op, group)

        self.code.append(execute)

    def _for(self, op: scf.ForOp, results: Sequence[int]) -> None:
        index, *carried = self._registers_of(op.body.block.args)
        upper, step = self.registers[op.ub], self.registers[op.step]
        body, end = _Label(), _Label()

        def enter(group: Group, r: list[Any]) -> int | None:
            if not uniform(r[index] < r[upper]):
                return end.position
            if uniform(r[step] <= 0):
                message = f"{op.name} has step {uniform(r[step])}, and so would never end"
                raise ExecutionError(location_of(op), message)
            return None

        def again(group: Group, r: list[Any]) -> int | None:
            following = r[index] + r[step]
            goes_on = uniform(following < r[upper])
            r[index] = following
            return body.position if goes_on else None

        self._move([op.lb, *op.iter_args], [index, *carried])
        self.code.append(enter)
        self._place(body)
        self._region(op.body, carried)
        self.code.append(again)
        self._place(end)
        self._move(op.body.block.args[1:], results)

    def _while(self, op: scf.WhileOp) -> None:
        before, after = op.before_region, op.after_region
        carried = self._registers_of(before.block.args)
        condition = before.block.last_op
        assert isinstance(condition, scf.ConditionOp)
        self._move(op.arguments, carried)
        top, end = self._place(_Label()), _Label()
        self._region(before, ())
        self._jump_unless(condition.condition, end)
        self._move(condition.args, self._registers_of(after.block.args))
        self._region(after, carried)
        self._jump(top)
        self._place(end)
        self._move(condition.args, self._registers_of(op.results))

    def _call(self, op: func.CallOp, results: Sequence[int]) -> None:
        callee = SymbolTable.lookup_symbol(op, op.callee)
        if not isinstance(callee, func.FuncOp) or not callee.body.blocks:
            raise Unsupported(location_of(op), f"ptoc cannot run {op.callee}, which has no body")
        if callee in self._calls:
            raise CompileError(location_of(op), f"{op.callee} calls itself, which a core cannot do")
        self._calls.append(callee)
        self._move(op.arguments, self._registers_of(callee.args))
        self._region(callee.body, results)
        self._calls.pop()

    def _identity(self, op: scalar.IdentityOp, result: int) -> None:
        def execute(group: Group, r: list[Any]) -> None:
            if isinstance(op, scalar.GetBlockIdxOp):
                r[result] = group.blocks if len(group) > 1 else int(group.blocks[0])
            elif isinstance(op, scalar.GetBlockNumOp):
                r[result] = group.block_count
            else:
                r[result] = int(isinstance(op, scalar.GetSubblockNumOp))

        self.code.append(execute)

    def _declare_array(self, op: scalar.DeclareArrayOp, result: int) -> None:
        declared = op.results[0].type
        if isinstance(declared, LocalArrayType):
            shape, dtype = [size or 0 for size in declared.shape], NUMPY_TYPES[declared.dtype]
        else:
            assert isinstance(declared, EventIdArrayType)
            shape, dtype = [declared.count], np.dtype(np.int64)
        if math.prod(shape) > 1 << 16:
            raise CompileError(location_of(op), "a local array holds at most 65,536 elements")

        def execute(group: Group, r: list[Any]) -> None:
            r[result] = np.zeros((len(group), *shape), dtype)

        self.code.append(execute)

    def _access_array(self, op: Operation, results: Sequence[int]) -> None:
        array, *indices = self._registers_of(op.operands)
        stored = None if results else indices.pop()

        def execute(group: Group, r: list[Any]) -> None:
            at = [uniform(r[index]) for index in indices]
            shape = r[array].shape[1:]
            if not all(0 <= index < size for index, size in zip(at, shape, strict=True)):
                message = f"{op.name} reaches {at} in an array of shape {list(shape)}"
                raise KernelFault("bounds", location_of(op), message)
            if stored is None:
                r[results[0]] = arith.from_elements(r[array][:, *at], op.results[0].type)
            else:
                r[array][:, *at] = np.asarray(r[stored]).astype(r[array].dtype)

        self.code.append(execute)
