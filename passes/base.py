"""What all passes share."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from ptoc.diagnostics import Diagnostic
from ptoc.dialects.module import functions


@dataclass(frozen=True)
class Pass(ModulePass):
    """Rewrites each function by itself, and may remark on what it did."""

    @abstractmethod
    def rewrite(self, function: FuncOp) -> Iterable[Diagnostic] | None: ...

    def run(self, module: ModuleOp) -> list[Diagnostic]:
        return [remark for f in list(functions(module)) for remark in self.rewrite(f) or ()]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(op)
