"""Arithmetic between tiles, element by element."""

import math
from enum import StrEnum
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.conditions import Facts, builds, condition
from ptoc.dialects.pto.dtypes import UP_TO_32_BITS, DType, by_arch
from ptoc.dialects.pto.op import SCALAR_DETOUR, TileValue, reads, writes
from ptoc.dialects.pto.scratch_tiles import scratch_like, scratch_of
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import (
    FLOATS,
    PRODUCTS,
    BinaryScratchOp,
    BinaryVectorOp,
    ElementwiseOp,
    Precision,
)
from ptoc.target import A3, REPEAT_BYTES, PerTarget, Target

_LANES = REPEAT_BYTES // DType.F32.size


class DivPrecision(StrEnum):
    INTRINSIC = "intrinsic"
    DIFF_COMPENSATION = "diff_compensation"
    ONE_ULP_FLUSHED = "precision_1ulp_ftz_true"
    ONE_ULP = "precision_1ulp_ftz_false"
    EXACT_FLUSHED = "precision_0ulp_ftz_true"
    EXACT = "precision_0ulp_ftz_false"

    @classmethod
    def _missing_(cls, value: object) -> "DivPrecision | None":
        """ptoas 0.57 had two names, and makes the same C++ of them."""
        return {"default": cls.INTRINSIC, "high_precision": cls.DIFF_COMPENSATION}.get(str(value))


@irdl_attr_definition
class DivPrecisionAttr(SpacedEnum[DivPrecision]):
    name = "pto.div_precision"


@irdl_attr_definition
class RemPrecisionAttr(SpacedEnum[Precision]):
    name = "pto.rem_precision"


@irdl_attr_definition
class FmodPrecisionAttr(SpacedEnum[Precision]):
    name = "pto.fmod_precision"


@irdl_attr_definition
class PowPrecisionAttr(SpacedEnum[Precision]):
    name = "pto.pow_precision"


def _quotient_cols(repeats: int) -> int:
    """32-bit words for this many repeats of quotients, a mask over them, and one more block."""
    return repeats * _LANES + math.ceil(repeats / 4) * 8 + 8


class RemainderOp(ElementwiseOp):
    INSTRUCTIONS: ClassVar[str] = "div convert mul add"
    DTYPES: ClassVar = by_arch(a3="i32 f32", a5="i16 i32 f16 f32")

    def check_operands(self, target: Target) -> None:
        rules.rows_first(tmp=self.given_scratch())

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        rules.same_dtype(dst=self.tiles()["dst"], tmp=tmp)
        cols = self.scratch_cols()
        rules.require(tmp.type.cols >= cols, f"needs {cols} columns in tmp")
        rules.valid_at_least(1, cols, tmp=tmp)

    def default_scratch(self) -> TileBufType:
        return scratch_of(self.tiles()["dst"].type.dtype, 1, self.scratch_cols())

    def scratch_cols(self) -> int:
        """Room for a row of quotients, and for an f32 copy of a row of each integer source."""
        *sources, dst = (tile.type for tile in self.tiles().values())
        copies = len(sources) if dst.dtype.is_integer else 0
        return _quotient_cols(math.ceil(dst.cols / _LANES)) + copies * dst.cols


class PowerOp(ElementwiseOp):
    INSTRUCTIONS: ClassVar[str] = "ln mul exp"
    BUILDS: ClassVar = builds()
    A3_FLAGS: ClassVar = SCALAR_DETOUR
    DTYPES: ClassVar = by_arch(a3="i8 i16 i32 f32", a5="i8 i16 i32 f16 bf16 f32")
    HAS_HIGH_PRECISION: ClassVar = PerTarget(a3=False, a5=True)

    precision = opt_prop_def(PowPrecisionAttr, prop_name="precisionType")

    def check_operands(self, target: Target) -> None:
        dst, tmp = self.tiles()["dst"], self.given_scratch()
        dtype = dst.type.dtype
        if self.precision == PowPrecisionAttr(Precision.HIGH):
            rules.require(
                self.HAS_HIGH_PRECISION[target], f"has no high_precision form on {target}"
            )
            rules.require(not dtype.is_integer, "has no high_precision form for integers")
        else:
            rules.require(dtype is not DType.BF16, "takes bf16 only with high_precision")
        if tmp is not None:
            rules.require(not dtype.is_integer, "takes no tmp with integers")
            for rule in self.RULES:
                rule(dst=dst, tmp=tmp)
            rules.holds_bytes(dst.type.size if self.uses_scratch(target) else 0, tmp=tmp)

    def scratch_type(self, target: Target) -> TileBufType | None:
        # ptoas wants one on A5 too, where it is never touched.
        dst = self.tiles()["dst"].type
        return None if dst.dtype.is_integer or self.given_scratch() else scratch_like(dst)


class TernaryVectorOp(ElementwiseOp):
    INSTRUCTIONS: ClassVar[str] = "add add"
    DTYPES: ClassVar = UP_TO_32_BITS
    RULES: ClassVar = (rules.same_dtype,)

    src0 = reads()
    src1 = reads()
    src2 = reads()
    dst = writes()


class TAddOp(BinaryVectorOp):
    """dst[i, j] = src0[i, j] + src1[i, j]."""

    name = "pto.tadd"


class TSubOp(BinaryVectorOp):
    """dst[i, j] = src0[i, j] - src1[i, j]."""

    name = "pto.tsub"


class TMulOp(BinaryVectorOp):
    """dst[i, j] = src0[i, j] * src1[i, j]."""

    name = "pto.tmul"
    INSTRUCTIONS: ClassVar[str] = "mul"
    DTYPES: ClassVar = PRODUCTS


class TDivOp(BinaryVectorOp):
    """dst[i, j] = src0[i, j] / src1[i, j]. Integers round toward zero."""

    name = "pto.tdiv"
    INSTRUCTIONS: ClassVar[str] = "div"
    DTYPES: ClassVar = by_arch(a3="f16 f32", a5="i16 i32 f16 f32")

    precision = opt_prop_def(DivPrecisionAttr, prop_name="precisionType")


class TMaxOp(BinaryVectorOp):
    """dst[i, j] = max(src0[i, j], src1[i, j])."""

    name = "pto.tmax"


class TMinOp(BinaryVectorOp):
    """dst[i, j] = min(src0[i, j], src1[i, j])."""

    name = "pto.tmin"


class TRemOp(RemainderOp, BinaryScratchOp):
    """dst[i, j] = the remainder of src0[i, j] / src1[i, j], with the sign of src1."""

    name = "pto.trem"

    precision = opt_prop_def(RemPrecisionAttr, prop_name="precisionType")

    def scratch_cols(self) -> int:
        dst = self.dst.type
        if dst.dtype.is_integer or self.precision != RemPrecisionAttr(Precision.HIGH):
            return super().scratch_cols()
        # Fitted to what ptoas demands: two more rows, and ten of up to eight repeats each.
        repeats = max(dst.cols // _LANES, 1)
        return _quotient_cols(repeats) + max(2 * repeats + 10 * min(repeats, 8), 13) * _LANES


class TFModOp(BinaryVectorOp):
    """dst[i, j] = the remainder of src0[i, j] / src1[i, j], with the sign of src0."""

    name = "pto.tfmod"
    BUILDS: ClassVar = builds(a3="f32")
    INSTRUCTIONS: ClassVar[str] = "div convert mul add"
    DTYPES: ClassVar = by_arch("i16 i32 f16 f32")
    IN_PLACE: ClassVar = False

    precision = opt_prop_def(FmodPrecisionAttr, prop_name="precisionType")


class TPowOp(PowerOp, BinaryScratchOp):
    """dst[i, j] = src0[i, j] to the power src1[i, j]."""

    name = "pto.tpow"
    GENERIC_OPERANDS: ClassVar[str] = "src0 src1 dst tmp"


class TPReluOp(BinaryScratchOp):
    """dst[i, j] = src0[i, j] if that is positive, else src0[i, j] * src1[i, j]."""

    name = "pto.tprelu"
    INSTRUCTIONS: ClassVar[str] = "add mul select"
    DTYPES: ClassVar = FLOATS
    RULES: ClassVar = (*ElementwiseOp.RULES, rules.same_shape)

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        return target.works_in_registers

    def check_operands(self, target: Target) -> None:
        rules.rows_first(tmp=self.tmp)

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        rules.distinct(**self.tiles(), tmp=tmp)
        rules.dtype_in(by_arch("i8"), target, tmp=tmp)
        rules.require(None not in self.dst.type.valid, "takes a tmp only with a static valid shape")
        least = self._mask_type()
        rules.require(tmp.type.rows >= least.rows, f"needs {least.rows} rows in tmp")
        rules.valid_at_least(None, math.ceil(self.dst.type.largest_valid[1] / 8), tmp=tmp)
        rules.holds_bytes(least.size, tmp=tmp)

    def default_scratch(self) -> TileBufType | None:
        return None if None in self.dst.type.valid else self._mask_type()

    def _mask_type(self) -> TileBufType:
        """A bit for each element, and one more row for the select."""
        rows, cols = self.dst.type.largest_valid
        return scratch_of(DType.UI8, rows + 1, math.ceil(cols / 8))

    @condition("does not build for {tmp} on A3", "give tmp the element type ui8", on=A3)
    def has_signed_scratch(self, facts: Facts) -> bool:
        return self.tmp is not None and not self.tmp.type.dtype.is_unsigned


class TAddReluOp(BinaryVectorOp):
    """dst[i, j] = max(src0[i, j] + src1[i, j], 0). A3 only."""

    name = "pto.taddrelu"
    DTYPES: ClassVar = by_arch(a3="i16 f16 f32", a5="")

    def check(self, target: Target) -> None:
        rules.require(
            self.DTYPES[target], f"does not exist on {target}: use pto.tadd, then pto.trelu"
        )
        super().check(target)

    @condition("has no C++ in ptoas 0.80", "use pto.tadd, then pto.trelu")
    def is_not_lowered(self, facts: Facts) -> bool:
        return True


class TAddCOp(TernaryVectorOp):
    """dst[i, j] = src0[i, j] + src1[i, j] + src2[i, j]."""

    name = "pto.taddc"
    RULES: ClassVar = (rules.same_dtype, rules.same_shape)


class TSubCOp(TernaryVectorOp):
    """dst[i, j] = src0[i, j] - src1[i, j] + src2[i, j]."""

    name = "pto.tsubc"
