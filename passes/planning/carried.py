"""An `alloc_tile` is one buffer however often it runs, which a loop that carries it can upset."""

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from ptoc.diagnostics import CompileError, note
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.buffers import AliasOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.passes.analysis.footprints import sources
from ptoc.passes.analysis.outline import Item, Outline, Use


def check_carried_tiles(outline: Outline) -> None:
    """Refuses to let a loop fill this iteration's tile while it still needs the last one's."""
    for item in outline.items:
        arguments = [argument for arm in item.arms for argument in arm.block.args]
        if item.loop and any(isinstance(argument.type, TileBufType) for argument in arguments):
            _check_loop(item, outline)


def _check_loop(loop: Item, outline: Outline) -> None:
    fresh_writes = dict[SSAValue, Use]()
    for use, place in loop.tile_uses():
        home = outline.allocations.get(place.root)
        if home is None or not loop.start < home.start < loop.end or use.value is None:
            continue
        if outline.addresses.get(place.root) is not None:
            continue
        if not _is_carried(use.value, loop):
            if use.writes:
                fresh_writes.setdefault(place.root, use)
        elif (write := fresh_writes.get(place.root)) and not _in_place(write, use, outline):
            raise CompileError(
                location_of(use.item.op),
                f"{use.item.op.name} needs the previous iteration's {name_of(place.root)}, "
                "but each alloc_tile is one buffer",
                notes=[note(location_of(write.item.op), "this overwrites it first")],
                help="allocate two tiles before the loop and swap them, or use alloc_multi_tile",
            )


def _in_place(write: Use, read: Use, outline: Outline) -> bool:
    op = write.item.op
    if read.item is not write.item or not isinstance(op, PipeOp):
        return False
    assert write.value is not None and read.value is not None
    return op.may_share(write.value, read.value, outline.target)


def _is_carried(tile: SSAValue, loop: Item) -> bool:
    """Whether a tile can only have come round the loop's back edge, or in at its top."""
    carried = loop.arms[0].block.args[isinstance(loop.op, scf.ForOp) :]
    seen, pending = {tile}, [tile]
    while pending:
        value = pending.pop()
        if value in carried:
            continue
        earlier = [value.owner.aliased] if isinstance(value.owner, AliasOp) else sources(value)
        if earlier is None:
            return False
        pending += (source for source in earlier if source not in seen)
        seen.update(earlier)
    return True
