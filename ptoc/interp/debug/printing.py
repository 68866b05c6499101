"""Keeps all but some blocks from printing."""

from typing import Any

from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.debug import PrintingOp
from ptoc.interp.debug.probes import Perform, Probe
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.translate.program import Program


class PrintFilter(Probe):
    """Blocks that print run one by one, so a batch is chosen whole or not at all."""

    def around(self, program: Program, op: PipeOp, perform: Perform) -> Perform:
        def if_chosen(bound: BoundOp, batch: Batch) -> Any:
            return perform(bound, batch) if self.chosen(batch) else None

        return if_chosen if isinstance(op, PrintingOp) else perform
