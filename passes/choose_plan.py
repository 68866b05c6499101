"""`pto-choose-plan`."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.rewriter import Rewriter

from ptoc.diagnostics import Diagnostic
from ptoc.dialects.asm.locations import location_of
from ptoc.passes.analysis.estimate import estimate
from ptoc.passes.base import Pass
from ptoc.passes.trials import declare_winner, is_incumbent, trial_of

_WORTHWHILE = 1.01
"""How much faster a replanned function must look, given how rough the estimate is."""


@dataclass(frozen=True)
class ChoosePlanPass(Pass):
    """Keep a function or its replanned trial, whichever looks faster."""

    name = "pto-choose-plan"

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        if not is_incumbent(function):
            return []
        if (trial := trial_of(function)) is None:
            reason = "the tiles do not fit any other way"
        elif estimate(trial) * _WORTHWHILE < estimate(function):
            declare_winner(trial, function.sym_name)
            Rewriter.erase_op(function)
            return []
        else:
            reason = "placing the tiles afresh looks no faster"
            Rewriter.erase_op(trial)
        declare_winner(function, function.sym_name)
        return [Diagnostic(location_of(function), f"addresses kept: {reason}", "remark")]
