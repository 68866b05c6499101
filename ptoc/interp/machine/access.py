"""The bytes that an op really touches."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from ptoc.interp.machine.values import Array, HostArray, Integer, TileDescriptor
from ptoc.target import Space


class Access(NamedTuple):
    """`size` bytes at each point of a strided grid."""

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
    cores: Array | None = None
    """The core of each start, if indices chose them, so that a core has any number."""
