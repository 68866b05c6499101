"""One program for both kinds of core, and the slice of it that each core must run.

Work belongs to one core. Whatever only computes values, and the control flow round the work, is
repeated by every core that needs it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from xdsl.dialects.builtin import i64
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from ptoc.dialects.calls import Callees
from ptoc.dialects.entries import add_workspace
from ptoc.dialects.module import target_of
from ptoc.dialects.placement import own_kind
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.extents import resizers
from ptoc.dialects.pto.op import PipeOp, PTOOp
from ptoc.dialects.pto.ops import scalar
from ptoc.dialects.pto.ops.cross_core import CacheFlushOp, CrossCoreOp, SetFftsOp, SyncAllOp
from ptoc.dialects.pto.ops.debug import TrapOp
from ptoc.dialects.pto.ops.move import MoveOp
from ptoc.dialects.pto.ops.pipe_setup import FieldsOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp, Split
from ptoc.dialects.pto.ops.sections import SectionOp, declared_kind
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.ops.views import AddPtrOp
from ptoc.dialects.pto.synchronisation import Flag, Reach
from ptoc.dialects.pto.types import PtrType, TileBufType
from ptoc.dialects.regions import forwardings, sources_of
from ptoc.passes.builder import INDEX, Builder, Constants
from ptoc.target import CACHE_LINE_BYTES, Pipe, Space, round_up


class Worker(Enum):
    CUBE = auto()
    VECTOR = auto()
    """Both vector cores if their code tells them apart, and otherwise the first."""
    IDLE = auto()
    """Then the second, which only gives and takes the signals that need both."""


WORKER_OF = {KernelKind.CUBE: Worker.CUBE, KernelKind.VECTOR: Worker.VECTOR}

Slice = set[Operation | SSAValue]

_PIPE_OWNERS = {Pipe.V: KernelKind.VECTOR} | dict.fromkeys(
    (Pipe.M, Pipe.MTE1, Pipe.FIX), KernelKind.CUBE
)


class SequentialProgram:
    """Dissolves a function's sections, and remembers who does what."""

    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.target = target_of(function)
        self._callees = Callees()
        ops = list(function.body.walk())
        self.workers = {op: self._assign(op) for op in ops if self._is_work(op)}
        """Who runs each op that has an effect."""
        traps = [op for op in ops if isinstance(op, TrapOp) and not declared_kind(op)]
        for section in (op for op in ops if isinstance(op, SectionOp)):
            for block in [*section.body.blocks]:  # An empty section has none.
                Rewriter.inline_block(block, InsertPoint.before(section))
            Rewriter.erase_op(section)
        self.constants = Constants(function)
        self._array_setters = defaultdict[Attribute, list[Operation]](list)
        for op in filter(_is_setter, ops):
            self._array_setters[op.operands[0].type].append(op)
        # A trap guards the cube's work too, so the cube repeats any that it can.
        for trap in traps:
            if len(self.workers.keys() & self.slice_for([trap])) == 1:
                self.workers[trap].add(Worker.CUBE)

    def _is_work(self, op: Operation) -> bool:
        if op.regions or op.has_trait(IsTerminator) or _is_setter(op):
            return False
        if isinstance(op, CallOp):
            callee = self._callees.of(op)
            return not (op.results and callee and callee.body.blocks)
        if isinstance(op, scalar.LoadOp) and op.ptr.type.space is Space.GM:
            return op.result.first_use is None
        return isinstance(op, PipeOp) or not op.results

    def _assign(self, op: Operation) -> set[Worker]:
        kind = own_kind(op) or declared_kind(op)
        if isinstance(op, SyncOp) and isinstance(flag := op.sync.resource, Flag):
            kind = kind or _PIPE_OWNERS.get(flag.source) or _PIPE_OWNERS.get(flag.destination)
        if isinstance(op, CrossCoreOp) and op.reach is Reach.VECTOR_PAIR:
            kind = KernelKind.VECTOR
        is_for_all = isinstance(op, SyncOp | CacheFlushOp | SetFftsOp)
        workers = {WORKER_OF[kind]} if kind else {Worker.VECTOR, *[Worker.CUBE] * is_for_all}
        if Worker.VECTOR in workers and isinstance(op, CrossCoreOp | SyncAllOp | SetFftsOp):
            workers.add(Worker.IDLE)
        return workers

    def add(self, builder: Builder, op: Operation, *workers: Worker) -> None:
        self.workers[builder.insert(op)] = {*workers}

    def erase(self, op: Operation) -> None:
        del self.workers[op]
        Rewriter.erase_op(op)

    def at_top(self, serves: Operation) -> Builder:
        """Inserts after the function's leading constants."""
        return Builder(self.constants, self.constants.following, serves)

    def identity(self, builder: Builder, kind: type[scalar.IdentityOp], name: str) -> SSAValue:
        return builder.cast(builder.insert(kind.create(result_types=[i64]), name).result, INDEX)

    def workspace(self, builder: Builder, dtype: DType, size: int, name: str) -> SSAValue:
        """So many bytes of GM for this block alone. No two blocks share a cache line."""
        size, type = round_up(size, CACHE_LINE_BYTES), PtrType(dtype)
        whole = add_workspace(self.function, type, size, name)
        block = self.identity(builder, scalar.GetBlockIdxOp, "block")
        start = builder.mul(block, size // dtype.size)
        own = AddPtrOp.create(operands=[whole, start], result_types=[type])
        return builder.insert(own, f"{name}.own").result

    def slice_of(self, worker: Worker) -> Slice:
        return self.slice_for(op for op, workers in self.workers.items() if worker in workers)

    def uses_both_vector_cores(self) -> bool:
        asks = any(isinstance(op, scalar.GetSubblockIdxOp) for op in self.slice_of(Worker.VECTOR))
        return asks or any(map(_reaches_second_core, self.workers))

    def slice_for(self, work: Iterable[Operation]) -> Slice:
        """Some ops, and every op and value that they depend on."""
        found, pending = Slice(), list[Operation | SSAValue](work)
        while pending:
            if (item := pending.pop()) in found or item is self.function:
                continue
            found.add(item)
            if isinstance(item, Operation):
                pending += _needs_of_op(item)
            else:
                pending += (*_needs_of_value(item), *self._setters_of(item))
        return found

    def _setters_of(self, value: SSAValue) -> list[Operation]:
        """A tile's valid shape goes with its name. An array may have others, of the same type."""
        is_tile = isinstance(value.type, TileBufType)
        return resizers(value) if is_tile else self._array_setters.get(value.type, [])


def _is_setter(op: Operation) -> bool:
    """Whether all that an op does is to change its first operand, of which each core has a copy.

    That is a tile's valid shape, or scalars on the stack.
    """
    is_local = isinstance(op, PTOOp) and not isinstance(op, PipeOp | SyncOp | FieldsOp | SetFftsOp)
    return is_local and bool(op.operands) and not op.results


def _reaches_second_core(op: Operation) -> bool:
    if isinstance(op, PipeTrafficOp):
        return op.split is not Split.NONE
    return isinstance(op, MoveOp) and op.reaches_second_core


def _own_operands(op: Operation) -> list[SSAValue]:
    """Those that it uses, and does not merely hand on."""
    handed_on = {len(given) for given, _ in forwardings(op)}
    return [*op.operands][: len(op.operands) - max(handed_on, default=0)]


def _ends(op: Operation) -> Iterator[Operation]:
    return (block.last_op for region in op.regions for block in region.blocks if block.last_op)


def _needs_of_op(op: Operation) -> list[Operation | SSAValue]:
    parent = op.parent_op()
    assert parent is not None
    return [parent, *_own_operands(op), *_ends(op)]


def _needs_of_value(value: SSAValue) -> Iterator[Operation | SSAValue]:
    holder = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
    assert holder is not None
    yield holder
    for op in (holder, *_ends(holder)) if sources_of(value) else ():
        # An operand that is handed on has all of its takers, or none.
        rows = zip(*(side for pair in forwardings(op) for side in pair), strict=True)
        yield from (each for row in rows if value in row[1::2] for each in row)
