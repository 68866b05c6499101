"""What the families of vector arithmetic share."""

from collections.abc import Callable
from enum import StrEnum
from typing import ClassVar, cast

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def
from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.dtypes import ByArch, by_arch, dtype_of
from ptoc.dialects.pto.dtypes import per_block as per_block
from ptoc.dialects.pto.op import NUMBER, EffectKind, TileOp, TileValue, reads, scratch, writes
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import Space, Target

FLOATS = by_arch("f16 f32")
ARITHMETIC = by_arch(a3="i16 i32 f16 f32", a5="i8 i16 i32 f16 bf16 f32")
PRODUCTS = by_arch(a3="i16 i32 f16 f32", a5="i16 i32 f16 bf16 f32")


class Precision(StrEnum):
    DEFAULT = "default"
    HIGH = "high_precision"


def scalar_matches(scalar: SSAValue, tile: TileValue) -> None:
    if dtype_of(scalar.type) is not tile.type.dtype:
        raise VerifyException(f"expects a scalar of type {tile.type.dtype}, not {scalar.type}")


class VectorOp(TileOp):
    """An op on UB tiles. A target that works in registers needs no scratch for these."""

    DTYPES: ClassVar[ByArch] = ARITHMETIC

    RULES: ClassVar[tuple[Callable[..., None], ...]] = (rules.same_dtype,)
    """What holds among the data tiles."""

    NOT_DATA: ClassVar[tuple[str, ...]] = ()
    """The operands that hold masks or indices."""

    def tiles(self) -> dict[str, TileValue]:
        """The tile operands other than `tmp`, by name."""
        return {
            name: cast(TileValue, value)
            for name, access, _, _ in self.slots()
            if access is not EffectKind.SCRATCH
            and (value := getattr(self, name)) is not None
            and isinstance(value.type, TileBufType)
        }

    def given_scratch(self) -> TileValue | None:
        return getattr(self, "tmp", None)

    def uses_scratch(self, target: Target) -> bool:
        return not target.works_in_registers

    def check(self, target: Target) -> None:
        tiles, tmp = self.tiles(), self.given_scratch()
        data = {name: tile for name, tile in tiles.items() if name not in self.NOT_DATA}
        rules.in_space(Space.VEC, **tiles, tmp=tmp)
        for rule in self.RULES:
            rule(**data)
        rules.dtype_in(self.DTYPES, target, **data)
        self.check_operands(target)
        if tmp is not None and self.uses_scratch(target):
            self.check_scratch(tmp, target)

    def check_operands(self, target: Target) -> None:
        """The rules that `RULES` and `DTYPES` cannot express."""

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        """The rules for a `tmp` that the target uses."""

    def scratch_type(self, target: Target) -> TileBufType | None:
        needed = self.given_scratch() is None and self.uses_scratch(target)
        return self.default_scratch() if needed else None

    def default_scratch(self) -> TileBufType | None:
        """A `tmp` that is large enough, or None if the op needs none or can take none."""
        return None


class ElementwiseOp(VectorOp):
    """Each element of dst's valid region comes from the same place in each source."""

    RULES: ClassVar = (rules.same_dtype, rules.rows_first, rules.same_valid_shape)


class UnaryVectorOp(ElementwiseOp):
    src = reads()
    dst = writes()


class BinaryVectorOp(ElementwiseOp):
    src0 = reads()
    src1 = reads()
    dst = writes()


class BinaryScratchOp(ElementwiseOp):
    src0 = reads()
    src1 = reads()
    tmp = scratch()
    dst = writes()


class VectorScalarOp(ElementwiseOp):
    src = reads()
    scalar = operand_def(NUMBER)
    dst = writes()


class ScalarScratchOp(ElementwiseOp):
    src = reads()
    scalar = operand_def(NUMBER)
    tmp = scratch()
    dst = writes()


ANY_LAYOUT = (rules.same_dtype, rules.same_valid_shape)
"""`RULES` for the elementwise ops that take column-major tiles too."""
