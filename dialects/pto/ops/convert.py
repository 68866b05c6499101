"""Conversions between element types."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import ClassVar, Self

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    opt_prop_def,
    prop_def,
)

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.conditions import Facts, builds, condition, signed
from ptoc.dialects.pto.context import is_read_again
from ptoc.dialects.pto.dtypes import UP_TO_64_BITS, DType, by_arch
from ptoc.dialects.pto.op import (
    SCALAR_DETOUR,
    Effect,
    EffectKind,
    TileOp,
    may_read,
    reads,
    scratch,
    writes,
)
from ptoc.dialects.pto.rules import differ, require
from ptoc.dialects.pto.scratch_tiles import scratch_like, scratch_row
from ptoc.dialects.pto.types import Extent, TileBufType, show_shape
from ptoc.dialects.pto.vector import AS_ROWS, has_columns
from ptoc.target import A3, BLOCK_BYTES, MAX_REPEATS, REPEAT_BYTES, PerTarget, Target, round_up


class RoundMode(StrEnum):
    NONE = "NONE"
    """TRUNC from a float to an integer, and otherwise RINT."""
    RINT = "RINT"
    """To nearest, ties to even."""
    ROUND = "ROUND"
    """To nearest, ties away from zero."""
    FLOOR = "FLOOR"
    CEIL = "CEIL"
    TRUNC = "TRUNC"
    ODD = "ODD"
    """Anything inexact goes to its odd neighbour."""
    CAST_RINT = "CAST_RINT"
    """Another name for RINT."""


@irdl_attr_definition
class RoundModeAttr(SpacedEnum[RoundMode]):
    name = "pto.round_mode"


class Saturation(StrEnum):
    ON = "ON"
    OFF = "OFF"


@irdl_attr_definition
class SaturationAttr(SpacedEnum[Saturation]):
    name = "pto.saturation_mode"


class QuantType(StrEnum):
    INT8_SYM = "INT8_SYM"
    INT8_ASYM = "INT8_ASYM"
    MXFP8 = "MXFP8"
    MXFP4_E2M1 = "MXFP4_E2M1"


@irdl_attr_definition
class QuantTypeAttr(SpacedEnum[QuantType]):
    name = "pto.quant_type"


_F32 = by_arch("f32")
_THROUGH_I32 = (DType.F32, DType.I16), (DType.F16, DType.I16), (DType.F16, DType.I8)
_F4 = (DType.F4E1M2X2, DType.F4E2M1X2)
_F8 = (DType.F8E4M3, DType.F8E5M2, DType.HIF8)
_LOW_PRECISION_PAIRS = {(DType.F16, DType.HIF8)} | {
    pair
    for wide, narrows in ((DType.F32, _F8), (DType.BF16, _F4))
    for narrow in narrows
    for pair in ((wide, narrow), (narrow, wide))
}


def _pairs(**results: str) -> frozenset[tuple[DType, DType]]:
    return frozenset((DType(src), DType(dst)) for src in results for dst in results[src].split())


_COMMON = _pairs(
    f32="f32 f16 bf16 i16 i32 i64",
    f16="f32 i32 i16 i8 ui8",
    bf16="f32 i32",
    i64="f32 i32",
    i32="f32 i16 i64",
    i16="f16 f32",
    i8="f16",
    ui8="f16",
)
CONVERSIONS = PerTarget(
    a3=_COMMON | _pairs(i32="f16"),
    a5=_COMMON
    | _LOW_PRECISION_PAIRS
    | _pairs(
        bf16="f16",
        i8="i16 i32",
        ui8="ui16",
        i16="ui8 i32 ui32",
        i32="ui8 ui16",
        ui32="ui8 i16 ui16",
    ),
)
"""The pairs of types that the library can convert between."""


def _in_values(tile: TileBufType, shape: tuple[Extent, Extent]) -> tuple[Extent, Extent]:
    """A shape counted in values, of which a 4-bit type packs two into each element."""
    rows, cols = shape
    if tile.dtype not in _F4:
        return shape
    return (rows, cols and 2 * cols) if tile.is_row_major else (rows and 2 * rows, cols)


class TCvtOp(TileOp):
    """dst[i, j] = src[i, j] in dst's type; from f32 to f32, rounded to a whole number.

    By default it rounds to even and saturates, but on A3 a float result never saturates.
    """

    name = "pto.tcvt"
    INSTRUCTIONS: ClassVar[str] = "convert"
    GENERIC_NAMES: ClassVar = {"sat_mode": "satmode"}
    DTYPES: ClassVar = UP_TO_64_BITS

    src = reads()
    tmp = scratch()
    dst = writes()
    rmode = opt_prop_def(RoundModeAttr)
    satmode = opt_prop_def(SaturationAttr)

    @property
    def rounding(self) -> RoundMode:
        """The mode, with NONE and CAST_RINT resolved."""
        mode = self.rmode.data if self.rmode else RoundMode.RINT
        if mode is RoundMode.NONE and self.dst.type.dtype.is_integer:
            return RoundMode.TRUNC
        if (dtype := self.dst.type.dtype) in _F8:  # The library ignores the mode for these.
            return RoundMode.ROUND if dtype is DType.HIF8 else RoundMode.RINT
        return RoundMode.RINT if mode in (RoundMode.NONE, RoundMode.CAST_RINT) else mode

    def saturates(self, target: Target) -> bool:
        """A3's switch for that serves only integer results."""
        is_on = self.satmode is None or self.satmode.data is Saturation.ON
        return is_on and (target.works_in_registers or self.dst.type.dtype.is_integer)

    def check(self, target: Target) -> None:
        src, dst = self.src.type, self.dst.type
        for what, ours, theirs in ("", src.shape, dst.shape), ("valid ", src.valid, dst.valid):
            require(
                not any(map(differ, _in_values(src, ours), _in_values(dst, theirs))),
                f"expects one {what}shape, but src is {show_shape(ours)} "
                f"and dst is {show_shape(theirs)}",
            )
        if src.dtype.is_low_precision or dst.dtype.is_low_precision:
            require(
                target.has_low_precision and (src.dtype, dst.dtype) in _LOW_PRECISION_PAIRS,
                f"cannot convert {src.dtype} to {dst.dtype} on {target}",
            )
        rules.vectors(tmp=self.tmp)
        rules.dtype_in(UP_TO_64_BITS, target, tmp=self.tmp)
        if self.uses_scratch(target):
            rules.holds_bytes(self._scratch_bytes(), tmp=self.tmp)

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        """Elements that grow overtake the reads, unless there is only one repeat of them."""
        dst = self.dst.type
        rows, cols = dst.largest_valid
        is_one_repeat = rows == 1 and cols * dst.dtype.size <= REPEAT_BYTES
        return dst.dtype.size <= self.src.type.dtype.size or is_one_repeat

    @condition(
        "cannot convert {src} to {dst} on {target}: it does nothing, or does not build",
        "convert through another type; docs/device.md lists the pairs",
    )
    def lacks_pair(self, facts: Facts) -> bool:
        pair = signed(self.src.type.dtype), signed(self.dst.type.dtype)
        return pair not in CONVERSIONS[facts.target]

    @condition("steps through {src} and {dst} as if both were row-major", AS_ROWS)
    def takes_only_rows(self, facts: Facts) -> bool:
        if not has_columns([self.src, self.dst]):
            return False
        src, dst = facts.tile(self.src), facts.tile(self.dst)
        is_dense = all(t.has_full_width and not t.type.is_row_major for t in (src, dst))
        is_right = facts.target.works_in_registers and is_dense and dst.is_one_run
        return not (is_right or dst.is_empty or dst.valid == (1, 1))

    @condition(
        "overwrites the tails of {src} before it reads them, as A3 does whole repeats first",
        "give dst memory of its own",
        on=A3,
    )
    def overtakes_tails(self, facts: Facts) -> bool:
        src, dst = facts.tile(self.src), facts.tile(self.dst)
        ratio = src.type.dtype.size // dst.type.dtype.size
        if ratio < 2 or src.address != dst.address:
            return False
        head, tail = dst.cols // src.repeat * src.repeat, dst.cols % src.repeat
        # Where in dst the first tail begins. Later tails lie alike, further down.
        row, col = ratio * head // dst.type.cols, ratio * head % dst.type.cols
        runs_on = col + ratio * tail > dst.type.cols and row + 1 < dst.rows
        return head > 0 and tail > 0 and ((col < head and row < dst.rows) or runs_on)

    def uses_scratch(self, target: Target) -> bool:
        """A3 has no instruction that keeps the low bits for these pairs, and goes through i32."""
        pair = self.src.type.dtype, self.dst.type.dtype.signless
        return pair in _THROUGH_I32 and not (target.works_in_registers or self.saturates(target))

    def _scratch_bytes(self) -> int:
        src, dst, lanes = self.src.type, self.dst.type, REPEAT_BYTES // 4
        rows, cols = dst.valid
        if rows is None or cols is None:
            return max(REPEAT_BYTES, src.size) if src.dtype is DType.F32 else REPEAT_BYTES
        if src.dtype is DType.F16:
            chunk = min(cols, lanes)
            masks = 2 * lanes + round_up(2 * chunk, BLOCK_BYTES) if dst.dtype.size == 1 else 0
            return cols and max(round_up(4 * chunk, BLOCK_BYTES), masks)
        repeats, tail = divmod(cols, lanes)
        tails = tail and (min(rows, MAX_REPEATS) - 1) * 4 * src.cols + round_up(
            4 * tail, BLOCK_BYTES
        )
        return rows and max(min(repeats, MAX_REPEATS) * REPEAT_BYTES, tails)

    def scratch_type(self, target: Target) -> TileBufType | None:
        return scratch_row(DType.I8, self._scratch_bytes()) if self.uses_scratch(target) else None

    @classmethod
    def from_parsed(
        cls,
        operands: Sequence[SSAValue | Sequence[SSAValue] | None],
        entries: dict[str, Attribute],
        result_types: Sequence[Attribute] = (),
    ) -> Self:
        renamed = {"satmode" if key == "sat_mode" else key: value for key, value in entries.items()}
        require(len(renamed) == len(entries), "takes satmode or sat_mode, not both")
        return super().from_parsed(operands, renamed, result_types)

    def is_inline(self, key: str) -> bool:
        return True


class TQuantOp(TileOp):
    """dst[i, j] = src[i, j] * scale[i, 0] + offset[i, 0], rounded to even and clamped to 8 bits."""

    name = "pto.tquant"
    INSTRUCTIONS: ClassVar[str] = "convert mul add"
    GENERIC_OPERANDS: ClassVar[str] = "src scale offset tmp dst"
    DTYPES: ClassVar = _F32
    IN_PLACE: ClassVar[bool] = False

    src = reads()
    scale = reads()
    offset = may_read()
    """Only for INT8_ASYM, whose result is unsigned."""
    dst = writes()
    tmp = scratch(in_outs=True)
    quant_type = prop_def(QuantTypeAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def check(self, target: Target) -> None:
        kind = self.quant_type.data
        require(kind.startswith("INT8"), f"cannot do {kind}: that is pto.tquant.mx")
        asymmetric = kind is QuantType.INT8_ASYM
        require(
            bool(self.offset) == asymmetric,
            f"takes {'an' if asymmetric else 'no'} offset for {kind}",
        )
        rules.dtype_in(by_arch("i8"), target, dst=self.dst)
        rules.dtype_in(self.DTYPES, target, src=self.src, offset=self.offset, tmp=self.tmp)
        rules.dtype_in(UP_TO_64_BITS, target, scale=self.scale)
        rules.same_valid_shape(src=self.src, dst=self.dst)
        if target.works_in_registers:
            return
        rules.rows_first(src=self.src, tmp=self.tmp, dst=self.dst)
        rules.same_valid_shape(src=self.src, tmp=self.tmp)
        require(
            self.tmp is None or self.tmp.type.shape == self.src.type.shape,
            f"expects tmp to be {show_shape(self.src.type.shape)}, as src is",
        )
        rules.same_valid_rows(dst=self.dst, scale=self.scale, offset=self.offset)
        for name, tile in ("scale", self.scale), ("offset", self.offset):
            require(
                tile is None or not (tile.type.is_row_major or differ(tile.type.valid[1], 1)),
                f"expects {name} to be one valid column of a column-major tile",
            )

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        yield from super().declared_effects(target)
        if not target.works_in_registers:  # Its library scales src where it lies.
            yield Effect(self.src, EffectKind.UPDATE)

    def uses_scratch(self, target: Target) -> bool:
        return not target.works_in_registers

    def scratch_type(self, target: Target) -> TileBufType | None:
        return scratch_like(self.src.type) if self.uses_scratch(target) else None

    @condition("does not build for {dst}", "make dst i8 for INT8_SYM, and ui8 for INT8_ASYM")
    def has_wrong_sign(self, facts: Facts) -> bool:
        return self.dst.type.dtype.is_unsigned != (self.offset is not None)

    @condition("overwrites {src} on A3, which is read again later", "quantise a copy", on=A3)
    def destroys_source(self, facts: Facts) -> bool:
        return is_read_again(self.src, self, facts.target)


class TDequantOp(TileOp):
    """dst[i, j] = (src[i, j] - offset[i, 0]) * scale[i, 0], in f32."""

    name = "pto.tdequant"
    BUILDS: ClassVar = builds("i8 i16", "i8 i16")
    A3_FLAGS: ClassVar = SCALAR_DETOUR
    INSTRUCTIONS: ClassVar[str] = "convert mul add"
    DTYPES: ClassVar = by_arch("i8 i16")
    IN_PLACE: ClassVar[bool] = False

    src = reads()
    scale = reads()
    offset = reads()
    dst = writes()

    def check(self, target: Target) -> None:
        rules.dtype_in(self.DTYPES, target, src=self.src)
        rules.dtype_in(_F32, target, scale=self.scale, offset=self.offset, dst=self.dst)
        if not target.works_in_registers:
            rules.rows_first(src=self.src, dst=self.dst)
