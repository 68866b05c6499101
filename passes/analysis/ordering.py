"""What flags, barriers and locks do: the passes' one model of synchronisation."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.synchronisation import (
    BufferLock,
    CrossCoreCounter,
    Fence,
    Rendezvous,
    Resource,
    SyncKind,
)
from ptoc.target import PIPES, Pipe


class Token(NamedTuple):
    """One flag or lock. It stands for the work that came before its latest signal."""

    resource: Resource
    id: int


Handover = tuple[Pipe | Token, Pipe | Token]
"""From here on the second comes after the first: after its work so far, and all that it follows."""

_EVERY_PAIR = tuple(product(PIPES, PIPES))


def handovers(
    op: Operation, evaluate: Callable[[SSAValue], int | None] = lambda id: None
) -> Sequence[Handover]:
    """The order that an op is sure to give. `evaluate` may tell an id that is computed."""
    if not isinstance(op, SyncOp):
        return ()
    kind, pipe, resource, id = op.sync
    if isinstance(resource, CrossCoreCounter):
        return ()  # Its waits take the signals of other cores.
    if isinstance(resource, Fence):
        return tuple(product(resource.drained, PIPES))
    if resource is None or isinstance(resource, Rendezvous):
        return _EVERY_PAIR if pipe is Pipe.ALL else [(pipe, pipe)]
    number = id if isinstance(id, int) else evaluate(id)
    is_deferred = isinstance(resource, BufferLock) and resource.is_deferred
    if number is None or pipe is Pipe.ALL or is_deferred:
        return ()
    token = Token(resource, number)
    return [(pipe, token) if kind is SyncKind.SIGNAL else (token, pipe)]
