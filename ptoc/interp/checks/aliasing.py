"""Operands of one op that overlap where the op forbids it."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.checks.byte_sets import ByteSet, shared_bytes
from ptoc.interp.checks.reports import byte_range, describe
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.findings import ExecutionPoint, Finding, finding
from ptoc.target import Target


class Overlap(NamedTuple):
    written: Access
    other: Access
    shared: range
    rule: str

    def finding(self, at: ExecutionPoint) -> Finding:
        message = (
            f"{describe(self.written)} and {describe(self.other)}, "
            f"which share {byte_range(self.written, self.shared)}; {self.rule}"
        )
        return finding("alias", at, message, help="give the two tiles separate memory")


def forbidden_overlap(op: PipeOp, accesses: Sequence[Access], target: Target) -> Overlap | None:
    for written, other in permutations(accesses, 2):
        if written.writes and (written.memory, written.owner) == (other.memory, other.owner):
            shared = shared_bytes(ByteSet.of(written), ByteSet.of(other))
            if shared and (rule := _broken_rule(op, written, other, target)):
                return Overlap(written, other, shared, rule)
    return None


def _broken_rule(op: PipeOp, written: Access, other: Access, target: Target) -> str | None:
    if written.operand is None or written.tile is None:
        return f"on {target} this form of the op overwrites those bytes"
    if other.operand is None or other.tile is None:
        return None
    if written.operand is other.operand and op.operands.count(written.operand) == 1:
        return None
    if written.scratch:
        return "scratch must lie apart from results" if other.writes and not other.scratch else None
    if other.writes:
        return None if other.scratch else "its results must lie apart"
    if not op.may_share(written.operand, other.operand, target):
        return "the op cannot work in place"
    if op.may_overlap(written.operand, other.operand) or _keeps_pace(written, other):
        return None
    return "a result may lie exactly on a source, but not at an offset"


def _keeps_pace(written: Access, read: Access) -> bool:
    """Whether the writes lie on the reads, or pack their rows more tightly from further down."""
    assert written.tile is not None and read.tile is not None
    ours, theirs = ByteSet.of(written).start, ByteSet.of(read).start
    lies_on = ours == theirs or written.tile.address == read.tile.address
    if written.shape != read.shape or min(written.shape) == 1:
        return lies_on
    pitch, their_pitch = max(written.strides), max(read.strides)
    return lies_on if pitch == their_pitch else pitch < their_pitch and ours <= theirs
