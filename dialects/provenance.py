"""What an op that a pass made or moved stands for, so that a report speaks of the author's code.

Like a location, this is debug information: it is printed only on request, and changes no result.
"""

from enum import StrEnum
from typing import NamedTuple

from xdsl.dialects.builtin import FileLineColLoc, IntegerAttr, StringAttr, i32
from xdsl.ir import Operation

from ptoc.diagnostics import Location
from ptoc.dialects.asm.locations import SourceLoc, location_of

AUTHOR = "ptoc.author"
"""The name of the op that the author wrote, on one that took its place."""

LOOP, STAGE = "ptoc.loop", "ptoc.stage"
"""On an op that runs out of step with its loop: where that loop is, and which `LoopStage`."""

UNROLLED, PHASE = "ptoc.unrolled", "ptoc.phase"
"""On a loop: how many of the author's iterations each of its own is. On an op: which of those."""

LAG = "ptoc.lag"
"""On an op in a loop's body: by how many iterations it is behind the loop's own count."""

MARKS = AUTHOR, LOOP, STAGE, UNROLLED, PHASE, LAG


class LoopStage(StrEnum):
    PROLOGUE = "prologue"
    """The loop's first iteration, run before the loop."""
    AHEAD = "ahead"
    """In the loop, one iteration later than the loop's own count."""
    EPILOGUE = "epilogue"
    """The last iteration, run after the loop."""


class Shift(NamedTuple):
    loop: Location | None
    stage: LoopStage


def mark_author(op: Operation, name: str) -> None:
    op.attributes[AUTHOR] = StringAttr(name)


def author_name(op: Operation) -> str:
    name = op.attributes.get(AUTHOR)
    return name.data if isinstance(name, StringAttr) else op.name


def mark_shift(op: Operation, loop_op: Operation, stage: LoopStage) -> None:
    op.attributes[STAGE] = StringAttr(stage.value)
    if location := location_of(loop_op):
        op.attributes[LOOP] = SourceLoc(location)


def shift_of(op: Operation) -> Shift | None:
    """Which iteration of the author's loop the op, or the nearest op around it, runs."""
    stage = op.attributes.get(STAGE)
    if isinstance(stage, StringAttr) and stage.data in tuple(LoopStage):
        return Shift(_loop_of(op), LoopStage(stage.data))
    parent = op.parent_op()
    return None if parent is None else shift_of(parent)


def mark_unrolled(loop: Operation, times: int) -> None:
    loop.attributes[UNROLLED] = IntegerAttr(times, i32)


def mark_phase(op: Operation, phase: int) -> None:
    op.attributes[PHASE] = IntegerAttr(phase, i32)


def mark_lag(op: Operation, lag: int) -> None:
    op.attributes[LAG] = IntegerAttr(lag, i32)


def author_iteration(loop: Operation, iteration: int, op: Operation | None) -> int:
    """Counted from 1, for an op in or after a loop that may have been unrolled or staggered."""
    phase = lag = 0
    while op is not None and not op.is_ancestor(loop):
        phase, lag, op = _number(op, PHASE, phase), _number(op, LAG, 0), op.parent_op()
    if UNROLLED not in loop.attributes:
        return iteration - lag
    return (iteration - 1) * _number(loop, UNROLLED, 1) + phase + 1


def _number(op: Operation, mark: str, default: int) -> int:
    number = op.attributes.get(mark)
    return number.value.data if isinstance(number, IntegerAttr) else default


def _loop_of(op: Operation) -> Location | None:
    match op.attributes.get(LOOP):
        case SourceLoc(data=location):
            return location
        case FileLineColLoc(filename=file, line=line, column=column):
            return Location(file.data, line.data, column.data)
        case _:
            return None
