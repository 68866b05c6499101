"""Python's rules for an index: a negative one counts from the end, and none may be out of range."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects.builtin import f32

from ptoc.language.emitter import describe, require
from ptoc.language.ranges import ValueRange
from ptoc.language.scalars import Scalar, Truth, Whole, any_of, choose, kind_of, range_of, stop_if


def wrap(position: Whole, extent: Whole) -> tuple[Whole, Truth]:
    """The index counted from the start, and whether it is out of range: False if it cannot be."""
    require(kind_of(position) != f32, f"an index is an integer, not {describe(position)}")
    (low, high), least = range_of(position), range_of(extent).low
    is_counter = isinstance(position, Scalar) and position.below is extent
    outside: list[Truth] = [] if high < least or is_counter else [position >= extent]
    if low < 0:
        position = choose(position < 0, position + extent, position)
        outside += [position < 0] if low < -least else []
    return position, any_of(outside)


def position_in(position: Whole, count: int, subject: str) -> Whole:
    """An index into something that is not memory, so that only a trap can stop a bad one."""
    if isinstance(position, int):
        require(-count <= position < count, f"index {position} is out of range for {count}")
    position, outside = wrap(position, count)
    stop_if(outside, f"the index is out of range for {subject} of {count}", is_bounds=True)
    if isinstance(position, Scalar):
        return Scalar(position.value, ValueRange(0, count - 1))
    return position


def flat_offset(
    key: object, shape: Sequence[Whole], strides: Sequence[Whole], beyond: Whole, checked: int = 0
) -> Whole:
    """Where the element `[key]` is. If there is none, `beyond`, so that the access is a fault.

    An index on an axis before `checked` gives an offset that is out of bounds by itself.
    """
    indices = cast(tuple[Any, ...], key if isinstance(key, tuple) else (key,))
    require(
        len(indices) == len(strides) and not any(isinstance(each, slice) for each in indices),
        f"expected {len(strides)} indices, which pick one element",
        help="to move many, use pl.load(tile, tensor, offsets) or pl.store(tensor, tile, offsets)",
    )
    wrapped = [*map(wrap, indices, shape)]
    offset = sum(position * stride for (position, _), stride in zip(wrapped, strides, strict=True))
    return choose(any_of(outside for _, outside in wrapped[checked:]), beyond, offset)
