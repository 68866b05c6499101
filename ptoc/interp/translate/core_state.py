"""The instructions for what a core keeps outside its memories: identity, arrays and structs."""

import math
from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Operation, SSAValue

from ptoc.diagnostics import CompileError, KernelFault
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.ops import scalar, structs
from ptoc.dialects.pto.types import EventIdArrayType, LocalArrayType
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.cores import VECTORS
from ptoc.interp.machine.values import NUMPY_TYPES, Integer, uniform
from ptoc.interp.semantics.arith import element_reader, float_type, is_integer
from ptoc.interp.translate.code import Code, Instruction

_MAX_ELEMENTS = 1 << 16

ArrayAccessOp = scalar.LocalArrayAccessOp | scalar.EventIdArrayGetOp | scalar.EventIdArraySetOp


_IDENTITIES: dict[type[scalar.IdentityOp], Callable[[Batch], Integer]] = {
    scalar.GetBlockIdxOp: lambda batch: batch.blocks if len(batch) > 1 else int(batch.blocks[0]),
    scalar.GetBlockNumOp: lambda batch: batch.block_count,
    scalar.GetSubblockIdxOp: lambda batch: batch.core.subblock,
    scalar.GetSubblockNumOp: lambda batch: len(VECTORS) if batch.core in VECTORS else 1,
}


def identity(code: Code, kind: type[scalar.IdentityOp], value: SSAValue) -> Instruction:
    result, find = code.register(value), _IDENTITIES[kind]

    def execute(batch: Batch, r: list[Any]) -> None:
        r[result] = find(batch)

    return execute


def identity_unless_given(
    code: Code, kind: type[scalar.IdentityOp], value: SSAValue
) -> Instruction:
    argument, supply = code.register(value), identity(code, kind, value)
    return lambda batch, r: supply(batch, r) if r[argument] is None else None


def declare_array(code: Code, op: scalar.DeclareArrayOp) -> Instruction:
    result, declared = code.register(op.results[0]), op.results[0].type
    if isinstance(declared, LocalArrayType):
        shape, dtype = [size or 0 for size in declared.shape], NUMPY_TYPES[declared.dtype]
    else:
        assert isinstance(declared, EventIdArrayType)
        shape, dtype = [declared.count], np.dtype(np.int64)
    if math.prod(shape) > _MAX_ELEMENTS or len(shape) > 16:
        message = f"a local array holds at most {_MAX_ELEMENTS:,} elements, on at most 16 axes"
        raise CompileError(location_of(op), message)

    def execute(batch: Batch, r: list[Any]) -> None:
        r[result] = np.zeros((len(batch), *shape), dtype)

    return execute


def access_array(code: Code, op: Operation) -> Instruction:
    array, *indices = code.registers(op.operands)
    element = code.register(op.results[0]) if op.results else indices.pop()
    scalar = element_reader(op.results[0].type) if op.results else None

    def execute(batch: Batch, r: list[Any]) -> None:
        at = [uniform(r[index]) for index in indices]
        shape = r[array].shape[1:]
        if not all(0 <= index < size for index, size in zip(at, shape, strict=True)):
            message = f"{op.name} reaches {at} in an array of shape {list(shape)}"
            raise KernelFault("bounds", location_of(op), message)
        if scalar:
            r[element] = scalar(r[array][:, *at])
        else:
            r[array][:, *at] = np.asarray(r[element]).astype(r[array].dtype)

    return execute


def _record(type: Attribute) -> np.dtype[Any]:
    if isinstance(type, structs.StructType):
        return np.dtype([(str(index), _record(field)) for index, field in enumerate(type.fields)])
    return np.dtype(np.int64) if is_integer(type) else float_type(type)


def declare_struct(code: Code, op: structs.DeclareStructOp) -> Instruction:
    result, record = code.register(op.result), _record(op.result.type)

    def execute(batch: Batch, r: list[Any]) -> None:
        r[result] = np.zeros(len(batch), record)

    return execute


def access_field(code: Code, op: structs.FieldAccessOp) -> Instruction:
    struct, element = code.registers([*op.operands, *op.results])
    path = [*map(str, op.path.get_values())]
    scalar = element_reader(op.results[0].type) if op.results else None

    def execute(batch: Batch, r: list[Any]) -> None:
        field = reduce(getitem, path, r[struct])
        if scalar:
            r[element] = scalar(field)
        else:
            field[:] = r[element]

    return execute
