"""Who synchronises a function: its author or the compiler."""

from typing import Literal

from xdsl.dialects.func import FuncOp

from ptoc.dialects.ops.sync import BufferLockOp, FlagOp

Mode = Literal["auto", "manual"]


def is_manual(function: FuncOp, mode: Mode | None) -> bool:
    if mode is not None:
        return mode == "manual"
    return any(isinstance(op, FlagOp | BufferLockOp) for op in function.walk())
