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
    blocks: Array | None = None
    """The block of each start within its batch, if indices chose the starts."""
    owner: int = 0
    """On chip, the index of the core whose memory it is."""
