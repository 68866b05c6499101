"""What an operator is, and the three ways to call one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any, ClassVar

import numpy as np

import ptoc.language as pl
from ptoc.diagnostics import user_facing
from ptoc.dialects.module import target_named
from ptoc.interp.machine.values import NUMPY_TYPES
from ptoc.ops.executor import Executor, as_sequence, one_or_all
from ptoc.ops.plan import Plan, Planned, Status, TensorDesc, require


class Computation(ABC):
    """Something that turns tensors into tensors by launching kernels."""

    def __init__(self, *, arch: str | None = None) -> None:
        self.target = None if arch is None else target_named(arch)
        """If None: that of the graph that calls it, or else A3."""

    @abstractmethod
    def extend(self, plan: Plan, inputs: Sequence[Planned]) -> Sequence[Planned]:
        """Adds its launches to a plan, and gives its outputs."""

    @user_facing
    def plan(self, *inputs: Any) -> tuple[int, Executor]:
        """The bytes of workspace, and an executor, for these tensors or `TensorDesc`s."""
        plan = Plan(self.target or target_named("a3"))
        planned = [plan.empty(desc) for desc in _describe(inputs)]
        executor = Executor(plan, planned, self.extend(plan, planned))
        return executor.workspace_size, executor

    @user_facing
    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        """Plans and launches at once. Inside a graph, it only adds to the graph's plan."""
        plans = [tensor.plan for tensor in inputs if isinstance(tensor, Planned)]
        if not plans:
            size, executor = self.plan(*inputs)
            return executor.launch(np.empty(size, np.uint8), *inputs, out=out)
        _require_planned(inputs, plans[0], "an operator in a graph takes")
        require(out is None, Status.INVALID_PARAM, "a graph chooses where its tensors go")
        require(
            self.target in (None, plans[0].target),
            Status.INVALID_PARAM,
            f"an operator for {self.target} cannot join a graph for {plans[0].target}",
        )
        return one_or_all(self.extend(plans[0], inputs))


def _describe(inputs: Sequence[Any]) -> list[TensorDesc]:
    return [TensorDesc.of(tensor, f"input {n}") for n, tensor in enumerate(inputs)]


def _require_planned(tensors: Sequence[Any], plan: Plan, subject: str) -> None:
    require(
        tensors and all(isinstance(tensor, Planned) and tensor.plan is plan for tensor in tensors),
        Status.INVALID_PARAM,
        f"{subject} only the graph's inputs and the results of its operators",
    )


def _require_arity(function: Callable[..., Any], name: str, inputs: Sequence[Any]) -> None:
    try:
        signature(function).bind(*inputs)
    except TypeError as error:
        require(False, Status.INVALID_PARAM, f"{name} cannot take {len(inputs)} inputs: {error}")


class Operator(Computation):
    """A subclass holds its parameters, and says what its outputs are and how to compute them."""

    DTYPES: ClassVar[Sequence[pl.DataType]]
    """The element types of its inputs."""

    infer: Callable[..., Sequence[TensorDesc]]
    """Given a `TensorDesc` for each input, checks them and describes the outputs."""

    tile: Callable[..., None]
    """Given the plan, the inputs and the outputs, chooses kernels and shares out the work."""

    @user_facing
    def infer_shape(self, *inputs: Any) -> Sequence[TensorDesc]:
        """Describes the outputs for tensors like these, without compiling anything."""
        name, descs = type(self).__name__, _describe(inputs)
        _require_arity(self.infer, name, inputs)
        for desc in descs:
            if desc.element not in self.DTYPES:
                names = ", ".join(str(NUMPY_TYPES[dtype]) for dtype in self.DTYPES)
                message = f"{name} takes {names}, not {desc.dtype}"
                require(False, Status.INVALID_TENSOR_INI_MATCH, message)
        return self.infer(*descs)

    def extend(self, plan: Plan, inputs: Sequence[Planned]) -> Sequence[Planned]:
        descs = self.infer_shape(*inputs)
        outputs = [plan.empty(desc) for desc in descs]
        if any(desc.size for desc in descs):
            self.tile(plan, *inputs, *outputs)
        return outputs


class Graph(Computation):
    """The operators that a function calls. Calling the graph infers and tiles them afresh."""

    def __init__(self, function: Callable[..., Any], *, arch: str | None = None) -> None:
        super().__init__(arch=arch)
        self._function = function

    def extend(self, plan: Plan, inputs: Sequence[Planned]) -> Sequence[Planned]:
        _require_arity(self._function, "the graph", inputs)
        outputs = as_sequence(self._function(*inputs))
        _require_planned(outputs, plan, "a graph returns")
        return outputs

    @user_facing
    def load(self, *inputs: Any) -> StaticGraph:
        """Fixes the shapes, the tiling and the memory for tensors like these."""
        return StaticGraph(self.plan(*inputs)[1])


class StaticGraph:
    """A loaded graph. Calling it only replays its launches."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.workspace = np.empty(executor.workspace_size, np.uint8)

    @user_facing
    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        return self.executor.launch(self.workspace, *inputs, out=out)
