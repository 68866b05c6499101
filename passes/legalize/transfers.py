"""Rewrites of loads and stores."""

import math
from dataclasses import replace
from typing import cast

from xdsl.ir import SSAValue

from ptoc.dialects.pto.attributes import TensorLayout, TensorLayoutAttr
from ptoc.dialects.pto.bursts import natural_layout
from ptoc.dialects.pto.dtypes import per_block
from ptoc.dialects.pto.extents import constant_of, equal, known
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops.buffers import SubviewOp
from ptoc.dialects.pto.ops.transfer import TLoadOp, TransferOp
from ptoc.dialects.pto.ops.views import MakeTensorViewOp, PartitionViewOp
from ptoc.dialects.pto.types import Layout, ShapedType
from ptoc.passes.legalize.editor import Editor, Unrepairable, need
from ptoc.target import Space


def _again(op: TransferOp, edit: Editor, tile: TileValue, window: SSAValue) -> None:
    src, dst = (window, tile) if isinstance(op, TLoadOp) else (tile, window)
    edit.again(src=src, dst=dst)


def _runs_as(op: TransferOp, edit: Editor, layout: TensorLayout) -> bool:
    """Whether the window's strides surely suit a layout."""
    facts = edit.facts()
    window = facts.window(op.window)._replace(layout=layout)
    along = -2 if layout is TensorLayout.DN else -1
    if len(window.shape) < -along:
        return False
    return all(facts.forks.outcomes(lambda: 1 in (window.strides[along], window.shape[along])))


def _declared(view: SSAValue, edit: Editor, layout: TensorLayout) -> SSAValue:
    maker = view.owner
    if not isinstance(maker, MakeTensorViewOp | PartitionViewOp):
        raise Unrepairable
    need(cast(ShapedType, view.type).layout is None)
    source = _declared(maker.source, edit, layout) if isinstance(maker, PartitionViewOp) else None
    copy = maker.clone()
    if source is None:
        copy.properties["layout"] = TensorLayoutAttr(layout)
    else:
        copy.operands[0] = source
    return edit.insert(copy, view.name_hint).result


def declare_layout(op: TransferOp, edit: Editor) -> None:
    """Declares the layout that the view's strides have."""
    tile, current = op.tile.type, edit.facts().window(op.window).layout
    layouts = [TensorLayout.ND, TensorLayout.DN] if tile.is_boxed else [natural_layout(tile)]
    fits = (each for each in layouts if op.can_pair(each, edit.target) and _runs_as(op, edit, each))
    if (layout := next(fits, current)) is current or layout is None:
        raise Unrepairable
    _again(op, edit, op.tile, _declared(op.window, edit, layout))


def transpose_on_chip(op: TransferOp, edit: Editor) -> None:
    """Moves the window in its own layout, and transposes on chip."""
    tile = op.tile.type
    other = TensorLayout.DN if tile.is_row_major else TensorLayout.ND
    need(tile.space is Space.VEC and not tile.is_boxed and _runs_as(op, edit, other))
    need(not _runs_as(op, edit, natural_layout(tile)))
    sizes, valid = _sizes(op), edit.valid(op.tile)
    need(math.prod(known(size) or 0 for size in sizes[:-2]) == 1 or tile.is_column)
    if len(sizes) > 1 and all(known(size) == 1 for size in sizes[:-2]):
        valid = edit.least(valid[0], sizes[-2]), edit.least(valid[1], sizes[-1])
    staged = edit.in_other_order(op.tile, valid)
    part = op.tile if valid == edit.valid(op.tile) else edit.with_valid(op.tile, valid)
    if isinstance(op, TLoadOp):
        need(tile.pad is staged.type.pad)
        edit.again(dst=staged)
        edit.reorder(staged, part)
    else:
        edit.reorder(part, staged)
        edit.again(src=staged)


def _sizes(op: TransferOp) -> list[SSAValue]:
    if not isinstance(op.window.owner, PartitionViewOp):
        raise Unrepairable
    return [*op.window.owner.sizes]


def view_as_window(op: TransferOp, edit: Editor) -> None:
    """Views the tile in the shape of the window."""
    tile, sizes, valid = op.tile.type, _sizes(op), edit.valid(op.tile)
    *outer, cols = sizes
    lines = [size for size in outer if known(size) != 1] or [edit.constants(1)]
    need(len(lines) == 1 and not tile.is_boxed)
    if 1 in map(known, valid) and 1 in tile.shape and all(map(equal, (cols, lines[0]), valid)):
        _again(op, edit, edit.reinterpreted(op.tile, transposed=True), op.window)
        return
    count, width = math.prod(known(size) or 0 for size in sizes), known(cols) or 1
    is_dense = (tile.is_row_major or tile.cols == 1) and not isinstance(op.tile.owner, SubviewOp)
    need(is_dense and count == tile.rows * tile.cols and tuple(map(known, valid)) == tile.shape)
    shape = count // width, width
    need(shape != tile.shape and width % per_block(tile.dtype) == 0)
    view = replace(tile, rows=shape[0], cols=width, valid=shape, blayout=Layout.ROW_MAJOR)
    _again(op, edit, edit.reshaped(op.tile, view), op.window)


def move_common_corner(op: TransferOp, edit: Editor) -> None:
    """Moves the corner that the window and the valid shape have in common."""
    sizes, (rows, cols) = _sizes(op), edit.valid(op.tile)
    counts = [[known(size) for size in shape] for shape in (sizes, (rows, cols))]
    if None not in counts[0] + counts[1]:  # As many elements mean a reshape.
        need(len({math.prod(cast(list[int], shape)) for shape in counts}) > 1)
    tall = [axis for axis, size in enumerate(sizes[:-1]) if known(size) != 1]
    need(len(tall) <= 1 and not op.tile.type.is_boxed)
    rows = edit.least(rows, sizes[tall[0]] if tall else edit.constants(1))
    sizes[-1] = cols = edit.least(cols, sizes[-1])
    for axis in tall:
        sizes[axis] = rows
    maker = cast(PartitionViewOp, op.window.owner)
    type = replace(op.window.type, shape=tuple(map(constant_of, sizes)))
    corner = PartitionViewOp.build(
        operands=[maker.source, maker.offsets, sizes], result_types=[type]
    )
    window = edit.insert(corner, op.window.name_hint).result
    _again(op, edit, edit.with_valid(op.tile, (rows, cols)), window)
