"""What all passes share."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ptoc.diagnostics import CompileError, Diagnostic
from ptoc.dialects.module import functions
from ptoc.passes.trials import is_trial

Remark = tuple[FuncOp, Diagnostic]


@dataclass(frozen=True)
class Pass(ModulePass):
    """Rewrites each function by itself, and may remark on what it did."""

    @abstractmethod
    def rewrite(self, function: FuncOp) -> Iterable[Diagnostic] | None: ...

    def run(self, module: ModuleOp) -> list[Remark]:
        remarks = list[Remark]()
        for function in list(functions(module)):
            try:
                remarks += ((function, remark) for remark in self.rewrite(function) or ())
            except CompileError:
                if not is_trial(function):
                    raise
                Rewriter.erase_op(function)
        return remarks

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(op)


def by_function(remarks: Iterable[Remark]) -> list[Diagnostic]:
    """The remarks on each function in turn, but for functions that have been dropped since."""
    grouped = defaultdict[FuncOp, list[Diagnostic]](list)
    for function, remark in remarks:
        grouped[function].append(remark)
    return [remark for function, own in grouped.items() if function.parent for remark in own]
