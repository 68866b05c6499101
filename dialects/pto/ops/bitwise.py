"""Logic and shifts on the bits of each element."""

from dataclasses import replace
from typing import ClassVar

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import SSAValue

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.conditions import (
    Facts,
    builds,
    condition,
)
from ptoc.dialects.pto.dtypes import by_arch
from ptoc.dialects.pto.op import SCALAR_DETOUR, MaskUse, TileValue
from ptoc.dialects.pto.ops.tile_scalar import FILLS_ONE_RUN, is_filled_as_one_run
from ptoc.dialects.pto.scratch_tiles import scratch_like
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import (
    BinaryScratchOp,
    BinaryVectorOp,
    ElementwiseOp,
    OneSourceOp,
    ScalarScratchOp,
    UnaryVectorOp,
    VectorScalarOp,
)
from ptoc.target import (
    A3,
    Target,
)


class BitwiseOp(ElementwiseOp):
    INSTRUCTIONS: ClassVar[str] = "and"
    BUILDS: ClassVar = builds()
    DTYPES: ClassVar = by_arch("i8 i16 i32")

    def check_operands(self, target: Target) -> None:
        has_float = any(isinstance(operand.type, AnyFloat) for operand in self.operands)
        rules.require(not has_float, "expects an integer scalar")


class ScalarLogicOp(BitwiseOp):
    DTYPES: ClassVar = by_arch(a3="i8 i16", a5="i8 i16 i32")
    MASK: ClassVar = MaskUse.SETS
    RULES: ClassVar = (*BitwiseOp.RULES, rules.distinct)
    IN_PLACE: ClassVar = False

    @condition(FILLS_ONE_RUN, "give dst and any tmp a valid shape of ?x?", on=A3)
    def fills_one_run(self, facts: Facts) -> bool:
        """A3 begins by filling them with the scalar."""
        filled = self.tiles()["dst"], self.given_scratch()
        return any(is_filled_as_one_run(facts.tile(tile)) for tile in filled if tile)


class ExclusiveOrOp(BitwiseOp):
    """A3 has no such instruction, and builds it from and, or and not."""

    INSTRUCTIONS: ClassVar[str] = "and and and and"

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        return self.IN_PLACE and target.works_in_registers

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        dst = self.tiles()["dst"]
        rules.rows_first(tmp=tmp)
        rules.same_dtype(dst=dst, tmp=tmp)
        rules.holds_bytes(dst.type.size, tmp=tmp)

    def default_scratch(self) -> TileBufType:
        return scratch_like(self.tiles()["dst"].type)


class TAndOp(BitwiseOp, BinaryVectorOp):
    """dst[i, j] = src0[i, j] AND src1[i, j]."""

    name = "pto.tand"


class TOrOp(BitwiseOp, BinaryVectorOp):
    """dst[i, j] = src0[i, j] OR src1[i, j]."""

    name = "pto.tor"


class TXorOp(ExclusiveOrOp, BinaryScratchOp):
    """dst[i, j] = src0[i, j] XOR src1[i, j]."""

    name = "pto.txor"

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        super().check_scratch(tmp, target)
        rules.same_valid_shape(dst=self.dst, tmp=tmp)


class TNotOp(BitwiseOp, UnaryVectorOp):
    """dst[i, j] = src[i, j] with each bit inverted."""

    name = "pto.tnot"
    DTYPES: ClassVar = by_arch(a3="i16", a5="i8 i16 i32")


class TShlOp(BitwiseOp, BinaryVectorOp):
    """dst[i, j] = src0[i, j] shifted left by src1[i, j] bits."""

    name = "pto.tshl"
    A3_FLAGS: ClassVar = SCALAR_DETOUR


class TShrOp(BitwiseOp, BinaryVectorOp):
    """dst[i, j] = src0[i, j] shifted right by src1[i, j] bits. Signed types keep their sign."""

    name = "pto.tshr"
    A3_FLAGS: ClassVar = SCALAR_DETOUR


class TAndSOp(ScalarLogicOp, VectorScalarOp):
    """dst[i, j] = src[i, j] AND scalar."""

    name = "pto.tands"


class TOrSOp(ScalarLogicOp, VectorScalarOp):
    """dst[i, j] = src[i, j] OR scalar."""

    name = "pto.tors"


class TXorSOp(ExclusiveOrOp, ScalarLogicOp, ScalarScratchOp):
    """dst[i, j] = src[i, j] XOR scalar."""

    name = "pto.txors"

    def default_scratch(self) -> TileBufType:
        """A static width short of the whole would be filled wrongly."""
        return replace(super().default_scratch(), valid=(self.dst.type.largest_valid[0], None))


class TShlSOp(BitwiseOp, OneSourceOp, VectorScalarOp):
    """dst[i, j] = src[i, j] shifted left by scalar bits."""

    name = "pto.tshls"
    BUILDS: ClassVar = builds(a3="i16 ui16 i32 ui32")
    DTYPES: ClassVar = by_arch("i8 i16 i32 i64")
    RULES: ClassVar = (rules.same_dtype,)

    def check_operands(self, target: Target) -> None:
        super().check_operands(target)
        rules.require(
            (rules.constant_of(self.scalar) or 0) >= 0, "cannot shift by a negative count"
        )


class TShrSOp(BitwiseOp, OneSourceOp, VectorScalarOp):
    """dst[i, j] = src[i, j] shifted right by scalar bits. Signed types keep their sign."""

    name = "pto.tshrs"
    DTYPES: ClassVar = by_arch(a3="i16 i32", a5="i8 i16 i32")
