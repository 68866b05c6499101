"""Histograms and random numbers. A5 only."""

from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, i32
from xdsl.irdl import operand_def, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.dtypes import by_arch
from ptoc.dialects.pto.extents import Corner
from ptoc.dialects.pto.layouts import TileFormat, laid_out
from ptoc.dialects.pto.op import TileOp, TileValue, reads, writes
from ptoc.dialects.pto.rules import differ, require
from ptoc.target import Space, Target

BINS = 256

_WORDS = by_arch("i32")


class THistogramOp(TileOp):
    """dst[i, b] counts the values in row i whose chosen byte is at most b.

    Only those count whose higher bytes are as idx says: idx[i, 0] for 16 bits, and for 32 bits the
    first column of idx, highest byte first.
    """

    name = "pto.thistogram"
    INSTRUCTIONS: ClassVar[str] = "and select add"
    DTYPES: ClassVar = by_arch("", "i16 i32")
    IN_PLACE: ClassVar[bool] = False

    src = reads()
    idx = reads()
    dst = writes()
    byte = opt_prop_def(IntegerAttr)
    is_high = opt_prop_def(BoolAttr, prop_name="isMSB")
    """The older way to choose byte 1 or 0."""

    @property
    def chosen_byte(self) -> int:
        if self.byte is not None:
            return self.byte.value.data
        return int(self.is_high is None or bool(self.is_high.value.data))

    @property
    def higher_bytes(self) -> int:
        return self.src.type.dtype.size - 1 - self.chosen_byte

    def produced(self, dst: TileValue) -> Corner:
        return self.valid_shape(self.src)[0], BINS

    def check(self, target: Target) -> None:
        require(self.DTYPES[target], f"is not on {target}")
        src, idx, dst, byte = self.src.type, self.idx.type, self.dst.type, self.chosen_byte
        rules.in_space(Space.VEC, src=self.src, idx=self.idx, dst=self.dst)
        rules.row_major(src=self.src, dst=self.dst)
        rules.dtype_in(self.DTYPES, target, src=self.src)
        rules.dtype_in(by_arch("i8"), target, idx=self.idx)
        rules.dtype_in(_WORDS, target, dst=self.dst)
        require(0 <= byte < src.dtype.size, f"has no byte {byte} in {src.dtype}")
        agrees = self.is_high is None or byte == bool(self.is_high.value.data)
        require(agrees, "is given a byte that contradicts isMSB")
        rules.same_valid_rows(src=self.src, dst=self.dst)
        require((dst.valid[1] or dst.cols) >= BINS, f"expects at least {BINS} columns in dst")
        if src.dtype.size == 2:
            laid_out(TileFormat.DN, idx=self.idx)
            rules.same_valid_rows(src=self.src, idx=self.idx)
            require(idx.cols == 1, "expects idx to be one column")
        elif rows := self.higher_bytes:
            rules.row_major(idx=self.idx)
            fits = idx.rows == rows and not differ(idx.valid[0] or None, rows)
            require(fits, f"expects {rows} rows in idx, one for each higher byte")


class TRandomOp(TileOp):
    """Fills dst with Philox 4x32 words, from a key and a 128-bit counter, low words first."""

    name = "pto.trandom"
    INSTRUCTIONS: ClassVar[str] = "mul mul mul mul mul and and and and and"
    DTYPES: ClassVar = by_arch("", "i32")

    key0 = operand_def(i32)
    key1 = operand_def(i32)
    counter0 = operand_def(i32)
    counter1 = operand_def(i32)
    counter2 = operand_def(i32)
    counter3 = operand_def(i32)
    dst = writes()
    rounds = opt_prop_def(IntegerAttr)

    @property
    def round_count(self) -> int:
        return self.rounds.value.data if self.rounds is not None else 10

    def is_inline(self, key: str) -> bool:
        return True

    def check(self, target: Target) -> None:
        require(self.DTYPES[target], f"is not on {target}")
        rules.in_space(Space.VEC, dst=self.dst)
        rules.row_major(dst=self.dst)
        rules.dtype_in(self.DTYPES, target, dst=self.dst)
        require(self.round_count in (7, 10), f"takes 7 or 10 rounds, not {self.round_count}")
