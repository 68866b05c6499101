"""Which op last wrote an element of GM."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptoc.diagnostics import Diagnostic
from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.types import TileBufType, show_shape
from ptoc.interp.debug.probes import Perform, Probe
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.findings import ExecutionPoint
from ptoc.interp.machine.values import Array, HostArray
from ptoc.interp.translate.program import Program


class _Store(NamedTuple):
    at: ExecutionPoint
    blocks: Array
    access: Access


class StoreLog(Probe):
    """Of every block: the store that matters may be one that strays from its own part."""

    def __init__(self) -> None:
        super().__init__()
        self._stores = list[_Store]()

    def around(self, program: Program, op: PipeOp, perform: Perform) -> Perform:
        def log(bound: BoundOp, batch: Batch) -> Any:
            accesses: list[Access | None] = [*bound.accesses]
            if bound.narrowing:
                position, narrow = bound.narrowing
                accesses[position] = narrow(bound.accesses[position])
            result = perform(bound, batch)
            for access in accesses:
                if access and access.writes and isinstance(access.memory, HostArray):
                    self._stores.append(_Store(ExecutionPoint.of(op, batch), batch.blocks, access))
            return result

        changed = (value for value, kind in op.effects(program.target) if kind != EffectKind.READ)
        return perform if all(isinstance(v.type, TileBufType) for v in changed) else log

    def last_write(self, address: int, element: str) -> Diagnostic | None:
        """Of the byte at an address of the host."""
        for at, blocks, access in reversed(self._stores):
            assert isinstance(access.memory, HostArray)
            offsets = address - access.memory.address - np.atleast_1d(access.start)
            if found := _find(access, offsets):
                start, place = found
                core = start if access.blocks is None else access.blocks[start]
                block = blocks[core if len(offsets) > 1 or access.blocks is not None else -1]
                return at._replace(block=int(block)).note(_describe(at, access, place, element))
        return None


def _find(access: Access, offsets: Array) -> tuple[int, Sequence[int]] | None:
    """The last of an access's starts that reaches its offset, and where in its grid."""
    reaches = [(n - 1) * stride for n, stride in zip(access.shape, access.strides, strict=True)]
    low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + access.size
    for start in np.flatnonzero((low <= offsets) & (offsets < high))[::-1].tolist():
        axes = zip(np.indices(access.shape, sparse=True), access.strides, strict=True)
        within = offsets[start] - sum(steps * stride for steps, stride in axes)
        if len(hits := np.argwhere((within >= 0) & (within < access.size))):
            return start, hits[-1].tolist()
    return None


def _describe(at: ExecutionPoint, access: Access, place: Sequence[int], element: str) -> str:
    tiles = [value for value in at.op.operands if isinstance(value.type, TileBufType)]
    message = f"last added to {element}" if access.atomic else f"wrote {element}"
    message += f" from {name_of(tiles[0])}" if tiles else ""
    if access.blocks is None and place:
        message += f", at {[*place]} of a {show_shape(access.shape)} window"
    return message
