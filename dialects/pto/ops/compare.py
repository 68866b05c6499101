"""Comparisons, and selection by their masks.

A mask has a bit for each element: element j of a row is bit j % 8 of that row's byte j // 8.
"""

from enum import StrEnum
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, operand_def, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.conditions import Facts, builds, condition, signed
from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.op import NUMBER, S_TO_V, MaskUse, TileValue, reads, scratch, writes
from ptoc.dialects.pto.scratch_tiles import scratch_of
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import COPY_TO_ROWS, VectorOp, has_columns
from ptoc.target import A3, A5, PerTarget, Target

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
    MASK: ClassVar = MaskUse.SETS

    cmp_mode = opt_prop_def(CmpModeAttr, prop_name="cmpMode")

    @property
    def mode(self) -> CmpMode:
        return CmpMode.EQ if self.cmp_mode is None else self.cmp_mode.data

    def is_inline(self, key: str) -> bool:
        return True

    @condition("steps through its tiles as if they were row-major", COPY_TO_ROWS)
    def takes_only_rows(self, facts: Facts) -> bool:
        return has_columns(self.tiles().values())

    @condition(
        "tests i32 only for equality on A3, whatever the mode",
        "take pto.tmin or pto.tmax of the two, and compare that with the first by eq or ne",
        on=A3,
    )
    def orders_i32(self, facts: Facts) -> bool:
        is_i32 = signed(facts.tile(self.operands[0]).type.dtype) is DType.I32
        return is_i32 and self.mode not in (CmpMode.EQ, CmpMode.NE)


class SelectOp(VectorOp):
    INSTRUCTIONS: ClassVar[str] = "select"
    BUILDS: ClassVar = builds()
    MASK: ClassVar = MaskUse.SETS
    DTYPES: ClassVar = by_arch(a3="i16 i32 f16 bf16 f32", a5="i8 i16 i32 f16 bf16 f32")
    RULES: ClassVar = (rules.same_dtype, rules.rows_first_or_columns)
    NOT_DATA: ClassVar = ("mask",)

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        return read is not self.tiles()["mask"]

    @condition(
        "does not build for column-major tiles", "copy them to row-major tiles with pto.ttrans"
    )
    def takes_only_rows(self, facts: Facts) -> bool:
        return has_columns(self.data_tiles().values())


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


class TCmpSOp(CompareOp):
    """Sets the bit of the mask dst for each element where src[i, j] cmpMode scalar."""

    name = "pto.tcmps"
    BUILDS: ClassVar = builds(a3="i16 ui16 i32 f16 f32")

    src = reads()
    scalar = operand_def(NUMBER)
    dst = writes()

    def check_operands(self, target: Target) -> None:
        rules.same_valid_rows(src=self.src, dst=self.dst)

    @condition("does not build for the mask {dst} on A3", "make the mask ui8", on=A3)
    def has_signed_mask(self, facts: Facts) -> bool:
        return self.dst.type.dtype is not DType.UI8 and signed(self.src.type.dtype) is not DType.I32

    @condition("compares the bits of {src} as f16 on A3", "convert to f32 first", on=A3)
    def compares_as_f16(self, facts: Facts) -> bool:
        if self.src.type.dtype.signless is not DType.I16:
            return False
        if self.mode not in (CmpMode.EQ, CmpMode.NE):
            return True
        # Equality of f16 is that of the bits, but for the zeros and NaN.
        return not 0 < facts.integer(self.scalar) % 0x8000 <= 0x7C00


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


class TSelSOp(SelectOp):
    """dst[i, j] = src[i, j] where the mask's bit is set, else scalar."""

    name = "pto.tsels"
    A3_FLAGS: ClassVar = (S_TO_V,)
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

    @condition("does not build for bf16 on A5", "view the tiles as i16", on=A5)
    def lacks_type(self, facts: Facts) -> bool:
        return self.src.type.dtype is DType.BF16
