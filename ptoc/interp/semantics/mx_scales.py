"""Where the scales of the MX formats come from, and how they are laid out.

The cube reads them in boxes: two neighbouring scales of each of 16 rows of lhs, or columns of rhs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ptoc.diagnostics import KernelFault
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.pto.attributes import TensorLayout
from ptoc.dialects.pto.layouts import layout_of
from ptoc.dialects.pto.ops.move import GroupAxis, TMovOp
from ptoc.dialects.pto.ops.mx_quant import ScaleRule, TQuantMxOp
from ptoc.dialects.pto.ops.transfer import TLoadOp
from ptoc.dialects.pto.ops.views import PartitionViewOp
from ptoc.dialects.pto.types import show_shape
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.machine.memory import ANNEX
from ptoc.interp.machine.values import Array, Integer, TileDescriptor, View, uniform
from ptoc.interp.semantics import small_floats
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.semantics.maths import widened
from ptoc.target import MX_GROUP, OPERAND_BYTES_PER_SCALE, round_up

_LINES, _PAIR = 16, 2
_BIAS, _NAN = 127, 255
_FRACTION_BITS = 23

_GROUP_AXES = {TensorLayout.MX_A_ZZ: 1, TensorLayout.MX_B_NN: 0}
"""The axis of a tensor of scales that runs along k."""


def beside(scales: TileDescriptor, operand: TileDescriptor) -> TileDescriptor:
    if operand.address >= ANNEX:
        return scales  # Only the caller knows where that is.
    return replace(scales, address=operand.address // OPERAND_BYTES_PER_SCALE, buffer=None)


def _boxed(scales: Array) -> Array:
    """The bytes of the boxes, given a line of scales for each row. Missing rows are zero."""
    cores, lines, groups = scales.shape
    whole = np.pad(scales, ((0, 0), (0, -lines % _LINES), (0, -groups % _PAIR)))
    boxes = whole.reshape(cores, -1, _LINES, whole.shape[2] // _PAIR, _PAIR)
    return boxes.swapaxes(2, 3).reshape(cores, -1)


def cut_boxes(op: PartitionViewOp) -> Callable[..., View]:
    """A window of a boxed tensor. Its strides come from the tensor's shape alone."""
    axis = _GROUP_AXES[layout_of(op.source)]

    def window(view: View, *extents: Integer) -> View:
        corner, shape, whole = extents[:2], extents[2:], view
        while whole.parent is not None:
            whole = whole.parent
        line, group, groups = corner[1 - axis], corner[axis], whole.shape[axis]
        if np.any(line % _LINES) or np.any(group % _PAIR) or np.any(group + shape[axis] > groups):
            message = f"{op.name} expects whole {_LINES}x{_PAIR} boxes of scales, within their view"
            raise KernelFault("bounds", location_of(op), message)
        offset = view.offset + line * groups + group * _LINES
        return View(view.buffer, offset, shape, (groups, groups), view, corner)

    return window


def load_boxes(op: TLoadOp, bind: Binder) -> Action:
    axis, shape = _GROUP_AXES[layout_of(op.src)], bind.window_shape(op.src)
    if len(shape) != 2:
        raise bind.fault("bounds", f"expects a matrix of scales, not {show_shape(shape)}")
    lines, groups = shape[1 - axis], shape[axis]
    counts = [-(-lines // _LINES), -(-groups // _PAIR)]
    steps = [_LINES * uniform(bind.value(op.src).strides[0]), _LINES * _PAIR]
    order = 1 if axis else -1
    src = bind.window(op.src, (*counts[::order], _LINES, _PAIR), (*steps[::order], _PAIR, 1))
    dst = bind.writer(op.dst, (shape[0], shape[1]))

    def action() -> None:
        boxes = src.get().transpose((0, 1, 3, 2, 4) if axis else (0, 2, 3, 1, 4))
        matrix = boxes.reshape(bind.cores, counts[0] * _LINES, counts[1] * _PAIR)
        dst.set(matrix[:, :lines, :groups].swapaxes(1, 2 - axis))

    return action


def box_exponents(op: TMovOp, bind: Binder) -> Action:
    """dst gets the bytes of the boxes, whatever boxes its own type has."""
    by_rows = op.group_axis is not None and op.group_axis.data is GroupAxis.ROWS
    rows, cols = bind.tile(op.src if by_rows else op.dst).valid
    size = rows * cols if by_rows else round_up(rows, _LINES) * cols
    src = bind.flat(op.src, rows * cols).view(np.uint8).reshape(bind.cores, rows, cols)
    padding = bind.flat(op.src, size - rows * cols, rows * cols, writes=True).view(np.uint8)
    dst = bind.flat(op.dst, size, writes=True).view(np.uint8)
    bind.scratch(op.exponent_scratch)

    def action() -> None:
        padding[...] = 0
        dst[...] = _boxed(src.swapaxes(1, 2) if by_rows else src) if size else 0

    return action


def _exponents(peaks: Array, limit: float, rule: ScaleRule) -> Array:
    """The e8m0 code for each group, given its largest magnitude and the format's."""
    if rule is ScaleRule.OCP:
        codes = (peaks.view(np.int32) >> _FRACTION_BITS) - int(np.log2(limit))
    else:
        ratios = peaks * (np.float32(1) / np.float32(limit))
        rounded_up = (ratios.view(np.int32) - 1 >> _FRACTION_BITS) + 1
        codes = np.where(ratios > 2.0**-_BIAS, rounded_up, 0)
    return np.where(np.isnan(peaks), _NAN, codes.clip(0, _NAN - 1))


@semantics(TQuantMxOp)
def quantise(op: TQuantMxOp, bind: Binder) -> Action:
    src, dst, exp = bind.read(op.src), bind.write(op.dst), bind.write(op.exp)
    cores, rows, cols = src.shape
    padding = bind.write(op.src, (rows, (op.src.type.cols - cols) * op.pads_source), (0, cols))
    boxed = op.exp_zz and bind.write(op.exp_zz)
    bind.scratch(op.max)
    bind.scratch(op.scaling)
    axis, dtype = 2 if op.groups_rows else 3, op.format
    grouped = (cores, -1, MX_GROUP, cols) if op.groups_rows else (cores, rows, -1, MX_GROUP)

    def action() -> None:
        groups = widened(src).reshape(grouped)
        peaks = np.abs(groups).max(axis, keepdims=True)
        scales = _exponents(peaks, small_floats.largest(dtype), op.rule)
        codes = small_floats.encode(np.ldexp(groups, _BIAS - scales), dtype, np.rint)
        all_ones = 0x7 if dtype.is_packed else 0x7F  # NaN, or in 4 bits the largest value.
        codes = np.where(scales == _NAN, np.uint8(all_ones), codes).reshape(src.shape)
        padding[...] = 0
        dst[...] = small_floats.pack(codes, 2) if dtype.is_packed else codes
        scales = scales.squeeze(axis)
        if boxed is not None:
            boxed[...] = _boxed(scales)[:, : scales[0].size].reshape(boxed.shape)
        if op.interleaves:
            scales = scales.reshape(cores, -1, _PAIR, cols).swapaxes(2, 3)
        exp[...] = scales.reshape(exp.shape)

    return action
