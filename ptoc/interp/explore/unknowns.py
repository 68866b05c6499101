"""What a function cannot know without data, and what that decides."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from xdsl.dialects import arith, cf, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import BlockArgument, Operation, SSAValue

from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.entries import identity_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.pipe_setup import FieldsOp
from ptoc.dialects.pto.ops.scalar import GetBlockIdxOp, GetBlockNumOp, LoadOp, StoreOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.ops.views import AddPtrOp, MakeTensorViewOp, PartitionViewOp
from ptoc.dialects.pto.types import PtrType, ShapedType, TileBufType
from ptoc.dialects.regions import sources_of
from ptoc.interp.machine.findings import Finding
from ptoc.interp.runtime.arguments import argument_name, is_scalar
from ptoc.interp.translate.program import Program

Unknown = BlockArgument | Operation | type[Operation] | tuple[BlockArgument, int]
"""A scalar argument, what an op loads, an identity of the block, or a byte of an array.

An array itself stands for all that is loaded from it.
"""

_LIMITING = arith.RemUIOp | arith.RemSIOp | arith.AndIOp | arith.CmpiOp | arith.DivUIOp
"""The last is how the passes find a loop's last iteration."""


def describe(unknown: Unknown) -> str:
    match unknown:
        case Operation():
            place = f" (line {location.line})" if (location := location_of(unknown)) else ""
            return f"{name_of(unknown.results[0])}{place}"
        case BlockArgument():
            return f"%{argument_name(unknown)}"
        case (array, byte):
            return f"%{argument_name(array)}[{byte // cast(PtrType, array.type).dtype.size}]"
        case _:
            return "the block index" if unknown is GetBlockIdxOp else "the block count"


def deciders(op: Operation) -> tuple[SSAValue, ...]:
    """The operands that choose a path."""
    if isinstance(op, scf.ForOp):
        return op.lb, op.ub, op.step
    if isinstance(op, scf.IfOp | scf.ConditionOp | cf.ConditionalBranchOp):
        return (op.operands[0],)
    return ()


def _is_vague(argument: BlockArgument) -> bool:
    """Whether it is a tile or a view whose type leaves its extent open."""
    type = argument.type
    return None in (
        type.valid
        if isinstance(type, TileBufType)
        else type.shape
        if isinstance(type, ShapedType)
        else ()
    )


def _is_as_arbitrary(source: SSAValue, value: SSAValue) -> bool:
    """Not if the kernel limits what the value can be, so that any guess gives a real one."""
    maker = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    if isinstance(maker, scf.ForOp | scf.WhileOp | scf.IfOp):
        return source in sources_of(value)
    return not isinstance(maker, _LIMITING)


def _on_chip(op: Operation) -> list[SSAValue]:
    """Its tiles, or its id."""
    return [v for v in op.operands if isinstance(op, SyncOp) or isinstance(v.type, TileBufType)]


def _placers(op: Operation) -> Sequence[SSAValue]:
    """The operands that choose a path, a place or an id."""
    if isinstance(op, LoadOp | StoreOp):
        return op.ptr, op.offset
    if isinstance(op, PipeOp):
        return [v for v in op.operands if isinstance(v.type, IndexType) or not is_scalar(v)]
    return op.operands if isinstance(op, SyncOp | FieldsOp) else deciders(op)


def _offsets(op: Operation) -> Sequence[SSAValue]:
    return op.offsets if isinstance(op, PartitionViewOp) else op.operands[1:]


class Unknowns:
    def __init__(
        self, program: Program, known: Mapping[BlockArgument, Any], blocks: int | None
    ) -> None:
        self._program = program
        ops, arguments = program.walk(), program.function.args
        self._roots: dict[Unknown, list[SSAValue]] = {
            argument: [argument]
            for argument in arguments
            if is_scalar(argument) and argument not in known and not identity_of(argument)
        }
        for op in ops:
            if isinstance(op, PipeOp) and op.results:
                self._roots |= {op: [*op.results]}
        for kind in GetBlockNumOp, GetBlockIdxOp:
            asked: list[SSAValue] = [op.result for op in ops if isinstance(op, kind)]
            asked += (a for a in arguments if identity_of(a) is kind and a not in known)
            self._roots[kind] = asked if blocks is None else []
        roots = [v for u, values in self._roots.items() if u is not GetBlockIdxOp for v in values]
        roots += filter(_is_vague, arguments)
        self._arbitrary = program.flow.reach(roots, _is_as_arbitrary)
        self.guessed = program.flow.reach(roots)
        """The values that depend on a guess. Block 0 always runs, so its index is no guess."""
        varying = self.guessed | program.flow.reach(self._roots[GetBlockIdxOp])
        self.steer = any(not varying.isdisjoint(deciders(op)) for op in ops)
        """Whether an unknown may choose a path."""
        self.matter = any(not varying.isdisjoint(_placers(op)) for op in ops)
        """Or else a place or an id."""
        views = (op for op in ops if isinstance(op, MakeTensorViewOp))
        strided = [op.result for op in views if not self.guessed.isdisjoint(op.strides)]
        movers = (op for op in ops if isinstance(op, PartitionViewOp | AddPtrOp))
        given = program.flow.reach(roots, lambda a, b: is_scalar(b) and _is_as_arbitrary(a, b))
        moved = [op.result for op in movers if not given.isdisjoint(_offsets(op))]
        self._anywhere = program.flow.reach([*strided, *moved]) | given
        """Places in GM that are wherever a guess says, not just where it lets a loop go."""
        self._decides = dict[Unknown, bool]()

    @cached_property
    def extents(self) -> list[Unknown]:
        """The scalars that only give the sizes of tensors."""
        return [
            unknown
            for unknown in self._roots
            if isinstance(unknown, BlockArgument)
            and all(isinstance(use.operation, MakeTensorViewOp) for use in unknown.uses)
        ]

    def places(self, op: Operation) -> bool:
        """Whether a guess decides which bytes or which flag the op uses, or whether it can run."""
        return not self.guessed.isdisjoint(_placers(op) if isinstance(op, PipeOp) else op.operands)

    def places_on_chip(self, op: Operation) -> bool:
        return not self.guessed.isdisjoint(_on_chip(op))

    def is_doubtful(self, finding: Finding) -> bool:
        """Whether a fault may be due to a shape, address or id that was guessed."""
        ops = finding.ops
        if finding.kind == "device":
            return any(not self._arbitrary.isdisjoint(_placers(op)) for op in ops)
        if finding.is_in_gm:
            places = (v for op in ops for v in _placers(op) if not isinstance(v.type, TileBufType))
            return not self._anywhere.isdisjoint(places)
        match ops:
            case PipeOp() as a, PipeOp() as b if set(_on_chip(a)) & set(_on_chip(b)):
                # Two pipes race on one tile whatever its shape and wherever it is.
                if a.pipe(self._program.target) is not b.pipe(self._program.target):
                    return False
            case _:
                pass
        return any(value in self._arbitrary for op in ops for value in _on_chip(op))

    def decides(self, unknown: Unknown) -> bool:
        """Whether a path, a place or an id may depend on it."""
        if unknown not in self._decides:
            dependents = self._program.flow.reach(self._roots.get(unknown, ()))
            users = {use.operation for value in dependents for use in value.uses}
            self._decides[unknown] = isinstance(unknown, tuple) or any(
                not dependents.isdisjoint(_placers(op)) for op in users
            )
        return self._decides[unknown]
