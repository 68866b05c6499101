"""The named layouts of tiles and of tensors in GM, and the rules that ask for them."""

from enum import Enum

from xdsl.ir import SSAValue

from ptoc.dialects.pto.attributes import TensorLayout
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops.views import MakeTensorViewOp, PartitionViewOp
from ptoc.dialects.pto.rules import constant_of, require
from ptoc.dialects.pto.types import Layout, TileBufType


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


def layout_of(view: SSAValue) -> TensorLayout:
    """The layout of the tensor that a window was cut from: as declared, or as its strides show."""
    while isinstance(view.owner, PartitionViewOp):
        view = view.owner.source
    if not isinstance(maker := view.owner, MakeTensorViewOp):
        return TensorLayout.ND
    *outer, inner = map(constant_of, maker.strides)
    transposed = outer[-1:] == [1] and inner not in (None, 1)
    return maker.declared_layout or (TensorLayout.DN if transposed else TensorLayout.ND)
