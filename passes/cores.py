"""Says which kind of core runs what. ptoas works that out too, but not once there are flags."""

from itertools import groupby

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region

from ptoc.dialects.pto.attributes import KernelKind, KernelKindAttr
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.buffers import AllocOp, is_resized
from ptoc.dialects.pto.ops.sections import SectionCubeOp, SectionOp, SectionVectorOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.purity import is_pure
from ptoc.target import Space


def name_core(function: FuncOp) -> None:
    """Marks a function that is all for one kind of core."""
    if not _is_assigned(function) and len(kinds := _kinds(function)) == 1:
        function.attributes[KernelKindAttr.name] = KernelKindAttr(kinds.pop())


def divide_into_sections(function: FuncOp) -> None:
    """Wraps each stretch of a function that is for one kind of core, if it has both kinds."""
    if len(function.body.blocks) > 1 or _is_assigned(function):
        return
    kinds = {op: found for op in function.body.block.ops if (found := _kinds(op))}
    if any(len(found) > 1 for found in kinds.values()):
        return
    stretches = [(kind, [*ops]) for kind, ops in groupby(kinds, key=lambda op: min(kinds[op]))]
    bodies = [_body(ops[0], ops[-1]) for _, ops in stretches]
    if len(stretches) < 2 or not all(map(_keeps_its_results, bodies)):
        return
    for (kind, ops), body in zip(stretches, bodies, strict=True):
        section = SectionVectorOp if kind is KernelKind.VECTOR else SectionCubeOp
        wrapper = section.create(regions=[Region(block := Block())], location=ops[0].location)
        function.body.block.insert_op_after(wrapper, ops[-1])
        for op in body:
            op.detach()
        block.add_ops(body)


def _is_assigned(function: FuncOp) -> bool:
    marked = (
        op and KernelKindAttr.name in op.attributes for op in (function, function.parent_op())
    )
    return any(marked) or any(isinstance(op, SectionOp) for op in function.walk())


def _kinds(op: Operation) -> set[KernelKind]:
    """An op runs on the core that has its first tile: its source, unless it is a load."""
    tiles = (
        next((value.type for value in inner.operands if isinstance(value.type, TileBufType)), None)
        for inner in op.walk()
        if isinstance(inner, PipeOp)
    )
    return {KernelKind.VECTOR if t.space is Space.VEC else KernelKind.CUBE for t in tiles if t}


def _body(first: Operation, last: Operation) -> list[Operation]:
    """The ops from one to another, less those that can stay outside for later code to use."""
    body, op = dict[object, Operation](), first
    while op is not None and op is not last.next_op:
        only_names = is_pure(op) or isinstance(op, AllocOp)
        if not only_names or any(v.owner in body or is_resized(v) for v in op.operands):
            body[op] = op
        op = op.next_op
    return list(body.values())


def _keeps_its_results(body: list[Operation]) -> bool:
    inside = {inner for op in body for inner in op.walk()}
    return all(use.operation in inside for op in body for value in op.results for use in value.uses)
