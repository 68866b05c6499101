"""`pto-add-scratch`."""

from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.rewriter import Rewriter

from ptoc.dialects.asm.locations import locate, location_of
from ptoc.dialects.module import target_of
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.buffers import AllocTileOp
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants


@dataclass(frozen=True)
class AddScratchPass(Pass):
    """Give a `tmp` tile to each op that needs one and has none."""

    name = "pto-add-scratch"

    def rewrite(self, function: FuncOp) -> None:
        add_scratch(function)


def add_scratch(function: FuncOp) -> None:
    target, constants = target_of(function), Constants(function)
    for op in [op for op in function.walk() if isinstance(op, PipeOp)]:
        slots = [slot for slot in op.slots() if slot.access is EffectKind.SCRATCH]
        if any(getattr(op, slot.name) is not None for slot in slots):
            continue
        if (tile := op.scratch_type(target)) is None:
            continue
        sizes = zip(tile.valid, tile.shape, strict=True)
        valid = [constants(size) if static is None else None for static, size in sizes]
        alloc = AllocTileOp.build(operands=[None, *valid], result_types=[tile])
        Builder(constants, op).insert(alloc, "tmp")
        if location := location_of(op):
            locate(alloc, location._replace(name=f"the scratch of {op.name}"))
        replacement = op.with_scratch(alloc.result)
        replacement.location = op.location
        Rewriter.replace_op(op, replacement)
