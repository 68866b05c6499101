"""`pto-legalize`."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from xdsl.dialects import arith
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ptoc.diagnostics import Diagnostic, note
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.module import target_of
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.conditions import Condition, Predicate, conditions_of
from ptoc.dialects.pto.extents import constant_of
from ptoc.dialects.pto.facts import StaticFacts
from ptoc.dialects.pto.op import PipeOp, PTOOp
from ptoc.dialects.pto.ops.buffers import AllocOp
from ptoc.dialects.regions import all_ops
from ptoc.passes.analysis.footprints import size_of
from ptoc.passes.analysis.intervals import merged
from ptoc.passes.base import Pass
from ptoc.passes.builder import Constants, erase_unused
from ptoc.passes.legalize.editor import Editor, Unrepairable, need
from ptoc.passes.legalize.rewrites import (
    CAUSED_BY_SCRATCH,
    IN_PLACE,
    REPAIRED,
    REWRITES,
    Repairs,
    Rewrite,
)
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.scratch import missing_scratch
from ptoc.target import Space

_MAX_REWRITES = 8
"""Of one op, and of what takes its place."""


@dataclass(frozen=True)
class LegalizePass(Pass):
    """Rewrite the ops that the vendor's library may get wrong, and remark on those that remain."""

    name = "pto-legalize"

    mode: Mode | None = None

    repairs: Repairs = "all"
    """With "failures", an op to which the device gives another meaning keeps that meaning."""

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        return _Legalizer(function, self.mode, REPAIRED[self.repairs]).run()


class _Legalizer:
    def __init__(self, function: FuncOp, mode: Mode | None, repaired: Container[Predicate]) -> None:
        self._function, self._target, self._repaired = function, target_of(function), repaired
        self._mode: Mode | None = mode
        self._ops = all_ops(function)
        self._constants = Constants(function)
        self._emitted = list[Operation]()
        self._remarks = list[Diagnostic]()

    def run(self) -> list[Diagnostic]:
        for op in self._ops:
            if self._repaired or self._gains_scratch(op):
                self._legalize(op, _MAX_REWRITES)
        if self._emitted:
            erase_unused(reversed(self._emitted))
        old, top = set(self._ops), self._function.body.blocks[0].ops
        erase_unused([op for op in top if isinstance(op, arith.ConstantOp) and op not in old])
        return self._remarks

    def _gains_scratch(self, op: Operation) -> bool:
        return isinstance(op, PipeOp) and missing_scratch(op, self._target) is not None

    @cached_property
    def _may_rewrite(self) -> bool:
        return not is_manual(self._function, self._mode)

    @cached_property
    def _room(self) -> int:
        """The largest stretch of UB that the author's own addresses leave free."""
        allocs = (op for op in self._ops if isinstance(op, AllocOp))
        placed = [
            (start, start + size_of(op.results[0]))
            for op in allocs
            if op.tile_type.space is Space.VEC and (start := constant_of(op.addr)) is not None
        ]
        top = self._target.plannable(Space.VEC)
        taken = [(0, 0), *merged(placed), (top, top)]
        return max(after - before for (_, before), (after, _) in pairwise(taken))

    def _breaches(self, op: PipeOp) -> Iterator[tuple[Condition, bool, str]]:
        """Each condition that the op may breach, whether it surely does, and the effect."""
        facts = StaticFacts(op, self._target)
        for each in (*conditions_of(type(op), self._target), IN_PLACE):
            if facts.forks.can_hold(each.predicate, op, facts):
                yield each, all(each.outcomes(facts)), each.describe(facts)

    def _legalize(self, op: Operation, allowance: int, kept: set[Predicate] | None = None) -> None:
        """`kept` are the breaches of the author's op that are to stay, in whatever replaces it."""
        if not isinstance(op, PipeOp) or op.parent is None:
            return
        breaches, name, location = list(self._breaches(op)), author_name(op), location_of(op)
        sure = {each for each, is_sure, _ in breaches if is_sure}
        if kept is None:
            kept = {
                each.predicate for each, _, _ in breaches if each.predicate not in self._repaired
            }
            kept.difference_update(CAUSED_BY_SCRATCH if kept and self._gains_scratch(op) else ())
        for each, _, effect in breaches:
            for rewrite in () if each.predicate in kept else REWRITES.get(each.predicate, ()):
                if allowance and self._may_rewrite and (edit := self._try(op, each, rewrite, sure)):
                    does = (rewrite.__doc__ or "").removesuffix(".")
                    message = f"{name} now {does[:1].lower()}{does[1:]}"
                    notes = [note(None, f"as it was, it {effect}")]
                    self._remarks.append(Diagnostic(location, message, "remark", notes=notes))
                    self._commit(edit, allowance - 1, kept)
                    return
        self._remarks += (
            Diagnostic(location, f"{name} {effect}", "remark", help=each.remedy)
            for each, is_sure, effect in breaches
            if is_sure
        )

    def _try(
        self, op: PipeOp, breached: Condition, rewrite: Rewrite, sure: set[Condition]
    ) -> Editor | None:
        """Keeps a rewrite if it verifies, fits, cures the breach and brings no incurable one."""
        edit = Editor(self._constants, op, self._target)
        try:
            rewrite(op, edit)
            added = (new.results[0] for new in edit.inserted if isinstance(new, AllocOp))
            need(sum(map(size_of, added)) <= self._room)
            for new in edit.inserted:
                if isinstance(new, PTOOp):
                    new.check(self._target)
                for each, is_sure, _ in self._breaches(new) if isinstance(new, PipeOp) else ():
                    is_new = is_sure and each.is_fault and each not in sure
                    need(each != breached and not (is_new and each.predicate not in REWRITES))
        except (Unrepairable, VerifyException):
            edit.undo()
            return None
        return edit

    def _commit(self, edit: Editor, allowance: int, kept: set[Predicate]) -> None:
        Rewriter.erase_op(edit.op)
        self._emitted += edit.inserted
        affected = (use.operation for value in edit.retyped for use in value.uses)
        for op in dict.fromkeys([*edit.inserted, *affected]):
            self._legalize(op, allowance, kept)
