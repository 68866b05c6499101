"""Ops that move elements to fixed new places, and ops that generate a tile from a scalar."""

from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import I32, BoolAttr, IntegerAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.attributes import BracketedEnum
from ptoc.dialects.pto.conditions import Facts, condition, units
from ptoc.dialects.pto.context import is_followed_by_mask_user, writers
from ptoc.dialects.pto.dtypes import UP_TO_32_BITS, UP_TO_64_BITS, DType, by_arch
from ptoc.dialects.pto.extents import ALL, NOTHING, Corner, known
from ptoc.dialects.pto.layouts import TileFormat, emitted_type, is_left_to_planner
from ptoc.dialects.pto.op import (
    FIXED_INTEGER,
    SCALAR_DETOUR,
    V_TO_S,
    MaskUse,
    TileOp,
    TileValue,
    may_read,
    reads,
    scratch,
    updates,
    writes,
)
from ptoc.dialects.pto.ops.transfer import TLoadOp
from ptoc.dialects.pto.rules import differ, exceeds, require
from ptoc.dialects.pto.scratch_tiles import scratch_row
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import Pad, TileBufType, show_shape
from ptoc.dialects.pto.vector import AS_ROWS, has_columns
from ptoc.target import A3, BLOCK_BYTES, MAX_REPEATS, Pipe, Space, Target
from ptoc.target import round_up as round_up


@irdl_op_definition
class TTransOp(TileOp):
    """dst[j, i] = src[i, j] over the valid region of src."""

    name = "pto.ttrans"
    MASK: ClassVar = MaskUse.IGNORES
    IN_PLACE: ClassVar[bool] = False
    INSTRUCTIONS: ClassVar[str] = "transpose"
    DTYPES: ClassVar = UP_TO_32_BITS

    src = reads()
    tmp = scratch()
    dst = writes()

    def check(self, target: Target) -> None:
        rules.same_dtype(src=self.src, tmp=self.tmp, dst=self.dst)
        rules.dtype_in(self.DTYPES, target, src=self.src)
        rules.distinct(src=self.src, dst=self.dst)
        if not target.works_in_registers:
            rules.rows_first(src=self.src)
        else:
            for name, tile in ("src", self.src.type), ("dst", self.dst.type):
                line = (tile.cols if tile.is_row_major else tile.rows) * tile.dtype.size
                require(
                    line % BLOCK_BYTES == 0,
                    f"expects the lines of {name} to be a multiple of {BLOCK_BYTES} bytes, "
                    f"not {line}",
                )
        rules.holds_bytes(self._least_scratch(target), tmp=self.tmp)

    def _least_scratch(self, target: Target) -> int:
        """What ptoas asks for."""
        src = self.src.type
        blocks, rest = divmod(src.cols * src.dtype.size, BLOCK_BYTES)
        aligned = self.dst.type.cols % self._strip == 0 and rest == 0 and blocks <= MAX_REPEATS
        return src.size if aligned and not target.works_in_registers else BLOCK_BYTES

    def produced(self, dst: TileValue) -> Corner:
        rows, cols = self.valid_shape(self.src)
        return cols, rows

    @property
    def _strip(self) -> int:
        """The rows that A3 transposes at once."""
        return 32 if self.src.type.dtype.size == 1 else 16

    def scratch_bytes(self, rows: int, cols: int) -> int:
        blocks = units(cols * self.src.type.dtype.size, BLOCK_BYTES)
        return units(rows, self._strip) * self._strip * blocks * BLOCK_BYTES

    def uses_scratch(self, target: Target) -> bool:
        """Otherwise A3 moves one element at a time."""
        return not target.works_in_registers and emitted_type(self.dst).cols % self._strip == 0

    def scratch_type(self, target: Target) -> TileBufType | None:
        if target.works_in_registers:
            return None
        size = self.scratch_bytes(*self.src.type.largest_valid) if self.uses_scratch(target) else 0
        return scratch_row(self.src.type.dtype, max(size, self._least_scratch(target)))

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        """All goes through tmp first. The vendor's documents forbid it, so the planner does not."""
        return self.uses_scratch(target) and not is_left_to_planner(written, read)

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        return () if target.works_in_registers or self.uses_scratch(target) else SCALAR_DETOUR

    @condition("takes {src} and {dst} to be row-major", AS_ROWS)
    def takes_only_rows(self, facts: Facts) -> bool:
        return has_columns([self.src, self.dst])

    @condition(
        "overruns {tmp} on A3, which transposes {src} in whole blocks and strips of rows",
        "leave tmp out, or round its rows up to 16, or 32 for 8-bit types",
        on=A3,
    )
    def overruns_scratch(self, facts: Facts) -> bool:
        if self.tmp is None or facts.tile(self.dst).type.cols % self._strip:
            return False
        return self.tmp.type.size < self.scratch_bytes(*facts.tile(self.src).valid)


class ConcatOp(TileOp):
    IN_PLACE: ClassVar[bool] = False
    DTYPES: ClassVar = UP_TO_32_BITS

    if TYPE_CHECKING:  # Each op declares these itself, because its own operands would come first.
        src0: TileValue
        src1: TileValue

    def check_tiles(self, target: Target, dst: TileValue, **counts: TileValue) -> None:
        sources = {"src0": self.src0, "src1": self.src1}
        rules.same_dtype(**sources, dst=dst)
        rules.dtype_in(self.DTYPES, target, dst=dst)
        rules.same_valid_rows(dst=dst, **sources, **counts)
        rules.in_space(Space.VEC, **sources, **counts, dst=dst)
        if target.works_in_registers:
            rules.rows_first(**sources, **counts, dst=dst)

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        cols = SSAValue.get(written, type=TileBufType).type.cols
        return read is self.src0 and read is not self.src1 and cols == self.src0.type.cols


@irdl_op_definition
class TConcatOp(ConcatOp):
    """Each row of dst is the valid part of that row of src0, then of src1."""

    name = "pto.tconcat"
    MASK: ClassVar = MaskUse.IGNORES
    INSTRUCTIONS: ClassVar[str] = "copy"

    src0 = reads()
    src1 = reads()
    dst = writes()

    def check(self, target: Target) -> None:
        self.check_tiles(target, self.dst)
        left, right, room = self.src0.type.valid[1], self.src1.type.valid[1], self.dst.type.cols
        require(
            left is None or right is None or left + right <= room,
            f"cannot fit {left} + {right} columns in the {room} of dst",
        )

    def produced(self, dst: TileValue) -> Corner:
        widths = (known(self.valid_shape(src)[1]) or 0 for src in (self.src0, self.src1))
        return ALL, sum(widths)

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        seam = (known(self.valid_shape(self.src0)[1]) or 0) * self.dst.type.dtype.size
        by_scalars = seam % BLOCK_BYTES and not target.works_in_registers
        return (V_TO_S, Flag(Pipe.MTE2, Pipe.S)) if by_scalars else ()

    @condition(
        "steps through its tiles as if they were row-major",
        "copy the sources to row-major tiles with pto.ttrans",
    )
    def takes_only_rows(self, facts: Facts) -> bool:
        return has_columns([self.src0, self.src1, self.dst])


@irdl_op_definition
class TConcatIdxOp(ConcatOp):
    """Like tconcat, with widths for each row: countN[i, 0] over the size of a count in bytes."""

    name = "pto.tconcatidx"

    src0 = reads()
    src1 = reads()
    count0 = reads()
    count1 = reads()
    dst = updates()

    def check(self, target: Target) -> None:
        counts = {"count0": self.count0, "count1": self.count1}
        self.check_tiles(target, self.dst, **counts)
        rules.same_dtype(**counts)
        rules.dtype_in(by_arch("i8 i16 i32"), target, **counts)
        for name, tile in (counts | {"dst": self.dst}).items():
            dtype = tile.type.dtype
            require(dtype is dtype.signless, f"takes signless integers, but {name} is {dtype}")
        for name, tile in counts.items():
            require(tile.type.valid[1] != 0, f"expects {name} to have a valid column")


class InterleavingOp(TileOp):
    """A5 only. Two tiles side by side stand for one that is twice as wide."""

    DTYPES: ClassVar = by_arch(a3="", a5="i8 i16 i32 f16 bf16 f32")
    IN_PLACE: ClassVar[bool] = False

    if TYPE_CHECKING:
        dst0: TileValue

    def produced(self, dst: TileValue) -> Corner:
        return self.valid_shape(self.dst0)

    def check(self, target: Target) -> None:
        require(self.DTYPES[target], f"needs A5, not {target}")
        tiles = {slot.name: getattr(self, slot.name) for slot in self.slots()}
        rules.vectors(**tiles)
        rules.same_dtype(**tiles)
        rules.dtype_in(self.DTYPES, target, **tiles)
        rows, cols = tiles["src0"].type.valid
        require(not (cols or 0) % 2, f"expects an even number of valid columns, not {cols}")
        if tiles["src1"] is None:
            half = rows, cols and cols // 2
            del tiles["src0"], tiles["src1"]
            for name, tile in tiles.items():
                require(
                    not any(map(differ, tile.type.valid, half)),
                    f"expects {name} to have valid shape {show_shape(half)}",
                )
        rules.same_valid_shape(**tiles)


@irdl_op_definition
class TInterleaveOp(InterleavingOp):
    """Each row of dst0, then of dst1, takes elements from src0 and src1 in turn."""

    name = "pto.tinterleave"

    src0 = reads()
    src1 = reads()
    dst0 = writes()
    dst1 = writes()


@irdl_op_definition
class TDeinterleaveOp(InterleavingOp):
    """dst0 takes the even elements of each row of src0, then of src1; dst1 takes the odd ones."""

    name = "pto.tdeinterleave"

    src0 = reads()
    src1 = may_read()
    dst0 = writes()
    dst1 = writes()


class PadName(StrEnum):
    NULL = "null"
    ZERO = "zero"
    MAX = "max"
    MIN = "min"


@irdl_attr_definition
class PadValueAttr(BracketedEnum[PadName]):
    name = "pto.pad_value"


@irdl_op_definition
class TFillPadOp(TileOp):
    """Copies the valid region of src, and fills the rest of dst with dst's pad value."""

    name = "pto.tfillpad"
    MASK: ClassVar = MaskUse.SETS
    INSTRUCTIONS: ClassVar[str] = "copy"
    DTYPES: ClassVar = UP_TO_32_BITS

    src = reads()
    dst = writes()
    pad_value = opt_prop_def(PadValueAttr, prop_name="padValue")

    def check(self, target: Target) -> None:
        src, dst = self.src.type, self.dst.type
        require("mode" not in self.attributes, "takes no mode: the shapes and addresses decide it")
        rules.same_element_size(self.src, self.dst)
        if not dst.dtype.is_low_precision:
            rules.dtype_in(self.DTYPES, target, dst=self.dst)
        require(
            not any(map(exceeds, src.shape, dst.shape)),
            f"cannot fit src, {show_shape(src.shape)}, in dst, {show_shape(dst.shape)}",
        )
        if src.shape != dst.shape:
            rules.in_space(Space.VEC, src=self.src, dst=self.dst)
        require(src == dst or not self._in_mat, "expects src and dst to have one type in mat")
        require(dst.pad is not Pad.NULL, "expects dst to have a pad value: pad=1, 2 or 3")
        if self.pad_value is not None:
            require(dst.space is Space.MAT, "takes a padValue only in mat")
            require(self.pad_value.data.name == dst.pad.name, "expects padValue to be dst's pad")

    @property
    def _in_mat(self) -> bool:
        return self.src.type.space is self.dst.type.space is Space.MAT

    def pipe(self, target: Target) -> Pipe:
        return Pipe.MTE1 if self._in_mat else Pipe.V

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        return self.src.type.shape == self.dst.type.shape

    def tied_operands(self) -> tuple[SSAValue, ...]:
        return (self.src, self.dst) if self._in_mat else ()

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        src, dst = self.src.type, self.dst.type
        by_scalars = dst.dtype.size == 1 and src.pad is not dst.pad
        return (V_TO_S,) if by_scalars and not target.works_in_registers else ()

    def _ends_mid_block(self, facts: Facts) -> bool:
        src = facts.tile(self.src)
        return not self._in_mat and src.cols % src.block != 0 and src.rows > 0

    @condition("steps through {src} and {dst} as if both were row-major", AS_ROWS)
    def takes_only_rows(self, facts: Facts) -> bool:
        return not self._in_mat and has_columns([self.src, self.dst])

    @condition(
        "leaves the rest of each row's last block on A3, as {src} has the pad of {dst}",
        "give src no pad",
        on=A3,
    )
    def trusts_padding(self, facts: Facts) -> bool:
        if self.src.type.pad is not self.dst.type.pad or not self._ends_mid_block(facts):
            return False
        cols, fills = facts.tile(self.src).cols, writers(self.src, self)
        # A load has padded that block already.
        return not fills or not all(
            isinstance(op, TLoadOp) and facts.tile_at(op, tile).cols == cols for op, tile in fills
        )

    @condition("pads only 510 rows of {src} on A3", "pad it in parts", on=A3)
    def misses_rows(self, facts: Facts) -> bool:
        src, dst = self.src.type, self.dst.type
        is_masked = src.pad is not dst.pad and src.dtype.size > 1
        is_tall = facts.tile(self.src).rows > 2 * MAX_REPEATS
        return is_masked and is_tall and self._ends_mid_block(facts)

    @condition("never reads {src}: in mat it only pads {dst}", "use one tile for both")
    def does_not_copy(self, facts: Facts) -> bool:
        return self._in_mat and facts.tile(self.src).address != facts.tile(self.dst).address

    @condition("does not build for {dst}", "in mat, pad only NZ tiles, and only with zero")
    def pads_mat_otherwise(self, facts: Facts) -> bool:
        dst = self.dst.type
        return self._in_mat and (dst.pad is not Pad.ZERO or TileFormat.of(dst) is not TileFormat.NZ)


@irdl_op_definition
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


@irdl_op_definition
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
