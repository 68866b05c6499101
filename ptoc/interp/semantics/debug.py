"""Each core prints in turn, to standard output."""

import re
from typing import cast

import numpy as np

from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.pto.op import WindowValue
from ptoc.dialects.pto.ops.debug import PrintFormat, PrintOp, TPrintOp, TrapOp
from ptoc.dialects.pto.types import TileBufType, show_shape
from ptoc.dialects.traps import trap_error
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.semantics.binder import Binder, semantics

_WIDTH_AND_PRECISION = {
    PrintFormat.DEFAULT: (8, 4),
    PrintFormat.COARSE: (8, 2),
    PrintFormat.FINE: (10, 6),
}
_DIRECTIVE = re.compile(r"%%|(%[-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:hh?|ll?|z)?([diuxXoeEfFgG])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@semantics(TPrintOp)
def print_tile(op: TPrintOp, bind: Binder) -> Action:
    dtype = op.src.type.dtype
    if isinstance(op.src.type, TileBufType):
        src = bind.reader(op.src)
    else:
        src = bind.window(cast(WindowValue, op.src))
    if op.staging is not None:
        bind.window(op.staging, writes=True)
    width, precision = _WIDTH_AND_PRECISION[op.format.data if op.format else PrintFormat.DEFAULT]
    spec = f"{width}d" if dtype.is_integer else f"{width}.{precision}f"

    def action() -> None:
        for values in src.get():
            rows = values.reshape(-1, values.shape[-1]).tolist() if values.size else ()
            lines = [f"{name_of(op.src)}: {show_shape(values.shape)}x{dtype}"]
            lines += (" ".join(format(value, spec) for value in row) for row in rows)
            bind.console.write("\n".join(lines) + "\n")

    return action


def _formatted(template: str, value: float, bits: int) -> str:
    """Fills in numeric directives. All else stays text, with terminal controls spelt out."""

    def fill(directive: re.Match[str]) -> str:
        flags, kind = directive.groups()
        if kind is None:
            return "%"
        if kind in "eEfFgG" or not np.isfinite(value):
            return (flags + (kind if kind in "eEfFgG" else "f")) % value
        return (flags + kind) % (int(value) if kind in "di" else int(value) % (1 << bits))

    return _CONTROL.sub(lambda c: f"\\x{ord(c[0]):02x}", _DIRECTIVE.sub(fill, template))


@semantics(PrintOp)
def print_scalar(op: PrintOp, bind: Binder) -> Action:
    values = np.broadcast_to(bind.value(op.scalar), bind.cores)
    bits = max(getattr(op.scalar.type, "bitwidth", 64), 32)

    def action() -> None:
        for value in values.tolist():
            bind.console.write(_formatted(op.format.data, value, bits))

    return action


@semantics(TrapOp)
def trap(op: TrapOp, bind: Binder) -> Action:
    def action() -> None:
        raise trap_error(op)

    return action
