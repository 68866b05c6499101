"""Who synchronises a function: its author or the compiler."""

from typing import Literal

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp

from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.synchronisation import BufferLock, Flag
from ptoc.dialects.regions import all_ops

Mode = Literal["auto", "manual"]

MODE_ATTRIBUTE = "ptoc.mode"
"""Gives a function its default mode."""


def is_manual(function: FuncOp, mode: Mode | None) -> bool:
    declared = function.attributes.get(MODE_ATTRIBUTE)
    if mode is not None or isinstance(declared, StringAttr):
        return mode == "manual" if mode else declared == StringAttr("manual")
    syncs = (op.sync for op in all_ops(function) if isinstance(op, SyncOp))
    return any(isinstance(sync.resource, Flag | BufferLock) for sync in syncs)
