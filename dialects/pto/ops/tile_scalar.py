"""Arithmetic between each element of a tile and a scalar."""

from collections.abc import Iterator
from typing import ClassVar

from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.conditions import Facts, TileFacts, builds, condition
from ptoc.dialects.pto.dtypes import UP_TO_32_BITS, DType, by_arch
from ptoc.dialects.pto.layouts import is_left_to_planner
from ptoc.dialects.pto.op import (
    NUMBER,
    SCALAR_DETOUR,
    V_TO_S,
    Effect,
    EffectKind,
    MaskUse,
    Role,
    TileOp,
    reads,
    updates,
    writes,
)
from ptoc.dialects.pto.ops.elementwise import DivPrecisionAttr, PowerOp, RemainderOp
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import (
    ANY_LAYOUT,
    AS_ROWS,
    FLOATS,
    PRODUCTS,
    SAME_VALID,
    SIGNED,
    ElementwiseOp,
    OneSourceOp,
    ScalarScratchOp,
    VectorScalarOp,
    has_columns,
    scalar_matches,
)
from ptoc.target import A3, Space, Target

_TILE_OR_NUMBER = Role(TileBufType | NUMBER.types, "a tile or a scalar", EffectKind.READ)


FILLS_ONE_RUN = "fills consecutive elements on A3, not the rows of {dst}, whose width is static"


def is_filled_as_one_run(dst: TileFacts) -> bool:
    is_narrow = dst.type.valid[1] not in (None, dst.type.cols)
    return is_narrow and dst.type.space is Space.VEC and dst.rows > 1


class ScalarArithmeticOp(OneSourceOp, VectorScalarOp):
    RULES: ClassVar = ANY_LAYOUT


class ScalarBetweenOp(ElementwiseOp):
    INSTRUCTIONS: ClassVar[str] = "add add"
    DTYPES: ClassVar = UP_TO_32_BITS
    RULES: ClassVar = (rules.same_dtype,)

    src0 = reads()
    scalar = operand_def(NUMBER)
    src1 = reads()
    dst = writes()

    @condition("does nothing on A3, as {src0} and {dst} differ in valid shape", SAME_VALID, on=A3)
    def skips_unlike_shapes(self, facts: Facts) -> bool:
        dst = facts.tile(self.dst)
        return facts.tile(self.src0).valid != dst.valid and not dst.is_empty


class TAddSOp(ScalarArithmeticOp):
    """dst[i, j] = src[i, j] + scalar."""

    name = "pto.tadds"
    NEEDS_SAME_VALID: ClassVar = True
    INSTRUCTIONS: ClassVar[str] = "adds"


class TSubSOp(ScalarArithmeticOp):
    """dst[i, j] = src[i, j] - scalar."""

    name = "pto.tsubs"
    NEEDS_SAME_VALID: ClassVar = True
    INSTRUCTIONS: ClassVar[str] = "adds"

    @condition(
        "rounds the scalar {scalar} to f32 on A3",
        "add its negation with pto.tadds",
        on=A3,
        is_fault=False,
    )
    def rounds_scalar(self, facts: Facts) -> bool:
        is_i32 = self.dst.type.dtype.signless is DType.I32
        return is_i32 and abs(rules.constant_of(self.scalar) or 0) > 1 << 24


class TMulSOp(ScalarArithmeticOp):
    """dst[i, j] = src[i, j] * scalar."""

    name = "pto.tmuls"
    BUILDS: ClassVar = builds(SIGNED, a5="i16 ui16 i32 ui32 f16 bf16 f32")
    INSTRUCTIONS: ClassVar[str] = "muls"


class TDivSOp(OneSourceOp):
    """dst[i, j] = dividend / divisor, of which one is a tile and the other a scalar."""

    name = "pto.tdivs"
    BUILDS: ClassVar = builds(SIGNED, a5="i16 ui16 i32 ui32 f16 f32")
    NEEDS_SAME_VALID: ClassVar = True
    INSTRUCTIONS: ClassVar[str] = "div"
    DTYPES: ClassVar = by_arch(a3="i16 i32 f16 f32", a5="i8 i16 i32 f16 f32")
    RULES: ClassVar = ANY_LAYOUT

    dividend = operand_def(_TILE_OR_NUMBER)
    divisor = operand_def(_TILE_OR_NUMBER)
    dst = writes()
    precision = opt_prop_def(DivPrecisionAttr, prop_name="precisionType")

    def check_operands(self, target: Target) -> None:
        rules.require(len(self.tiles()) == 2, "expects one tile and one scalar, in either order")

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        return (
            e for e in super().declared_effects(target) if isinstance(e.value.type, TileBufType)
        )

    def differs_in_place(self, target: Target) -> bool:
        """A3 first fills dst with the scalar. In place it multiplies by the reciprocal instead."""
        return not (target.works_in_registers or self.dst.type.dtype.is_integer)

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        if not self.differs_in_place(target):
            return True
        # That rounds differently, so only the author may ask for it.
        return read is self.dividend and (written is read or not is_left_to_planner(written, read))

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        flags = (V_TO_S,) if target.works_in_registers else SCALAR_DETOUR
        return flags if self.dst.type.dtype.is_integer else ()

    def steps_by_rows(self, facts: Facts) -> bool:
        """Integers are divided one at a time, by the scalar unit."""
        return not self.dst.type.dtype.is_integer and super().steps_by_rows(facts)


class TMaxSOp(ScalarArithmeticOp):
    """dst[i, j] = max(src[i, j], scalar)."""

    name = "pto.tmaxs"
    INSTRUCTIONS: ClassVar[str] = "maxs"


class TMinSOp(ScalarArithmeticOp):
    """dst[i, j] = min(src[i, j], scalar)."""

    name = "pto.tmins"
    NEEDS_SAME_VALID: ClassVar = True
    INSTRUCTIONS: ClassVar[str] = "maxs"


class TRemSOp(RemainderOp, ScalarScratchOp):
    """dst[i, j] = the remainder of src[i, j] / scalar, with the sign of the scalar."""

    name = "pto.trems"

    def check_operands(self, target: Target) -> None:
        scalar_matches(self.scalar, self.src)
        super().check_operands(target)


class TFModSOp(VectorScalarOp):
    """dst[i, j] = the remainder of src[i, j] / scalar, with the sign of src."""

    name = "pto.tfmods"
    BUILDS: ClassVar = builds(a3="f32")
    INSTRUCTIONS: ClassVar[str] = "div convert mul add"
    DTYPES: ClassVar = PRODUCTS
    IN_PLACE: ClassVar = False

    def check_operands(self, target: Target) -> None:
        scalar_matches(self.scalar, self.src)


class TPowSOp(PowerOp, ScalarScratchOp):
    """dst[i, j] = src[i, j] to the power scalar."""

    name = "pto.tpows"
    GENERIC_OPERANDS: ClassVar[str] = "src scalar dst tmp"

    def check_operands(self, target: Target) -> None:
        scalar_matches(self.scalar, self.src)
        super().check_operands(target)


class TLReluOp(ScalarArithmeticOp):
    """dst[i, j] = src[i, j] if that is positive, else src[i, j] * scalar."""

    name = "pto.tlrelu"
    INSTRUCTIONS: ClassVar[str] = "muls"
    DTYPES: ClassVar = FLOATS

    def check_operands(self, target: Target) -> None:
        rules.require(self.scalar.type == f32, "expects the slope to be an f32")


class TAddSCOp(ScalarBetweenOp):
    """dst[i, j] = src0[i, j] + scalar + src1[i, j]."""

    name = "pto.taddsc"
    RULES: ClassVar = (rules.same_dtype, rules.same_shape)


class TSubSCOp(ScalarBetweenOp):
    """dst[i, j] = src0[i, j] - scalar + src1[i, j]."""

    name = "pto.tsubsc"


class TAxpyOp(OneSourceOp):
    """dst[i, j] += src[i, j] * scalar. An f32 dst may accumulate an f16 src."""

    name = "pto.taxpy"
    BUILDS: ClassVar = builds(a5="f16 f32")
    NEEDS_SAME_VALID: ClassVar = True
    INSTRUCTIONS: ClassVar[str] = "muls"
    DTYPES: ClassVar = by_arch(a3="f16 f32", a5="f16 bf16 f32")
    RULES: ClassVar = (rules.rows_first_or_columns, rules.same_shape, rules.same_valid_shape)

    src = reads()
    scalar = operand_def(NUMBER)
    dst = updates()

    def check_operands(self, target: Target) -> None:
        scalar_matches(self.scalar, self.src)
        if (self.src.type.dtype, self.dst.type.dtype) != (DType.F16, DType.F32):
            rules.same_dtype(src=self.src, dst=self.dst)

    @condition("does not build for column-major tiles", AS_ROWS)
    def takes_only_rows(self, facts: Facts) -> bool:
        return has_columns(self.tiles().values())


class TExpandSOp(TileOp):
    """dst[i, j] = scalar."""

    name = "pto.texpands"
    MASK: ClassVar = MaskUse.SETS
    INSTRUCTIONS: ClassVar[str] = "copy"
    DTYPES: ClassVar = by_arch(a3="i16 i32 f16 bf16 f32", a5="i8 i16 i32 f16 bf16 f32")

    scalar = operand_def(NUMBER)
    dst = writes()

    def check(self, target: Target) -> None:
        space = self.dst.type.space
        rules.require(space in (Space.VEC, Space.MAT), f"expects dst in vec or mat, not in {space}")
        rules.dtype_in(self.DTYPES, target, dst=self.dst)
        scalar_matches(self.scalar, self.dst)
        if not target.works_in_registers and space is Space.VEC:
            rules.rows_first_or_columns(dst=self.dst)

    @condition("is refused by ptoas for the column-major {dst}", AS_ROWS, on=A3)
    def takes_only_rows(self, facts: Facts) -> bool:
        return self.dst.type.space is Space.VEC and has_columns([self.dst])

    @condition(FILLS_ONE_RUN, "give dst a valid shape of ?x?", on=A3)
    def fills_one_run(self, facts: Facts) -> bool:
        return is_filled_as_one_run(facts.tile(self.dst))
