"""Holds an op to the device's conditions, given what its operands are in a run."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ptoc.dialects.pto.op import PipeOp
from ptoc.target import Target


def breaches(
    op: PipeOp, target: Target, value: Callable[[SSAValue], Any]
) -> Sequence[tuple[str, str]]:
    """What the device would do, reading on from the op's name, and how to write it instead."""
    return ()
