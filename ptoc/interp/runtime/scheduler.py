"""Runs batches of cores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation

from ptoc.diagnostics import ExecutionError, KernelFault, PtocError
from ptoc.dialects.asm.locations import location_of
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.findings import iterations
from ptoc.interp.machine.values import Diverged
from ptoc.interp.translate.program import Program


def run_batch(program: Program, whole: Batch) -> Iterator[Batch]:
    """Runs a batch to the end, and yields the parts that it splits into as they finish."""
    code, pending = program.code.instructions, [whole]
    end = len(code)
    while pending:
        batch = pending.pop()
        counter, registers = batch.counter, batch.registers
        try:
            with np.errstate(all="ignore"):
                while counter < end:
                    if (target := code[counter](batch, registers)) is None:
                        counter += 1
                    else:
                        counter = target
        except Diverged as divergence:
            batch.counter = counter
            pending += reversed(batch.split(divergence.labels))
        except OverflowError:
            location = location_of(op := program.code.origins[counter])
            fault = KernelFault("bounds", location, "an address does not fit in 64 bits")
            raise with_context(fault, op, batch) from None
        except (KernelFault, ExecutionError) as error:
            with_context(error, program.code.origins[counter], batch)
            raise
        else:
            batch.finish()
            yield batch


def with_context(error: PtocError, op: Operation | None, batch: Batch) -> PtocError:
    """Adds which blocks went wrong, and when, unless the report already says."""
    if error.has_context:
        return error
    error.has_context = True
    first, *others = batch.blocks.tolist()
    blocks = f"among blocks {first} to {others[-1]}" if others else f"block {first}"
    when = ", ".join([blocks, *iterations(batch.loop, op)])
    error.diagnostic = replace(error.diagnostic, message=f"{error.diagnostic.message} [{when}]")
    return error
