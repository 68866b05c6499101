"""The passes, in the order that `ptoc compile` runs them."""

from xdsl.dialects.builtin import ModuleOp

from ptoc.diagnostics import Diagnostic
from ptoc.passes.base import Pass
from ptoc.passes.modes import Mode

PASSES: tuple[type[Pass], ...] = ()


def run_pipeline(
    module: ModuleOp, mode: Mode | None = None, replan: bool = False
) -> list[Diagnostic]:
    """Compiles the module in place, and returns the passes' remarks."""
    return []
