"""The part of a tensor that a tile is loaded from, or stored to."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import SSAValue

from ptoc.dialects.pto.attributes import TensorLayout
from ptoc.dialects.pto.dtypes import DType, per_block
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.ops.views import MAX_RANK, PartitionViewOp
from ptoc.dialects.pto.types import PartitionType, TensorViewType
from ptoc.language.emitter import emit, emitter, expect, intrinsic, require
from ptoc.language.indexing import flat_offset
from ptoc.language.names import ND, ZZ
from ptoc.language.scalars import Whole, any_of, index, static, stop_if
from ptoc.language.tensors import (
    FAR_AWAY,
    SCALE_LAYOUTS,
    Tensor,
    addptr,
    along,
    by_column,
    make_view,
)
from ptoc.language.tiles import Tile
from ptoc.target import Space

_Axes = Sequence[int | None]
"""Those behind a tile's rows and its columns. None is an added axis of one element."""

_Extents = Sequence[Whole]


def window_for(
    tensor: Tensor, tile: Tile, offsets: _Extents, order: Sequence[int] | None, in_tiles: bool
) -> SSAValue:
    rank, layout = len(expect(tensor, Tensor).shape), TileFormat.of(expect(tile, Tile).value.type)
    require(
        tensor.dtype.signless is tile.dtype.signless or tile.space is Space.ACC,
        f"the tensor holds {tensor.dtype}, but the tile holds {tile.dtype}",
        help="convert with pl.cast",
    )
    require(len(offsets) == rank, f"expected {rank} offsets, one for each axis of the tensor")
    if tile.dtype is DType.F8E8M0 and layout in SCALE_LAYOUTS and tensor.layout is ND:
        require(
            emitter().pypto and not in_tiles,
            "PTO loads MX scales only from a tensor that is boxed already",
            help=f"declare it as pl.Tensor[shape, pl.DT_FP8E8M0, pl.{layout.name}]",
        )
        axes = _axes(rank - 1, order, is_column=False)
        return _paired_scales(tensor, offsets, axes, tile.valid_shape, is_left=layout is ZZ)
    axes = _axes(rank, order, is_column=tile.shape[1] == 1)
    if in_tiles:
        units = dict(zip(axes, tile.shape, strict=True))
        offsets = [offset * units.get(axis, 1) for axis, offset in enumerate(offsets)]
    cut = _restrided if tensor in emitter().restrided else _plain if tensor.layout is ND else _boxed
    tensor.last_window = cut(tensor, offsets, axes, tile.valid_shape)
    return tensor.last_window


def _axes(rank: int, order: Sequence[int] | None, is_column: bool) -> _Axes:
    axes = [*(range(rank)[-2:] if order is None else order)]
    require(
        1 <= len({*axes}) == len(axes) <= 2 and all(axis in range(rank) for axis in axes),
        f"`order` names an axis from 0 to {rank - 1} for each axis of the tile, not {order}",
    )
    return axes if len(axes) == 2 else [*axes, None] if is_column else [None, *axes]


def _partition(view: SSAValue, sizes: _Extents, offsets: _Extents = ()) -> SSAValue:
    extents = tuple(static(size) or None for size in sizes)
    op = PartitionViewOp.build(
        operands=[view, [*map(index, offsets or [0] * len(sizes))], [*map(index, sizes)]],
        result_types=[PartitionType(extents, cast(TensorViewType, view.type).dtype)],
    )
    return emit(op).result


def _plain(tensor: Tensor, offsets: _Extents, axes: _Axes, sizes: _Extents) -> SSAValue:
    require(
        not (tensor.dtype.is_packed and emitter().pypto),
        "PyPTO would read this tensor's strides as counts of 4-bit values",
        help="give them with pl.set_stride",
    )
    others = [axis for axis in range(len(offsets)) if axis not in axes]
    if len(order := (*others, *axes)) <= MAX_RANK:
        return _partition(
            tensor.view(order), [*[1] * len(others), *sizes], along(order, offsets, 0)
        )
    # A view has too few axes, so the pointer takes all but the tile's.
    kept, described = (
        [axis for axis in range(len(offsets)) if axis in axes],
        (tensor.shape, tensor.strides),
    )
    corner, shape, strides = (along(others, each, 0) for each in (offsets, *described))
    start = addptr(tensor, flat_offset(tuple(corner), shape, strides, beyond=FAR_AWAY))
    plane = Tensor(start.value, *(along(kept, each, 0) for each in described))
    axes = [None if axis is None else kept.index(axis) for axis in axes]
    return _plain(plane, along(kept, offsets, 0), axes, sizes)


def _boxed(tensor: Tensor, offsets: _Extents, axes: _Axes, sizes: _Extents) -> SSAValue:
    require([*axes] == [0, 1], "a boxed tensor takes no `order`")
    if layout := SCALE_LAYOUTS.get(tensor.layout):
        return _partition(
            make_view(tensor.value, tensor.shape, tensor.strides, layout), sizes, offsets
        )
    (rows, cols), box = tensor.shape, (16, per_block(tensor.dtype))

    def in_boxes(extents: _Extents) -> list[Whole]:
        ragged = any_of(extent % size != 0 for extent, size in zip(extents, box, strict=True))
        stop_if(ragged, f"a pl.NZ tensor of {tensor.dtype} goes by boxes of 16x{box[1]}")
        return [extents[1] // box[1], extents[0] // box[0]]

    strides = rows * cols, rows * box[1], box[0] * box[1], box[1], 1
    view = make_view(tensor.value, [1, *in_boxes(tensor.shape), *box], strides, TensorLayout.NZ)
    return _partition(view, [1, *in_boxes(sizes), *box], [0, *in_boxes(offsets), 0, 0])


def _paired_scales(
    tensor: Tensor, offsets: _Extents, axes: _Axes, sizes: _Extents, is_left: bool
) -> SSAValue:
    """For MX scales whose neighbours along k lie in pairs, on a last axis."""
    require(static(tensor.shape[-1]) == 2, "expected scales in pairs, on a last axis")
    (rows, cols), (down, across) = sizes, along(axes, tensor.strides, 0)
    # A transfer takes the last axis but one for the rows, or else all but the last.
    shape = [cols // 2, rows, 2] if is_left else [rows // 2, 2, cols]
    strides = [across, down, 1] if is_left else [down, 1, across]
    return _partition(make_view(tensor.at(offsets), shape, strides, None), shape)


def _restrided(tensor: Tensor, offsets: _Extents, axes: _Axes, sizes: _Extents) -> SSAValue:
    """As in PyPTO, where the window starts still goes by the tensor's own strides."""
    require(
        (tensor, 0) in emitter().state,
        "this tensor's strides were set in a loop or a branch that has ended",
        help="set them before that too",
    )
    strides = [cast(Whole, emitter().state[tensor, axis]) for axis in range(2)]
    if tensor.dtype.is_packed:  # They count 4-bit values, and a view's count bytes.
        strides[by_column(axes)] //= 2
    layout = TensorLayout.DN if by_column(axes) else None
    return _partition(make_view(tensor.at(offsets), sizes, strides, layout), sizes)


@intrinsic
def set_stride(tensor: Tensor, stride: _Extents) -> None:
    """Sets the elements from one row of a tile to the next, and one column, in later transfers."""
    require(len(stride) == 2, "expected a stride for a tile's rows, and one for its columns")
    require(expect(tensor, Tensor).layout is ND, "a boxed tensor has no strides")
    require(
        (tensor, 0) in emitter().state or not emitter().may_repeat(tensor.last_window),
        "this would change the strides of an earlier transfer in the next round of its loop",
        help="set them before the loop too",
    )
    emitter().restrided.add(tensor)
    emitter().state[tensor, 0], emitter().state[tensor, 1] = stride
