"""Timing without data, for as long as the data cannot change what the kernel does."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation

from ptoc.diagnostics import ArgumentError
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.entries import is_supplied
from ptoc.dialects.pto.types import PtrType
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.values import HostArray
from ptoc.interp.runtime.arguments import bind_argument, bind_arguments, supplied
from ptoc.interp.runtime.placeholders import placeholders
from ptoc.interp.translate.data_flow import DataFlow


class NeedsTileData(Exception):
    """A value that steers the kernel comes from memory that the kernel itself wrote."""


def bind_with_placeholders(function: func.FuncOp, given: Sequence[Any], blocks: int) -> list[Any]:
    """Binds the arguments, with a placeholder for each array that is None or left out."""
    values = list(given)
    pointers = [a for a in function.args if isinstance(a.type, PtrType) and not is_supplied(a)]
    scalars_alone = not any(value is None or np.ndim(value) for value in values)
    if scalars_alone and _needed(function) <= len(values) + len(pointers) <= len(function.args):
        for pointer in pointers:
            values.insert(pointer.index, None)
    if not _needed(function) <= len(values) <= len(function.args):
        return bind_arguments(function, values, blocks)  # It says what the function takes.
    made_up, _ = placeholders(function)
    return [
        supplied(argument, blocks)
        if value is None and is_supplied(argument)
        else made_up[argument]
        if value is None and argument in pointers
        else bind_argument(argument, value)
        for argument, value in zip_longest(function.args, values)
    ]


def _needed(function: func.FuncOp) -> int:
    return max((a.index + 1 for a in function.args if not is_supplied(a)), default=0)


class DataWatch:
    """Stops a run at the first read that would let made-up data steer it."""

    def __init__(self, flow: DataFlow) -> None:
        self._flow = flow
        self._written = set[HostArray | None]()
        self._steers = dict[Operation, bool]()

    def __call__(self, bound: BoundOp, batch: Batch) -> None:
        op = bound.op
        if op not in self._steers:
            self._steers[op] = self._flow.steers(op)
        for access in bound.accesses:
            array = access.memory if isinstance(access.memory, HostArray) else None
            if access.writes:
                self._written.add(array)
            elif batch.computes or self._steers[op]:
                if array and array.size > len(array.bytes):
                    raise ArgumentError(
                        location_of(op),
                        f"{op.name} reads {array.name}, and the time may depend on what it holds",
                        help=f"give an array for {array.name}",
                    )
                if not batch.computes and (array is None or array in self._written):
                    raise NeedsTileData
