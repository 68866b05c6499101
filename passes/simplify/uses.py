"""Who uses a tile, found from its chains of uses alone, with no analysis of the function."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.buffers import AliasOp, AllocTileOp
from ptoc.passes.analysis.footprints import lineage
from ptoc.target import Space, Target


class BufferUse(NamedTuple):
    op: PipeOp
    kind: EffectKind


def uses_of(tile: SSAValue, target: Target) -> list[BufferUse] | None:
    """Every access to the tile's buffer.

    None if it is placed, resized, tied to another, passed on, or shared between cores.
    """
    root = lineage(tile)[-1]
    if not isinstance(root.owner, AllocTileOp) or root.owner.addr is not None:
        return None
    names, found = [root], list[BufferUse]()
    core = KernelKind.VECTOR if root.owner.tile_type.space is Space.VEC else KernelKind.CUBE
    for name in names:
        for op in dict.fromkeys(use.operation for use in name.uses):
            if isinstance(op, AliasOp):
                names += op.results
            elif isinstance(op, PipeOp) and op.core_kind is core and name not in op.tied_operands():
                found += (
                    BufferUse(op, kind) for value, kind in op.effects(target) if value is name
                )
            else:
                return None
    return found


def output_of(op: PipeOp, target: Target) -> SSAValue | None:
    """What the op writes, if that is one operand and the op does nothing else."""
    kinds = EffectKind.WRITE, EffectKind.UPDATE
    written = {value for value, kind in op.effects(target) if kind in kinds}
    return written.pop() if len(written) == 1 and not op.results else None


def holders(uses: list[BufferUse], block: Block) -> Iterator[Operation | None]:
    """For each use, the op of the block that it is or is in."""
    return (block.find_ancestor_op_in_block(use.op) for use in uses)
