"""Timing without data, for as long as the data cannot change what the kernel does."""

from collections.abc import Sequence
from tempfile import TemporaryFile
from typing import Any, Self

import numpy as np
from xdsl.dialects.builtin import AnyFloat, IndexType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import ArgumentError
from ptoc.dialects.locations import location_of
from ptoc.dialects.op import PipeOp
from ptoc.dialects.ops.sync import AnyBarrierOp, BufferLockOp, FlagOp
from ptoc.dialects.types import PtrType
from ptoc.interp.arguments import argument_name
from ptoc.interp.group import Group
from ptoc.interp.steps import Step
from ptoc.interp.values import NUMPY_TYPES, Array, Buffer

_STAND_IN_BYTES = 1 << 35


class NeedsTileData(Exception):
    """A value that steers the kernel comes from memory that the kernel itself wrote."""


def with_stand_ins(function: FuncOp, given: Sequence[Any]) -> tuple[list[Any], set[str]]:
    """The arguments with a huge, sparse array for each one left out, and the names of those."""
    values = list(given)
    pointers = [argument for argument in function.args if isinstance(argument.type, PtrType)]
    scalars_alone = not any(value is None or isinstance(value, np.ndarray) for value in values)
    if scalars_alone and len(values) == len(function.args) - len(pointers):
        for pointer in pointers:
            values.insert(pointer.index, None)
    absent = set[str]()
    for argument, value in zip(function.args, values, strict=False):
        if value is None and isinstance(argument.type, PtrType):
            with TemporaryFile() as file:
                sparse = np.asarray(np.memmap(file, mode="w+", shape=_STAND_IN_BYTES))
            values[argument.index] = sparse.view(NUMPY_TYPES[argument.type.dtype])
            absent.add(f"%{argument_name(argument)}")
    return values, absent


def steers(op: Operation) -> bool:
    """Whether what the op gives may reach a branch, an address or a shape."""
    pending, seen = list(op.results), set[Operation]()
    while pending:
        value = pending.pop()
        for user in {use.operation for use in value.uses} - seen:
            if isinstance(user, PipeOp) and not isinstance(value.type, IndexType):
                continue
            if user.dialect_name() != "arith" or _may_trap(user):
                return True
            seen.add(user)
            pending += user.results
    return False


def _may_trap(op: Operation) -> bool:
    return ("div" in op.name or "rem" in op.name) and not isinstance(op.result_types[0], AnyFloat)


class DataWatch:
    """Stops a run at the first read that would let made-up data steer it."""

    def __init__(self, absent: set[str]) -> None:
        self._absent = absent
        self._written = set[Buffer]()
        self._steers = dict[Operation, bool]()

    def step(self, step: Step, group: Group) -> None:
        op = step.op
        if op not in self._steers:
            self._steers[op] = steers(op)
        for touch in step.touches:
            memory = touch.memory
            if touch.writes:
                if isinstance(memory, Buffer):
                    self._written.add(memory)
            elif group.computes or self._steers[op]:
                if not isinstance(memory, Buffer) or memory in self._written:
                    if not group.computes:
                        raise NeedsTileData
                elif memory.name in self._absent:
                    raise ArgumentError(
                        location_of(op),
                        f"{op.name} reads {memory.name}, and the time may depend on what it holds",
                        help=f"give an array for {memory.name}",
                    )

    def flag(self, op: FlagOp, event: int, group: Group) -> None: ...

    def barrier(self, op: AnyBarrierOp, group: Group) -> None: ...

    def lock(self, op: BufferLockOp, buffer: int, group: Group) -> None: ...

    def finish(self, group: Group) -> None: ...

    def split(self, cores: Array) -> Self:
        return self
