"""`pto-simplify` and `pto-hoist`."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import Diagnostic
from ptoc.dialects.asm.locations import clone, location_of
from ptoc.dialects.module import target_of
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.buffers import AllocTileOp
from ptoc.dialects.pto.ops.move import TMovOp
from ptoc.dialects.regions import all_ops
from ptoc.passes.analysis.footprints import is_tile
from ptoc.passes.base import Pass
from ptoc.passes.builder import Constants
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.planning.problem import fits
from ptoc.passes.simplify.copies import remove_copy
from ptoc.passes.simplify.dead_ops import remove_dead_ops
from ptoc.passes.simplify.invariants import hoist, invariants
from ptoc.target import Target


@dataclass(frozen=True)
class SimplifyPass(Pass):
    """Remove dead tile ops and needless copies."""

    name = "pto-simplify"

    mode: Mode | None = None

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        ops, target = _ops_to_improve(function, self.mode), target_of(function)
        dead = remove_dead_ops([op.result for op in ops if isinstance(op, AllocTileOp)], target)
        remarks = [_remark(op, "is removed: nothing reads its result") for op in dead]
        for op in ops:
            if isinstance(op, TMovOp) and op.parent and remove_copy(op, target):
                remarks.append(_remark(op, "is removed: one tile serves as both"))
        return remarks


@dataclass(frozen=True)
class HoistPass(Pass):
    """Move out of loops the ops that fill a tile with the same thing in every round."""

    name = "pto-hoist"

    mode: Mode | None = None

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        original, constants, moved = None, Constants(function), dict[Operation, None]()
        for loop in reversed(_ops_to_improve(function, self.mode)):
            if isinstance(loop, scf.ForOp) and (found := invariants(loop, target_of(function))):
                original = original or clone(function, {})
                hoist(loop, found, constants)
                moved |= {op: None for op in found if isinstance(op, PipeOp)}
        if original and not fits(function):  # The tiles now live throughout their loops.
            function.detach_region(0)
            function.add_region(original.detach_region(0))
            return []
        return [_remark(op, "leaves its loop: it is the same in every round") for op in moved]


def _ops_to_improve(function: FuncOp, mode: Mode | None) -> list[Operation]:
    """None of a sketch that stores nothing: its author wants it checked or timed as it stands."""
    ops, target = all_ops(function), target_of(function)
    is_unplaced = any(isinstance(op, AllocTileOp) and op.addr is None for op in ops)
    if not is_unplaced or len(function.body.blocks) > 1 or is_manual(function, mode):
        return []
    return ops if any(_stores(op, target) for op in reversed(ops)) else []


def _stores(op: Operation, target: Target) -> bool:
    effects = op.declared_effects(target) if isinstance(op, PipeOp) else ()
    return any(kind is not EffectKind.READ and not is_tile(value) for value, kind in effects)


def _remark(op: Operation, message: str) -> Diagnostic:
    return Diagnostic(location_of(op), f"{author_name(op)} {message}", "remark")
