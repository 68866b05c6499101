"""Fills what lies outside a valid region."""

from enum import StrEnum
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.attributes import BracketedEnum
from ptoc.dialects.pto.conditions import Facts, condition
from ptoc.dialects.pto.context import writers
from ptoc.dialects.pto.dtypes import UP_TO_32_BITS
from ptoc.dialects.pto.layouts import TileFormat
from ptoc.dialects.pto.op import (
    V_TO_S,
    MaskUse,
    TileOp,
    reads,
    writes,
)
from ptoc.dialects.pto.ops.transfer import TLoadOp
from ptoc.dialects.pto.rules import exceeds, require
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import Pad, show_shape
from ptoc.dialects.pto.vector import AS_ROWS, has_columns
from ptoc.target import A3, A5, MAX_REPEATS, Pipe, Space, Target


class PadName(StrEnum):
    NULL = "null"
    ZERO = "zero"
    MAX = "max"
    MIN = "min"


@irdl_attr_definition
class PadValueAttr(BracketedEnum[PadName]):
    name = "pto.pad_value"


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
        "pads only the valid rows of {dst}",
        "make all its rows valid, if the others are read later",
        is_fault=False,
    )
    def leaves_rows(self, facts: Facts) -> bool:
        dst = facts.tile(self.dst)
        return not self._in_mat and (dst.rows < self.dst.type.rows or not dst.cols)

    @condition(
        "pads a negative number of rows on A5, as {dst} has fewer valid ones than {src}",
        "make all the rows of dst valid",
        on=A5,
    )
    def counts_backwards(self, facts: Facts) -> bool:
        return not self._in_mat and facts.tile(self.dst).rows < facts.tile(self.src).rows

    @condition("pads whole rows of the parent of {dst}", "pad a tile of its own, and copy that")
    def pads_parent(self, facts: Facts) -> bool:
        is_narrow = facts.tile(self.dst).type.cols > self.dst.type.cols
        return not self._in_mat and self.dst.type.is_row_major and is_narrow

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
