"""Which ops only compute values from their operands."""

from functools import cache

from xdsl.dialects import arith
from xdsl.ir import Operation
from xdsl.traits import NoMemoryEffect

# xDSL leaves the trait off these two, and calls some of the divisions free of traps.
_UNMARKED = arith.RemUIOp, arith.ExtSIOp
_DIVISIONS = (
    *(arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp),
    *(arith.FloorDivSIOp, arith.CeilDivSIOp, arith.CeilDivUIOp),
)


@cache
def _is_pure(kind: type[Operation]) -> bool:
    return kind in _UNMARKED or kind.has_trait(NoMemoryEffect)


def is_pure(op: Operation) -> bool:
    """Whether an op has results, and does nothing but compute them from its operands."""
    return _is_pure(type(op)) and bool(op.results)


def may_trap(op: Operation) -> bool:
    """Whether a pure op stops the kernel for some values of its operands."""
    return type(op) in _DIVISIONS
