"""The ops that move data: to and from GM, between tiles, and an element at a time."""

import operator
from collections.abc import Sequence
from typing import cast

from xdsl.ir import SSAValue

from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.ops.scalar import LoadOp, StoreOp, TGetValOp
from ptoc.dialects.pto.types import PartitionType
from ptoc.language.binding import emit_on, issue, issue_named
from ptoc.language.emitter import emit, emitter, expect, intrinsic, name_value, require
from ptoc.language.names import NZ, ZN, AccToVecMode, AtomicMode, ReluPreMode, STPhase
from ptoc.language.quantisation import scale_operand
from ptoc.language.scalars import Numeric, Scalar, Whole, as_type, index
from ptoc.language.tensor_windows import window_for
from ptoc.language.tensors import Ptr, Tensor
from ptoc.language.tiles import Tile, reinterpret
from ptoc.language.valid_shapes import resize
from ptoc.target import Space

_SPLIT_STEPS = {AccToVecMode.DualModeSplitM: (2, 1), AccToVecMode.DualModeSplitN: (1, 32)}
"""PyPTO rounds an accumulator's valid shape up to these before it is halved."""


def _drain(
    name: str,
    dst: Tile | SSAValue,
    src: Tile,
    at: Sequence[Whole] | None,
    relu: ReluPreMode | None,
    scale: Tile | Numeric | None,
    **entries: str | None,
) -> None:
    """Emits an op that can apply ReLU and a scale if its source is an accumulator."""
    operands: dict[str, Tile | SSAValue] = {"src": expect(src, Tile), "dst": dst}
    if at is not None:
        require(len(at) == 2, "expected a row offset and a column offset")
        operands |= {"row": index(at[0]), "col": index(at[1])}
    if scale is not None:
        dtype = dst.dtype if isinstance(dst, Tile) else cast(PartitionType, dst.type).dtype
        operands |= scale_operand(scale, dtype, relu is not None)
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
        issue("tload", dst_tile, window_for(src_tensor, dst_tile, offsets, order, in_tiles))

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
        if emitter().pypto and order:
            require(
                [*order] == sorted(order), f"in PyPTO a store's order must be ascending: {order}"
            )
        adds = AtomicMode(atomic) is AtomicMode.AtomicAdd
        _drain(
            "tstore",
            window_for(dst_tensor, src_tile, offsets, order, in_tiles),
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


def _is_flipped(src: Tile, dst: Tile) -> bool:
    layouts = TileFormat.of(src.value.type), TileFormat.of(dst.value.type)
    return (src.space, dst.space, *layouts) == (Space.VEC, Space.MAT, NZ, ZN)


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
    """Copies a tile to another. `offset` is where the smaller of the two lies in the larger."""
    dst, src = expect(dst_tile, Tile), expect(src_tile, Tile)
    is_plain = acc_to_vec_mode is None and relu_pre_mode is None and scale is None
    room = dst.shape[::-1] if _is_flipped(src, dst) else dst.shape
    is_smaller = room != src.shape and all(map(operator.ge, room, src.shape))
    if is_plain and (is_smaller if offset is not None else _is_flipped(src, dst)):
        return insert(dst, src, offset or [0, 0])
    if (
        emitter().pypto
        and acc_to_vec_mode
        and acc_to_vec_mode in _SPLIT_STEPS
        and None in src.value.type.valid
    ):
        steps = zip(src.valid_shape, _SPLIT_STEPS[acc_to_vec_mode], strict=True)
        resize(src, [(extent + step - 1) // step * step for extent, step in steps])
    mode = acc_to_vec_mode and f"#pto.acc_to_vec_mode<{AccToVecMode(acc_to_vec_mode)}>"
    name = "tmov" if offset is None else "textract"
    return _drain(name, dst, src, offset, relu_pre_mode, scale, accToVecMode=mode)


@intrinsic
def insert(dst_tile: Tile, src_tile: Tile, offset: Sequence[Whole]) -> None:
    """Copies a tile into another. An NZ tile goes into a ZN one as if into its transpose."""
    dst, src = expect(dst_tile, Tile), expect(src_tile, Tile)
    if _is_flipped(src, dst):
        dst = reinterpret(dst, dst.dtype, dst.shape[::-1])
        name_value(dst.value, dst_tile.value.name_hint or "transposed")
    _drain("tinsert", dst, src, offset, None, None)


@intrinsic
def getval(container: Tile | Ptr, offset: Whole) -> Scalar:
    """The element at a flat offset into a tile or a tensor."""
    op = TGetValOp if isinstance(expect(container, Tile, Ptr), Tile) else LoadOp
    operands = [container.value, index(offset)]
    read = op.build(operands=operands, result_types=[container.dtype.scalar_type])
    emit_on(read, container)
    return Scalar.widened(read.result)


@intrinsic
def setval(container: Tile | Ptr, offset: Whole, value: Numeric) -> None:
    """Writes the element at a flat offset into a tile or a tensor."""
    element = as_type(value, expect(container, Tile, Ptr).dtype.scalar_type)
    if isinstance(container, Tile):
        issue("tsetval", container, index(offset), element)
    else:
        emit(StoreOp.build(operands=[container.value, index(offset), element]))
