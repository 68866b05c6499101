"""What a function cannot know without data, what that decides, and which guesses to try."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from xdsl.dialects import arith, cf, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import BlockArgument, Operation, SSAValue

from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.entries import identity_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.scalar import GetBlockIdxOp, GetBlockNumOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.types import ShapedType, TileBufType
from ptoc.interp.runtime.arguments import argument_name, is_scalar
from ptoc.interp.translate.program import Program

SMALL_GUESSES = 1, 2, 3, 0, 4, 5, 9

MANY = 4
"""Stands for every trip count from this one up."""


class Launching(Enum):
    INDEX = "the block index"
    COUNT = "the block count"


class Loaded(NamedTuple):
    """What an op reads from memory. Alternate reads are guessed apart, so that they can differ."""

    op: Operation
    parity: int


Unknown = BlockArgument | Loaded | Launching

Case = tuple[Operation, int]
"""A loop and a trip count, or a branch and a side."""


def describe(unknown: Unknown) -> str:
    match unknown:
        case Launching():
            return unknown.value
        case Loaded(op, parity):
            place = f" (line {location.line})" if (location := location_of(op)) else ""
            return f"{'every second ' if parity else ''}{name_of(op.results[0])}{place}"
        case _:
            return f"%{argument_name(unknown)}"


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


def _is_a_choice(value: SSAValue) -> bool:
    """Whether the kernel limits what the value can be, so that any guess gives a real one."""
    return isinstance(value.owner, arith.RemUIOp | arith.RemSIOp | arith.AndIOp | arith.CmpiOp)


def _on_chip(op: Operation) -> list[SSAValue]:
    """Its tiles, or its id."""
    return [v for v in op.operands if isinstance(op, SyncOp) or isinstance(v.type, TileBufType)]


class Unknowns:
    def __init__(
        self, program: Program, known: Mapping[BlockArgument, Any], blocks: int | None
    ) -> None:
        self._program = program
        self._known = {program.registers[argument]: value for argument, value in known.items()}
        self._candidates = dict[Unknown, list[int]]()
        ops, arguments = program.walk(), program.function.args
        self._roots: dict[Unknown, list[SSAValue]] = {
            argument: [argument]
            for argument in arguments
            if is_scalar(argument) and argument not in known and not identity_of(argument)
        }
        for op in ops:
            if isinstance(op, PipeOp) and op.results:
                self._roots |= {Loaded(op, parity): [*op.results] for parity in (0, 1)}
        for unknown, kind in ((Launching.COUNT, GetBlockNumOp), (Launching.INDEX, GetBlockIdxOp)):
            asked: list[SSAValue] = [op.result for op in ops if isinstance(op, kind)]
            asked += (a for a in arguments if identity_of(a) is kind and a not in known)
            self._roots[unknown] = asked if blocks is None else []
        roots = [v for u, values in self._roots.items() if u is not Launching.INDEX for v in values]
        roots += filter(_is_vague, arguments)
        self._arbitrary = program.flow.reach(roots, lambda _, value: not _is_a_choice(value))
        self.guessed = program.flow.reach(roots)
        """The values that depend on a guess. Block 0 always runs, so its index is no guess."""
        varying = self.guessed | program.flow.reach(self._roots[Launching.INDEX])
        self.cases: set[Case] = {
            (op, case)
            for op in ops
            if not varying.isdisjoint(deciders(op))
            for case in range(MANY + 1 if isinstance(op, scf.ForOp) else 2)
        }
        """All that a search should cover."""

    def places(self, op: Operation) -> bool:
        """Whether a guess decides which bytes or which flag the op uses, or whether it can run."""
        data = isinstance(op, PipeOp)
        return any(
            value in self.guessed
            for value in op.operands
            if not data or isinstance(value.type, IndexType) or not is_scalar(value)
        )

    def places_on_chip(self, op: Operation) -> bool:
        return not self.guessed.isdisjoint(_on_chip(op))

    def is_doubtful(self, ops: Sequence[Operation]) -> bool:
        """Whether a fault of these ops may be due to a shape, address or id that was guessed."""
        match ops:
            case PipeOp() as a, PipeOp() as b if set(_on_chip(a)) & set(_on_chip(b)):
                # Two pipes race on one tile whatever its shape and wherever it is.
                if a.pipe(self._program.target) is not b.pipe(self._program.target):
                    return False
            case _:
                pass
        return any(value in self._arbitrary for op in ops for value in _on_chip(op))

    def candidates(self, unknown: Unknown) -> list[int]:
        """Small numbers, and those near the constants that it meets. None if it decides nothing."""
        if unknown not in self._candidates:
            dependents = self._program.flow.reach(self._roots[unknown])
            users = {use.operation for value in dependents for use in value.uses}
            decides = any(isinstance(value.type, TileBufType) for value in dependents) or any(
                isinstance(op, SyncOp) or not dependents.isdisjoint(deciders(op)) for op in users
            )
            met = {
                self._constant(value)
                for op in users
                if op.dialect_name() == "arith" or deciders(op)
                for value in deciders(op) or op.operands
            }
            near = {n for c in met for n in (c - 1, c, c + 1, 2 * c, 3 * c, MANY * c)}
            near = sorted(n for n in near - {*SMALL_GUESSES} if 0 <= n < 1 << 31)
            self._candidates[unknown] = [*SMALL_GUESSES, *near] if decides else []
        return self._candidates[unknown]

    def _constant(self, value: SSAValue) -> int:
        """0 unless the value is a known integer."""
        register = self._program.code.register(value)
        held = self._known.get(register, self._program.code.initial_registers[register])
        return held if isinstance(held, int) else 0
