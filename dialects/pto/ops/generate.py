"""Ops that generate a tile from a scalar."""

from typing import ClassVar

from xdsl.dialects.builtin import I32, BoolAttr, IntegerAttr
from xdsl.irdl import operand_def, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.conditions import Facts, condition
from ptoc.dialects.pto.context import is_followed_by_mask_user
from ptoc.dialects.pto.dtypes import UP_TO_64_BITS, DType, by_arch
from ptoc.dialects.pto.extents import ALL, NOTHING, Corner
from ptoc.dialects.pto.op import (
    FIXED_INTEGER,
    MaskUse,
    TileOp,
    TileValue,
    scratch,
    writes,
)
from ptoc.dialects.pto.rules import require
from ptoc.dialects.pto.scratch_tiles import scratch_row
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import A3, Pipe, Target


class TCIOp(TileOp):
    """dst[0, j] = start + j, or start - j if `descending`."""

    name = "pto.tci"
    MASK: ClassVar = MaskUse.SETS
    IN_PLACE: ClassVar[bool] = False
    INSTRUCTIONS: ClassVar[str] = "copy"
    DTYPES: ClassVar = by_arch("i16 i32")

    start = operand_def(FIXED_INTEGER)
    tmp = scratch()
    dst = writes()
    descending = opt_prop_def(BoolAttr)

    def check(self, target: Target) -> None:
        dst = self.dst.type
        rules.dtype_in(self.DTYPES, target, dst=self.dst)
        require(
            self.start.type == dst.dtype.scalar_type,
            f"expects start to be {dst.dtype}, as dst is, not {self.start.type}",
        )
        rules.dtype_in(UP_TO_64_BITS, target, tmp=self.tmp)
        require(dst.cols != 1, "fills a row, so dst needs more than one column")
        if self.tmp is not None and self.uses_scratch(target):
            rules.vectors(tmp=self.tmp)
            rules.unboxed(tmp=self.tmp)
            rules.dtype_in(by_arch("i32 f32"), target, tmp=self.tmp)
            require(self.tmp.type.fractal == 512, "expects tmp to have fractal=512")
            rules.holds_bytes(self._scratch_bytes(cols=0), tmp=self.tmp)

    def produced(self, dst: TileValue) -> Corner:
        return (1, ALL) if dst.type.is_row_major or dst.type.rows == 1 else NOTHING

    def pipe(self, target: Target) -> Pipe:
        return Pipe.S if target.works_in_registers and self.tmp is None else Pipe.V

    def uses_scratch(self, target: Target) -> bool:
        return not target.works_in_registers

    def _scratch_bytes(self, cols: int) -> int:
        return 1792 if self.dst.type.dtype.size == 2 else 768 if cols < 64 else 2560

    def scratch_type(self, target: Target) -> TileBufType | None:
        size = self._scratch_bytes(self.dst.type.largest_valid[1])
        return scratch_row(DType.F32, size) if self.uses_scratch(target) else None

    @condition("does not build for {dst} on A3", "count in a signed type", on=A3)
    def lacks_type(self, facts: Facts) -> bool:
        return self.dst.type.dtype.is_unsigned

    @condition("does not build for {dst}", "give dst one row")
    def has_several_rows(self, facts: Facts) -> bool:
        return facts.tile(self.dst).type.rows > 1

    @condition("overruns {tmp} on A3", "leave tmp out, or give it 2560 bytes", on=A3)
    def overruns_scratch(self, facts: Facts) -> bool:
        needed = self._scratch_bytes(facts.tile(self.dst).cols)
        return self.tmp is not None and self.tmp.type.size < needed

    @condition(
        "gives -(start + j) on A3, not start - j", "count up from -start, then negate", on=A3
    )
    def negates_start(self, facts: Facts) -> bool:
        return bool(self.descending) and facts.integer(self.start) != 0

    @condition(
        "leaves the vector mask set for {dst} on A3, which cuts the next vector op short",
        "follow it with a pto.texpands, of its tmp for one",
        on=A3,
    )
    def leaves_mask(self, facts: Facts) -> bool:
        dst = facts.tile(self.dst)
        if self.descending:  # Only the negation of whole 16-bit repeats restores the mask.
            leaves = dst.type.dtype.size == 4 or dst.cols < dst.repeat
        else:
            leaves = dst.cols < dst.repeat or dst.cols % dst.repeat != 0
        return leaves and is_followed_by_mask_user(self, facts.target)


class TTriOp(TileOp):
    """dst[i, j] = 1 if j <= i + diagonal, else 0. With `upperOrLower = 1`, if j >= i + diagonal."""

    name = "pto.ttri"
    MASK: ClassVar = MaskUse.SETS
    INSTRUCTIONS: ClassVar[str] = "copy"
    DTYPES: ClassVar = by_arch(a3="i16 i32 f16 f32", a5="i8 i16 i32 f16 bf16 f32")

    diagonal = operand_def(FIXED_INTEGER)
    dst = writes()
    upper = opt_prop_def(IntegerAttr[I32], prop_name="upperOrLower")

    def is_inline(self, key: str) -> bool:
        return key == "upperOrLower"

    def check(self, target: Target) -> None:
        rules.vectors(dst=self.dst)
        rules.dtype_in(self.DTYPES, target, dst=self.dst)
        require(
            self.upper is None or self.upper.value.data in (0, 1),
            "expects upperOrLower to be 0 (lower) or 1 (upper)",
        )
