"""Emits the integer arithmetic that passes need, folding what is constant."""

from collections.abc import Callable, Iterable
from typing import Self, TypeVar, cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.provenance import LOOP, STAGE, author_name, mark_author
from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.purity import is_pure

INDEX = IndexType()

_Op = TypeVar("_Op", bound=Operation)


class Constants:
    """One `arith.constant` for each value, at the top of a function."""

    def __init__(self, function: FuncOp) -> None:
        self._block = function.body.blocks[0]
        self._known = dict[tuple[int, Attribute], SSAValue]()
        self._last: Operation | None = None
        for op in self._block.ops:
            if not isinstance(op, arith.ConstantOp):
                break
            self._last = op
            if (value := constant_of(op.result)) is not None:
                self._known.setdefault((value, op.result.type), op.result)

    @property
    def following(self) -> Operation:
        """The first op after them."""
        op = self._block.first_op if self._last is None else self._last.next_op
        assert op is not None
        return op

    def __call__(self, value: int, type: Attribute = INDEX) -> SSAValue:
        if (value, type) not in self._known:
            integer = cast(IndexType | IntegerType, type)
            op = arith.ConstantOp.from_int_and_width(value, integer, truncate_bits=True)
            set_name(op.result, f"c{value}" if type == INDEX else f"c{value}_{type}")
            if self._last is None:
                assert self._block.first_op is not None
                self._block.insert_op_before(op, self._block.first_op)
            else:
                self._block.insert_op_after(op, self._last)
            self._last, self._known[value, type] = op, op.result
        return self._known[value, type]


class Builder:
    """Inserts ops before `anchor`. They take the place and loop stage of the op that they serve."""

    def __init__(
        self, constants: Constants, anchor: Operation, serves: Operation | None = None
    ) -> None:
        self.constants = constants
        self._anchor = anchor
        self._after = False
        self.inserted = list[Operation]()
        self._serves = serves or anchor

    @classmethod
    def after(cls, constants: Constants, op: Operation) -> Self:
        builder = cls(constants, op)
        builder._after = True
        return builder

    def place(self, op: _Op) -> _Op:
        """Inserts an op that has a location of its own."""
        assert self._anchor.parent is not None
        if self._after:
            self._anchor.parent.insert_op_after(op, self._anchor)
            self._anchor = op
        else:
            self._anchor.parent.insert_op_before(op, self._anchor)
        self.inserted.append(op)
        return op

    def insert(self, op: _Op, name: str | None = None) -> _Op:
        _inherit(op, self._serves)
        for result in op.results:
            set_name(result, name)
        return self.place(op)

    def _binary(
        self,
        kind: type[arith.SignlessIntegerBinaryOperation],
        a: SSAValue,
        b: SSAValue | int,
        name: str | None,
    ) -> SSAValue:
        fold, neutral = _FOLDS[kind]
        left, right = constant_of(a), b if isinstance(b, int) else constant_of(b)
        if right is not None and right == neutral:
            return a
        if left is not None and right is not None and (folded := fold(left, right)) is not None:
            return self.constants(folded, a.type)
        b = self.constants(b, a.type) if isinstance(b, int) else b
        return self.insert(kind(a, b), name).result

    def add(self, a: SSAValue, b: SSAValue | int, name: str | None = None) -> SSAValue:
        return self._binary(arith.AddiOp, a, b, name)

    def sub(self, a: SSAValue, b: SSAValue | int, name: str | None = None) -> SSAValue:
        return self._binary(arith.SubiOp, a, b, name)

    def mul(self, a: SSAValue, b: SSAValue | int, name: str | None = None) -> SSAValue:
        return self._binary(arith.MuliOp, a, b, name)

    def div(self, a: SSAValue, b: SSAValue | int, name: str | None = None) -> SSAValue:
        return self._binary(arith.DivUIOp, a, b, name)

    def rem(self, a: SSAValue, b: int, name: str | None = None) -> SSAValue:
        return self._binary(arith.RemUIOp, a, b, name)

    def cast(self, value: SSAValue, type: Attribute) -> SSAValue:
        """To or from `index`."""
        if value.type == type:
            return value
        if (constant := constant_of(value)) is not None:
            return self.constants(constant, type)
        return self.insert(arith.IndexCastOp(value, type)).result

    def iteration(self, loop: scf.ForOp, index: SSAValue | None = None) -> SSAValue:
        """How many iterations came before the one with this index: by default, the current one."""
        travelled = self.sub(loop.body.block.args[0] if index is None else index, loop.lb)
        return self.cast(self.div(travelled, loop.step, "iteration"), INDEX)


_FOLDS: dict[type[Operation], tuple[Callable[[int, int], int | None], int | None]] = {
    arith.AddiOp: (lambda a, b: a + b, 0),
    arith.SubiOp: (lambda a, b: a - b, 0),
    arith.MuliOp: (lambda a, b: a * b, 1),
    arith.DivUIOp: (lambda a, b: a // b if a >= 0 < b else None, 1),
    arith.RemUIOp: (lambda a, b: a % b if a >= 0 < b else None, None),
}


def _inherit(op: Operation, served: Operation) -> None:
    op.location = served.location
    if STAGE in served.attributes:
        op.attributes |= {key: at for key, at in served.attributes.items() if key in (LOOP, STAGE)}


def replace_op(old: Operation, new: Operation) -> None:
    """Puts one op in the place of another, which reports will still speak of."""
    _inherit(new, old)
    if (author := author_name(old)) != new.name:
        mark_author(new, author)
    for result, replaced in zip(new.results, old.results, strict=True):
        set_name(result, replaced.name_hint)
    Rewriter.replace_op(old, new)


def erase_unused(ops: Iterable[Operation]) -> None:
    """Erases the pure ops among these whose results nothing uses. Give users before producers."""
    for op in ops:
        if op.parent and is_pure(op) and not any(result.first_use for result in op.results):
            op.detach()
            op.erase()


def guard(loop: scf.ForOp, constants: Constants) -> None:
    """Puts the loop inside `if lower < upper`, unless both are constants."""
    if None not in (constant_of(loop.lb), constant_of(loop.ub)):
        return
    builder = Builder(constants, loop)
    runs = builder.insert(arith.CmpiOp(loop.lb, loop.ub, "slt"), "runs").result
    skipped = Region(Block([scf.YieldOp(*loop.iter_args)])) if loop.results else None
    branch = builder.insert(scf.IfOp(runs, loop.result_types, Region(Block()), skipped))
    for old, new in zip(loop.results, branch.results, strict=True):
        old.replace_all_uses_with(new)
        set_name(new, old.name_hint)
    loop.detach()
    branch.true_region.block.add_ops([loop, scf.YieldOp(*loop.results)])
