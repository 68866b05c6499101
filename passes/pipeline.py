"""The passes, in the order that `ptoc compile` runs them."""

from xdsl.dialects.builtin import ModuleOp

from ptoc.diagnostics import Diagnostic
from ptoc.passes.base import Pass, by_function
from ptoc.passes.buffering.double_buffer import DoubleBufferPass
from ptoc.passes.carried.expand import ExpandCarriedPass
from ptoc.passes.choose_plan import ChoosePlanPass
from ptoc.passes.cores.order_cores import OrderCoresPass
from ptoc.passes.cores.sections import FormSectionsPass
from ptoc.passes.fence_devices import FenceDevicesPass
from ptoc.passes.inline import InlinePass
from ptoc.passes.legalize.legalize import LegalizePass
from ptoc.passes.legalize.rewrites import Repairs
from ptoc.passes.lower import LowerPass
from ptoc.passes.modes import Mode
from ptoc.passes.planning.plan_memory import PlanMemoryPass
from ptoc.passes.replan import ReplanPass
from ptoc.passes.scales import BindScalesPass
from ptoc.passes.scratch import AddScratchPass
from ptoc.passes.simplify.simplify import HoistPass, SimplifyPass
from ptoc.passes.sync.insert_sync import InsertSyncPass
from ptoc.passes.unroll import UnrollPass


def pipeline(
    mode: Mode | None = None, replan: bool = False, repairs: Repairs = "all"
) -> list[Pass]:
    return [
        InlinePass(),
        *[ReplanPass(mode, trial=True)] * replan,
        OrderCoresPass(mode),
        SimplifyPass(mode),
        LegalizePass(mode, repairs),
        AddScratchPass(),
        BindScalesPass(),
        FenceDevicesPass(mode),
        ExpandCarriedPass(),
        HoistPass(mode),
        DoubleBufferPass(mode),
        PlanMemoryPass(mode),
        FormSectionsPass(mode),
        UnrollPass(mode),
        InsertSyncPass(mode, flushes=repairs != "none"),
        *[ChoosePlanPass()] * replan,
        LowerPass(),
    ]


PASSES = tuple(type(each) for each in pipeline(replan=True))


def run_pipeline(
    module: ModuleOp, mode: Mode | None = None, replan: bool = False, repairs: Repairs = "all"
) -> list[Diagnostic]:
    """Compiles the module in place, and returns the passes' remarks."""
    passes = pipeline(mode, replan, repairs)
    return by_function(remark for each in passes for remark in each.run(module))
