"""An op, bound to the memory of its operands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.gm_accessors import WindowAccessor
from ptoc.interp.machine.values import Array

Action = Callable[[], Any]
"""Does an op's work, and returns its result if it has one."""

Narrowing = Callable[[Access], Access | None]
"""Given an access to a whole table, the entries that the op's indices now choose, if any."""


@dataclass(eq=False, slots=True)
class BoundOp:
    """When its tiles recur it is reused, on new scalars and new windows of GM."""

    op: PipeOp
    thread: int
    accesses: list[Access]
    action: Action
    windows: Sequence[tuple[int, WindowAccessor]] = ()
    """The accessors of GM that the action uses, each with the position of its access."""
    scalars: Sequence[tuple[int, Array]] = ()
    """The registers that the action computes with, each with the array that it finds them in."""
    narrowing: tuple[int, Narrowing] | None = None
    """The position of an access that depends on data, and what finds it when there is data."""
    breaches: Sequence[tuple[str, str]] = ()
    """For each of the device's conditions that it breaks: what would happen, and a remedy."""
    may_recur: bool = False
    summary: Any = None
    """What the checks have worked out of its accesses on chip, which are the same each time."""
