"""Comparisons, and selection by their masks.

A mask has a bit for each element: element j of a row is bit j % 8 of that row's byte j // 8.
"""

from enum import StrEnum
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.op import NUMBER, TileValue, reads, scratch, writes
from ptoc.dialects.pto.scratch_tiles import scratch_of
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import VectorOp
from ptoc.target import PerTarget, Target

_MASKS = by_arch("i8")


class CmpMode(StrEnum):
    EQ = "eq"
    NE = "ne"
    LT = "lt"
    LE = "le"
    GT = "gt"
    GE = "ge"


@irdl_attr_definition
class CmpModeAttr(SpacedEnum[CmpMode]):
    name = "pto.cmp"


class CompareOp(VectorOp):
    NOT_DATA: ClassVar = ("dst",)

    cmp_mode = opt_prop_def(CmpModeAttr, prop_name="cmpMode")

    @property
    def mode(self) -> CmpMode:
        return CmpMode.EQ if self.cmp_mode is None else self.cmp_mode.data

    def is_inline(self, key: str) -> bool:
        return True


class SelectOp(VectorOp):
    INSTRUCTIONS: ClassVar[str] = "select"
    DTYPES: ClassVar = by_arch(a3="i16 i32 f16 bf16 f32", a5="i8 i16 i32 f16 bf16 f32")
    RULES: ClassVar = (rules.same_dtype, rules.rows_first)
    NOT_DATA: ClassVar = ("mask",)

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        return read is not self.tiles()["mask"]


@irdl_op_definition
class TCmpOp(CompareOp):
    """Sets the bit of the mask dst for each element where src0[i, j] cmpMode src1[i, j]."""

    name = "pto.tcmp"
    DTYPES: ClassVar = by_arch(a3="i32 f16 f32", a5="i8 i16 i32 f16 bf16 f32")
    AGREEMENT: ClassVar = PerTarget(a3=rules.same_valid_shape, a5=rules.same_shape)

    src0 = reads()
    src1 = reads()
    dst = writes()

    def check_operands(self, target: Target) -> None:
        rules.dtype_in(_MASKS, target, dst=self.dst)
        rules.same_valid_rows(src0=self.src0, dst=self.dst)
        self.AGREEMENT[target](src0=self.src0, src1=self.src1)


@irdl_op_definition
class TCmpSOp(CompareOp):
    """Sets the bit of the mask dst for each element where src[i, j] cmpMode scalar."""

    name = "pto.tcmps"

    src = reads()
    scalar = operand_def(NUMBER)
    dst = writes()

    def check_operands(self, target: Target) -> None:
        rules.same_valid_rows(src=self.src, dst=self.dst)


@irdl_op_definition
class TSelOp(SelectOp):
    """dst[i, j] = src0[i, j] where the mask's bit is set, else src1[i, j]."""

    name = "pto.tsel"

    mask = reads()
    src0 = reads()
    src1 = reads()
    tmp = scratch()
    dst = writes()

    def check_operands(self, target: Target) -> None:
        rules.dtype_in(_MASKS, target, mask=self.mask)
        rules.rows_first(tmp=self.tmp)

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        rules.dtype_in(by_arch("i32 f32"), target, tmp=tmp)
        rules.holds_bytes(16 if self.dst.type.dtype.size == 2 else 8, tmp=tmp)

    def default_scratch(self) -> TileBufType:
        return scratch_of(DType.UI32, 1, 4)


@irdl_op_definition
class TSelSOp(SelectOp):
    """dst[i, j] = src[i, j] where the mask's bit is set, else scalar."""

    name = "pto.tsels"
    RULES: ClassVar = (*SelectOp.RULES, rules.same_valid_shape)

    mask = reads()
    src = reads()
    tmp = scratch()
    scalar = operand_def(NUMBER)
    dst = writes()

    def check_operands(self, target: Target) -> None:
        if target.works_in_registers:
            rules.rows_first(mask=self.mask)

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        rules.rows_first(tmp=tmp)
        rules.same_dtype(src=self.src, tmp=tmp)
        rules.holds_bytes(self.default_scratch().size, tmp=tmp)

    def default_scratch(self) -> TileBufType:
        return scratch_of(self.src.type.dtype, 1, self.src.type.cols)
