"""What the families of vector arithmetic share."""

import math
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from typing import ClassVar, cast

from xdsl.dialects.builtin import AnyFloat, IntegerType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.pto import rules, syntax
from ptoc.dialects.pto.dtypes import ByArch, DType, by_arch, dtype_of
from ptoc.dialects.pto.op import EffectKind, Role, TileOp, TileValue, reads, scratch, writes
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import A3, BLOCK_BYTES, Space, Target

NUMBER = Role(IntegerType | AnyFloat, "an integer or a float")

FLOATS = by_arch("f16 f32")
ARITHMETIC = by_arch(a3="i16 i32 f16 f32", a5="i8 i16 i32 f16 bf16 f32")
PRODUCTS = by_arch(a3="i16 i32 f16 f32", a5="i16 i32 f16 bf16 f32")
ANY_ELEMENT = by_arch("i8 i16 i32 f16 bf16 f32")


class Precision(StrEnum):
    DEFAULT = "default"
    HIGH = "high_precision"


def per_block(dtype: DType) -> int:
    return BLOCK_BYTES // dtype.size


def scratch_of(dtype: DType, rows: int, cols: int) -> TileBufType:
    """The smallest legal tile that holds rows x cols elements."""
    blocks = max(math.ceil(cols / per_block(dtype)), 1)
    return TileBufType.full(dtype, max(rows, 1), blocks * per_block(dtype))


def largest_valid(tile: TileBufType) -> tuple[int, int]:
    """The valid shape, with each `?` at its limit."""
    rows, cols = tile.valid
    return tile.rows if rows is None else rows, tile.cols if cols is None else cols


def scratch_like(tile: TileBufType) -> TileBufType:
    return replace(scratch_of(tile.dtype, *tile.shape), valid=largest_valid(tile))


def scalar_matches(scalar: SSAValue, tile: TileValue) -> None:
    if dtype_of(scalar.type) is not tile.type.dtype:
        raise VerifyException(f"expects a scalar of type {tile.type.dtype}, not {scalar.type}")


def print_attributes_inside(op: TileOp, printer: Printer) -> None:
    """For the few ops whose whole attribute dictionary stands inside `ins(...)`."""
    syntax.print_group(printer, "ins", op.written(in_outs=False), op.entries())
    syntax.print_group(printer, "outs", op.written(in_outs=True))


class VectorOp(TileOp):
    """An op on UB tiles. Only A3 needs scratch for these: A5 works in registers."""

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
        return target is A3

    def check(self, target: Target) -> None:
        tiles, tmp = self.tiles(), self.given_scratch()
        data = {name: tile for name, tile in tiles.items() if name not in self.NOT_DATA}
        rules.in_space(Space.VEC, **tiles, tmp=tmp)
        for rule in self.RULES:
            rule(**data)
        rules.dtype_in(self.DTYPES, target, **data)
        self.check_operands(target)
        if tmp is not None and self.uses_scratch(target):
            self.check_scratch(tmp)

    def check_operands(self, target: Target) -> None:
        """The rules that `RULES` and `DTYPES` cannot express."""

    def check_scratch(self, tmp: TileValue) -> None:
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
