"""Finds the tiles to halve, so that each vector core has half of the rows of row-wise work.

The halves are of the valid rows, rounded up, as a pipe splits its entries by those. So where the
rows are odd, the second core works on one more than it has, which it neither loads nor stores.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from ptoc.dialects.pto.extents import (
    OpaqueExtent,
    Size,
    constant_of,
    equal,
    resizers,
    resolved,
    valid_shape_at,
)
from ptoc.dialects.pto.op import PipeOp, TileValue
from ptoc.dialects.pto.ops import expansions
from ptoc.dialects.pto.ops.buffers import AllocTileOp, GetValidShapeOp, SetValidShapeOp, TReshapeOp
from ptoc.dialects.pto.ops.convert import TCvtOp
from ptoc.dialects.pto.ops.debug import TrapOp
from ptoc.dialects.pto.ops.move import TMovOp
from ptoc.dialects.pto.ops.reductions import BLOCKWISE_SHAPES, RowReductionOp, TRowSumOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.ops.tile_scalar import TExpandSOp
from ptoc.dialects.pto.ops.transfer import TLoadOp, TStoreOp
from ptoc.dialects.pto.ops.views import MakeTensorViewOp, PartitionViewOp
from ptoc.dialects.pto.types import Compact, TileBufType
from ptoc.dialects.pto.vector import ElementwiseOp
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess
from ptoc.passes.analysis.affine import Linear, Loop
from ptoc.passes.analysis.windows import Window
from ptoc.passes.cores.moves import is_crossing, vector_tile
from ptoc.passes.cores.sequential import SequentialProgram, Worker
from ptoc.target import BLOCK_BYTES, Space, Target

_ROWS, _COLUMNS = 0, 1

_HalvedAxes = dict[SSAValue, int]


class Halving(NamedTuple):
    axis: int
    """A column that is viewed as a row has its rows along the second."""
    rows: int | SSAValue
    """How many the two cores share: the same for all the tiles that ops join."""


Halvings = dict[SSAValue, Halving]


def halvings(program: SequentialProgram, piped: Sequence[TMovOp]) -> Halvings:
    """Empty if the rows cannot be shared. Each core works out the whole of any other tile."""
    work = [op for op, workers in program.workers.items() if Worker.VECTOR in workers]
    if any(is_crossing(op) and op not in piped for op in program.workers):
        return {}  # A direct move reaches one core.
    leaving: list[tuple[Operation, TileValue, int]] = [(op, vector_tile(op), _ROWS) for op in piped]
    leaving += ((op, op.src, int(op.src.type.rows == 1)) for op in work if isinstance(op, TStoreOp))
    found, tree = Halvings(), AccessTree(program.function)
    for op, tile, axis in leaving:
        if tile not in found:
            axes = _spread(tile, axis, piped, program.target)
            rows = resolved(valid_shape_at(op, tile)[axis])
            if not (axes and isinstance(rows, int | SSAValue) and _lasts(rows, axes, tree)):
                return {}
            found |= {each: Halving(along, rows) for each, along in axes.items()}
    can_halve = (
        all(_has_shared_rows(tile, halving) for tile, halving in found.items())
        and all(_can_pipe_halves(move, found[vector_tile(move)]) for move in piped)
        and all(op in piped or _can_repeat(op, found) for op in work)
        and _keeps_to_halves(tree, program, found)
    )
    return found if can_halve else {}


def _spread(
    seed: SSAValue, axis: int, piped: Sequence[TMovOp], target: Target
) -> _HalvedAxes | None:
    """All that must be halved with a tile. None if an op needs the whole of one."""
    axes, pending = _HalvedAxes(), [(seed, axis)]
    while pending:
        tile, axis = pending.pop()
        if tile in axes:
            if axes[tile] != axis:
                return None
            continue
        axes[tile] = axis
        if not isinstance(tile.owner, AllocTileOp | TReshapeOp) or not _can_halve(tile, axis):
            return None
        for op in (tile.owner, *(use.operation for use in tile.uses if use.operation not in piped)):
            if (others := _halved_with(op, tile, axis)) is None or _sums_by_shape(op, target):
                return None
            pending += others.items()
    return axes


def _can_halve(tile: SSAValue, axis: int) -> bool:
    type = cast(TileBufType, tile.type)
    is_along_line = (axis == _COLUMNS) == type.is_row_major
    unit = 2 * (BLOCK_BYTES // type.dtype.size if is_along_line else 1)
    is_plain = type.space is Space.VEC and not type.is_boxed and type.compact is Compact.NULL
    return is_plain and type.shape[axis] % unit == 0


def _halved_with(op: Operation, tile: SSAValue, axis: int) -> _HalvedAxes | None:
    """The tiles of an op that are halved if this one is. None if it cannot be."""
    tiles = [v for v in (*op.operands, *op.results) if isinstance(v.type, TileBufType)]
    shapes = [cast(TileBufType, value.type).shape for value in tiles]
    match op:
        case AllocTileOp():
            return None if op.addr else {}
        case TLoadOp() | TStoreOp() | GetValidShapeOp() | SetValidShapeOp():
            return {}
        case TReshapeOp():
            if shapes[0] != shapes[1][::-1] or 1 not in shapes[0]:
                return None
            return {v: int(shape[0] == 1) for v, shape in zip(tiles, shapes, strict=True)}
        case ElementwiseOp() | TCvtOp() | TExpandSOp() | TMovOp():
            return dict.fromkeys(tiles, axis) if len({*shapes}) == 1 else None
        case RowReductionOp() | expansions.RowExpandOp() | expansions.TRowExpandOp():
            data = dict.fromkeys(op.tiles().values(), _ROWS)
            is_level = len({value.type.rows for value in data}) == 1
            return cast(_HalvedAxes, data) if is_level and tile is not op.given_scratch() else None
        case expansions.ColumnExpandOp():
            is_halved = axis == _ROWS and tile is not op.src1 and op.src1.type.valid[0] == 1
            return {op.src0: axis, op.dst: axis} if is_halved and shapes[0] == shapes[2] else None
        case expansions.TColExpandOp():
            return {} if axis == _ROWS and tile is not op.src else None
        case _:
            return None


def _sums_by_shape(op: Operation, target: Target) -> bool:
    """Whether half of the tile could be added up in another order than the whole, as on A3."""
    if not isinstance(op, TRowSumOp) or target.works_in_registers:
        return False
    rows, cols = op.src.type.valid
    return op.is_blockwise or (rows is not None and (rows // 2, cols) in BLOCKWISE_SHAPES)


def _lasts(rows: int | SSAValue, axes: _HalvedAxes, tree: AccessTree) -> bool:
    """Whether the halves part at the same row for as long as any of the tiles holds data."""
    terms = () if isinstance(rows, int) else tree.integers[rows].terms
    loops = [symbol.loop.op for symbol, _ in terms if symbol.loop]
    return all(loop.is_ancestor(tile.owner) for loop in loops for tile in axes)


def _has_shared_rows(tile: SSAValue, halving: Halving) -> bool:
    """Whether a tile always has those rows valid, or else all, and then is not transferred."""
    tile, (axis, rows) = cast(TileValue, tile), halving
    given: list[Size] = [op.operands[1 + axis] for op in resizers(tile)]
    if isinstance(alloc := tile.owner, AllocTileOp):
        given.append(alloc.given_extents()[axis])
    given = [size for size in (*given, tile.type.valid[axis]) if size is not None]
    if not all(equal(size, rows) or equal(size, tile.type.shape[axis]) for size in given):
        return False
    for op in (use.operation for use in tile.uses):
        valid = [resolved(size) for size in valid_shape_at(op, tile)]
        if isinstance(op, PipeOp | GetValidShapeOp) and isinstance(valid[axis], OpaqueExtent):
            return False
        if isinstance(op, TLoadOp | TStoreOp):
            view = op.window.owner
            sizes = [*view.sizes] if isinstance(view, PartitionViewOp) else []
            is_flat = len(sizes) >= 2 and all(equal(size, 1) for size in sizes[:-2])
            if not (is_flat and equal(valid[axis], rows) and all(map(equal, sizes[-2:], valid))):
                return False
    return True


def _can_pipe_halves(move: TMovOp, halving: Halving) -> bool:
    """A pipe splits by valid shapes, and in L1 a half must be whole boxes."""
    src, dst = (valid_shape_at(move, tile) for tile in (move.src, move.dst))
    is_alike = all(map(equal, src, dst)) and equal(src[_ROWS], halving.rows)
    is_even = move.src.type.rows % (2 * move.dst.type.box[0]) == 0
    return is_alike and is_even and halving.axis == _ROWS


def _can_repeat(op: Operation, halved: Halvings) -> bool:
    """Whether both cores may run an op: it works on halves, or leaves nothing outside the core."""
    if isinstance(op, SyncOp | TrapOp) or any(value in halved for value in op.operands):
        return True
    if not isinstance(op, PipeOp) or op.results:
        return False
    written = [getattr(op, slot.name) for slot in op.slots() if slot.in_outs]
    spaces = [getattr(value.type, "space", None) for value in written if value is not None]
    return bool(spaces) and all(space is Space.VEC for space in spaces)


def _keeps_to_halves(tree: AccessTree, program: SequentialProgram, halved: Halvings) -> bool:
    """Whether no byte of GM that one vector core writes is ever touched by the other."""
    vector, by_root = program.slice_of(Worker.VECTOR), defaultdict[object, list[MemoryAccess]](list)
    for access in tree.accesses:
        if isinstance(access.place, Window) and access.node.op in vector:
            by_root[access.place.root].append(access)
    for accesses in by_root.values():
        if any(access.writes for access in accesses):
            stripes = {_stripes(access, halved, tree, len(accesses) == 1) for access in accesses}
            if None in stripes or len(stripes) > 1 or None in by_root:
                return False
    return True


def _stripes(access: MemoryAccess, halved: Halvings, tree: AccessTree, is_alone: bool) -> object:
    """Equal for accesses that share out an array alike, a tile at a time. None if unknown."""
    op, window = access.node.op, access.place
    assert isinstance(window, Window)
    if not isinstance(op, TLoadOp | TStoreOp) or op.tile not in halved or not window.by_axis:
        return None
    (axis, rows), view = halved[op.tile], cast(PartitionViewOp, op.window.owner)
    size, geometry = op.tile.type.shape[axis], window.geometry
    loops = [node.loop for node in access.node.scope.ancestors() if node.loop]
    if is_alone and not loops:
        return ()
    form = Linear(rows) if isinstance(rows, int) else tree.integers[rows]
    limits = _limits(form, window.corner[axis - 2], loops)
    is_steady = limits and geometry and not any(map(geometry.changes_in, loops))
    is_aligned = all(_is_multiple(offset, size) for offset in _offsets(view, axis - 2))
    return (geometry, axis, size, limits) if is_steady and is_aligned else None


def _limits(rows: Linear, start: Linear, loops: list[Loop]) -> frozenset[object] | None:
    """What decides how many rows a window has, if nothing does that changes but its start."""
    least = [each for s, _ in rows.terms if Linear.of(s) == rows for each in s.at_most]
    limits = set[object]()
    for limit in least or [rows]:
        is_end = any(map(limit.changes_in, loops))
        limit = limit.plus(start, is_end)
        if any(map(limit.changes_in, loops)):
            return None
        limits.add((limit, is_end))
    return frozenset(limits)


def _offsets(view: Operation | Block, axis: int) -> Iterator[SSAValue]:
    while not isinstance(view, MakeTensorViewOp):
        assert isinstance(view, PartitionViewOp)
        yield view.offsets[axis]
        view = view.source.owner


def _is_multiple(value: SSAValue, unit: int, depth: int = 6) -> bool:
    op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
    if (constant := constant_of(value)) is not None:
        return constant % unit == 0
    if isinstance(op, scf.ForOp) and value is op.body.block.args[0]:
        operands, combine = (op.lb, op.step), all
    elif isinstance(op, arith.AddiOp | arith.SubiOp | arith.IndexCastOp | arith.MuliOp):
        operands, combine = op.operands, any if isinstance(op, arith.MuliOp) else all
    else:
        return False
    return depth > 0 and combine(_is_multiple(operand, unit, depth - 1) for operand in operands)
