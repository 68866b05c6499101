"""What is sure about the extents of tiles and windows at an op, though they are run-time values."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple, cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, OpResult, SSAValue

from ptoc.dialects.pto.types import Extent, PartitionType, TileBufType
from ptoc.dialects.purity import is_pure


class OpaqueExtent(NamedTuple):
    """A tile's valid extent as some op or block left it: unknown, but equal to itself."""

    tile: SSAValue
    axis: int
    since: Operation | Block


Size = int | SSAValue | OpaqueExtent | None
"""An extent. Of None nothing is known."""

Corner = tuple[Size, Size]
"""The rows and columns of a rectangle at the top left of a tile."""

ALL = sys.maxsize
"""As far along an axis as the tile is valid."""

WHOLE: Corner = ALL, ALL
NOTHING: Corner = 0, 0

_DEPTH = 4
"""How many ops deep two extents are compared."""


class GivesExtents:
    """An op whose result is a tile or a window with extents that its operands decide."""

    def given_extents(self) -> Sequence[Size]:
        raise NotImplementedError


class SetsExtents:
    """An op whose operands are a tile, and its valid rows and columns from now on."""


class GetsExtents:
    """An op whose results are the valid rows and columns of its operand."""


def constant_of(value: Size) -> int | None:
    """The value of an integer `arith.constant`."""
    if isinstance(value, OpResult) and isinstance(owner := value.op, arith.ConstantOp):
        return owner.value.value.data if isinstance(owner.value, IntegerAttr) else None
    return value if isinstance(value, int) else None


def resizers(tile: SSAValue) -> list[Operation]:
    """The ops that change a tile's valid shape."""
    if not isinstance(tile.type, TileBufType) or None not in tile.type.valid:
        return []
    return [use.operation for use in tile.uses if isinstance(use.operation, SetsExtents)]


def valid_shape_at(op: Operation, tile: SSAValue[TileBufType]) -> Corner:
    """A tile's valid shape just before an op."""
    rows, cols = tile.type.valid
    if rows is not None and cols is not None:
        return rows, cols
    since = _last_change(op, tile)
    if isinstance(since, SetsExtents):
        given = cast(Operation, since).operands[1:]
    else:
        given = since.given_extents() if isinstance(since, GivesExtents) else (None, None)
    found = [
        OpaqueExtent(tile, axis, since) if size is None else size for axis, size in enumerate(given)
    ]
    return found[0] if rows is None else rows, found[1] if cols is None else cols


def _last_change(op: Operation, tile: SSAValue) -> Operation | Block:
    """The op after which, or the block since whose start, the valid shape is as it is at `op`."""
    changers = set[Operation]()
    for changer in resizers(tile):
        while changer is not None and changer not in changers:
            changers.add(changer)
            changer = changer.parent_op()
    while changers and (block := op.parent) is not None:
        earlier = op
        while (earlier := earlier.prev_op) is not None:
            if earlier in changers or earlier is tile.owner:
                return earlier
        parent = block.parent_op()
        may_repeat = parent in changers and not isinstance(parent, scf.IfOp)
        if parent is None or may_repeat or block is tile.owner:
            return block
        op = parent
    return tile.owner


def window_shape(window: SSAValue[PartitionType]) -> Sequence[Size]:
    maker = window.owner
    return maker.given_extents() if isinstance(maker, GivesExtents) else window.type.shape


def resolved(size: Size) -> Size:
    """The same extent, as a constant if it is one, and looking through queries of tiles."""
    while isinstance(size, OpResult) and isinstance(query := size.op, GetsExtents):
        query = cast(Operation, query)
        size = valid_shape_at(query, cast(SSAValue[TileBufType], query.operands[0]))[size.index]
    return size if (constant := constant_of(size)) is None else constant


def known(size: Size) -> Extent:
    return constant_of(resolved(size))


def product(sizes: Sequence[Size]) -> Size:
    factors = [size for size in map(resolved, sizes) if size != 1]
    if all(isinstance(size, int) for size in factors):
        return math.prod(cast(list[int], factors))
    return factors[0] if len(factors) == 1 else None


def equal(a: Size, b: Size, depth: int = _DEPTH) -> bool:
    """Whether two extents are surely the same, as they are if they are computed alike."""
    a, b = resolved(a), resolved(b)
    if a == b:
        return a is not None
    if not (depth and isinstance(a, OpResult) and isinstance(b, OpResult) and is_pure(a.op)):
        return False
    forms = [(type(v.op), v.index, v.type, v.op.properties, v.op.operand_types) for v in (a, b)]
    pairs = zip(a.op.operands, b.op.operands, strict=True)
    return forms[0] == forms[1] and all(equal(x, y, depth - 1) for x, y in pairs)


def at_least(a: Size, b: Size, depth: int = _DEPTH) -> bool:
    """Whether `a` is surely no less than `b`."""
    a, b = resolved(a), resolved(b)
    if isinstance(a, int) and isinstance(b, int):
        return a >= b
    if equal(a, b):
        return True
    if depth and isinstance(b, OpResult) and isinstance(b.op, arith.MinSIOp):
        return any(at_least(a, bound, depth - 1) for bound in b.op.operands)
    if depth and isinstance(a, OpResult) and isinstance(a.op, arith.MaxSIOp):
        return any(at_least(bound, b, depth - 1) for bound in a.op.operands)
    return False


def fills(op: Operation, produced: Corner, tile: SSAValue[TileBufType]) -> bool:
    """Whether what an op produces in a tile surely holds all of its valid region."""
    if produced is WHOLE:
        return True
    axes = zip(produced, valid_shape_at(op, tile), tile.type.shape, strict=True)
    return all(at_least(made, limit) or at_least(made, valid) for made, valid, limit in axes)
