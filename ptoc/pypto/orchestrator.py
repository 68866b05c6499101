"""Runs an orchestration, as the chip's control CPU runs the C++ that PyPTO makes of it."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ptoc.diagnostics import ExecutionError, Location, PtocError, Unsupported
from ptoc.dialects.pto.dtypes import DType
from ptoc.interp.machine.values import NUMPY_TYPES
from ptoc.pypto.chip_tensors import ChipTensor
from ptoc.pypto.orchestration import (
    Apply,
    Body,
    Create,
    DispatchTest,
    Expression,
    For,
    If,
    KernelSource,
    Let,
    Manual,
    Statement,
    Submit,
    Variable,
)
from ptoc.pypto.task_kernel import TaskKernel
from ptoc.pypto.task_runtime import Device
from ptoc.pypto.tasks import Task, TaskName
from ptoc.pypto.tensor_map import TaskSet
from ptoc.target import MAX_BLOCKS, Target


def _quotient(a: int, b: int) -> int:
    """PyPTO calls it a floor, but its C++ truncates."""
    if not b:
        raise ExecutionError(None, "division by zero")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _remainder(a: int, b: int) -> int:
    return a - _quotient(a, b) * b


def _cast(value: float, dtype: DType) -> float:
    with np.errstate(all="ignore"):
        return np.array(value).astype(NUMPY_TYPES[dtype]).item()


def _zeros(size: int) -> tuple[int, ...]:
    return (0,) * size


def _item(items: tuple[Any, ...], index: int) -> Any:
    if not 0 <= index < len(items):
        raise ExecutionError(None, f"index {index} is outside an array of {len(items)}")
    return items[index]


def _updated(items: tuple[Any, ...], index: int, item: Any) -> tuple[Any, ...]:
    _item(items, index)
    return *items[:index], item, *items[index + 1 :]


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ["add", "sub", "mul", "neg", "eq", "ne", "lt", "le", "gt", "ge"]
    },
    "floordiv": _quotient,
    "floormod": _remainder,
    "min": min,
    "max": max,
    "cast": _cast,
    "tuple": lambda *items: items,
    "array.create": _zeros,
    "array.get_element": _item,
    "array.update_element": _updated,
    "tensor.dim": ChipTensor.dim,
    "tensor.slice": ChipTensor.slice,
    "tensor.reshape": ChipTensor.reshape,
    "tensor.transpose": ChipTensor.transpose,
    "system.task_invalid": lambda: 0,
    "system.task_is_valid": bool,
}


class Orchestrator:
    def __init__(
        self, device: Device, target: Target, kernel_of: Callable[[KernelSource], TaskKernel]
    ) -> None:
        self.values = dict[Variable, Any]()
        self._device, self._kernel_of = device, kernel_of
        self._functions = _FUNCTIONS | {
            "tensor.read": device.read,
            "tensor.write": self._write,
            "system.task_dummy": self._barrier,
            "system.available_cluster_count": lambda: target.cube_cores,
            "system.available_aiv_count": lambda: target.vector_cores,
        }
        self._loops = list[tuple[Variable, int]]()
        """Each with its trip count."""
        self._location: Location | None = None
        self._is_manual = False

    def run(self, body: Body) -> list[Any]:
        """Returns what it yields."""
        for statement in body.statements:
            self._location = statement.location
            try:
                self._execute(statement)
            except PtocError as error:
                if error.diagnostic.location is None:
                    error.diagnostic = replace(error.diagnostic, location=statement.location)
                raise
        return self._all(body.yields)

    def _execute(self, statement: Statement) -> None:
        match statement:
            case Let(target, value):
                self.values[target] = self._evaluate(value)
            case If(condition, then, otherwise, results):
                yielded = self.run(then if self._evaluate(condition) else otherwise)
                self.values.update(zip(results, yielded, strict=False))
            case For():
                self._loop(statement)
            case Manual(body):
                outer, self._is_manual = self._is_manual, True
                self.run(body)
                self._is_manual = outer

    def _loop(self, loop: For) -> None:
        start, stop, step = self._all(loop.bounds)
        if not step:
            raise ExecutionError(None, "the step of this loop is zero")
        trips = range(start, stop, step)
        held = self._all([carry.initial for carry in loop.carries])
        for at, carry in enumerate(loop.carries):
            if carry.gathers and isinstance(held[at], int):
                held[at] = (held[at],) * len(trips)
        self._loops.append((loop.index, len(trips)))
        for trip, self.values[loop.index] in enumerate(trips):
            self.values.update(zip((carry.inside for carry in loop.carries), held, strict=True))
            held = [
                _updated(old, trip, new) if carry.gathers and isinstance(new, int) else new
                for carry, old, new in zip(loop.carries, held, self.run(loop.body), strict=False)
            ]
        self._loops.pop()
        self.values.update(zip((carry.result for carry in loop.carries), held, strict=True))

    def _all(self, expressions: Sequence[Expression]) -> list[Any]:
        return list(map(self._evaluate, expressions))

    def _evaluate(self, expression: Expression) -> Any:
        match expression:
            case Variable():
                return self.values[expression]
            case Apply(name, operands):
                if name not in self._functions:
                    raise Unsupported(None, f"ptoc cannot run {name} in an orchestration")
                return self._functions[name](*self._all(operands))
            case Create():
                expected = math.prod(trips for _, trips in self._loops)
                shape = self._evaluate(expression.shape)
                return self._device.create(expression, shape, expected, self._location)
            case Submit():
                return self._submit(expression)
            case _:
                return expression

    def _write(self, tensor: ChipTensor, index: tuple[int, ...], value: float) -> ChipTensor:
        self._device.write(tensor, index, value)
        return tensor

    def _tasks(self, named: Any) -> TaskSet:
        if isinstance(named, ChipTensor):
            return self._device.tensor_map.writers(named)
        if isinstance(named, int):
            return named
        return reduce(int.__or__, map(self._tasks, named), 0)

    def _barrier(self, *named: Any) -> TaskSet:
        """A task that does nothing. Bit 0 is no task's, and makes the id valid."""
        return self._tasks(named) or int(not named)

    def _submit(self, op: Submit) -> TaskSet:
        kernel, blocks = self._kernel_of(op.kernel), self._evaluate(op.blocks)
        if not 1 <= blocks <= MAX_BLOCKS:
            raise ExecutionError(None, f"a task has 1 to {MAX_BLOCKS:,} blocks, not {blocks}")
        values = self._all([argument.value for argument in op.arguments])
        kernel.check_arguments(values)
        indices = tuple((index.name, self.values[index]) for index, _ in self._loops)
        name = TaskName(self._device.submitted + 1, kernel.name, self._location, indices)
        after = self._tasks([self.values.get(named, 0) for named in op.after])
        task = Task(name, kernel, values, blocks, after)
        task.predicate = op.predicate and self._predicate(op.predicate)
        intents = (argument.intent for argument in op.arguments)
        uses = [use for use in zip(values, intents, strict=True) if isinstance(use[0], ChipTensor)]
        return self._device.submit(task, uses, self._is_manual)

    def _predicate(self, predicate: DispatchTest) -> Callable[[Task], bool]:
        tensor, index = self._all([predicate.tensor, predicate.element])
        compare = _FUNCTIONS[predicate.operator]
        return lambda task: compare(self._device.read(tensor, index, task), predicate.number)
