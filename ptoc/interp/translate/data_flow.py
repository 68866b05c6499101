"""Which values may depend on which, through arithmetic, views, branches, loops and calls."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue, Use
from xdsl.traits import IsTerminator

from ptoc.dialects.calls import Callees
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.buffers import AliasOp
from ptoc.dialects.pto.ops.cross_core import SetFftsOp
from ptoc.dialects.pto.ops.pipe_setup import FieldsOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.purity import is_pure, may_trap
from ptoc.dialects.regions import targets_of
from ptoc.interp.translate.control_flow import callee_of


class DataFlow:
    def __init__(
        self, ops: Iterable[Operation], implied: Mapping[SSAValue, Sequence[SSAValue]]
    ) -> None:
        """Takes every op of a program, and the dependents that no op shows."""
        self._implied = implied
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
            shown = (self._dependents(use.operation, use.index) for use in source.uses)
            for dependent in chain(self._implied.get(source, ()), *shown):
                if dependent not in reached and passes(source, dependent):
                    reached.add(dependent)
                    pending.append(dependent)
        return reached

    def steers(self, op: Operation) -> bool:
        """Whether a result of the op may decide a path, an address or a trap."""
        return not all(_is_only_data(v, use) for v in self.reach(op.results) for use in v.uses)

    def _dependents(self, op: Operation, index: int) -> Iterator[SSAValue]:
        parent = op.parent_op()
        yield from (targets := targets_of(op, op.operands[index]))
        match op:
            case scf.ForOp() if index < len((op.lb, op.ub, op.step)):
                yield from op.results
                yield from () if index == 1 else op.body.block.args[:1]  # Not the upper bound.
            case func.ReturnOp():
                yield from (call.results[index] for call in self._calls[parent])
            case func.CallOp():
                yield from self._callees[op].args[index : index + 1] if op in self._callees else ()
            case scf.ForOp() | scf.YieldOp():
                pass
            case _ if parent and op.has_trait(IsTerminator):
                # A condition decides which values go on.
                yield from _defined_by(parent) if index == 0 or not targets else ()
            case _ if (
                op.results or op.regions or isinstance(op, PipeOp | SyncOp | FieldsOp | SetFftsOp)
            ):
                yield from () if targets else _defined_by(op)
            case _:
                yield op.operands[0]  # It changes a tile's valid shape, or a local array.


def _is_only_data(value: SSAValue, use: Use) -> bool:
    """Whether the user passes the value on or computes with it, and decides nothing by it."""
    match op := use.operation:
        case PipeOp():
            return not isinstance(value.type, IndexType)
        case scf.ForOp():
            return use.index >= len((op.lb, op.ub, op.step))
        case scf.YieldOp() | func.CallOp() | func.ReturnOp():
            return True
        case _:
            return is_pure(op) and not may_trap(op) and not isinstance(op, AliasOp)


def _defined_by(op: Operation) -> Iterator[SSAValue]:
    yield from op.results
    for region in op.regions:
        for block in list(region.blocks)[isinstance(op, func.FuncOp) :]:
            yield from block.args
