"""Rewrites of matrix products, whose operands the cube reads at the pitch of their valid shapes."""

from dataclasses import replace
from typing import TypeVar, cast

from xdsl.dialects import arith
from xdsl.dialects.func import CallOp
from xdsl.ir import Block, Operation, SSAValue

from ptoc.dialects.pto.context import is_whole_view, writers
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.extents import equal, resizers
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops.buffers import AliasOp, AllocTileOp, MultiTileGetOp, TAssignOp
from ptoc.dialects.pto.ops.matmul import AccumulatingOp, BiasedOp, ProductOp
from ptoc.dialects.pto.ops.move import TMovOp
from ptoc.dialects.pto.ops.tile_scalar import TExpandSOp
from ptoc.dialects.pto.ops.transfer import TLoadOp
from ptoc.dialects.pto.types import Compact, MultiTileBufType, TileBufType
from ptoc.dialects.regions import sources_of, targets_of
from ptoc.passes.analysis.footprints import is_tile
from ptoc.passes.legalize.editor import Editor, Unrepairable, need

_Op = TypeVar("_Op", bound=Operation)


def _namesakes(tile: SSAValue) -> list[SSAValue]:
    """The values that must be compact if a tile is."""
    found = [tile]
    for value in found:
        linked = sources_of(value)
        need(linked or not isinstance(value.owner, Block))
        for op in [value.owner, *(use.operation for use in value.uses)]:
            if isinstance(op, MultiTileGetOp | arith.SelectOp) or is_whole_view(op):
                linked += [*op.operands, *op.results]
            elif isinstance(op, AccumulatingOp) and value in op.tied_operands():
                linked += op.tied_operands()
            elif isinstance(op, Operation):
                need(not isinstance(op, AliasOp | TAssignOp | CallOp))
                linked += targets_of(op, value)
        found += (other for other in dict.fromkeys(linked) if is_tile(other) and other not in found)
    return found


def _set_compact(tile: TileValue, edit: Editor) -> None:
    need(tile.type.compact is Compact.NULL)
    for value in _namesakes(tile):
        if isinstance(old := value.type, MultiTileBufType):
            edit.retype(value, replace(old, slot=replace(old.slot, compact=Compact.NORMAL)))
        else:
            edit.retype(value, replace(cast(TileBufType, old), compact=Compact.NORMAL))
    edit.again()


def compact_left(op: ProductOp, edit: Editor) -> None:
    """Has a compact left factor."""
    _set_compact(op.lhs, edit)


def compact_right(op: ProductOp, edit: Editor) -> None:
    """Has a compact right factor."""
    _set_compact(op.rhs, edit)


def compact_result(op: ProductOp, edit: Editor) -> None:
    """Has a compact accumulator."""
    _set_compact(op.dst, edit)


def match_rows(op: ProductOp, edit: Editor) -> None:
    """Multiplies as many rows as its tiles are laid out by."""
    need(not op.ONE_ROW and op.dst.type.rows <= op.lhs.type.rows)
    is_compact, changed = op.dst.type.compact is Compact.NORMAL, dict[str, TileValue]()
    rows, cols = edit.valid_as_typed(op.dst)
    rows = rows if is_compact else edit.constants(op.dst.type.rows)
    if not is_compact and op.dst.type.largest_valid[0] != op.dst.type.rows:
        changed["dst"] = edit.with_valid(op.dst, (rows, cols))
    edit.again(lhs=edit.with_valid(op.lhs, (rows, edit.valid_as_typed(op.lhs)[1])), **changed)


def match_columns(op: ProductOp, edit: Editor) -> None:
    """Multiplies all the columns of the right factor."""
    cols = op.rhs.type.cols
    need(not isinstance(op, BiasedOp) and op.dst.type.largest_valid[1] == cols)
    edit.again(rhs=edit.with_valid(op.rhs, (edit.valid_as_typed(op.rhs)[0], edit.constants(cols))))


def _sole_writer(tile: TileValue, reader: Operation, kind: type[_Op]) -> _Op:
    (op, name), *others = writers(tile, reader) or [(None, None)]
    if others or name is not tile or not isinstance(op, kind):
        raise Unrepairable
    need(isinstance(tile.owner, AllocTileOp) and not resizers(tile))
    return op


def zero_pad_depth(op: ProductOp, edit: Editor) -> None:
    """Pads both factors with zeros to their whole depth."""
    need(op.lhs.type.cols == op.rhs.type.rows)
    factors, (_, k) = (op.lhs, op.rhs), edit.valid(op.lhs)
    products = {use.operation for factor in factors for use in factor.uses}
    need(all((p.lhs, p.rhs) == factors for p in products if isinstance(p, ProductOp)))
    for factor, axis in zip(factors, (1, 0), strict=True):
        move, uses = _sole_writer(factor, op, TMovOp), [*factor.uses]
        load = _sole_writer(move.src, move, TLoadOp)
        need(equal(edit.valid(load.dst)[axis], k) and move.parent is op.parent)
        need(all(use.operation is move or isinstance(use.operation, ProductOp) for use in uses))
        with edit.before(load):
            rows, cols = map(edit.constants, load.dst.type.shape)
            edit.emit(TExpandSOp, [edit.zero(DType.F32)], edit.with_valid(load.dst, (rows, cols)))
        with edit.before(move):
            valid = [*edit.valid_as_typed(factor)]
            valid[axis] = edit.constants(factor.type.shape[axis])
            edit.redirect(uses, edit.with_valid(factor, (valid[0], valid[1])))
    edit.again()
