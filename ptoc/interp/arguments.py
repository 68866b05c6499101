"""Turns the caller's arguments into register values."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from ptoc.diagnostics import ArgumentError
from ptoc.dialects.dtypes import DType, dtype_of
from ptoc.dialects.locations import location_of
from ptoc.dialects.types import PtrType
from ptoc.interp.arith import wrapper
from ptoc.interp.values import NUMPY_TYPES, Array, Buffer, Pointer


def argument_name(argument: BlockArgument) -> str:
    return argument.name_hint or f"arg{argument.index}"


def _holds(array: Array, dtype: DType) -> bool:
    if dtype.is_integer:
        return array.dtype.kind in "iu" and array.itemsize == dtype.size and array.dtype.isnative
    return array.dtype == NUMPY_TYPES[dtype] or (dtype is DType.BF16 and array.dtype == np.uint16)


def bind_arguments(function: FuncOp, values: Sequence[Any]) -> list[Any]:
    def refuse(message: str) -> ArgumentError:
        return ArgumentError(location_of(function), f"@{function.sym_name.data} {message}")

    if len(values) != len(function.args):
        names = ", ".join(map(argument_name, function.args))
        raise refuse(f"takes {len(function.args)} arguments ({names}), not {len(values)}")
    bound = list[Any]()
    for argument, value in zip(function.args, values, strict=True):
        name, type = argument_name(argument), argument.type
        if isinstance(type, PtrType):
            if not isinstance(value, np.ndarray) or not _holds(value, type.dtype):
                given = getattr(value, "dtype", value.__class__.__name__)
                raise refuse(f"expects an array of {type.dtype} as {name}, not {given}")
            if not value.flags.c_contiguous:
                raise refuse(f"expects a C-contiguous array as {name}")
            bound.append(
                Pointer(Buffer(f"%{name}", value.reshape(-1).view(np.uint8), value.ctypes.data), 0)
            )
        elif isinstance(type, IntegerType | IndexType):
            if not isinstance(value, Integral):
                raise refuse(f"expects an integer as {name}, not {value.__class__.__name__}")
            bound.append(wrapper(type)(int(value)))
        elif (dtype := dtype_of(type)) and isinstance(value, Real):
            bound.append(np.array([value], NUMPY_TYPES[dtype]))
        else:
            raise refuse(f"cannot take {value.__class__.__name__} as {name}, which is a {type}")
    return bound
