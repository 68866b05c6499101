"""The named layouts of tiles and of tensors in GM, and the rules that ask for them."""

from collections.abc import Iterator
from enum import Enum

from xdsl.ir import SSAValue

from ptoc.dialects.pto.attributes import TensorLayout
from ptoc.dialects.pto.conditions import library_type
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops.buffers import AliasOp, AllocOp, SubviewOp
from ptoc.dialects.pto.ops.views import MAX_RANK, MakeTensorViewOp, PartitionViewOp
from ptoc.dialects.pto.rules import constant_of, require
from ptoc.dialects.pto.types import Layout, TileBufType
from ptoc.target import BLOCK_BYTES, Space


class TileFormat(Enum):
    """A tile's `blayout` and `slayout`."""

    ND = Layout.ROW_MAJOR, Layout.NONE_BOX
    DN = Layout.COL_MAJOR, Layout.NONE_BOX
    NZ = Layout.COL_MAJOR, Layout.ROW_MAJOR
    ZN = Layout.ROW_MAJOR, Layout.COL_MAJOR
    ZZ = Layout.ROW_MAJOR, Layout.ROW_MAJOR
    NN = Layout.COL_MAJOR, Layout.COL_MAJOR

    @classmethod
    def of(cls, tile: TileBufType) -> "TileFormat":
        return cls((tile.blayout, tile.slayout))

    def __str__(self) -> str:
        return "{} (blayout={}, slayout={})".format(self.name, *self.value)


def laid_out(*forms: TileFormat, **tiles: TileValue) -> None:
    for name, tile in tiles.items():
        if (form := TileFormat.of(tile.type)) not in forms:
            wanted = " or ".join(map(str, forms))
            require(False, f"expects {name} to be {wanted}, not {form.name}")


def view_maker(view: SSAValue) -> MakeTensorViewOp | None:
    while isinstance(view.owner, PartitionViewOp):
        view = view.owner.source
    return view.owner if isinstance(view.owner, MakeTensorViewOp) else None


def layout_of(view: SSAValue) -> TensorLayout:
    """The layout of the tensor that a window was cut from: as declared, or as its strides show."""
    if (maker := view_maker(view)) is None:
        return TensorLayout.ND
    *outer, inner = map(constant_of, maker.strides)
    transposed = outer[-1:] == [1] and inner not in (None, 1)
    return maker.declared_layout or (TensorLayout.DN if transposed else TensorLayout.ND)


def emitted_layout(view: SSAValue) -> TensorLayout | None:
    """The layout in ptoas's C++. Undeclared, it is nd unless constants show a dense dn or nz."""
    if (maker := view_maker(view)) is None or maker.declared_layout:
        return maker and maker.declared_layout
    shape, strides = ([1, *map(constant_of, values)] for values in (maker.shape, maker.strides))
    if None in shape or None in strides or len(maker.shape) == 1:
        return TensorLayout.ND
    (rows, cols), (down, across) = shape[-2:], strides[-2:]
    line = BLOCK_BYTES // maker.result.type.dtype.size
    if len(maker.shape) == MAX_RANK and (rows, cols, down, across) == (16, line, line, 1):
        return TensorLayout.NZ
    if cols == 1 and 1 in (rows, down):  # Either would do, so the tiles decide.
        tiles = {tile.is_row_major for tile in _vec_tiles_at(maker.result)}
        is_dn = tiles == {False} or (tiles != {True} and rows != 1)
    else:
        is_dn = rows != 1 and (down, across) == (1, rows)
    return TensorLayout.DN if is_dn else TensorLayout.ND


def _vec_tiles_at(view: SSAValue) -> Iterator[TileBufType]:
    for op in (use.operation for use in view.uses):
        if isinstance(op, PartitionViewOp):
            yield from _vec_tiles_at(op.result)
        for tile in op.operand_types:
            if isinstance(tile, TileBufType) and tile.space is Space.VEC:
                yield tile


def emitted_type(tile: TileValue) -> TileBufType:
    """The type in ptoas's C++, as far as the tile's makers show."""
    whole = tile
    while isinstance(whole.owner, SubviewOp):
        whole = whole.owner.source
    return tile.type if whole is tile else library_type(tile.type, whole.type)


def is_left_to_planner(*tiles: SSAValue) -> bool:
    """Whether any of these has yet to be given its address."""
    for tile in tiles:
        while isinstance(tile.owner, AliasOp):
            tile = tile.owner.aliased
        if isinstance(tile.owner, AllocOp) and tile.owner.addr is None:
            return True
    return False
