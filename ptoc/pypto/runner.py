"""Runs a program on its arguments."""

from bisect import bisect_left
from collections.abc import Callable, Container, Sequence
from functools import cache
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ptoc.diagnostics import ArgumentError, Diagnostic, PtocError
from ptoc.dialects.module import Module
from ptoc.interp.machine.values import Array
from ptoc.interp.runtime.launch import Progress
from ptoc.pypto.chip_tensors import ChipTensor, Slab, Storage
from ptoc.pypto.doubts import Harm
from ptoc.pypto.orchestration import Intent, KernelSource, Orchestration, ProgramParameter
from ptoc.pypto.orchestrator import Orchestrator
from ptoc.pypto.task_kernel import TaskKernel
from ptoc.pypto.task_runtime import Device, Tally
from ptoc.target import Target


class Runner:
    def __init__(
        self,
        program: Orchestration,
        target: Target,
        compile: Callable[[KernelSource], Module],
        progress: Progress | None = None,
    ) -> None:
        self.tallies = dict[TaskKernel, Tally]()
        self.warnings = list[Diagnostic]()
        self._program, self._target, self._progress = program, target, progress

        @cache
        def kernel_of(source: KernelSource) -> TaskKernel:
            return TaskKernel(source, compile(source))

        self._kernel_of = kernel_of

    def run(self, arguments: Sequence[Array | float]) -> None:
        """Writes the outputs in place, or raises the first fault and leaves them as they were."""
        pairs = _paired(self._program, arguments)
        try:
            self._attempt(pairs, None)
        except Harm as harm:
            raise self._blame(pairs, harm) from None

    def _blame(self, pairs: Sequence[tuple[ProgramParameter, Any]], whole: Harm) -> PtocError:
        """Finds the first cause that does harm, by running again with only some of them."""
        causes = list(whole.causes)

        @cache
        def outcome(count: int) -> str | None:
            try:
                self._attempt(pairs, set(causes[:count]))
            except Harm as harm:
                return harm.outcome
            return None

        guilty = bisect_left(range(1, len(causes)), True, key=lambda count: bool(outcome(count)))
        is_last = guilty + 1 == len(causes)
        return whole.causes[causes[guilty]]((not is_last and outcome(guilty + 1)) or whole.outcome)

    def _attempt(
        self, pairs: Sequence[tuple[ProgramParameter, Any]], blamed: Container[Operation] | None
    ) -> None:
        device = Device(self._progress, blamed)
        orchestrator = Orchestrator(device, self._target, self._kernel_of)
        arrays = [value for parameter, value in pairs if parameter.intent is not Intent.NONE]
        outputs = list[tuple[ProgramParameter, Storage, Array]]()
        for parameter, value in pairs:
            if parameter.intent is not Intent.NONE:
                storage = _stage(device, parameter, value, arrays)
                outputs += [(parameter, storage, value)] * (parameter.intent is not Intent.IN)
                value = ChipTensor.of(storage)
            orchestrator.values[parameter.variable] = value
        if blamed is None:
            self.tallies = device.tallies
        try:
            orchestrator.run(self._program.body)
            device.finish()
            for _, storage, _ in outputs:
                device.doubts.check_output(storage)
            if blamed is None:
                self._copy_back(device, outputs)
        finally:
            device.journal.undo()

    def _copy_back(
        self, device: Device, outputs: Sequence[tuple[ProgramParameter, Storage, Array]]
    ) -> None:
        device.journal.keep({storage.slab for _, storage, _ in outputs})
        device.journal.undo()
        for parameter, storage, array in outputs:
            if not np.may_share_memory(array, storage.data):
                _bytes(array)[:] = storage.data
            if (byte := device.doubts.first_in(storage)) is not None:
                message = f"nothing writes {storage.element(byte)}, which the chip leaves undefined"
                help = "to keep what it held, declare it pl.InOut"
                self.warnings.append(Diagnostic(parameter.location, message, "warning", help=help))


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _paired(program: Orchestration, arguments: Sequence[Any]) -> list[tuple[ProgramParameter, Any]]:
    """The runtime takes the tensors in order, and the scalars in order, however they are mixed."""
    parameters = sorted(program.parameters, key=lambda parameter: parameter.intent is Intent.NONE)
    values = sorted(arguments, key=lambda value: not isinstance(value, np.ndarray))
    expected = [parameter.intent is not Intent.NONE for parameter in parameters]
    if expected != (given := [isinstance(value, np.ndarray) for value in values]):
        wanted, got = (
            f"{e.count(True)} tensors and {e.count(False)} scalars" for e in (expected, given)
        )
        raise ArgumentError(None, f"{program.name} takes {wanted}, not {got}")
    return list(zip(parameters, values, strict=True))


def _stage(
    device: Device, parameter: ProgramParameter, array: Array, arrays: Sequence[Array]
) -> Storage:
    """The runtime copies each argument to the device, but for `OUT`, and back, but for `IN`.

    To save the copies, most are used where they are, and what should not last is taken back.
    """
    name, dtype = parameter.variable.name, parameter.dtype
    if array.itemsize != dtype.size or not array.flags.c_contiguous:
        message = f"{name} must be a contiguous tensor of {dtype}"
        raise ArgumentError(parameter.location, message)
    data = _bytes(array)
    if parameter.intent is Intent.OUT:
        data = np.zeros(len(data), np.uint8)
    elif sum(np.may_share_memory(array, other) for other in arrays) > 1:
        data = data.copy()
    slab, span = Slab(data), slice(0, len(data))
    storage = Storage(name, slab, span, array.shape, dtype, parameter.location, False)
    if parameter.intent is Intent.OUT:
        device.doubts.holds_no_value(storage)
    else:
        device.kept.add(slab)
    return storage
