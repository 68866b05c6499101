"""Gives the tensors of a finished plan their memory, and runs it."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, cast

import numpy as np

from ptoc.diagnostics import user_facing
from ptoc.interp.machine.values import Array
from ptoc.language.host_arrays import as_array
from ptoc.ops.plan import Plan, Planned, Status, TensorDesc, require

ALIGNMENT = 512
"""Tensors start at multiples of this in the workspace."""


def _lifetimes(plan: Plan) -> dict[int, range]:
    """The launches from each tensor's first use to its last, in the order of first use."""
    lives = dict[int, range]()
    for time, launch in enumerate(plan.launches):
        for tensor in launch.arguments:
            if isinstance(tensor, Planned):
                first = lives[tensor.number].start if tensor.number in lives else time
                lives[tensor.number] = range(first, time + 1)
    return lives


def _lay_out(plan: Plan, external: set[int]) -> dict[int, slice]:
    """Puts each other tensor in the first gap between those that are still needed."""
    places, lives, live = dict[int, slice](), _lifetimes(plan), list[int]()
    for number, life in lives.items():
        if number in external:
            continue
        live = [other for other in live if lives[other].stop > life.start]
        start, size = 0, plan.tensors[number].nbytes
        for taken in sorted((places[other] for other in live), key=lambda place: place.start):
            if start + size <= taken.start:
                break
            start = -(-taken.stop // ALIGNMENT) * ALIGNMENT
        places[number] = slice(start, start + size)
        live.append(number)
    return places


def as_sequence(tensors: Any) -> Sequence[Any]:
    return cast(Sequence[Any], tensors) if isinstance(tensors, list | tuple) else [tensors]


def one_or_all(tensors: Sequence[Any]) -> Any:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def _bytes_of(array: Array, name: str) -> Array:
    require(
        array.flags.c_contiguous and array.flags.writeable,
        Status.INVALID_PARAM,
        f"{name} must be contiguous and writable",
    )
    return array.reshape(-1).view(np.uint8)


def _arrays(tensors: Sequence[Any], planned: Sequence[Planned], role: str) -> list[Array]:
    count = len(planned)
    message = f"the plan has {count} {role}{'s' * (count != 1)}, not {len(tensors)}"
    require(len(tensors) == count, Status.INVALID_PARAM, message)
    arrays = [as_array(tensor, f"{role} {n}") for n, tensor in enumerate(tensors)]
    for n, (array, wanted) in enumerate(zip(arrays, planned, strict=True)):
        if (array.shape, array.dtype) != (wanted.shape, wanted.dtype):
            given, expected = (TensorDesc.of(each, f"{role} {n}") for each in (array, wanted))
            same_type = given.dtype == expected.dtype
            status = Status.INVALID_TENSOR_DIM if same_type else Status.INVALID_TENSOR_INI_MATCH
            require(False, status, f"{role} {n} was planned as {expected}, but is {given}")
    return arrays


class Executor:
    """Runs a plan any number of times, on any tensors of the planned shapes and types."""

    def __init__(self, plan: Plan, inputs: Sequence[Planned], outputs: Sequence[Planned]) -> None:
        self._launches, self._inputs, self._outputs = plan.launches, inputs, outputs
        external = {tensor.number for tensor in (*inputs, *outputs)}
        require(
            len(external) == len(inputs) + len(outputs),
            Status.INVALID_PARAM,
            "each output must be a different tensor that an operator computes",
        )
        self._places = _lay_out(plan, external)
        self.workspace_size: int = max((place.stop for place in self._places.values()), default=0)

    @user_facing
    def launch(self, workspace: Any, *inputs: Any, out: Any = None) -> Any:
        """Gives the outputs: new arrays, or `out`. A workspace of no bytes may be None."""
        scratch = np.empty(0, np.uint8) if workspace is None else workspace
        scratch = _bytes_of(as_array(scratch, "the workspace"), "the workspace")
        require(
            len(scratch) >= self.workspace_size,
            Status.INVALID_PARAM,
            f"the workspace has {len(scratch)} bytes, but the plan needs {self.workspace_size}",
        )
        if out is None:
            out = [np.empty(tensor.shape, tensor.dtype) for tensor in self._outputs]
        results = as_sequence(out)
        sources = _arrays(inputs, self._inputs, "input")
        read = [np.ascontiguousarray(source).reshape(-1).view(np.uint8) for source in sources]
        written = [_bytes_of(a, "an output") for a in _arrays(results, self._outputs, "output")]
        used = [*written, scratch[: self.workspace_size]]
        pairs = [*combinations(used, 2), *((a, b) for a in used for b in read)]
        require(
            not any(np.may_share_memory(*pair) for pair in pairs),
            Status.INVALID_PARAM,
            "the outputs and the workspace must overlap neither the inputs nor one another",
        )
        numbers = (tensor.number for tensor in (*self._inputs, *self._outputs))
        memory = dict(zip(numbers, read + written, strict=True))
        memory |= {number: scratch[place] for number, place in self._places.items()}
        for launcher, arguments in self._launches:
            launcher(
                *(
                    memory[a.number].view(a.dtype) if isinstance(a, Planned) else a
                    for a in arguments
                )
            )
        return one_or_all(results)
