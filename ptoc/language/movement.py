"""The ops that move data: to and from GM, between tiles, and an element at a time."""

import struct
from collections.abc import Sequence
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import SSAValue

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops.scalar import LoadOp, StoreOp, TGetValOp
from ptoc.dialects.pto.types import PartitionType, TileBufType
from ptoc.language.binding import issue, issue_named
from ptoc.language.emitter import emit, expect, intrinsic, require
from ptoc.language.names import AccToVecMode, AtomicMode, ReluPreMode, STPhase
from ptoc.language.scalars import Numeric, Scalar, Whole, as_type, index
from ptoc.language.tensors import Ptr, Tensor
from ptoc.language.tiles import Tile

_SIGNED_OUTPUT = 1 << 46
"""The bit of a quantisation parameter that asks for signed 8-bit results."""


def _window(
    tensor: Tensor,
    tile: Tile,
    offsets: Sequence[Whole],
    order: Sequence[int] | None,
    in_tiles: bool,
) -> SSAValue:
    axes = expect(tensor, Tensor).axes(order, is_column=expect(tile, Tile).shape[1] == 1)
    require(
        tensor.dtype.signless is tile.dtype.signless or tile.value.type.space == "acc",
        f"the tensor holds {tensor.dtype}, but the tile holds {tile.dtype}",
        help="convert with pl.cast",
    )
    if in_tiles:
        units = dict(zip(axes, tile.shape, strict=True))
        offsets = [offset * units.get(axis, 1) for axis, offset in enumerate(offsets)]
    return tensor.window(offsets, axes, tile.valid_shape)


def _quantisation(scale: Numeric, dtype: DType) -> SSAValue:
    signed = _SIGNED_OUTPUT if dtype is DType.I8 else 0
    if not isinstance(scale, Scalar):
        return as_type(int.from_bytes(struct.pack(">f", scale)) | signed, i64)
    if scale.value.type == f32:
        bits = emit(arith.BitcastOp(scale.value, i32)).result
        scale = Scalar.widened(emit(arith.ExtUIOp(bits, i64)).result)
    return as_type(scale | signed, i64)


def _drain(
    name: str,
    dst: SSAValue,
    src: Tile,
    at: Sequence[Whole] | None,
    relu: ReluPreMode | None,
    scale: Tile | Numeric | None,
    **entries: str | None,
) -> None:
    """Emits an op that can apply ReLU and a scale if its source is an accumulator."""
    operands: dict[str, SSAValue] = {"src": expect(src, Tile).value, "dst": dst}
    if at is not None:
        require(len(at) == 2, "expected a row offset and a column offset")
        operands |= {"row": index(at[0]), "col": index(at[1])}
    if isinstance(scale, Tile):
        operands["fp"] = scale.value
    elif scale is not None:
        operands["pre_quant"] = _quantisation(
            scale, cast(TileBufType | PartitionType, dst.type).dtype
        )
    entries["reluPreMode"] = relu and f"#pto<relu_pre_mode {ReluPreMode(relu)}>"
    issue_named(name, operands, **entries)


# The result types of these two are inferred, so that an editor shows the whole signature.
def _load(name: str, in_tiles: bool):
    def load(
        dst_tile: Tile,
        src_tensor: Tensor,
        offsets: Sequence[Whole],
        *,
        order: Sequence[int] | None = None,
    ) -> None:
        """Fills a tile's valid region. `order` names the tensor's axis behind each of its own."""
        issue("tload", dst_tile, _window(src_tensor, dst_tile, offsets, order, in_tiles))

    return intrinsic(load, name)


def _store(name: str, in_tiles: bool):
    def store(
        dst_tensor: Tensor,
        src_tile: Tile,
        offsets: Sequence[Whole],
        *,
        relu_pre_mode: ReluPreMode | None = None,
        scale: Tile | Numeric | None = None,
        order: Sequence[int] | None = None,
        atomic: AtomicMode = AtomicMode.AtomicNone,
        phase: STPhase | None = None,
    ) -> None:
        """Writes a tile's valid region. `order` names the tensor's axis behind each of its own."""
        adds = AtomicMode(atomic) is AtomicMode.AtomicAdd
        _drain(
            "tstore",
            _window(dst_tensor, src_tile, offsets, order, in_tiles),
            src_tile,
            None,
            relu_pre_mode,
            scale,
            atomicType=f"#pto<atomic_type {atomic}>" if adds else None,
            stPhase=phase and f"#pto<st_phase {STPhase(phase)}>",
        )

    return intrinsic(store, name)


load, load_tile = _load("load", in_tiles=False), _load("load_tile", in_tiles=True)
store, store_tile = _store("store", in_tiles=False), _store("store_tile", in_tiles=True)


@intrinsic
def move(
    dst_tile: Tile,
    src_tile: Tile,
    offset: Sequence[Whole] | None = None,
    *,
    acc_to_vec_mode: AccToVecMode | None = None,
    relu_pre_mode: ReluPreMode | None = None,
    scale: Tile | Numeric | None = None,
) -> None:
    """Copies a tile, or the part of it that starts at `offset`, to another."""
    name, dst = "tmov" if offset is None else "textract", expect(dst_tile, Tile).value
    mode = acc_to_vec_mode and f"#pto.acc_to_vec_mode<{AccToVecMode(acc_to_vec_mode)}>"
    _drain(name, dst, src_tile, offset, relu_pre_mode, scale, accToVecMode=mode)


@intrinsic
def insert(dst_tile: Tile, src_tile: Tile, offset: Sequence[Whole]) -> None:
    """Copies a tile into another, at an offset."""
    _drain("tinsert", expect(dst_tile, Tile).value, src_tile, offset, None, None)


@intrinsic
def getval(container: Tile | Ptr, offset: Whole) -> Scalar:
    """The element at a flat offset into a tile or a tensor."""
    op = TGetValOp if isinstance(expect(container, Tile, Ptr), Tile) else LoadOp
    operands = [container.value, index(offset)]
    read = emit(op.build(operands=operands, result_types=[container.dtype.scalar_type]))
    return Scalar.widened(read.result)


@intrinsic
def setval(container: Tile | Ptr, offset: Whole, value: Numeric) -> None:
    """Writes the element at a flat offset into a tile or a tensor."""
    element = as_type(value, expect(container, Tile, Ptr).dtype.scalar_type)
    if isinstance(container, Tile):
        issue("tsetval", container, index(offset), element)
    else:
        emit(StoreOp.build(operands=[container.value, index(offset), element]))
