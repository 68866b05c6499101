"""What a synchronising op declares: a signal, a wait or a barrier, on a resource."""

from enum import Enum
from typing import NamedTuple

from xdsl.ir import SSAValue

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.target import Pipe, Target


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


class Reach(Enum):
    """Whom a cross-core counter joins. The first three are numbered as `ffts_mode` is."""

    CHIP = 0
    """All the cores of one kind: each wait needs a signal from every one."""
    VECTOR_PAIR = 1
    """Likewise, the two vector cores of a block."""
    BLOCK = 2
    """A cube's signal reaches both of its vector cores, and its wait needs one from each."""
    DIRECT = 3
    """A cube and one vector core. The cube adds `CROSS_CORE_IDS` to the id for the second."""


class CrossCoreCounter(NamedTuple):
    """A signal counts up. A wait blocks while the count is zero, and then counts down."""

    reach: Reach

    def on(self, target: Target) -> Reach:
        is_missing = self.reach is Reach.DIRECT and not target.has_direct_links
        return Reach.BLOCK if is_missing else self.reach


class Fence(NamedTuple):
    """For a barrier that holds every pipe of a core until some have finished."""

    drained: tuple[Pipe, ...]


class Rendezvous(NamedTuple):
    """For a barrier of every pipe of every core of some kinds. The id counts them; 0 is all."""

    kinds: tuple[KernelKind, ...]


Resource = Flag | BufferLock | CrossCoreCounter | Fence | Rendezvous


class Sync(NamedTuple):
    kind: SyncKind
    pipe: Pipe
    resource: Resource | None = None
    """None for a barrier within one pipe, or of all the pipes of a core."""
    id: int | SSAValue = 0


class Handshake(NamedTuple):
    """How an op with a `phase` uses the unit flags, of which an accumulator has one for each box.

    A product waits until they are down, and a store until they are up. A final one then flips them.
    """

    accumulator: SSAValue
    is_product: bool
    is_final: bool
