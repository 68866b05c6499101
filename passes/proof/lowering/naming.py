"""The ops that name memory without touching it."""

from dataclasses import replace
from typing import Any, cast

from xdsl.ir import Operation

from ptoc.dialects.pto.layouts import layout_of
from ptoc.dialects.pto.ops import buffers, views
from ptoc.dialects.pto.ops.mx_matmul import TGetScaleAddrOp
from ptoc.dialects.pto.types import PtrType
from ptoc.passes.proof.lowering.core_builder import CoreBuilder, varies
from ptoc.passes.proof.places import SymbolicTile, SymbolicView, constants, valid_shape
from ptoc.passes.proof.terms import ZERO, Atom, Term, minimum, quotient
from ptoc.target import OPERAND_BYTES_PER_SCALE


def name_memory(op: Operation, out: CoreBuilder) -> bool:
    """Whether the op is one of these, and so has been dealt with."""
    if isinstance(op, buffers.SetValidShapeOp) and not varies(op.source):
        out.values[op.source] = replace(
            out[op.source], valid=(out[op.valid_row], out[op.valid_col])
        )
    elif isinstance(op, buffers.SetValidShapeOp):
        variables = cast(list[Atom], [extent.atom for extent in out[op.source].valid])
        out.assign(*zip(variables, (out[op.valid_row], out[op.valid_col]), strict=True))
    elif isinstance(op, TGetScaleAddrOp):
        scales, operand = out[op.dst], out[op.src]
        if not (scales.layout and operand.layout):
            raise out.obstacle()
        address = quotient(operand.base + operand.offset, OPERAND_BYTES_PER_SCALE)
        out.assign((scales.base.atom, address - scales.offset))
    elif isinstance(op, buffers.GetValidShapeOp):
        out.values.update(zip(op.results, map(out.frozen, out[op.source].valid), strict=True))
    elif (meaning := _tile(op, out) or _view(op, out)) is not None:
        out.define(op.results[0], meaning)
    else:
        return False
    return True


def _tile(op: Operation, out: CoreBuilder) -> SymbolicTile | None:
    def given(op: buffers.AllocOp | buffers.CarveOp | buffers.SubviewOp) -> list[Any]:
        return [value and out[value] for value in (op.valid_row, op.valid_col)]

    match op:
        case buffers.AllocOp():
            if op.addr is None:
                raise out.obstacle("has no address: run pto-plan-memory first")
            return SymbolicTile.at(
                op.tile_type, out[op.addr], valid_shape(op.tile_type, *given(op))
            )
        case buffers.MultiTileGetOp():
            first: SymbolicTile = out[op.source]
            return replace(first, base=first.base.plus(out[op.slot], op.source.type.stride))
        case buffers.TAssignOp():
            return SymbolicTile.at(op.source.type, out[op.addr], out.frozen(out[op.source]).valid)
        case buffers.SubviewOp():
            type, (row, col) = op.result.type, (out[offset] for offset in op.offsets)
            limits = constants(*type.shape)
            extents = (v and minimum(v, n) for v, n in zip(given(op), limits, strict=True))
            return out.frozen(out[op.source]).part(type, row, col, valid_shape(type, *extents))
        case buffers.CarveOp():
            valid = valid_shape(op.result.type, *given(op))
            return out.frozen(out[op.source]).retyped(op.result.type, valid, op.offset.value.data)
        case buffers.ReinterpretOp():
            old, type = out.frozen(out[op.source]), op.result.type
            inherited = old.valid if old.type.shape == type.shape else (None, None)
            return old.retyped(type, valid_shape(type, *inherited))
        case _:
            return None


def _view(op: Operation, out: CoreBuilder) -> SymbolicView | Term | None:
    if not op.operands or not isinstance(source := out.values.get(op.operands[0]), SymbolicView):
        return None
    match op:
        case views.AddPtrOp():
            return source.moved(out[op.offset] * op.ptr.type.dtype.size, op.ptr.type.dtype.size)
        case views.CastPtrOp() if isinstance(type := op.result.type, PtrType):
            return source.moved(ZERO, type.dtype.size)
        case views.MakeTensorViewOp() | views.PartitionViewOp() if layout_of(
            op.result
        ).holds_scales:
            return source.anywhere  # These lie in boxes, whatever the strides say.
        case views.MakeTensorViewOp():
            shape, strides = (tuple(out[v] for v in values) for values in (op.shape, op.strides))
            return source.tensor(shape, strides) if source.base else source
        case views.PartitionViewOp() if len(source.axes) == len(op.offsets):
            whole: SymbolicView = out.frozen(source)
            parts = zip(whole.axes, op.offsets, op.sizes, strict=True)
            axes = tuple((first + out[at], out[n], step) for (first, _, step), at, n in parts)
            return replace(whole, axes=axes)
        case views.PartitionViewOp():
            return source.anywhere
        case views.GetTensorViewDimOp() | views.GetTensorViewStrideOp():
            if (axis := out[op.axis].value) not in range(len(source.axes)):
                return out.variable(None).term
            _, size, stride = source.axes[int(axis)]
            is_size = isinstance(op, views.GetTensorViewDimOp)
            return size if is_size else quotient(stride, source.element)
        case _:
            return None
