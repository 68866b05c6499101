"""Ops that spread one value along each row, or down each column."""

import math
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import opt_prop_def
from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.conditions import Facts, TileFacts, builds, condition, units
from ptoc.dialects.pto.dtypes import UP_TO_32_BITS, DType, by_arch, per_block
from ptoc.dialects.pto.layouts import emitted_type
from ptoc.dialects.pto.op import SCALAR_DETOUR, MaskUse, TileValue, reads, scratch, writes
from ptoc.dialects.pto.ops.elementwise import DivPrecisionAttr
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import Extent
from ptoc.dialects.pto.vector import FLOATS, VectorOp
from ptoc.target import A3, A5, MAX_REPEATS, REPEAT_BYTES, Target

Valid = tuple[Extent, Extent]


_SWAPS = "spreads {src0} on A3, as its valid shape is not that of {dst}"
_ONE_BLOCK = "first spread it over a tile that is one block wide, with pto.trowexpand"


class ExpandOp(VectorOp):
    INSTRUCTIONS: ClassVar[str] = "copy"
    BUILDS: ClassVar = builds()
    DTYPES: ClassVar = UP_TO_32_BITS
    IN_PLACE: ClassVar = False

    src = reads()
    dst = writes()


class SpreadingOp(VectorOp):
    """One source is as large as dst, and the other is spread over it: usually src1."""

    def spreads_src0(self, src0: Valid, src1: Valid, dst: Valid) -> bool:
        """Decides by the valid shapes, which may be the static ones or those at run time."""
        return any(map(rules.differ, src0, dst)) and not any(map(rules.differ, src1, dst))

    def sources(self) -> tuple[str, str]:
        """The names of the whole source and of the spread one, as far as their types tell."""
        swapped = self.spreads_src0(*(tile.type.valid for tile in self.tiles().values()))
        return ("src1", "src0") if swapped else ("src0", "src1")

    @property
    def spread(self) -> TileValue:
        return getattr(self, self.sources()[1])

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        return read is not self.spread

    def sides(self, facts: Facts) -> tuple[TileFacts, TileFacts, TileFacts]:
        """The whole source, the spread one and dst."""
        src0, src1, dst = map(facts.tile, self.tiles().values())
        swaps = self.spreads_src0(src0.valid, src1.valid, dst.valid)
        return (src1, src0, dst) if swaps else (src0, src1, dst)


class RowExpandOp(SpreadingOp):
    """A column-major source gives each row one value. A row-major one gives it a 32-byte block,
    which repeats along the row."""

    INSTRUCTIONS: ClassVar[str] = "spread"

    src0 = reads()
    src1 = reads()
    tmp = scratch()
    dst = writes()

    def spreads_src0(self, src0: Valid, src1: Valid, dst: Valid) -> bool:
        if self.src0.type.is_row_major != self.src1.type.is_row_major:
            return self.src1.type.is_row_major
        return super().spreads_src0(src0, src1, dst)

    def hidden_scratch(self, target: Target) -> range | None:
        # A3 first widens each value of a column to a block.
        widens = not self.spread.type.is_row_major
        return target.hidden_scratch if widens and self.tmp is None else None

    def check_operands(self, target: Target) -> None:
        rules.rows_first(dst=self.dst)

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        whole, spread = (self.tiles()[name].type for name in self.sources())
        rules.require(
            not (spread.is_row_major or rules.differ(spread.valid[1], 1))
            and not any(map(rules.differ, whole.valid, self.dst.type.valid)),
            f"takes a tmp on {target} only to spread one column of a column-major tile "
            "along a source with the valid shape of dst",
        )
        rules.same_dtype(dst=self.dst, tmp=tmp)
        rules.holds_bytes(self.scratch_size(), tmp=tmp)

    def scratch_size(self) -> int:
        """A block for each row, in whole repeats; many rows are done in several rounds."""
        rows = self.dst.type.valid[0]
        return REPEAT_BYTES * (32 if rows is None else math.ceil(rows / 8) if rows < 256 else 30)

    @condition(_SWAPS, "give src0 the valid shape of dst", on=A3)
    def swaps_sources(self, facts: Facts) -> bool:
        whole, _, dst = self.sides(facts)
        return whole is facts.tile(self.src0) and whole.valid != dst.valid and not dst.is_empty

    @condition("reads a whole block of a row-major source for each row of {dst}", _ONE_BLOCK)
    def reads_a_block(self, facts: Facts) -> bool:
        _, spread, dst = self.sides(facts)
        return spread.type.is_row_major and spread.cols == 1 and dst.cols > 1 and dst.rows > 0

    @condition("takes the rows of the source that it spreads to be one block apart", _ONE_BLOCK)
    def misses_rows(self, facts: Facts) -> bool:
        whole, spread, dst = self.sides(facts)
        # Of two sources that both have dst's valid shape, the narrower is spread.
        pitch = min(whole.pitch, spread.pitch) if spread.valid == dst.valid else spread.pitch
        return spread.type.is_row_major and pitch > 1 and dst.rows > 1 and dst.cols > 0

    @condition("overruns {tmp} on A3", "give tmp a block for each row, in eights", on=A3)
    def overruns_scratch(self, facts: Facts) -> bool:
        rows = facts.tile(self.dst).rows
        repeats = units(rows, 8) if rows < 256 else 30
        return self.tmp is not None and self.tmp.type.size < repeats * REPEAT_BYTES


class CheckedRowExpandOp(RowExpandOp):
    """The forms whose shapes ptoas verifies."""

    def check_operands(self, target: Target) -> None:
        super().check_operands(target)
        tiles, (whole, spread) = self.tiles(), self.sources()
        rules.rows_first(**{whole: tiles[whole]})
        rules.same_valid_shape(**{whole: tiles[whole]}, dst=self.dst)
        rules.same_valid_rows(**{spread: tiles[spread]}, dst=self.dst)
        tile = tiles[spread].type
        cols = per_block(tile.dtype) if tile.is_row_major else 1
        # ptoas counts bf16 as if it were 32 bits wide.
        if tile.valid[1] not in (cols, None) and (tile.dtype, tile.valid[1]) != (DType.BF16, 8):
            raise VerifyException(
                f"expects a valid width of {cols} in {spread}, which is {tile.blayout}"
            )


class GuardedRowExpandOp(CheckedRowExpandOp):
    """Takes an empty dst only as 0x0, which marks an op that does nothing."""

    def check_operands(self, target: Target) -> None:
        rules.same_dtype(dst=self.dst, tmp=self.tmp)
        if self.dst.type.valid != (0, 0):
            rules.not_empty(dst=self.dst)
            super().check_operands(target)

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        if self.dst.type.valid != (0, 0):
            super().check_scratch(tmp, target)


class ColumnExpandOp(SpreadingOp):
    """Only the first row of the spread source is read."""

    RULES: ClassVar = (rules.same_dtype, rules.rows_first, rules.same_valid_cols)

    src0 = reads()
    src1 = reads()
    dst = writes()

    def check_operands(self, target: Target) -> None:
        name, _ = self.sources()
        alike = {name: self.tiles()[name], "dst": self.dst}
        rules.same_shape(**alike)
        rules.same_valid_shape(**alike)

    @condition(_SWAPS, "give src0 the valid shape of dst", on=A3)
    def swaps_sources(self, facts: Facts) -> bool:
        whole, _, dst = self.sides(facts)
        return whole.valid != dst.valid and dst.rows > 1 and dst.cols > 0

    @condition(
        "keeps the row count and the pitch of {dst} in 8 bits on A3, as its width is static",
        "give dst a valid shape of ?x?",
        on=A3,
    )
    def overflows_fields(self, facts: Facts) -> bool:
        whole, _, dst = self.sides(facts)
        overflows = max(whole.pitch, dst.pitch) > MAX_REPEATS or dst.rows > MAX_REPEATS
        return dst.has_full_width and overflows and dst.rows > 1


class TRowExpandOp(ExpandOp):
    """dst[i, j] = src[i, 0]."""

    name = "pto.trowexpand"

    def check_operands(self, target: Target) -> None:
        rules.unboxed(src=self.src)
        rules.row_major(dst=self.dst)
        if self.dst.type.valid != (0, 0):
            rules.not_empty(src=self.src, dst=self.dst)
            rules.same_valid_rows(src=self.src, dst=self.dst)

    def _is_one_broadcast(self) -> bool:
        """Whether one instruction widens each value to a block. Otherwise S reads them."""
        src, dst = emitted_type(self.src), emitted_type(self.dst)
        line = (1, dst.rows) if src.is_row_major else (dst.rows, 1)
        is_whole = src.valid == src.shape == line and dst.valid == dst.shape
        return is_whole and dst.dtype.size > 1 and dst.cols == per_block(dst.dtype)

    def mask_use(self) -> MaskUse:
        return MaskUse.IGNORES if self._is_one_broadcast() else MaskUse.SETS

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        return () if target.works_in_registers or self._is_one_broadcast() else SCALAR_DETOUR

    @condition("does not build for {src} on A5", "give src one valid column, or ?", on=A5)
    def has_wide_source(self, facts: Facts) -> bool:
        return self.src.type.valid[1] not in (1, None)


class TColExpandOp(ExpandOp):
    """dst[i, j] = src[0, j]."""

    name = "pto.tcolexpand"
    MASK: ClassVar = MaskUse.IGNORES
    RULES: ClassVar = (rules.same_dtype, rules.row_major, rules.same_valid_cols)


class TRowExpandAddOp(CheckedRowExpandOp):
    """dst[i, j] = src0[i, j] + src1[i, 0]."""

    name = "pto.trowexpandadd"


class TRowExpandSubOp(RowExpandOp):
    """dst[i, j] = src0[i, j] - src1[i, 0]."""

    name = "pto.trowexpandsub"


class TRowExpandMulOp(RowExpandOp):
    """dst[i, j] = src0[i, j] * src1[i, 0]."""

    name = "pto.trowexpandmul"


class TRowExpandDivOp(RowExpandOp):
    """dst[i, j] = src0[i, j] / src1[i, 0]."""

    name = "pto.trowexpanddiv"
    INSTRUCTIONS: ClassVar[str] = "div"
    DTYPES: ClassVar = by_arch(a3="f16 f32", a5="ui8 ui16 ui32 f16 bf16 f32")

    precision = opt_prop_def(DivPrecisionAttr, prop_name="precisionType")


class TRowExpandMaxOp(GuardedRowExpandOp):
    """dst[i, j] = max(src0[i, j], src1[i, 0])."""

    name = "pto.trowexpandmax"


class TRowExpandMinOp(GuardedRowExpandOp):
    """dst[i, j] = min(src0[i, j], src1[i, 0])."""

    name = "pto.trowexpandmin"


class TRowExpandExpdifOp(GuardedRowExpandOp):
    """dst[i, j] = exp(src0[i, j] - src1[i, 0])."""

    name = "pto.trowexpandexpdif"
    INSTRUCTIONS: ClassVar[str] = "spread exp"
    DTYPES: ClassVar = FLOATS

    def scratch_size(self) -> int:
        return 0  # ptoas takes any size here.


class TColExpandAddOp(ColumnExpandOp):
    """dst[i, j] = src0[i, j] + src1[0, j]."""

    name = "pto.tcolexpandadd"


class TColExpandSubOp(ColumnExpandOp):
    """dst[i, j] = src0[i, j] - src1[0, j]."""

    name = "pto.tcolexpandsub"


class TColExpandMulOp(ColumnExpandOp):
    """dst[i, j] = src0[i, j] * src1[0, j]."""

    name = "pto.tcolexpandmul"
    INSTRUCTIONS: ClassVar[str] = "mul"


class TColExpandDivOp(ColumnExpandOp):
    """dst[i, j] = src0[i, j] / src1[0, j]."""

    name = "pto.tcolexpanddiv"
    INSTRUCTIONS: ClassVar[str] = "div"
    DTYPES: ClassVar = by_arch(a3="f16 f32", a5="ui8 i16 i32 f16 bf16 f32")

    precision = opt_prop_def(DivPrecisionAttr, prop_name="precisionType")


class TColExpandMaxOp(ColumnExpandOp):
    """dst[i, j] = max(src0[i, j], src1[0, j])."""

    name = "pto.tcolexpandmax"


class TColExpandMinOp(ColumnExpandOp):
    """dst[i, j] = min(src0[i, j], src1[0, j])."""

    name = "pto.tcolexpandmin"


class TColExpandExpdifOp(ColumnExpandOp):
    """dst[i, j] = exp(src0[i, j] - src1[0, j])."""

    name = "pto.tcolexpandexpdif"
    INSTRUCTIONS: ClassVar[str] = "add exp"
    DTYPES: ClassVar = FLOATS
