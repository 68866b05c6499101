"""Turns the `tmp` operands that ptoas 0.57 takes into those that 0.80 does.

PyPTO still writes for 0.57, and gives every tile a valid shape at run time, even a constant one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import BoolAttr, ModuleOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.extents import known, valid_shape_at
from ptoc.dialects.pto.op import TileValue
from ptoc.dialects.pto.ops.buffers import TReshapeOp
from ptoc.dialects.pto.ops.compare import TSelOp, TSelSOp
from ptoc.dialects.pto.ops.elementwise import TPReluOp
from ptoc.dialects.pto.ops.expansions import RowExpandOp
from ptoc.dialects.pto.ops.reductions import TColSumOp
from ptoc.dialects.pto.scratch_tiles import scratch_row
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import VectorOp
from ptoc.target import A3

OLDER_ARCH = "a2a3"
"""How such a module names its target. A5 uses none of these `tmp` tiles."""

_Operands = dict[str, SSAValue | None]


def _viewed(op: VectorOp, tile: TileValue, type: TileBufType) -> SSAValue:
    view = TReshapeOp.build(operands=[tile], result_types=[type])
    view.location = op.location
    set_name(view.result, tile.name_hint)
    Rewriter.insert_op(view, InsertPoint.before(op))
    return view.result


def _with_static_shapes(op: VectorOp) -> _Operands | None:
    """If the valid shapes are constants."""
    shapes = {name: [*map(known, valid_shape_at(op, tile))] for name, tile in op.tiles().items()}
    if any(None in shape for shape in shapes.values()):
        return None
    return {
        name: _viewed(op, tile, replace(tile.type, valid=tuple(shapes[name])))
        for name, tile in op.tiles().items()
    }


def _select(op: TSelOp) -> _Operands:
    assert op.tmp
    return {"tmp": _viewed(op, op.tmp, scratch_row(DType.UI32, op.tmp.type.size))}


def _prelu(op: TPReluOp) -> _Operands:
    """What lies outside a valid region is unspecified, so it may as well be computed."""
    return _with_static_shapes(op) or {
        "tmp": None,
        **{n: _viewed(op, t, replace(t.type, valid=t.type.shape)) for n, t in op.tiles().items()},
    }


def _column_sum(op: TColSumOp) -> _Operands:
    """0.80 adds in pairs only if it knows how many rows there are."""
    if operands := _with_static_shapes(op):
        return operands
    op.is_binary = BoolAttr.from_bool(False)
    return {"tmp": None}


_UPGRADES: dict[type[VectorOp], Callable[[Any], _Operands]] = {
    TSelOp: _select,
    TSelSOp: lambda _: {"tmp": None},  # The chip uses one element, and 0.80 asks for a row.
    TPReluOp: _prelu,
    TColSumOp: _column_sum,
    RowExpandOp: lambda op: _with_static_shapes(op) or {"tmp": None},
}
_UPGRADED = tuple(_UPGRADES)


def upgrade(module: ModuleOp) -> None:
    for op in [op for op in module.walk() if isinstance(op, _UPGRADED)]:
        if _is_refused_for_scratch(op):
            operands = next(rule for kind, rule in _UPGRADES.items() if isinstance(op, kind))(op)
            upgraded = op.with_operands(**operands)
            upgraded.location = op.location
            Rewriter.replace_op(op, upgraded)


def _is_refused_for_scratch(op: VectorOp) -> bool:
    try:
        op.verify_()
        tmp = op.given_scratch()
    except VerifyException:
        return False
    try:
        if tmp and op.uses_scratch(A3):
            op.check_scratch(tmp, A3)
    except VerifyException:
        return True
    return False
