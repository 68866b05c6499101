"""Global memory: pointers, tensors and their windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from types import EllipsisType
from typing import Annotated, Any, cast

from xdsl.ir import Attribute, SSAValue

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.axes import mark_axes
from ptoc.dialects.pto.attributes import TensorLayout, TensorLayoutAttr
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.ops.views import AddPtrOp, CastPtrOp, MakeTensorViewOp, PartitionViewOp
from ptoc.dialects.pto.types import Extent, PartitionType, PtrType, TensorViewType
from ptoc.language.emitter import emit, emitter, expect, intrinsic, name_value, require
from ptoc.language.indexing import flat_offset
from ptoc.language.names import DYNAMIC, ND, STATIC, Binding
from ptoc.language.scalars import Whole, index, static

_FAR_AWAY = 1 << 56
"""An offset that lies outside any array."""


@dataclass(frozen=True)
class Spec:
    """What an annotation asks of an array. Whatever it leaves open is STATIC."""

    shape: Sequence[int | Binding | EllipsisType] = (...,)
    dtype: DType | Binding = STATIC
    layout: TileFormat = ND

    def __post_init__(self) -> None:
        if not isinstance(self.shape, list | tuple):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise TypeError("a tensor is annotated as in pl.Tensor[[64, pl.DYNAMIC], pl.DT_FP16]")
        object.__setattr__(self, "shape", tuple(self.shape))
        for extent in self.extents:
            if not (extent in (DYNAMIC, STATIC) or (isinstance(extent, int) and extent > 0)):
                raise TypeError(f"an extent is positive, pl.DYNAMIC or pl.STATIC, not {extent!r}")
        if not (self.dtype is STATIC or isinstance(self.dtype, DType)):
            raise TypeError(f"expected an element type such as pl.DT_FP16, not {self.dtype!r}")
        if self.layout is not ND:
            raise TypeError("a tensor is laid out as pl.ND; load with `order` to transpose it")

    @property
    def is_open(self) -> bool:
        """Whether more axes may follow."""
        return self.shape[-1:] == (...,)

    @property
    def extents(self) -> Sequence[int | Binding | EllipsisType]:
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

    def __class_getitem__(cls, item: object) -> object:
        items = cast(tuple[Any, ...], item if isinstance(item, tuple) else (item,))
        return Annotated[cls, Spec(*items)]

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
        order = (*(axis for axis in range(rank) if axis not in axes), *axes)
        sizes = [*[1] * (len(order) - 2), *sizes]
        op = PartitionViewOp.build(
            operands=[self.view(order), _along(order, offsets, 0), [*map(index, sizes)]],
            result_types=[PartitionType(_extents(sizes), self.dtype)],
        )
        return emit(op).result

    def view(self, order: tuple[int | None, ...]) -> SSAValue:
        """The tensor with its axes in this order."""
        if order not in self._views or not emitter().sees(self._views[order]):
            *_, down, across = 0, *order
            by_column = down is not None and (across is None or down > across)
            layout = TensorLayoutAttr(TensorLayout.DN if by_column else TensorLayout.ND)
            span = self.shape[0] * self.strides[0] if None in order else 0
            op = MakeTensorViewOp.build(
                operands=[
                    self.value,
                    _along(order, self.shape, 1),
                    _along(order, self.strides, span),
                ],
                properties=dict[str, Attribute](layout=layout) if by_column else {},
                result_types=[TensorViewType((None,) * len(order), self.dtype)],
            )
            # An added axis counts as one after the tensor's last.
            axes = [len(self.shape) if axis is None else axis for axis in order]
            if axes != sorted(axes):
                mark_axes(op, axes)
            self._views[order] = emit(op).result
            if name := self.value.name_hint:
                name_value(op.result, name)
                set_name(op.result, f"{name}.view")
        return self._views[order]


def _along(order: Sequence[int | None], values: Sequence[Whole], added: Whole) -> list[SSAValue]:
    return [index(added if axis is None else values[axis]) for axis in order]


def _extents(sizes: Sequence[Whole]) -> tuple[Extent, ...]:
    return tuple(static(size) or None for size in sizes)


@intrinsic
def make_tensor(
    ptr: Ptr,
    shape: Sequence[Whole],
    stride: Sequence[Whole] | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """A tensor at a pointer, or over another tensor's memory. By default it is dense."""
    value = expect(ptr, Ptr).value
    require(shape, "a tensor has at least one axis")
    require(stride is None or len(stride) == len(shape), "expected a stride for each axis")
    if dtype not in (None, ptr.dtype):
        value = emit(CastPtrOp.build(operands=[value], result_types=[PtrType(DType(dtype))])).result
    return Tensor(value, shape, stride)


@intrinsic
def addptr(ptr: Ptr, offset: Whole) -> Ptr:
    """A pointer, moved on by a number of elements."""
    operands = [expect(ptr, Ptr).value, index(offset)]
    return Ptr(emit(AddPtrOp.build(operands=operands, result_types=[ptr.value.type])).result)
