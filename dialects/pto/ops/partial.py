"""Ops on two sources whose valid regions differ. Where only one is valid, dst copies it."""

from typing import ClassVar

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.conditions import Facts, builds, condition
from ptoc.dialects.pto.dtypes import by_arch
from ptoc.dialects.pto.extents import Corner
from ptoc.dialects.pto.op import TileValue, reads, writes
from ptoc.dialects.pto.vector import AS_ROWS, PRODUCTS, VectorOp, has_columns
from ptoc.target import A3, PerTarget, Target


def _check_regions(src0: TileValue, src1: TileValue, dst: TileValue, *, one_is_whole: bool) -> None:
    for src in (src0, src1):
        rules.valid_at_least(*src.type.valid, dst=dst)
    partial = (any(map(rules.differ, src.type.valid, dst.type.valid)) for src in (src0, src1))
    rules.require(
        not (one_is_whole and all(partial)), "expects src0 or src1 to have the valid shape of dst"
    )


class PartialOp(VectorOp):
    ONE_IS_WHOLE: ClassVar = PerTarget(a3=True, a5=False)

    src0 = reads()
    src1 = reads()
    dst = writes()

    def check_operands(self, target: Target) -> None:
        _check_regions(self.src0, self.src1, self.dst, one_is_whole=self.ONE_IS_WHOLE[target])

    @condition("does not build for column-major tiles on A3", AS_ROWS, on=A3)
    def takes_only_rows(self, facts: Facts) -> bool:
        return has_columns(self.tiles().values())

    @condition(
        "does nothing on A3 unless {src0} or {src1} has the valid shape of {dst}",
        "give dst the valid shape of the larger source",
        on=A3,
    )
    def skips_unlike_shapes(self, facts: Facts) -> bool:
        *sources, dst = map(facts.tile, self.tiles().values())
        return all(src.valid != dst.valid for src in sources) and not dst.is_empty


class PartialExtremeOp(PartialOp):
    RULES: ClassVar = (rules.same_dtype, rules.same_shape)


class PartialArgOp(VectorOp):
    NOT_DATA: ClassVar = ("src0_idx", "src1_idx", "dst_idx")
    BUILDS: ClassVar = builds("f16 f32", "f16 f32")

    src0 = reads()
    src1 = reads()
    src0_idx = reads()
    src1_idx = reads()
    dst = writes()
    dst_idx = writes()

    def produced(self, dst: TileValue) -> Corner:
        return self.valid_shape(self.dst)

    def check_operands(self, target: Target) -> None:
        tiles = self.tiles()
        indices = {name: tiles[name] for name in self.NOT_DATA}
        rules.same_shape(**tiles)
        rules.same_dtype(**indices)
        rules.dtype_in(by_arch("i32"), target, **indices)
        _check_regions(self.src0, self.src1, self.dst, one_is_whole=True)
        for name, index in indices.items():
            values = name.removesuffix("_idx")
            rules.require(
                index.type.valid == tiles[values].type.valid,
                f"expects {name} to have the valid shape of {values}",
            )


class TPartAddOp(PartialOp):
    """dst[i, j] = src0[i, j] + src1[i, j], or whichever of the two is valid."""

    name = "pto.tpartadd"


class TPartMulOp(PartialOp):
    """dst[i, j] = src0[i, j] * src1[i, j], or whichever of the two is valid."""

    name = "pto.tpartmul"
    INSTRUCTIONS: ClassVar[str] = "mul"
    DTYPES: ClassVar = PRODUCTS


class TPartMaxOp(PartialExtremeOp):
    """dst[i, j] = max(src0[i, j], src1[i, j]), or whichever of the two is valid."""

    name = "pto.tpartmax"


class TPartMinOp(PartialExtremeOp):
    """dst[i, j] = min(src0[i, j], src1[i, j]), or whichever of the two is valid."""

    name = "pto.tpartmin"


class TPartArgMaxOp(PartialArgOp):
    """Like tpartmax, and dst_idx takes the index of the source chosen. A tie goes to src0."""

    name = "pto.tpartargmax"


class TPartArgMinOp(PartialArgOp):
    """Like tpartmin, and dst_idx takes the index of the source chosen. A tie goes to src0."""

    name = "pto.tpartargmin"
