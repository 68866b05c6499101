"""Ops that move elements to fixed new places."""

from typing import TYPE_CHECKING, ClassVar

from xdsl.ir import SSAValue

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.conditions import Facts, condition, units
from ptoc.dialects.pto.dtypes import UP_TO_32_BITS, by_arch
from ptoc.dialects.pto.extents import ALL, Corner, known
from ptoc.dialects.pto.layouts import emitted_type, is_left_to_planner
from ptoc.dialects.pto.op import (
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
from ptoc.dialects.pto.rules import differ, require
from ptoc.dialects.pto.scratch_tiles import scratch_row
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import TileBufType, show_shape
from ptoc.dialects.pto.vector import AS_ROWS, COPY_TO_ROWS, has_columns
from ptoc.target import A3, BLOCK_BYTES, MAX_REPEATS, Pipe, Space, Target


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

    @condition("steps through its tiles as if they were row-major", COPY_TO_ROWS)
    def takes_only_rows(self, facts: Facts) -> bool:
        return has_columns([self.src0, self.src1, self.dst])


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


class TInterleaveOp(InterleavingOp):
    """Each row of dst0, then of dst1, takes elements from src0 and src1 in turn."""

    name = "pto.tinterleave"

    src0 = reads()
    src1 = reads()
    dst0 = writes()
    dst1 = writes()


class TDeinterleaveOp(InterleavingOp):
    """dst0 takes the even elements of each row of src0, then of src1; dst1 takes the odd ones."""

    name = "pto.tdeinterleave"

    src0 = reads()
    src1 = may_read()
    dst0 = writes()
    dst1 = writes()
