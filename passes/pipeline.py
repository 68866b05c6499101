"""The passes, in the order that `ptoc compile` runs them."""

from typing import Literal

from xdsl.dialects.builtin import ModuleOp

Mode = Literal["auto", "manual"]


def run_pipeline(module: ModuleOp, mode: Mode | None = None, replan: bool = False) -> None:
    pass
