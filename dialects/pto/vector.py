"""What the families of vector arithmetic share."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import ClassVar, cast

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def
from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.conditions import Facts, TileFacts, builds, condition
from ptoc.dialects.pto.dtypes import ByArch, by_arch, dtype_of
from ptoc.dialects.pto.dtypes import per_block as per_block
from ptoc.dialects.pto.op import (
    NUMBER,
    EffectKind,
    MaskUse,
    TileOp,
    TileValue,
    reads,
    scratch,
    writes,
)
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import A3, MAX_REPEATS, REPEAT_BYTES, Space, Target

FLOATS = by_arch("f16 f32")
ARITHMETIC = by_arch(a3="i16 i32 f16 f32", a5="i8 i16 i32 f16 bf16 f32")
PRODUCTS = by_arch(a3="i16 i32 f16 f32", a5="i16 i32 f16 bf16 f32")


SIGNED = "i16 i32 f16 f32"
"""What A3 does arithmetic on."""

COPY_TO_ROWS = "copy the sources to row-major tiles with pto.ttrans"
AS_ROWS = "view each column-major tile as its row-major transpose, with pto.treshape"
SAME_VALID = "give the sources the valid shape of dst"


class Precision(StrEnum):
    DEFAULT = "default"
    HIGH = "high_precision"


def scalar_matches(scalar: SSAValue, tile: TileValue) -> None:
    if dtype_of(scalar.type) is not tile.type.dtype:
        raise VerifyException(f"expects a scalar of type {tile.type.dtype}, not {scalar.type}")


class VectorOp(TileOp):
    """An op on UB tiles. A target that works in registers needs no scratch for these."""

    DTYPES: ClassVar[ByArch] = ARITHMETIC

    BUILDS: ClassVar = builds(a3=SIGNED)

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

    def data_tiles(self) -> dict[str, TileValue]:
        return {name: tile for name, tile in self.tiles().items() if name not in self.NOT_DATA}

    def given_scratch(self) -> TileValue | None:
        return getattr(self, "tmp", None)

    def uses_scratch(self, target: Target) -> bool:
        return not target.works_in_registers

    def check(self, target: Target) -> None:
        tiles, data, tmp = self.tiles(), self.data_tiles(), self.given_scratch()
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


def has_columns(tiles: Iterable[TileValue]) -> bool:
    return not all(tile.type.is_row_major for tile in tiles)


class ElementwiseOp(VectorOp):
    """Each element of dst's valid region comes from the same place in each source."""

    RULES: ClassVar = (rules.same_dtype, rules.rows_first_or_columns, rules.same_valid_shape)

    NEEDS_SAME_VALID: ClassVar[bool] = False
    """Whether A3 skips the op if the valid shapes differ. Otherwise it only asserts."""

    def mask_use(self) -> MaskUse:
        """A long enough run of elements is counted, not masked."""
        dst = self.tiles()["dst"].type
        is_long = dst.valid[1] == dst.cols and dst.size > MAX_REPEATS * REPEAT_BYTES
        return MaskUse.SETS if is_long else self.MASK

    def has_unlike_shapes(self, facts: Facts) -> bool:
        *sources, dst = map(facts.tile, self.tiles().values())
        return any(src.valid != dst.valid for src in sources) and not dst.is_empty

    @condition("does not build for column-major tiles", AS_ROWS)
    def takes_only_rows(self, facts: Facts) -> bool:
        return has_columns(self.tiles().values())

    @condition("does nothing on A3, as a source's valid shape is not {dst}'s", SAME_VALID, on=A3)
    def skips_unlike_shapes(self, facts: Facts) -> bool:
        return self.NEEDS_SAME_VALID and self.has_unlike_shapes(facts)

    @condition(
        "trips a debug assertion, as a source's valid shape is not {dst}'s",
        SAME_VALID,
        is_fault=False,
    )
    def asserts_like_shapes(self, facts: Facts) -> bool:
        return self.has_unlike_shapes(facts)


class OneSourceOp(ElementwiseOp):
    """The library has two sets of loops for these: one for a tile alone, one with a scalar."""

    HAS_SCALAR_LOOPS: ClassVar[bool] = True

    def ends(self, facts: Facts) -> tuple[TileFacts, TileFacts]:
        src, *_, dst = map(facts.tile, self.tiles().values())
        return src, dst

    def steps_by_rows(self, facts: Facts) -> bool:
        """Whether the loops do more than run from the first element on."""
        src, dst = self.ends(facts)
        is_dense = src.has_full_width and dst.has_full_width
        return not (is_dense or src.type.rows == dst.type.rows == 1)

    @condition("steps through {dst} and its source as if both were row-major", AS_ROWS)
    def takes_only_rows(self, facts: Facts) -> bool:
        if not has_columns(self.tiles().values()):
            return False
        src, dst = self.ends(facts)
        if not self.HAS_SCALAR_LOOPS or src.type.strides != dst.type.strides:
            return True
        is_right = dst.is_one_run and not self.steps_by_rows(facts)
        return not (is_right or dst.is_empty or dst.valid == (1, 1))

    @condition(
        "skips whole repeats of {dst} on A3, as a pitch or a row count overflows its 8 bits",
        "copy the source to a tile of dst's shape first, or work a row at a time",
        on=A3,
    )
    def skips_repeats(self, facts: Facts) -> bool:
        src, dst = self.ends(facts)
        height, repeats = dst.type.rows, dst.type.cols // dst.repeat
        if self.HAS_SCALAR_LOOPS:
            fields, tallest = (src.pitch, dst.pitch), max(height, src.type.rows)
        else:
            fields, tallest = (src.pitch, dst.pitch, src.type.rows), height
        if max(fields) <= MAX_REPEATS or height > dst.repeat or tallest <= repeats:
            return False
        if not self.steps_by_rows(facts) or (repeats > 1 and tallest * repeats < 4):
            return False
        return dst.cols >= dst.repeat + self.HAS_SCALAR_LOOPS and dst.rows > 0


class UnaryVectorOp(OneSourceOp):
    HAS_SCALAR_LOOPS: ClassVar[bool] = False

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
