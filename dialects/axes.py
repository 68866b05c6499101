"""Which of the author's axes a tensor view's axes are, so that a report can count as they do."""

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, DenseArrayBase, i64
from xdsl.ir import Operation
from xdsl.utils.hints import isa

_AXES = "ptoc.axes"

MARKS = frozenset({_AXES})
"""Like locations, these are printed only as debug information."""


def mark_axes(op: Operation, axes: Sequence[int]) -> None:
    """Records the author's axis for each axis of a `make_tensor_view`."""
    op.attributes[_AXES] = DenseArrayBase.from_list(i64, axes)


def user_axis(op: Operation, axis: int) -> int:
    mark = op.attributes.get(_AXES)
    axes = mark.get_values() if isa(mark, DenseArrayBase[I64]) else ()
    return axes[axis] if axis < len(axes) else axis
