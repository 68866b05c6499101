"""Which bytes of GM a pointer or view may name, and whether two such windows can meet."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from ptoc.dialects.pto.ops import views
from ptoc.dialects.pto.types import PtrType, ShapedType
from ptoc.passes.analysis.affine import ZERO, Integers, Linear, Loop, difference, is_past
from ptoc.passes.analysis.footprints import roots_of


class Geometry(NamedTuple):
    """A tensor view. Its base counts bytes from the root, and its strides count elements."""

    base: Linear
    shape: tuple[Linear, ...]
    strides: tuple[Linear, ...]
    element_size: int

    def changes_in(self, loop: Loop) -> bool:
        return any(form.changes_in(loop) for form in (self.base, *self.shape, *self.strides))

    @property
    def is_one_to_one(self) -> bool:
        """Whether different indices are sure to name different elements."""
        axes = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0].value != 1]
        return any(map(_nest, (axes, axes[::-1], sorted(axes, key=lambda axis: axis[1].bounds))))


def _nest(axes: list[tuple[Linear, Linear]]) -> bool:
    """Whether each axis steps over the whole of the one before."""
    for (size, stride), (_, outer) in pairwise(axes):
        covered = size.times(stride)
        if covered is None or outer.plus(covered, -1).bounds[0] < 0:
            return False
    return not axes or axes[0][1].bounds[0] >= 1


class Stretch(NamedTuple):
    """Consecutive bytes or indices."""

    start: Linear
    longest: float
    length: Linear | None
    """If it is linear."""


class Window(NamedTuple):
    root: SSAValue | None
    """An argument of the function, or None if the window may be in any of them."""
    geometry: Geometry | None = None
    corner: tuple[Linear, ...] = ()
    sizes: tuple[Linear, ...] = ()
    by_axis: bool = False
    """Whether windows of this view that are apart on one axis share no byte."""

    @property
    def span(self) -> Stretch | None:
        """Its bytes, from the first to the last."""
        if self.geometry is None:
            return None
        start, _, strides, element_size = self.geometry
        longest, length = 1.0, Linear(element_size)
        for index, size, stride in zip(self.corner, self.sizes, strides, strict=True):
            offset, most = index.times(stride), size.bounds[1]
            if offset is None or (most > 1 and stride.bounds[0] < 0):
                return None
            start = start.plus(offset, element_size)
            longest += (most - 1) * stride.bounds[1] if most > 1 and stride != ZERO else 0
            reach = size.plus(Linear(-1)).times(stride)
            length = length and reach and length.plus(reach, element_size)
        return Stretch(start, longest * element_size, length)

    @property
    def axes(self) -> Iterator[Stretch]:
        for axis, size in enumerate(self.sizes):
            yield Stretch(self.corner[axis], size.bounds[1], size)


def may_meet(earlier: Window, later: Window, carrier: Loop | None) -> bool:
    """Whether two windows may share a byte: at one time, or in two iterations of `carrier`."""

    def apart(a: Stretch, b: Stretch) -> bool:
        least, greatest = difference(a.start, b.start, carrier)
        if least >= a.longest or greatest <= -b.longest:
            return True
        orders = [(a, b)] if carrier else [(a, b), (b, a)]
        return any(x.length and is_past(x.start, x.length, y.start, carrier) for x, y in orders)

    if earlier.root is None or later.root is None:
        return True
    if earlier.root is not later.root:
        return False
    view = earlier.geometry
    if (
        view
        and earlier.by_axis
        and view == later.geometry
        and not (carrier and view.changes_in(carrier))
    ):
        return not any(map(apart, earlier.axes, later.axes))
    first, second = earlier.span, later.span
    return not (first and second and apart(first, second))


class Windows:
    def __init__(self, integers: Integers) -> None:
        self._integers = integers
        self._known = dict[SSAValue, Window]()

    def __getitem__(self, value: SSAValue) -> Window:
        """For a pointer, the element that it points to."""
        if (known := self._known.get(value)) is None:
            known = self._known[value] = self._resolve(value)
        return known

    def element(self, pointer: SSAValue, index: SSAValue) -> Window:
        window = self[pointer]
        if window.geometry is None:
            return window
        size = window.geometry.element_size
        base = window.geometry.base.plus(self._integers[index], size)
        return Window(window.root, Geometry(base, (), (), size))

    def _resolve(self, value: SSAValue) -> Window:
        op = value.owner
        if isinstance(op, views.AddPtrOp):
            return self.element(op.ptr, op.offset)
        if isinstance(op, views.MakeTensorViewOp):
            return self._view(op)
        if isinstance(op, views.PartitionViewOp):
            return self._partition(op)
        roots = roots_of(value)
        if len(roots) != 1 or not _is_memory_argument(roots[0]):
            return Window(None)
        if roots[0] is value and isinstance(value.type, PtrType):
            return Window(value, Geometry(ZERO, (), (), value.type.dtype.size))
        return Window(roots[0])

    def _view(self, op: views.MakeTensorViewOp) -> Window:
        pointer = self[op.ptr]
        if pointer.geometry is None or (op.declared_layout and op.declared_layout.holds_scales):
            return Window(pointer.root)
        shape, strides = (
            tuple(self._integers[v] for v in values) for values in (op.shape, op.strides)
        )
        view = pointer.geometry._replace(shape=shape, strides=strides)
        return Window(pointer.root, view, (ZERO,) * len(shape), shape, view.is_one_to_one)

    def _partition(self, op: views.PartitionViewOp) -> Window:
        whole = self[op.source]
        if len(whole.corner) != len(op.offsets):
            return Window(whole.root)
        corner = tuple(
            a.plus(self._integers[b]) for a, b in zip(whole.corner, op.offsets, strict=True)
        )
        sizes = tuple(self._integers[size] for size in op.sizes)
        return whole._replace(corner=corner, sizes=sizes)


def _is_memory_argument(value: SSAValue) -> bool:
    block = value.owner
    function = block.parent_op() if isinstance(block, Block) else None
    is_argument = isinstance(function, FuncOp) and block is function.body.first_block
    return is_argument and isinstance(value.type, PtrType | ShapedType)
