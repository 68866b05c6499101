"""A plan: kernel launches over tensors that have shapes but no memory yet."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from enum import IntEnum
from operator import index
from typing import Any, NamedTuple

import numpy as np

import ptoc.language as pl
from ptoc.api import Launcher
from ptoc.diagnostics import ArgumentError
from ptoc.dialects.pto.types import show_shape
from ptoc.interp.machine.values import NUMPY_TYPES
from ptoc.language.autotuning import BlockCount
from ptoc.language.host_arrays import as_array, element_type
from ptoc.target import Target


class Status(IntEnum):
    """Why a call was refused, numbered as ATB numbers it."""

    INVALID_PARAM = 1
    INVALID_TENSOR_DIM = 8
    INVALID_TENSOR_INI_MATCH = 13


class OperatorError(ArgumentError):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(None, message)
        self.status = status


def require(condition: object, status: Status, message: str) -> None:
    if not condition:
        raise OperatorError(status, message)


@dataclass(frozen=True)
class TensorDesc:
    """A shape and an element type."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, shape: Any, dtype: Any, name: str = "the element type") -> None:
        object.__setattr__(self, "shape", tuple(map(index, shape)))
        object.__setattr__(self, "dtype", NUMPY_TYPES[element_type(dtype, name)])
        require(
            min(self.shape, default=0) >= 0,
            Status.INVALID_TENSOR_DIM,
            f"a tensor cannot have shape {self.shape}",
        )

    @staticmethod
    def of(tensor: Any, name: str) -> TensorDesc:
        described = tensor if isinstance(tensor, TensorDesc | Planned) else as_array(tensor, name)
        return TensorDesc(described.shape, described.dtype, name)

    @property
    def element(self) -> pl.DataType:
        return element_type(self.dtype, "the element type")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{show_shape(self.shape) or 'scalar'} {self.dtype}"


@dataclass(frozen=True, eq=False)
class Planned:
    """A tensor of a plan. An operator that is called on one adds its launches to that plan."""

    plan: Plan
    number: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    is_planned = True
    """Tells a kernel to compile for this tensor without asking for its memory."""

    def reshape(self, *shape: int) -> Planned:
        size = math.prod(self.shape)
        require(
            math.prod(shape) == size and min(shape, default=0) >= 0,
            Status.INVALID_TENSOR_DIM,
            f"cannot reshape {size} elements to {shape}",
        )
        return replace(self, shape=shape)


class PlannedLaunch(NamedTuple):
    launcher: Launcher
    arguments: list[Any]


@dataclass
class Plan:
    target: Target
    tensors: list[TensorDesc] = field(default_factory=list[TensorDesc])
    launches: list[PlannedLaunch] = field(default_factory=list[PlannedLaunch])

    def empty(self, desc: TensorDesc) -> Planned:
        """A new tensor. Unless it becomes an input or an output, it lives in the workspace."""
        self.tensors.append(desc)
        return Planned(self, len(self.tensors) - 1, desc.shape, desc.dtype)

    def cores_for(self, tasks: int) -> int:
        return min(tasks, self.target.vector_cores)

    def launch(self, kernel: pl.JitKernel, blocks: int, *arguments: Any, **named: Any) -> None:
        compiled, passed = kernel.on(self.target.name).specialize(*arguments, **named)
        self.launches.append(PlannedLaunch(compiled[blocks], passed))

    def launch_best(self, kernel: pl.TunedKernel, blocks: BlockCount, *arguments: Any) -> None:
        """Launches the config that is fastest in the model."""
        best = kernel.on(self.target.name).tune(*arguments, blocks=blocks).best
        self.launch(kernel.kernel, best.blocks or 1, *arguments, **best.kwargs)
