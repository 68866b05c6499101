"""A program whose ops run through probes. It is translated anew, so other launches pay nothing."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.machine.accessors import Accessor
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.findings import ExecutionPoint
from ptoc.interp.semantics.arith import element_reader
from ptoc.interp.semantics.binder import Binder
from ptoc.interp.translate.code import Instruction
from ptoc.interp.translate.issue import BindingCache, with_own_synchronisation
from ptoc.interp.translate.program import Program

Perform = Callable[[BoundOp, Batch], Any]
"""Does an op's work, and returns its result if it has one."""


class Probe:
    """Sees the ops of some blocks do their work."""

    def __init__(self, blocks: Container[int] | None = None) -> None:
        self._blocks = blocks

    def around(self, program: Program, op: PipeOp, perform: Perform) -> Perform:
        """What to do in place of `perform`."""
        return perform

    def after(self, program: Program, op: Operation) -> Instruction | None:
        """What to do after an op that runs on no pipe."""
        return None

    def chosen(self, batch: Batch) -> list[int]:
        """Where its blocks are in a batch."""
        blocks = enumerate(batch.blocks.tolist())
        return [core for core, block in blocks if self._blocks is None or block in self._blocks]


def _act(bound: BoundOp, batch: Batch) -> Any:
    return bound.action()


class ProbedProgram(Program):
    def __init__(self, function: FuncOp, probes: Sequence[Probe]) -> None:
        self._probes = probes
        super().__init__(function)

    def translate(self, op: Operation) -> None:
        super().translate(op)
        for probe in () if isinstance(op, PipeOp) else self._probes:
            if instruction := probe.after(self, op):
                self.code.emit(instruction)

    def issue(self, op: PipeOp) -> Instruction:
        perform: Perform = _act
        for probe in self._probes:
            perform = probe.around(self, op, perform)
        if perform is _act:
            return super().issue(op)
        find, results = BindingCache(self.code, op).find, self.code.registers(op.results)

        def execute(batch: Batch, r: list[Any]) -> None:
            bound = find(batch, r)
            if batch.monitor:
                batch.monitor.issue(bound, batch)
            # The checks may run a launch again, in silence. That is not for a probe to see.
            element = (_act if batch.memory.console.is_muted else perform)(bound, batch)
            if results:
                r[results[0]] = element_reader(op.results[0].type)(element)

        return with_own_synchronisation(self.code, op, execute)


def valid_region(program: Program, op: PipeOp, tile: SSAValue, batch: Batch) -> Accessor:
    return Binder(op, batch, program.code.register_of, ()).reader(tile)


def point_of(op: Operation, batch: Batch, core: int) -> ExecutionPoint:
    return ExecutionPoint.of(op, batch)._replace(block=int(batch.blocks[core]))


def each_core(value: Any, batch: Batch) -> np.ndarray[Any, Any]:
    """A register's number, for each block."""
    return np.broadcast_to(value, len(batch))
