"""Turns the caller's arguments into register values."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from ptoc.diagnostics import ArgumentError
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.entries import is_supplied, workspace_bytes
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.types import PtrType
from ptoc.interp.machine.values import NUMPY_TYPES, Array, HostArray, Pointer
from ptoc.interp.semantics.arith import float_type, is_integer, width_of, wrapper
from ptoc.target import Space


def argument_name(argument: BlockArgument) -> str:
    return argument.name_hint or f"arg{argument.index}"


def bind_arguments(function: FuncOp, values: Sequence[Any], blocks: int) -> list[Any]:
    """Arguments that a launch can supply may be None, or left out at the end."""
    left_out = function.args[len(values) :]
    if len(values) > len(function.args) or not all(map(is_supplied, left_out)):
        needed = [argument_name(a) for a in function.args if not is_supplied(a)]
        message = f"takes {len(needed)} arguments ({', '.join(needed)}), not {len(values)}"
        raise ArgumentError(location_of(function), f"@{function.sym_name.data} {message}")
    return [
        supplied(argument, blocks)
        if value is None and is_supplied(argument)
        else bind_argument(argument, value)
        for argument, value in zip_longest(function.args, values)
    ]


def supplied(argument: BlockArgument, blocks: int) -> Pointer | None:
    """A workspace, or None for what each core fills in for itself."""
    if (size := workspace_bytes(argument)) is None:
        return None
    try:
        return _pointer_to(argument, np.zeros(size * blocks, np.uint8))
    except (MemoryError, ValueError):
        raise _refusal(
            argument, "a workspace that fits in memory", f"{size * blocks:,} bytes"
        ) from None


def bind_named(function: FuncOp, values: Mapping[str, Any]) -> dict[BlockArgument, Any]:
    """Some of the scalars, each by its own name or as `arg` and its position."""
    scalars = scalars_by_name(function)
    for name in values.keys() - scalars.keys():
        names = ", ".join(map(argument_name, dict.fromkeys(scalars.values()))) or "none"
        message = f"@{function.sym_name.data} has no scalar called {name}; it has {names}"
        raise ArgumentError(location_of(function), message)
    return {scalars[name]: bind_argument(scalars[name], value) for name, value in values.items()}


def scalars_by_name(function: FuncOp) -> dict[str, BlockArgument]:
    scalars = list(filter(is_scalar, function.args))
    return {f"arg{a.index}": a for a in scalars} | {argument_name(a): a for a in scalars}


def is_scalar(value: SSAValue) -> bool:
    return is_integer(value.type) or isinstance(value.type, AnyFloat)


def bind_argument(argument: BlockArgument, value: Any) -> Any:
    type = argument.type
    if isinstance(type, PtrType) and type.space is Space.GM:
        return _pointer(argument, value, type.dtype)
    given = value.__class__.__name__
    if getattr(value, "shape", None) == ():
        value = value.item()
    if is_integer(type):
        if not isinstance(value, Integral):
            raise _refusal(argument, "an integer", given)
        # Integers are signless, so either reading of the bits will do.
        width = width_of(type)
        if not -(1 << width - 1) <= int(value) < 1 << width:
            shown = str(value) if int(value).bit_length() <= 128 else "one so large"
            raise _refusal(argument, f"an integer that fits {type}", shown)
        return wrapper(type)(int(value))
    if isinstance(type, AnyFloat):
        try:
            if isinstance(value, Real):
                with np.errstate(over="ignore"):
                    return np.array([float(value)], float_type(type))
        except OverflowError:
            given = "one so large"
        raise _refusal(argument, "a number", given)
    raise _refusal(argument, f"a {type}", given, "a launch passes only GM pointers and scalars")


def _pointer(argument: BlockArgument, value: Any, dtype: DType) -> Pointer:
    expected = f"an array of {dtype}"
    if not isinstance(value, np.ndarray):
        raise _refusal(argument, expected, type(value).__name__)
    array = np.asarray(cast(Array, value))
    if not array.dtype.isnative:
        help = "convert it with array.astype(array.dtype.newbyteorder('='))"
        raise _refusal(argument, "an array in this machine's byte order", str(array.dtype), help)
    if not _holds(array, dtype):
        raise _refusal(argument, expected, f"an array of {array.dtype}")
    if not array.flags.c_contiguous:
        given = "a Fortran-ordered one" if array.flags.f_contiguous else "a strided one"
        help = "a kernel sees raw memory: pass a copy made by np.ascontiguousarray"
        raise _refusal(argument, "a C-contiguous array", given, help)
    return _pointer_to(argument, array.reshape(-1).view(np.uint8))


def _pointer_to(argument: BlockArgument, data: Array) -> Pointer:
    return Pointer(HostArray(f"%{argument_name(argument)}", data, data.ctypes.data, len(data)), 0)


def _holds(array: Array, dtype: DType) -> bool:
    if dtype.is_integer:
        return array.dtype.kind in "iu" and array.itemsize == dtype.size
    is_foreign = dtype is DType.BF16 or dtype.is_low_precision  # To NumPy, which holds its bits.
    return (is_foreign and array.dtype == f"u{dtype.size}") or array.dtype == NUMPY_TYPES[dtype]


def _refusal(argument: BlockArgument, expected: str, given: str, help: str = "") -> ArgumentError:
    function = cast(FuncOp, argument.block.parent_op())
    name = argument_name(argument)
    message = f"@{function.sym_name.data} expects {expected} as {name}, not {given}"
    return ArgumentError(location_of(function), message, help=help)
