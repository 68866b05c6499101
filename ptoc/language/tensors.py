"""Global memory: pointers and tensors."""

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
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.ops.views import (
    AddPtrOp,
    CastPtrOp,
    MakeTensorViewOp,
)
from ptoc.dialects.pto.types import PtrType, TensorViewType
from ptoc.language.emitter import emit, emitter, expect, intrinsic, name_value, require
from ptoc.language.indexing import flat_offset
from ptoc.language.names import DYNAMIC, ND, NZ, STATIC, Binding, TruthType
from ptoc.language.scalars import Whole, index

FAR_AWAY = 1 << 56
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
        layout: TileFormat = ND,
        is_whole_array: bool = False,
    ) -> None:
        super().__init__(value)
        self.layout, self._is_whole_array = layout, is_whole_array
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
        require(self.layout is ND, "a boxed tensor has no rows to index", help="use pl.getval")
        if not self._is_whole_array:
            return flat_offset(key, self.shape, self.strides, beyond=FAR_AWAY)
        end = self.shape[0] * self.strides[0]
        return flat_offset(key, self.shape, self.strides, beyond=end, checked=1)

    def at(self, offsets: Sequence[Whole]) -> SSAValue:
        """A pointer to an element."""
        pairs = zip(offsets, self.strides, strict=True)
        return addptr(self, sum(offset * stride for offset, stride in pairs)).value

    def view(self, order: tuple[int | None, ...]) -> SSAValue:
        """The tensor with its axes in this order."""
        if order not in self._views or not emitter().sees(self._views[order]):
            span = self.shape[0] * self.strides[0] if None in order else 0
            shape, strides = along(order, self.shape, 1), along(order, self.strides, span)
            layout = TensorLayout.DN if by_column(order) else None
            view = self._views[order] = make_view(self.value, shape, strides, layout)
            # An added axis counts as one after the tensor's last.
            axes = [len(self.shape) if axis is None else axis for axis in order]
            if axes != sorted(axes):
                mark_axes(cast(MakeTensorViewOp, view.owner), axes)
            if name := self.value.name_hint:
                name_value(view, name)
                set_name(view, f"{name}.view")
        return self._views[order]


def by_column(order: Sequence[int | None]) -> bool:
    *_, down, across = 0, *order
    return down is not None and (across is None or down > across)


def along(order: Sequence[int | None], values: Sequence[Whole], added: Whole) -> list[Whole]:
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
