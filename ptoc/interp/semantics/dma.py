"""The ops that work outside the core's pipes. Of their transfers only prefetches run, at once."""

import numpy as np

from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops import dma, remote
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.semantics.binder import Binder, semantics


@semantics(
    dma.BuildSessionOp,
    dma.MakePrefetchContextOp,
    dma.GetPrefetchSessionOp,
    dma.TPrefetchAsyncOp,
    dma.TPutAsyncOp,
    dma.TGetAsyncOp,
    dma.WaitDmaOp,
    dma.PollDmaOp,
    dma.TSyncOp,
    remote.TTestOp,
)
def succeed(op: PipeOp, bind: Binder) -> Action:
    """A handle holds nothing, and whatever is awaited has happened."""
    if isinstance(op, dma.BuildSessionOp):
        bind.scratch(op.scratch)
    return lambda: np.ones(bind.cores, np.int64)
