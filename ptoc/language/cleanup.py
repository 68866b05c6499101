"""Removes the scalars, results and carried values that the evaluator made and nothing needs."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from xdsl.dialects import scf
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.purity import is_pure, may_trap

_Item = TypeVar("_Item")

_CARRIERS = scf.IfOp, scf.ForOp, scf.WhileOp


def _can_fail(op: Operation) -> bool:
    return may_trap(op) and not constant_of(op.operands[1])


def _passing(op: Operation) -> Iterator[Sequence[SSAValue]]:
    """Each list of values, in and around a loop or a branch, that has an entry for each result."""
    count = len(op.results)
    blocks = [block for region in op.regions for block in region.blocks]
    ends = [block.last_op.operands for block in blocks if block.last_op]
    lists = [op.results, *ends]
    lists += [] if isinstance(op, scf.IfOp) else [op.operands, *(block.args for block in blocks)]
    return (values[len(values) - count :] for values in lists)


def _needed(entry: Block) -> set[SSAValue]:
    pending, partners = list[SSAValue](), dict[SSAValue, Sequence[SSAValue]]()
    for op in entry.walk():
        if isinstance(op, _CARRIERS):
            for values in zip(*_passing(op), strict=True):
                own = (value for value in values if _carrier_of(value) is op)
                partners |= {value: (*partners.get(value, ()), *values) for value in own}
            carried = 0 if isinstance(op, scf.IfOp) else len(op.results)
            pending += op.operands[: len(op.operands) - carried]
        elif isinstance(op, scf.ConditionOp):
            pending.append(op.condition)
        elif not isinstance(op, scf.YieldOp) and not _is_removable(op):
            pending += op.operands
    needed = set[SSAValue]()
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            pending += partners.get(value, ())
            if isinstance(value, OpResult) and not value.op.regions:
                pending += value.op.operands
    return needed


def _carrier_of(value: SSAValue) -> Operation | Block | None:
    return value.block.parent_op() if isinstance(value, BlockArgument) else value.owner


def _is_removable(op: Operation) -> bool:
    return is_pure(op) and not op.regions and not _can_fail(op)


def prune(entry: Block) -> None:
    needed, ops = _needed(entry), [*entry.walk()]
    for op in reversed(ops):
        if _is_removable(op) and needed.isdisjoint(op.results):
            Rewriter.erase_op(op, safe_erase=False)
    for op in ops:
        if isinstance(op, _CARRIERS) and not needed.issuperset(op.results):
            _keep_results(op, [result in needed for result in op.results])


def _keep_results(op: Operation, wanted: Sequence[bool]) -> None:
    def kept(items: Sequence[_Item]) -> list[_Item]:
        flags = [*[True] * (len(items) - len(wanted)), *wanted]
        return [item for item, flag in zip(items, flags, strict=True) if flag]

    is_loop = not isinstance(op, scf.IfOp)
    for block in (region.block for region in op.regions):
        assert block.last_op is not None
        block.last_op.operands = kept(block.last_op.operands)
        for argument in {*block.args} - {*kept(block.args)} if is_loop else ():
            block.erase_arg(argument, safe_erase=False)
    new = op.create(
        operands=kept(op.operands) if is_loop else op.operands,
        result_types=kept(op.result_types),
        regions=[op.detach_region(region) for region in op.regions],
    )
    new.location = op.location
    results = iter(new.results)
    replacements = [next(results) if flag else None for flag in wanted]
    Rewriter.replace_op(op, new, replacements, safe_erase=False)
