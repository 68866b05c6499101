"""The other ops on which an op's result depends, through state that the library leaves behind."""

from collections.abc import Iterable, Iterator
from typing import TypeGuard

from xdsl.dialects import scf
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, SSAValue

from ptoc.dialects.pto.extents import constant_of
from ptoc.dialects.pto.op import Effect, EffectKind, MaskUse, PipeOp, TileValue
from ptoc.dialects.pto.ops.buffers import SubviewOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import Pipe, Target


def is_whole_view(op: object) -> TypeGuard[SubviewOp]:
    """Whether an op gives the whole of a tile another valid shape."""
    return isinstance(op, SubviewOp) and op.result.type.shape == op.source.type.shape


def users(tile: SSAValue) -> Iterator[tuple[Operation, SSAValue]]:
    """The ops that use a tile or a view of all of it, each with its name for it."""
    while is_whole_view(view := tile.owner):
        tile = view.source
    pending = [tile]
    for name in pending:
        for op in dict.fromkeys(use.operation for use in name.uses):
            if is_whole_view(op):
                pending.append(op.result)
            else:
                yield op, name


def _writes(op: Operation, tile: SSAValue) -> bool:
    return isinstance(op, PipeOp) and getattr(op, "dst", None) is tile


def _function_of(op: Operation) -> Operation:
    while not isinstance(op, FuncOp) and (parent := op.parent_op()):
        op = parent
    return op


def is_read_only_above(tile: TileValue, row: int, writer: Operation) -> bool:
    """Whether only a tile's first rows are read. Any other tile in its space may be an alias."""
    ops = [op for op in _function_of(writer).walk() if not isinstance(op, SubviewOp)]
    if any(isinstance(op, CallOp) for op in ops):
        return False
    views = [
        value.owner
        for op in ops
        for value in op.operands
        if isinstance(value.type, TileBufType) and value.type.space is tile.type.space
        if not (value is tile and _writes(op, tile))
    ]
    return bool(views) and all(
        isinstance(view, SubviewOp)
        and view.source is tile
        and constant_of(view.offsets[0]) == 0
        and view.result.type.rows <= row
        for view in views
    )


def writers(tile: SSAValue, reader: Operation) -> list[tuple[Operation, SSAValue]]:
    """The other ops that fill a tile.

    If none does, it was filled under another name, and those that fill its like stand in.
    """
    if found := [(op, name) for op, name in users(tile) if op is not reader and _writes(op, name)]:
        return found
    return [
        (op, other)
        for op in _function_of(reader).walk()
        for other in op.operands
        if other.type == tile.type and op is not reader and _writes(op, other)
    ]


def is_followed_by_mask_user(op: Operation, target: Target) -> bool:
    """Whether, on some path, the next op to use the vector mask takes it as `op` left it."""
    while (parent := op.parent_op()) is not None and op.parent and not isinstance(op, FuncOp):
        use = _first_use(_following(op), target)
        if use is not MaskUse.IGNORES:
            return use is MaskUse.ASSUMES
        repeats = isinstance(parent, scf.ForOp | scf.WhileOp)
        if repeats and _first_use(op.parent.ops, target) is MaskUse.ASSUMES:
            return True
        op = parent
    return False


def _following(op: Operation) -> Iterator[Operation]:
    later = op
    while (later := later.next_op) is not None:
        yield later


def _first_use(ops: Iterable[Operation], target: Target) -> MaskUse:
    for op in ops:
        uses = {_first_use((o for b in r.blocks for o in b.ops), target) for r in op.regions}
        if isinstance(op, PipeOp) and op.pipe(target) is Pipe.V:
            uses = {op.mask_use()}
        if MaskUse.ASSUMES in uses:
            return MaskUse.ASSUMES
        if uses == {MaskUse.SETS}:
            return MaskUse.SETS
    return MaskUse.IGNORES


def is_read_again(tile: SSAValue, op: Operation, target: Target) -> bool:
    """Whether the next op to touch a tile reads it, be that `op` itself in a later iteration."""
    uses = {use.operation for use in tile.uses}
    while (parent := op.parent_op()) and op.parent and not isinstance(op, FuncOp):
        later = [*_following(op)]
        repeats = isinstance(parent, scf.ForOp | scf.WhileOp) and not parent.is_ancestor(tile.owner)
        later += op.parent.ops if repeats else ()
        for inner in (each for outer in later for each in outer.walk()):
            if inner in uses and isinstance(inner, PipeOp):
                return Effect(tile, EffectKind.READ) in inner.declared_effects(target)
        op = parent
    return False
