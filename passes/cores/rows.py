"""Gives each vector core half of the rows, where no row's result depends on another's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.pto.extents import constant_of
from ptoc.dialects.pto.op import PipeOp, TileValue
from ptoc.dialects.pto.ops import expansions
from ptoc.dialects.pto.ops.buffers import AllocTileOp, TReshapeOp
from ptoc.dialects.pto.ops.convert import TCvtOp
from ptoc.dialects.pto.ops.debug import TrapOp
from ptoc.dialects.pto.ops.move import TMovOp
from ptoc.dialects.pto.ops.reductions import RowReductionOp
from ptoc.dialects.pto.ops.scalar import GetSubblockIdxOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.ops.tile_scalar import TExpandSOp
from ptoc.dialects.pto.ops.transfer import TLoadOp, TStoreOp
from ptoc.dialects.pto.ops.views import MakeTensorViewOp, PartitionViewOp
from ptoc.dialects.pto.types import Compact, TileBufType
from ptoc.dialects.pto.vector import ElementwiseOp
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess
from ptoc.passes.analysis.windows import Window
from ptoc.passes.builder import Builder
from ptoc.passes.cores.moves import is_crossing, vector_tile
from ptoc.passes.cores.sequential import SequentialProgram, Worker
from ptoc.target import BLOCK_BYTES, Space

_ROWS, _COLUMNS = 0, 1

_HalvedAxes = dict[SSAValue, int]
"""The tiles that are halved, and along which axis. A column that is viewed as a row has its rows
along the second."""


def split_rows(program: SequentialProgram, piped: Sequence[TMovOp]) -> bool:
    """Whether it could. Each core works out the whole of any tile that is not halved."""
    work = [op for op, workers in program.workers.items() if Worker.VECTOR in workers]
    if any(is_crossing(op) and op not in piped for op in program.workers):
        return False  # A direct move reaches one core.
    axes = dict.fromkeys(map(vector_tile, piped), _ROWS) | {
        op.src: int(op.src.type.rows == 1) for op in work if isinstance(op, TStoreOp)
    }
    axes = _spread(cast(_HalvedAxes, axes), piped)
    if not axes or not all(_can_pipe_halves(move, axes) for move in piped):
        return False
    if not all(op in piped or _can_repeat(op, axes) for op in work):
        return False
    if not _keeps_to_halves(AccessTree(program.function), program, axes):
        return False
    index = program.identity(program.at_top(program.function), GetSubblockIdxOp, "subblock")
    for op in work:
        if isinstance(op, TLoadOp | TStoreOp) and _tile_of(op) in axes:
            _halve_window(Builder(program.constants, op), op, axes[_tile_of(op)], index)
    for tile, axis in axes.items():
        name, type = tile.name_hint, _halved(cast(TileBufType, tile.type), axis)
        set_name(Rewriter.replace_value_with_new_type(tile, type), name)
    return True


def _tile_of(op: TLoadOp | TStoreOp) -> TileValue:
    return op.dst if isinstance(op, TLoadOp) else op.src


def _window_of(op: TLoadOp | TStoreOp) -> SSAValue:
    return op.src if isinstance(op, TLoadOp) else op.dst


def _halved(tile: TileBufType, axis: int) -> TileBufType:
    def half(pair: tuple[int | None, int | None]) -> tuple[int | None, ...]:
        return tuple(size and size >> (at == axis) for at, size in enumerate(pair))

    rows, cols = half(tile.shape)
    return replace(tile, rows=rows, cols=cols, valid=half(tile.valid))


def _spread(seeds: _HalvedAxes, piped: Sequence[TMovOp]) -> _HalvedAxes | None:
    """All that must be halved with some tiles. None if an op needs the whole of one."""
    axes, pending = _HalvedAxes(), [*seeds.items()]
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
            if (others := _halved_with(op, tile, axis)) is None:
                return None
            pending += others.items()
    return axes


def _can_halve(tile: SSAValue, axis: int) -> bool:
    type = cast(TileBufType, tile.type)
    is_along_line = (axis == _COLUMNS) == type.is_row_major
    unit = 2 * (BLOCK_BYTES // type.dtype.size if is_along_line else 1)
    is_plain = type.space is Space.VEC and not type.is_boxed and type.compact is Compact.NULL
    is_whole = type.valid[axis] == type.shape[axis] and None not in type.valid
    return is_plain and is_whole and type.shape[axis] % unit == 0


def _halved_with(op: Operation, tile: SSAValue, axis: int) -> _HalvedAxes | None:
    """The tiles of an op that are halved if this one is. None if it cannot be."""
    tiles = [v for v in (*op.operands, *op.results) if isinstance(v.type, TileBufType)]
    shapes = [cast(TileBufType, value.type).shape for value in tiles]
    match op:
        case AllocTileOp():
            return None if op.addr else {}
        case TLoadOp() | TStoreOp():
            view, valid = _window_of(op).owner, _tile_of(op).type.valid
            sizes = [*map(constant_of, view.sizes)] if isinstance(view, PartitionViewOp) else []
            return {} if (*sizes[-2:],) == valid and all(size == 1 for size in sizes[:-2]) else None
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


def _can_pipe_halves(move: TMovOp, axes: _HalvedAxes) -> bool:
    """A pipe splits by valid shapes, and in L1 a half must be whole boxes."""
    tiles = move.src.type, move.dst.type
    is_whole = all(tile.valid == tile.shape for tile in tiles)
    return (
        is_whole and axes[vector_tile(move)] == _ROWS and tiles[0].rows % (2 * tiles[1].box[0]) == 0
    )


def _can_repeat(op: Operation, axes: _HalvedAxes) -> bool:
    """Whether both cores may run an op: it works on halves, or leaves nothing outside the core."""
    if isinstance(op, SyncOp | TrapOp) or any(value in axes for value in op.operands):
        return True
    if not isinstance(op, PipeOp) or op.results:
        return False
    written = [getattr(op, slot.name) for slot in op.slots() if slot.in_outs]
    spaces = [getattr(value.type, "space", None) for value in written if value is not None]
    return bool(spaces) and all(space is Space.VEC for space in spaces)


def _keeps_to_halves(tree: AccessTree, program: SequentialProgram, axes: _HalvedAxes) -> bool:
    """Whether no byte of GM that one vector core writes is ever touched by the other."""
    vector, by_root = program.slice_of(Worker.VECTOR), defaultdict[object, list[MemoryAccess]](list)
    for access in tree.accesses:
        if isinstance(access.place, Window) and access.node.op in vector:
            by_root[access.place.root].append(access)
    for accesses in by_root.values():
        if any(access.writes for access in accesses):
            stripes = {_stripes(access, axes, len(accesses) == 1) for access in accesses}
            if None in stripes or len(stripes) > 1 or None in by_root:
                return False
    return True


def _stripes(access: MemoryAccess, axes: _HalvedAxes, is_alone: bool) -> object | None:
    """Equal for accesses that share out an array alike: in stripes of half a tile, by turns."""
    op, window = access.node.op, access.place
    assert isinstance(window, Window)
    if not isinstance(op, TLoadOp | TStoreOp) or _tile_of(op) not in axes or not window.by_axis:
        return None
    axis, view = axes[_tile_of(op)], cast(PartitionViewOp, _window_of(op).owner)
    size, geometry = _tile_of(op).type.shape[axis], window.geometry
    loops = [node.loop for node in access.node.scope.ancestors() if node.loop]
    if is_alone and not loops:
        return ()
    is_steady = geometry and not any(map(geometry.changes_in, loops))
    is_aligned = all(_is_multiple(offset, size) for offset in _offsets(view, axis - 2))
    return (geometry, axis, size) if is_steady and is_aligned else None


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


def _halve_window(builder: Builder, op: TLoadOp | TStoreOp, axis: int, index: SSAValue) -> None:
    window, half = _window_of(op), _tile_of(op).type.shape[axis] // 2
    view = cast(PartitionViewOp, window.owner)
    offsets, sizes, shape = [*view.offsets], [*view.sizes], [*view.result.type.shape]
    offsets[axis - 2] = builder.add(builder.mul(index, half), offsets[axis - 2])
    sizes[axis - 2] = builder.constants(half)
    shape = shape if len(shape) == len(sizes) else [*map(constant_of, sizes)]
    shape[axis - 2] = half
    own = PartitionViewOp.build(
        operands=[view.source, offsets, sizes],
        result_types=[replace(view.result.type, shape=tuple(shape))],
        attributes=view.attributes,
    )
    builder.insert(own, window.name_hint)
    op.operands = [own.result if value is window else value for value in op.operands]
