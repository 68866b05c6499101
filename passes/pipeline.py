"""The passes, in the order that `ptoc compile` runs them."""

from xdsl.dialects.builtin import ModuleOp

from ptoc.diagnostics import Diagnostic
from ptoc.passes.base import Pass
from ptoc.passes.buffering.double_buffer import DoubleBufferPass
from ptoc.passes.inline import InlinePass
from ptoc.passes.lower import LowerPass
from ptoc.passes.modes import Mode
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


def run_pipeline(
    module: ModuleOp, mode: Mode | None = None, replan: bool = False
) -> list[Diagnostic]:
    """Compiles the module in place, and returns the passes' remarks."""
    passes = [
        InlinePass(),
        *[ReplanPass(mode)] * replan,
        # A split can slow a short loop down, and replanning must not.
        DoubleBufferPass(mode, split=not replan),
        PlanMemoryPass(mode),
        InsertSyncPass(mode),
        LowerPass(),
    ]
    return [remark for each in passes for remark in each.run(module)]
