"""One execution of a pipe op, and those who watch executions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from xdsl.ir import SSAValue

from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.sync import AnyBarrierOp, BufferLockOp, FlagOp
from ptoc.interp.machine.values import Array, HostArray, Integer, TileDescriptor
from ptoc.target import Pipe, Space

if TYPE_CHECKING:
    from ptoc.interp.machine.batch import Batch
    from ptoc.interp.machine.gm_accessors import WindowAccessor

Action = Callable[[], Any]
"""Does an op's work, and returns its result if it has one."""


class Access(NamedTuple):
    """Bytes that an op really reads or writes: `size` of them at each point of a strided grid."""

    operand: SSAValue | None
    """None for scratch that the op does not name."""
    writes: bool
    memory: Space | HostArray
    start: Integer
    """Only in GM can it differ from core to core."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    size: int
    tile: TileDescriptor | None = None
    scratch: bool = False
    atomic: bool = False


@dataclass(eq=False, slots=True)
class BoundOp:
    """An op, bound to its operands. When its tiles recur it is reused, on new scalars and GM."""

    op: PipeOp
    pipe: Pipe
    accesses: list[Access]
    action: Action
    windows: Sequence[tuple[int, "WindowAccessor"]] = ()
    """The ports into GM that the action uses, each with the position of its touch."""
    scalars: Sequence[tuple[int, Array]] = ()
    """The registers that the action computes with, each with the array that it finds them in."""
    may_recur: bool = False


class Monitor(Protocol):
    """Sees what a group of cores issues, in program order."""

    def step(self, step: BoundOp, batch: "Batch") -> None: ...

    def flag(self, op: FlagOp, event: int, batch: "Batch") -> None: ...

    def barrier(self, op: AnyBarrierOp, batch: "Batch") -> None: ...

    def lock(self, op: BufferLockOp, buffer: int, batch: "Batch") -> None: ...

    def finish(self, batch: "Batch") -> None: ...

    def split(self, cores: Array) -> Self:
        """An independent copy, for the cores at these positions in the group."""
        ...
