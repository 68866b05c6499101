"""Ops that spread one value along each row, or down each column."""

import math
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def

from ptoc.dialects import rules
from ptoc.dialects.dtypes import by_arch
from ptoc.dialects.op import Tile, reads, scratch, writes
from ptoc.dialects.ops.elementwise import DivPrecisionAttr
from ptoc.dialects.vector import ANY_ELEMENT, FLOATS, VectorOp, per_block
from ptoc.target import A3, A3_HIDDEN_SCRATCH, REPEAT_BYTES, Target


class ExpandOp(VectorOp):
    DTYPES: ClassVar = ANY_ELEMENT
    IN_PLACE: ClassVar = False

    src = reads()
    dst = writes()


class RowExpandOp(VectorOp):
    """One source is as large as dst, and the other is spread along its rows.

    A column-major source gives each row one value. A row-major one gives it a 32-byte block, which
    repeats along the row.
    """

    src0 = reads()
    src1 = reads()
    tmp = scratch()
    dst = writes()

    @property
    def spreads_src0(self) -> bool:
        first, second = self.src0.type, self.src1.type
        if first.is_row_major != second.is_row_major:
            return second.is_row_major
        first_differs, second_differs = (
            any(map(rules.differ, tile.valid, self.dst.type.valid)) for tile in (first, second)
        )
        return not second_differs and (first_differs or first.cols < second.cols)

    @property
    def spread(self) -> Tile:
        return self.src0 if self.spreads_src0 else self.src1

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        return read is not self.spread

    def hidden_scratch(self, target: Target) -> range | None:
        # A3 first widens each value of a column to a block.
        widens = target is A3 and not self.spread.type.is_row_major
        return A3_HIDDEN_SCRATCH if widens and self.tmp is None else None

    def check_operands(self, target: Target) -> None:
        rules.rows_first(dst=self.dst)

    def check_scratch(self, tmp: Tile) -> None:
        spread, rows = self.spread.type, self.dst.type.valid[0]
        rules.require(
            not spread.is_row_major and spread.valid[1] in (1, None),
            "takes a tmp on A3 only when it spreads one column of a column-major tile",
        )
        rules.same_dtype(dst=self.dst, tmp=tmp)
        repeats = 32 if rows is None else math.ceil(rows / 8) if rows < 256 else 30
        rules.holds_bytes(repeats * REPEAT_BYTES, tmp=tmp)


class CheckedRowExpandOp(RowExpandOp):
    """The forms whose shapes ptoas verifies."""

    def check_operands(self, target: Target) -> None:
        super().check_operands(target)
        if self.dst.type.valid == (0, 0):
            return
        whole, spread = ("src1", "src0") if self.spreads_src0 else ("src0", "src1")
        tiles = self.tiles()
        rules.not_empty(dst=self.dst)
        rules.rows_first(**{whole: tiles[whole]})
        rules.same_valid_shape(**{whole: tiles[whole]}, dst=self.dst)
        rules.same_valid_rows(**{spread: self.spread}, dst=self.dst)
        tile = self.spread.type
        cols = per_block(tile.dtype) if tile.is_row_major else 1
        rules.require(
            tile.valid[1] in (cols, None),
            f"expects a valid width of {cols} in {spread}, which is {tile.blayout}",
        )


class ColumnExpandOp(VectorOp):
    """The first row of src1 is spread down the columns of src0."""

    RULES: ClassVar = (rules.same_dtype, rules.rows_first)

    src0 = reads()
    src1 = reads()
    dst = writes()

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        return read is not self.src1

    def check_operands(self, target: Target) -> None:
        rules.same_shape(src0=self.src0, dst=self.dst)
        rules.same_valid_shape(src0=self.src0, dst=self.dst)
        rules.same_valid_cols(src1=self.src1, dst=self.dst)


@irdl_op_definition
class TRowExpandOp(ExpandOp):
    """dst[i, j] = src[i, 0]."""

    name = "pto.trowexpand"

    def check_operands(self, target: Target) -> None:
        rules.unboxed(src=self.src)
        rules.row_major(dst=self.dst)
        if self.dst.type.valid != (0, 0):
            rules.not_empty(src=self.src, dst=self.dst)
            rules.same_valid_rows(src=self.src, dst=self.dst)


@irdl_op_definition
class TColExpandOp(ExpandOp):
    """dst[i, j] = src[0, j]."""

    name = "pto.tcolexpand"
    RULES: ClassVar = (rules.same_dtype, rules.row_major, rules.same_valid_cols)


@irdl_op_definition
class TRowExpandAddOp(CheckedRowExpandOp):
    """dst[i, j] = src0[i, j] + src1[i, 0]."""

    name = "pto.trowexpandadd"


@irdl_op_definition
class TRowExpandSubOp(RowExpandOp):
    """dst[i, j] = src0[i, j] - src1[i, 0]."""

    name = "pto.trowexpandsub"


@irdl_op_definition
class TRowExpandMulOp(RowExpandOp):
    """dst[i, j] = src0[i, j] * src1[i, 0]."""

    name = "pto.trowexpandmul"


@irdl_op_definition
class TRowExpandDivOp(RowExpandOp):
    """dst[i, j] = src0[i, j] / src1[i, 0]."""

    name = "pto.trowexpanddiv"
    DTYPES: ClassVar = by_arch(a3="f16 f32", a5="ui8 ui16 ui32 f16 bf16 f32")

    precision = opt_prop_def(DivPrecisionAttr, prop_name="precisionType")


@irdl_op_definition
class TRowExpandMaxOp(CheckedRowExpandOp):
    """dst[i, j] = max(src0[i, j], src1[i, 0])."""

    name = "pto.trowexpandmax"


@irdl_op_definition
class TRowExpandMinOp(CheckedRowExpandOp):
    """dst[i, j] = min(src0[i, j], src1[i, 0])."""

    name = "pto.trowexpandmin"


@irdl_op_definition
class TRowExpandExpdifOp(CheckedRowExpandOp):
    """dst[i, j] = exp(src0[i, j] - src1[i, 0])."""

    name = "pto.trowexpandexpdif"
    DTYPES: ClassVar = FLOATS


@irdl_op_definition
class TColExpandAddOp(ColumnExpandOp):
    """dst[i, j] = src0[i, j] + src1[0, j]."""

    name = "pto.tcolexpandadd"


@irdl_op_definition
class TColExpandSubOp(ColumnExpandOp):
    """dst[i, j] = src0[i, j] - src1[0, j]."""

    name = "pto.tcolexpandsub"


@irdl_op_definition
class TColExpandMulOp(ColumnExpandOp):
    """dst[i, j] = src0[i, j] * src1[0, j]."""

    name = "pto.tcolexpandmul"


@irdl_op_definition
class TColExpandDivOp(ColumnExpandOp):
    """dst[i, j] = src0[i, j] / src1[0, j]."""

    name = "pto.tcolexpanddiv"
    DTYPES: ClassVar = by_arch(a3="f16 f32", a5="ui8 i16 i32 f16 bf16 f32")

    precision = opt_prop_def(DivPrecisionAttr, prop_name="precisionType")


@irdl_op_definition
class TColExpandMaxOp(ColumnExpandOp):
    """dst[i, j] = max(src0[i, j], src1[0, j])."""

    name = "pto.tcolexpandmax"


@irdl_op_definition
class TColExpandMinOp(ColumnExpandOp):
    """dst[i, j] = min(src0[i, j], src1[0, j])."""

    name = "pto.tcolexpandmin"


@irdl_op_definition
class TColExpandExpdifOp(ColumnExpandOp):
    """dst[i, j] = exp(src0[i, j] - src1[0, j])."""

    name = "pto.tcolexpandexpdif"
    DTYPES: ClassVar = FLOATS
