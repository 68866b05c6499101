"""Functions of one tile, element by element."""

from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.conditions import Facts, builds, condition
from ptoc.dialects.pto.dtypes import by_arch
from ptoc.dialects.pto.op import MaskUse, reads, scratch, writes
from ptoc.dialects.pto.vector import (
    AS_ROWS,
    FLOATS,
    SIGNED,
    OneSourceOp,
    Precision,
    UnaryVectorOp,
    has_columns,
)
from ptoc.target import A3, Target


@irdl_attr_definition
class ExpPrecisionAttr(SpacedEnum[Precision]):
    name = "pto.exp_precision"


@irdl_attr_definition
class LogPrecisionAttr(SpacedEnum[Precision]):
    name = "pto.log_precision"


@irdl_attr_definition
class SqrtPrecisionAttr(SpacedEnum[Precision]):
    name = "pto.sqrt_precision"


@irdl_attr_definition
class RsqrtPrecisionAttr(SpacedEnum[Precision]):
    name = "pto.rsqrt_precision"


@irdl_attr_definition
class RecipPrecisionAttr(SpacedEnum[Precision]):
    name = "pto.recip_precision"


class TAbsOp(UnaryVectorOp):
    """dst[i, j] = abs(src[i, j])."""

    name = "pto.tabs"
    INSTRUCTIONS: ClassVar[str] = "abs"
    DTYPES: ClassVar = by_arch(a3="f16 f32", a5="i8 i16 i32 f16 f32")

    def check_operands(self, target: Target) -> None:
        dtype = self.src.type.dtype
        rules.require(dtype is dtype.signless, f"takes {dtype.signless}, but not {dtype}")


class TNegOp(UnaryVectorOp):
    """dst[i, j] = -src[i, j]."""

    name = "pto.tneg"
    BUILDS: ClassVar = builds(SIGNED, a5="i16 ui16 i32 ui32 f16 bf16 f32")
    HAS_SCALAR_LOOPS: ClassVar = True
    INSTRUCTIONS: ClassVar[str] = "muls"
    RULES: ClassVar = (rules.same_dtype, rules.same_valid_cols)

    def check_operands(self, target: Target) -> None:
        if not target.works_in_registers:
            rules.same_valid_rows(src=self.src, dst=self.dst)


class TExpOp(UnaryVectorOp):
    """dst[i, j] = exp(src[i, j])."""

    name = "pto.texp"
    INSTRUCTIONS: ClassVar[str] = "exp"
    DTYPES: ClassVar = FLOATS

    precision = opt_prop_def(ExpPrecisionAttr, prop_name="precisionType")


class TLogOp(UnaryVectorOp):
    """dst[i, j] = the natural logarithm of src[i, j]."""

    name = "pto.tlog"
    INSTRUCTIONS: ClassVar[str] = "ln"
    DTYPES: ClassVar = FLOATS

    precision = opt_prop_def(LogPrecisionAttr, prop_name="precisionType")


class TSqrtOp(UnaryVectorOp):
    """dst[i, j] = sqrt(src[i, j])."""

    name = "pto.tsqrt"
    INSTRUCTIONS: ClassVar[str] = "sqrt"
    DTYPES: ClassVar = FLOATS

    precision = opt_prop_def(SqrtPrecisionAttr, prop_name="precisionType")


class TRsqrtOp(OneSourceOp):
    """dst[i, j] = 1 / sqrt(src[i, j])."""

    name = "pto.trsqrt"
    HAS_SCALAR_LOOPS: ClassVar = False
    INSTRUCTIONS: ClassVar[str] = "rsqrt"
    GENERIC_OPERANDS: ClassVar[str] = "src dst tmp"
    DTYPES: ClassVar = FLOATS

    src = reads()
    tmp = scratch()
    dst = writes()
    precision = opt_prop_def(RsqrtPrecisionAttr, prop_name="precisionType")

    def check_operands(self, target: Target) -> None:
        rules.rows_first(tmp=self.tmp)
        if self.precision == RsqrtPrecisionAttr(Precision.HIGH):
            rules.require(self.tmp, "needs a tmp for high_precision")

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        # A5 goes through registers, and front ends rely on that.
        return target.works_in_registers

    def steps_by_rows(self, facts: Facts) -> bool:
        return self.tmp is None and super().steps_by_rows(facts)  # A tmp brings a loop of its own.

    def mask_use(self) -> MaskUse:
        return MaskUse.SETS if self.tmp else super().mask_use()

    @condition(
        "is only a rough estimate on A3, which can miss a tolerance of 1e-3",
        "give it a tmp, with which it takes a square root and divides",
        on=A3,
        is_fault=False,
    )
    def is_an_estimate(self, facts: Facts) -> bool:
        return self.tmp is None


class TRecipOp(UnaryVectorOp):
    """dst[i, j] = 1 / src[i, j]."""

    name = "pto.trecip"
    HAS_SCALAR_LOOPS: ClassVar = True
    NEEDS_SAME_VALID: ClassVar = True
    INSTRUCTIONS: ClassVar[str] = "div"
    DTYPES: ClassVar = FLOATS
    IN_PLACE: ClassVar = False

    precision = opt_prop_def(RecipPrecisionAttr, prop_name="precisionType")

    def check_operands(self, target: Target) -> None:
        if not target.works_in_registers:
            rules.distinct(src=self.src, dst=self.dst)

    @condition("does not build for column-major tiles", AS_ROWS)
    def takes_only_rows(self, facts: Facts) -> bool:
        return has_columns(self.tiles().values())


class TReluOp(UnaryVectorOp):
    """dst[i, j] = max(src[i, j], 0)."""

    name = "pto.trelu"
    BUILDS: ClassVar = builds("i32 f16 f32", "i32 f16 f32")
    INSTRUCTIONS: ClassVar[str] = "maxs"
    DTYPES: ClassVar = by_arch("i32 f16 f32")
