"""What a synchronising op declares: a signal, a wait or a barrier, on a resource."""

from enum import Enum
from typing import NamedTuple

from xdsl.ir import SSAValue

from ptoc.target import Pipe


class SyncKind(Enum):
    SIGNAL = "signals"
    """Once all earlier work on the pipe has finished. It does not hold the pipe up."""
    WAIT = "waits"
    """Holds the pipe until the resource has been signalled."""
    BARRIER = "drains"
    """Holds the pipe until its own earlier work has finished."""


class Flag(NamedTuple):
    """A bit for each id, which one pipe raises and another lowers."""

    source: Pipe
    destination: Pipe


class BufferLock(NamedTuple):
    """A lock for each id, shared by all pipes. A wait takes it, and a signal releases it."""

    is_deferred: bool
    """Whether taking it never stalls, and the release waits for the other holders instead."""


Resource = Flag | BufferLock


class Sync(NamedTuple):
    kind: SyncKind
    pipe: Pipe
    resource: Resource | None = None
    """None for a barrier."""
    id: int | SSAValue = 0
