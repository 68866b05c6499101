"""Timing without data, for as long as the data cannot change what the kernel does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation

from ptoc.diagnostics import ArgumentError
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.types import PtrType
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.values import HostArray
from ptoc.interp.runtime.arguments import bind_argument, bind_arguments
from ptoc.interp.runtime.placeholders import placeholders
from ptoc.interp.translate.data_flow import DataFlow


class NeedsTileData(Exception):
    """A value that steers the kernel comes from memory that the kernel itself wrote."""


def bind_with_placeholders(function: func.FuncOp, given: Sequence[Any]) -> list[Any]:
    """Binds the arguments, with a placeholder for each array that is None or left out."""
    values = list(given)
    pointers = [argument for argument in function.args if isinstance(argument.type, PtrType)]
    scalars_alone = not any(value is None or np.ndim(value) for value in values)
    if scalars_alone and len(values) == len(function.args) - len(pointers):
        for pointer in pointers:
            values.insert(pointer.index, None)
    if len(values) != len(function.args):
        return bind_arguments(function, values)  # It says what the function takes.
    made_up, _ = placeholders(function)
    return [
        made_up[argument]
        if value is None and argument in pointers
        else bind_argument(argument, value)
        for argument, value in zip(function.args, values, strict=True)
    ]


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
