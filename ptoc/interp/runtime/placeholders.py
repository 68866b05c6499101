"""Values for the arguments that name memory. Distinct ones are taken not to overlap."""

from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
from xdsl.dialects.builtin import VectorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from ptoc.diagnostics import Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.types import (
    MultiTileBufType,
    PartitionType,
    PtrType,
    TensorViewType,
    TileBufType,
)
from ptoc.interp.machine.memory import ANNEX
from ptoc.interp.machine.values import HostArray, Pointer, TileDescriptor, View
from ptoc.interp.runtime.arguments import argument_name, is_scalar
from ptoc.target import BLOCK_BYTES, Space

_ARRAY_BYTES = 1 << 40
_OPEN_EXTENT = 4096


def placeholders(function: FuncOp) -> tuple[dict[BlockArgument, Any], int]:
    """A value for each argument but the scalars, and the bytes of annex that the tiles need."""
    values, annex = dict[BlockArgument, Any](), 0
    for argument in function.args:
        name, type = f"%{argument_name(argument)}", argument.type
        buffer = HostArray(name, np.zeros(8, np.uint8), argument.index * _ARRAY_BYTES, _ARRAY_BYTES)
        match type:
            case PtrType(space=Space.GM):
                values[argument] = Pointer(buffer, 0)
            case TensorViewType() | PartitionType():
                shape = tuple(_OPEN_EXTENT if size is None else size for size in type.shape)
                strides = [*accumulate(shape[:0:-1], mul, initial=1)][::-1]
                values[argument] = View(buffer, 0, shape, tuple(strides))
            case TileBufType() | MultiTileBufType() if type.size <= ANNEX and _is_on_chip(type):
                tile = type.slot if isinstance(type, MultiTileBufType) else type
                rows, cols = (
                    size if valid is None else valid
                    for valid, size in zip(tile.valid, tile.shape, strict=True)
                )
                values[argument] = TileDescriptor(tile, ANNEX + annex, (rows, cols), tile, argument)
                annex += type.size + -type.size % BLOCK_BYTES
            case VectorType():
                values[argument] = None
            case _ if not is_scalar(argument):
                message = f"ptoc cannot check a function that takes a {type}, as {name} is"
                raise Unsupported(location_of(function), message)
            case _:
                pass
    return values, annex


def _is_on_chip(type: TileBufType | MultiTileBufType) -> bool:
    return (type.slot if isinstance(type, MultiTileBufType) else type).space is not Space.GM
