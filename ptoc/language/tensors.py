"""Global memory: pointers, tensors and their windows."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from types import EllipsisType
from typing import Annotated, Any, cast

from xdsl.ir import Attribute, SSAValue

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.axes import mark_axes
from ptoc.dialects.pto.attributes import TensorLayout, TensorLayoutAttr
from ptoc.dialects.pto.dtypes import DType, per_block
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.ops.views import (
    MAX_RANK,
    AddPtrOp,
    CastPtrOp,
    MakeTensorViewOp,
    PartitionViewOp,
)
from ptoc.dialects.pto.types import PartitionType, PtrType, TensorViewType
from ptoc.language.emitter import emit, emitter, expect, intrinsic, name_value, require
from ptoc.language.indexing import flat_offset
from ptoc.language.names import DYNAMIC, ND, NZ, STATIC, Binding, TruthType
from ptoc.language.scalars import Whole, any_of, index, static, stop_if

_FAR_AWAY = 1 << 56
"""An offset that lies outside any array."""

SCALE_LAYOUTS = {TileFormat.ZZ: TensorLayout.MX_A_ZZ, TileFormat.NN: TensorLayout.MX_B_NN}


@dataclass(frozen=True)
class Spec:
    """What an annotation asks of an array. Whatever it leaves open is STATIC."""

    shape: Sequence[int | str | Binding | EllipsisType] = (...,)
    dtype: DType | Binding = STATIC
    layout: TileFormat = ND

    def __post_init__(self) -> None:
        if not isinstance(self.shape, list | tuple):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise TypeError("a tensor is annotated as in pl.Tensor[[64, pl.DYNAMIC], pl.DT_FP16]")
        object.__setattr__(self, "shape", tuple(self.shape))
        for extent in self.extents:
            is_name = isinstance(extent, str) and extent.isidentifier()
            if not (
                is_name or extent in (DYNAMIC, STATIC) or (isinstance(extent, int) and extent > 0)
            ):
                wanted = "positive, a name, pl.DYNAMIC or pl.STATIC"
                raise TypeError(f"an extent is {wanted}, not {extent!r}")
        if isinstance(dtype := cast(object, self.dtype), TruthType):
            object.__setattr__(self, "dtype", dtype.value)
        if not (self.dtype is STATIC or isinstance(self.dtype, DType)):
            raise TypeError(f"expected an element type such as pl.DT_FP16, not {self.dtype!r}")
        if self.layout not in (ND, NZ, *(SCALE_LAYOUTS if self.dtype is DType.F8E8M0 else ())):
            raise TypeError("a tensor is pl.ND or pl.NZ; load with `order` to transpose it")
        if self.layout is not ND and (self.is_open or len(self.shape) != 2):
            raise TypeError(f"a pl.{self.layout.name} tensor has two axes")

    @property
    def is_open(self) -> bool:
        """Whether more axes may follow."""
        return self.shape[-1:] == (...,)

    @property
    def extents(self) -> Sequence[int | str | Binding | EllipsisType]:
        return self.shape[:-1] if self.is_open else self.shape


class Ptr:
    """A pointer into GM. `pl.Ptr[pl.DT_FP16]` annotates a parameter."""

    def __init__(self, value: SSAValue) -> None:
        self.value = SSAValue.get(value, type=PtrType)
        self.dtype = self.value.type.dtype

    def __class_getitem__(cls, dtype: DType) -> object:
        return Annotated[cls, Spec(dtype=dtype)]

    def offset_of(self, key: object) -> Whole:
        return cast(Whole, key)


class Tensor(Ptr):
    """A strided tensor in GM. `pl.Tensor[[64, pl.DYNAMIC], pl.DT_FP16]` annotates a parameter."""

    def __init__(
        self,
        value: SSAValue,
        shape: Sequence[Whole],
        strides: Sequence[Whole] | None = None,
        *,
        is_whole_array: bool = False,
    ) -> None:
        super().__init__(value)
        self._is_whole_array = is_whole_array
        self.shape = tuple(shape)
        dense = [*accumulate(reversed(shape[1:]), lambda a, b: a * b, initial=cast(Whole, 1))][::-1]
        self.strides = tuple(dense if strides is None else strides)
        self._views = dict[tuple[int | None, ...], SSAValue]()
        self.last_window: SSAValue | None = None

    def __class_getitem__(cls, item: object) -> object:
        items = cast(tuple[Any, ...], item if isinstance(item, tuple) else (item,))
        return Annotated[cls, Spec(*items)]

    def __len__(self) -> int:
        return operator.index(self.shape[0])

    def __bool__(self) -> bool:
        return True

    def offset_of(self, key: object) -> Whole:
        if not self._is_whole_array:
            return flat_offset(key, self.shape, self.strides, beyond=_FAR_AWAY)
        end = self.shape[0] * self.strides[0]
        return flat_offset(key, self.shape, self.strides, beyond=end, checked=1)

    def axes(self, order: Sequence[int] | None, is_column: bool = False) -> list[int | None]:
        """The axes behind a tile's rows and its columns. None is an added axis of one element."""
        rank = len(self.shape)
        axes: list[int | None] = [*(range(rank)[-2:] if order is None else order)]
        require(
            1 <= len({*axes}) == len(axes) <= 2 and all(axis in range(rank) for axis in axes),
            f"`order` names an axis from 0 to {rank - 1} for each axis of the tile, not {order}",
        )
        return axes if len(axes) == 2 else [*axes, None] if is_column else [None, *axes]

    def window(
        self, offsets: Sequence[Whole], axes: Sequence[int | None], sizes: Sequence[Whole]
    ) -> SSAValue:
        """A rectangle over two axes."""
        rank = len(self.shape)
        require(len(offsets) == rank, f"expected {rank} offsets, one for each axis of the tensor")
        others = [axis for axis in range(rank) if axis not in axes]
        if self in emitter().restrided:
            # As in PyPTO, where a window starts still goes by the tensor's own strides.
            layout = TensorLayout.DN if _by_column(axes) else None
            steps = self._steps()
            if self.dtype.is_packed:  # They count 4-bit values, and a view's count bytes.
                steps[layout is not None] //= 2
            return partition(make_view(self.at(offsets), sizes, steps, layout), sizes)
        require(
            not (self.dtype.is_packed and emitter().pypto),
            "PyPTO would read this tensor's strides as counts of 4-bit values",
            help="give them with pl.set_stride",
        )
        if len(others) + 2 > MAX_RANK:  # A view has too few axes, so the pointer takes the rest.
            corner = tuple(offsets[axis] for axis in others)
            start = flat_offset(corner, *self._along(others), beyond=_FAR_AWAY)
            kept = sorted(axis for axis in axes if axis is not None)
            plane = Tensor(addptr(self, start).value, *self._along(kept))
            axes = [None if axis is None else kept.index(axis) for axis in axes]
            return plane.window([offsets[axis] for axis in kept], axes, sizes)
        order = (*others, *axes)
        return partition(self.view(order), [*[1] * len(others), *sizes], _along(order, offsets, 0))

    def scale_window(
        self, offsets: Sequence[Whole], order: Sequence[int] | None, sizes: Sequence[Whole], k: int
    ) -> SSAValue:
        """For MX scales that lie in pairs on a last axis. `k` is the tile's axis along k."""
        rank = len(self.shape)
        require(
            rank >= 3 and static(self.shape[-1]) == 2, "expected scales in pairs, on a last axis"
        )
        require(len(offsets) == rank, f"expected {rank} offsets, one for each axis of the tensor")
        axes = [*(order or (rank - 3, rank - 2))]
        require(
            len({*axes} & {*range(rank - 1)}) == len(axes) == 2,
            f"`order` names two of the axes before the last, not {axes}",
        )
        lines, pairs = (
            (self.strides[axes[1 - k]], sizes[1 - k]),
            (self.strides[axes[k]], sizes[k] // 2),
        )
        # The axes that make up the tile's rows are told by their place.
        strides, shape = zip(
            *([pairs, lines, (1, 2)] if k else [pairs, (1, 2), lines]), strict=True
        )
        return partition(make_view(self.at(offsets), shape, strides, None), shape)

    def _along(self, axes: Sequence[int]) -> tuple[list[Whole], list[Whole]]:
        return [self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes]

    def at(self, offsets: Sequence[Whole]) -> SSAValue:
        """A pointer to an element."""
        pairs = zip(offsets, self.strides, strict=True)
        return addptr(self, sum(offset * stride for offset, stride in pairs)).value

    def _steps(self) -> list[Whole]:
        require(
            (self, 0) in emitter().state,
            "this tensor's strides were set in a loop or a branch that has ended",
            help="set them before that too",
        )
        return [cast(Whole, emitter().state[self, axis]) for axis in range(2)]

    def view(self, order: tuple[int | None, ...]) -> SSAValue:
        """The tensor with its axes in this order."""
        if order not in self._views or not emitter().sees(self._views[order]):
            span = self.shape[0] * self.strides[0] if None in order else 0
            shape, strides = _along(order, self.shape, 1), _along(order, self.strides, span)
            layout = TensorLayout.DN if _by_column(order) else None
            view = self._views[order] = make_view(self.value, shape, strides, layout)
            # An added axis counts as one after the tensor's last.
            axes = [len(self.shape) if axis is None else axis for axis in order]
            if axes != sorted(axes):
                mark_axes(cast(MakeTensorViewOp, view.owner), axes)
            if name := self.value.name_hint:
                name_value(view, name)
                set_name(view, f"{name}.view")
        return self._views[order]


class BoxedTensor(Tensor):
    """A matrix in boxes: `pl.NZ`, or for MX scales `pl.ZZ` or `pl.NN`."""

    def __init__(self, value: SSAValue, shape: Sequence[Whole], layout: TileFormat) -> None:
        super().__init__(value, shape, is_whole_array=True)
        self.layout = layout

    def offset_of(self, key: object) -> Whole:
        raise emitter().error("a boxed tensor has no rows to index", help="use pl.getval")

    def window(
        self, offsets: Sequence[Whole], axes: Sequence[int | None], sizes: Sequence[Whole]
    ) -> SSAValue:
        require(len(offsets) == 2 and [*axes] == [0, 1], "a boxed tensor takes no `order`")
        if self.layout in SCALE_LAYOUTS:
            view = make_view(self.value, self.shape, self.strides, SCALE_LAYOUTS[self.layout])
            return partition(view, sizes, offsets)
        box = 16, per_block(self.dtype)

        def in_boxes(extents: Sequence[Whole]) -> list[Whole]:
            ragged = any_of(extent % size != 0 for extent, size in zip(extents, box, strict=True))
            stop_if(ragged, f"a pl.NZ tensor of {self.dtype} goes by boxes of 16x{box[1]}")
            return [extents[1] // box[1], extents[0] // box[0]]

        rows, cols = self.shape
        strides = rows * cols, rows * box[1], box[0] * box[1], box[1], 1
        view = make_view(self.value, [1, *in_boxes(self.shape), *box], strides, TensorLayout.NZ)
        return partition(view, [1, *in_boxes(sizes), *box], [0, *in_boxes(offsets), 0, 0])


def _by_column(order: Sequence[int | None]) -> bool:
    *_, down, across = 0, *order
    return down is not None and (across is None or down > across)


def _along(order: Sequence[int | None], values: Sequence[Whole], added: Whole) -> list[Whole]:
    return [added if axis is None else values[axis] for axis in order]


def make_view(
    pointer: SSAValue, shape: Sequence[Whole], strides: Sequence[Whole], layout: TensorLayout | None
) -> SSAValue:
    op = MakeTensorViewOp.build(
        operands=[pointer, [*map(index, shape)], [*map(index, strides)]],
        properties=dict[str, Attribute](layout=TensorLayoutAttr(layout)) if layout else {},
        result_types=[TensorViewType((None,) * len(shape), cast(PtrType, pointer.type).dtype)],
    )
    return emit(op).result


def partition(view: SSAValue, sizes: Sequence[Whole], offsets: Sequence[Whole] = ()) -> SSAValue:
    extents = tuple(static(size) or None for size in sizes)
    op = PartitionViewOp.build(
        operands=[view, [*map(index, offsets or [0] * len(sizes))], [*map(index, sizes)]],
        result_types=[PartitionType(extents, cast(TensorViewType, view.type).dtype)],
    )
    return emit(op).result


@intrinsic
def set_stride(tensor: Tensor, stride: Sequence[Whole]) -> None:
    """Sets the elements from one row of a tile to the next, and one column, in later transfers."""
    require(len(stride) == 2, "expected a stride for a tile's rows, and one for its columns")
    require(not isinstance(expect(tensor, Tensor), BoxedTensor), "a boxed tensor has no strides")
    if (tensor, 0) not in emitter().state:
        require(
            not emitter().may_repeat(tensor.last_window),
            "this would change the strides of an earlier transfer in the next round of its loop",
            help="set them before the loop too",
        )
    emitter().restrided.add(tensor)
    emitter().state[tensor, 0], emitter().state[tensor, 1] = stride


@intrinsic
def make_tensor(
    ptr: Ptr,
    shape: Sequence[Whole],
    stride: Sequence[Whole] | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """A tensor at a pointer, or over another tensor's memory. By default it is dense."""
    require(shape, "a tensor has at least one axis")
    require(stride is None or len(stride) == len(shape), "expected a stride for each axis")
    return Tensor(make_ptr(ptr, dtype).value, shape, stride)


@intrinsic
def make_ptr(ptr: Ptr, dtype: DType | None = None) -> Ptr:
    """A pointer to a tensor's first element, or to the same place as elements of another type."""
    value = expect(ptr, Ptr).value
    if dtype not in (None, ptr.dtype):
        value = emit(CastPtrOp.build(operands=[value], result_types=[PtrType(DType(dtype))])).result
    return Ptr(value)


@intrinsic
def addptr(ptr: Ptr, offset: Whole) -> Ptr:
    """A pointer, moved on by a number of elements."""
    operands = [expect(ptr, Ptr).value, index(offset)]
    return Ptr(emit(AddPtrOp.build(operands=operands, result_types=[ptr.value.type])).result)
