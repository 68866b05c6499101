"""Which values may depend on which, through arithmetic, views, branches, loops and calls."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from xdsl.dialects import func, scf
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from ptoc.dialects.calls import Callees
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.interp.translate.control_flow import callee_of


class DataFlow:
    def __init__(self, ops: Iterable[Operation]) -> None:
        """Takes every op of a program."""
        self._calls = defaultdict[Operation | None, list[Operation]](list)
        table = Callees()
        self._callees = {op: callee_of(op, table) for op in ops if isinstance(op, func.CallOp)}
        for call, callee in self._callees.items():
            self._calls[callee].append(call)

    def reach(
        self,
        roots: Iterable[SSAValue],
        passes: Callable[[SSAValue, SSAValue], bool] = lambda source, dependent: True,
    ) -> set[SSAValue]:
        """The roots, and all that depends on them by steps that `passes` allows."""
        reached = set(roots)
        pending = list(reached)
        while pending:
            source = pending.pop()
            for use in source.uses:
                for dependent in self._dependents(use.operation, use.index):
                    if dependent not in reached and passes(source, dependent):
                        reached.add(dependent)
                        pending.append(dependent)
        return reached

    def _dependents(self, op: Operation, index: int) -> Iterator[SSAValue]:
        parent = op.parent_op()
        match op:
            case scf.ForOp() if index < 3:
                yield from op.results
                yield from () if index == 1 else op.body.block.args[:1]  # Not the upper bound.
            case scf.ForOp():
                yield from (op.results[index - 3], op.body.block.args[index - 2])
            case scf.YieldOp() if isinstance(parent, scf.ForOp):
                yield from (parent.results[index], parent.body.block.args[index + 1])
            case scf.YieldOp() if parent and not isinstance(parent, scf.WhileOp):
                yield parent.results[index]
            case func.ReturnOp():
                yield from (call.results[index] for call in self._calls[parent])
            case func.CallOp():
                yield from self._callees[op].args[index : index + 1] if op in self._callees else ()
            case _ if parent and op.has_trait(IsTerminator):
                yield from _defined_by(parent)
            case _ if op.results or op.regions or isinstance(op, PipeOp | SyncOp):
                yield from _defined_by(op)
            case _:
                yield op.operands[0]  # It changes a tile's valid shape, or a local array.


def _defined_by(op: Operation) -> Iterator[SSAValue]:
    yield from op.results
    for region in op.regions:
        for block in list(region.blocks)[isinstance(op, func.FuncOp) :]:
            yield from block.args
