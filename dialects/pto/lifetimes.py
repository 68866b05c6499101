"""What the compiler says of the tiles that it placed, so that a run can hold it to that.

Like a location, this is debug information: it is printed only on request, and changes no result.
"""

from xdsl.dialects.builtin import IntegerAttr, UnitAttr, i32
from xdsl.ir import Operation

BUFFER = "ptoc.buffer"
"""On an allocation: the number of its buffer. Only tiles of one buffer pass data to one another."""

FRESH = "ptoc.fresh"
"""On an op that gives a tile of a buffer: each time that it runs, the tile holds no value."""

MARKS = BUFFER, FRESH


def mark_buffer(op: Operation, number: int) -> None:
    op.attributes[BUFFER] = IntegerAttr(number, i32)


def mark_fresh(op: Operation) -> None:
    op.attributes[FRESH] = UnitAttr()


def buffer_of(op: Operation) -> int | None:
    """None if the author placed the tile, which then shares whatever is at its address."""
    number = op.attributes.get(BUFFER)
    return number.value.data if isinstance(number, IntegerAttr) else None


def is_fresh(op: Operation) -> bool:
    return FRESH in op.attributes
