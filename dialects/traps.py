"""Why a trap stops a kernel, so that a run can say more than that it did."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from ptoc.diagnostics import ExecutionError, KernelFault, PtocError
from ptoc.dialects.asm.locations import location_of

_REASON, _BOUNDS = "ptoc.reason", "ptoc.bounds"


def explain_trap(op: Operation, reason: str, *, is_bounds: bool) -> None:
    op.attributes[_BOUNDS if is_bounds else _REASON] = StringAttr(reason)


def trap_error(op: Operation) -> PtocError:
    """What a run raises when it reaches the trap."""
    if isinstance(reason := op.attributes.get(_BOUNDS), StringAttr):
        return KernelFault("bounds", location_of(op), reason.data)
    if isinstance(reason := op.attributes.get(_REASON), StringAttr):
        return ExecutionError(location_of(op), reason.data)
    return ExecutionError(location_of(op), f"the kernel reached {op.name}")
