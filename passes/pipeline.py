"""The passes, in the order that `ptoc compile` runs them."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.rewriter import Rewriter

from ptoc.diagnostics import CompileError, Diagnostic
from ptoc.dialects.asm.locations import clone, location_of
from ptoc.dialects.module import functions
from ptoc.dialects.pto.ops.buffers import AllocOp
from ptoc.passes.analysis.estimate import estimate
from ptoc.passes.base import Pass
from ptoc.passes.buffering.double_buffer import DoubleBufferPass
from ptoc.passes.inline import InlinePass
from ptoc.passes.lower import LowerPass
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.planning.plan_memory import PlanMemoryPass
from ptoc.passes.replan import ReplanPass
from ptoc.passes.scratch import AddScratchPass
from ptoc.passes.sync.insert_sync import InsertSyncPass

PASSES: tuple[type[Pass], ...] = (
    InlinePass,
    AddScratchPass,
    ReplanPass,
    DoubleBufferPass,
    PlanMemoryPass,
    InsertSyncPass,
    LowerPass,
)


_WORTHWHILE = 1.01
"""How much faster a replanned function must look, given how rough the estimate is."""


def run_pipeline(
    module: ModuleOp, mode: Mode | None = None, replan: bool = False
) -> list[Diagnostic]:
    """Compiles the module in place, and returns the passes' remarks."""
    InlinePass().run(module)
    remarks = list[Diagnostic]()
    for function in list(functions(module)):
        if replan and not is_manual(function, mode) and _has_addresses(function):
            remarks += _replan_if_faster(function)
        else:
            remarks += _run(
                function, DoubleBufferPass(mode), PlanMemoryPass(mode), InsertSyncPass(mode)
            )
    LowerPass().run(module)
    return remarks


def _run(function: FuncOp, *passes: Pass) -> list[Diagnostic]:
    return [remark for each in passes for remark in each.rewrite(function) or ()]


def _has_addresses(function: FuncOp) -> bool:
    return any(isinstance(op, AllocOp) and op.addr is not None for op in function.walk())


def _replan_if_faster(function: FuncOp) -> list[Diagnostic]:
    """Compiles the function as placed and afresh. A front end's own plan is often the better."""
    assert function.parent is not None
    afresh = clone(function, {})
    function.parent.insert_op_after(afresh, function)
    # Splitting can slow a short loop down, and these loops are mostly short.
    passes = DoubleBufferPass("auto", split=False), PlanMemoryPass("auto"), InsertSyncPass("auto")
    remarks = _run(function, *passes)
    try:
        new_remarks = _run(afresh, ReplanPass("auto"), *passes)
    except CompileError:
        reason = "the tiles do not fit any other way"
    else:
        if estimate(afresh) * _WORTHWHILE < estimate(function):
            Rewriter.erase_op(function)
            return new_remarks
        reason = "placing the tiles afresh looks no faster"
    Rewriter.erase_op(afresh)
    return [Diagnostic(location_of(function), f"addresses kept: {reason}", "remark"), *remarks]
