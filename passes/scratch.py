"""`pto-add-scratch`."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import locate, location_of
from ptoc.dialects.module import target_of
from ptoc.dialects.provenance import author_name, mark_author
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.buffers import AllocTileOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.regions import all_ops
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants, replace_op
from ptoc.target import Target


@dataclass(frozen=True)
class AddScratchPass(Pass):
    """Give a `tmp` tile to each op that needs one and has none."""

    name = "pto-add-scratch"

    def rewrite(self, function: FuncOp) -> None:
        target, constants = target_of(function), Constants(function)
        for op in [op for op in all_ops(function) if isinstance(op, PipeOp)]:
            if (tile := missing_scratch(op, target)) is None:
                continue
            sizes = zip(tile.valid, tile.shape, strict=True)
            valid = [constants(size) if static is None else None for static, size in sizes]
            alloc = AllocTileOp.build(operands=[None, *valid], result_types=[tile])
            mark_author(Builder(constants, op).insert(alloc, "tmp"), author_name(op))
            if location := location_of(op):
                locate(alloc, location._replace(name=f"the scratch of {op.name}"))
            replace_op(op, op.with_scratch(alloc.result))


def require_scratch(ops: Iterable[Operation], target: Target) -> None:
    for op in ops:
        if isinstance(op, PipeOp) and missing_scratch(op, target):
            message = f"{op.name} needs a tmp, and has none"
            raise CompileError(location_of(op), message, help="run pto-add-scratch first")


def missing_scratch(op: PipeOp, target: Target) -> TileBufType | None:
    slots = (slot for slot in op.slots() if slot.access is EffectKind.SCRATCH)
    has_one = any(getattr(op, slot.name) is not None for slot in slots)
    return None if has_one else op.scratch_type(target)
