"""Gathers and scatters within UB."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar, Self, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import I32, AnyFloat, FloatAttr, IntegerAttr, IntegerType, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    opt_operand_def,
    opt_prop_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ptoc.dialects.pto import rules, syntax
from ptoc.dialects.pto.attributes import BracketedEnum
from ptoc.dialects.pto.conditions import Facts, condition, units
from ptoc.dialects.pto.dtypes import UP_TO_32_BITS, UP_TO_64_BITS, DType, by_arch, dtype_of
from ptoc.dialects.pto.extents import NOTHING, WHOLE, Corner, constant_of, known
from ptoc.dialects.pto.op import (
    SCALAR_DETOUR,
    Effect,
    EffectKind,
    MaskUse,
    Role,
    TileOp,
    TileValue,
    may_read,
    reads,
    scratch,
    writes,
)
from ptoc.dialects.pto.ops.buffers import ReinterpretOp, SubviewOp
from ptoc.dialects.pto.ops.compare import CmpMode, CmpModeAttr
from ptoc.dialects.pto.rules import differ, require
from ptoc.dialects.pto.scratch_tiles import scratch_like, scratch_of
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import TileBufType, show_shape
from ptoc.dialects.pto.work import ValidRegions, Work
from ptoc.target import A3, A5, BLOCK_BYTES, REPEAT_BYTES, Pipe, Target, round_up

_POSITIONS = REPEAT_BYTES // 4
"""How many of them a register holds."""

_COMPARE_FIRST = "make 32-bit ones and zeros with pto.tcmps and pto.tsels, and list the ones"


class MaskPattern(StrEnum):
    """Which of every four elements are kept. The rightmost digit stands for the first."""

    P0101 = "P0101"
    P1010 = "P1010"
    P0001 = "P0001"
    P0010 = "P0010"
    P0100 = "P0100"
    P1000 = "P1000"
    P1111 = "P1111"

    @property
    def first(self) -> int:
        return self[::-1].index("1")

    @property
    def step(self) -> int:
        return 4 // self.count("1")


@irdl_attr_definition
class MaskPatternAttr(BracketedEnum[MaskPattern]):
    name = "pto.mask_pattern"


class MaskableOp(TileOp):
    """An op that also has the form `ins(%src, {maskPattern = ...} : type, "row") outs(%dst)`."""

    IN_PLACE: ClassVar[bool] = False
    MASK: ClassVar = MaskUse.SETS

    if TYPE_CHECKING:  # Each op declares these itself, because its own operands would come first.
        src: TileValue
        dst: TileValue

    mask = opt_prop_def(MaskPatternAttr, prop_name="maskPattern")
    axis = opt_prop_def(StringAttr)
    """"row" applies the mask along each row, and "col" down each column."""

    @property
    def along_rows(self) -> bool:
        return self.axis == StringAttr("row")

    def check_mask(self, mask: MaskPattern, *, wide: TileValue, narrow: TileValue) -> None:
        require(len(self.operands) == 2, "takes only src and dst with a maskPattern")
        require(
            self.axis and self.axis.data in ("row", "col"),
            'expects the axis "row" or "col" after the type of src',
        )
        rules.vectors(src=self.src, dst=self.dst)
        rows, cols = narrow.type.valid
        spread = (rows, cols and cols * mask.step)
        spread = spread if self.along_rows else (rows and rows * mask.step, cols)
        require(
            not any(map(differ, wide.type.valid, spread)),
            f"with {mask} pairs a valid shape of {show_shape(narrow.type.valid)} with one of "
            f"{show_shape(spread)}, not {show_shape(wide.type.valid)}",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_keyword("ins")
        with parser.in_parens():
            names, entries = [parser.parse_unresolved_operand()], dict[str, Attribute]()
            while not entries and parser.parse_optional_punctuation(","):
                if not (entries := parser.parse_optional_attr_dict()):
                    names.append(parser.parse_unresolved_operand())
            if entries:
                parser.parse_punctuation(":")
                ins = parser.resolve_operands(names, [parser.parse_type()], parser.pos)
                if parser.parse_optional_punctuation(","):
                    entries["axis"] = StringAttr(parser.parse_str_literal())
            else:
                ins = syntax.parse_types_of(parser, names)
        outs, _ = syntax.parse_group(parser, "outs")
        return cls.of(ins, outs, entries | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if self.mask is None or self.axis is None:
            super().print(printer)
            return
        entries = self.entries()
        del entries["maskPattern"], entries["axis"]
        syntax.emit(printer, " ins(", self.src, ", {maskPattern = ", self.mask, "} : ")
        syntax.emit(printer, self.src.type, ", ", self.axis, ")")
        syntax.print_group(printer, "outs", [self.dst])
        printer.print_op_attributes(entries)


class TGatherOp(MaskableOp):
    """Picks elements of src by a mask or by flat indices, or lists where src compares with k."""

    name = "pto.tgather"
    INSTRUCTIONS: ClassVar[str] = "gather"
    DTYPES: ClassVar = by_arch(a3="i16 i32 f16 f32", a5="i8 i16 i32 f16 bf16 f32")
    MASKED_DTYPES: ClassVar = by_arch(a3="i16 i32 f16 bf16 f32", a5="i8 i16 i32 f16 bf16 f32")

    src = reads()
    dst = writes()
    counts = cast(
        TileValue | None, opt_operand_def(Role(TileBufType, "a tile", EffectKind.UPDATE, True))
    )
    indices = may_read()
    tmp = scratch()
    k = opt_operand_def(Role(TileBufType | IntegerType | AnyFloat, "a scalar or a tile"))
    """What src is compared with: one scalar, or a tile that has an element for each row."""
    comparison = opt_prop_def(CmpModeAttr, prop_name="cmpMode")
    offset = opt_prop_def(IntegerAttr[I32])
    """Added to each position that the compare form lists."""

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def mode(self) -> CmpMode:
        return self.comparison.data if self.comparison else CmpMode.EQ

    def check(self, target: Target) -> None:
        require(self.mask or not self.axis, "takes an axis only with a maskPattern")
        if self.mask is not None:
            self.check_mask(self.mask.data, wide=self.src, narrow=self.dst)
            rules.same_element_size(self.src, self.dst)
            self._check_dtypes(target, masked=True)
            self._check_dense(dst=self.dst)
        elif self.counts or self.k:
            self._check_compare(target)
        else:
            self._check_indexed(target)

    def _check_dtypes(self, target: Target, *, masked: bool) -> None:
        allowed = self.MASKED_DTYPES if masked else self.DTYPES
        for name, tile in ("src", self.src), ("dst", self.dst):
            if not (target.has_low_precision and tile.type.dtype.is_low_precision):
                rules.dtype_in(allowed, target, **{name: tile})

    def _check_dense(self, **tiles: TileValue) -> None:
        for name, tile in tiles.items():
            cols, valid = tile.type.cols, tile.type.valid[1]
            require(not differ(cols, valid), f"expects all {cols} columns of {name} to be valid")

    def _check_indexed(self, target: Target) -> None:
        indices = self.indices
        if indices is None:
            raise VerifyException("expects indices, a maskPattern, or k and a tile for the counts")
        rules.same_dtype(src=self.src, dst=self.dst)
        self._check_dtypes(target, masked=False)
        rules.dtype_in(by_arch(a3="i32", a5="i16 i32"), target, indices=indices)
        self._check_dense(dst=self.dst, indices=indices)
        if not target.works_in_registers:
            rules.rows_first(indices=indices, tmp=self.tmp, dst=self.dst)
            rules.same_dtype(indices=indices, tmp=self.tmp)
            rules.same_valid_shape(indices=indices, tmp=self.tmp)
            rules.same_valid_shape(indices=indices, dst=self.dst)

    def _check_compare(self, target: Target) -> None:
        if self.k is None or self.counts is None or self.indices:
            raise VerifyException("compares as ins(src, k, [tmp]) outs(dst, counts)")
        rules.vectors(src=self.src, tmp=self.tmp, dst=self.dst, counts=self.counts)
        rules.dtype_in(by_arch(a3="i32", a5="ui32"), target, dst=self.dst)
        rules.same_dtype(dst=self.dst, counts=self.counts)
        require(self.mode in (CmpMode.EQ, CmpMode.GT), f"compares by eq or gt, not {self.mode}")
        on_a3 = "i32 f16 f32" if self.mode is CmpMode.EQ else "f16 f32"
        rules.dtype_in(by_arch(a3=on_a3, a5="i16 i32 f16 f32"), target, src=self.src)
        dtype, k = self.src.type.dtype, self.k.type
        given = k.dtype if isinstance(k, TileBufType) else dtype_of(k)
        require(given is dtype, f"expects k to be {dtype}, as src is, not {given or k}")
        rows = self.src.type.rows
        if isinstance(k, TileBufType):
            require(
                k.rows * k.cols >= rows, f"expects k to have an element for each of {rows} rows"
            )

    def produced(self, dst: TileValue) -> Corner:
        if self.mask is None:
            return WHOLE if self.indices else NOTHING
        (rows, cols), step = self.valid_shape(self.src), self.mask.data.step
        if not self.along_rows:
            return (known(rows) or 0) // step, cols
        kept = (known(cols) or 0) // step
        # The rows are packed, so narrower ones than dst's do not line up with them.
        return rows if kept >= dst.type.cols else min(known(rows) or 0, 1), kept

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        if self.mask is None:
            yield from super().work(pipe, sources, results)
        else:
            yield "copy", sources[0].repeats
            yield "mask gather", sources[0].rows

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        yield from super().declared_effects(target)
        if self.k is not None and isinstance(self.k.type, TileBufType):
            yield Effect(self.k, EffectKind.READ)
        if self.uses_scratch(target) and (whole := self._whole_scratch) is not None:
            yield Effect(whole, EffectKind.SCRATCH)

    @property
    def _whole_scratch(self) -> TileValue | None:
        """The tile of which the compare form's tmp is the first rows, if it has no other use."""
        cut = self.k and self.tmp and self.tmp.owner
        if not isinstance(cut, SubviewOp) or cut.source.type.cols != cut.result.type.cols:
            return None
        is_first = all(constant_of(offset) == 0 for offset in cut.offsets)
        return cut.source if is_first and cut.source.has_one_use() else None

    @property
    def bytes_after_scratch(self) -> int:
        """A3 keeps a position for each element there, and then k for each row."""
        rows, cols = self.src.type.shape
        return 4 * rows * cols + round_up(4 * rows, REPEAT_BYTES)

    def uses_scratch(self, target: Target) -> bool:
        return not target.works_in_registers

    def scratch_type(self, target: Target) -> TileBufType | None:
        if self.mask or (self.indices and not self.uses_scratch(target)):
            return None
        if self.indices:
            return scratch_like(self.indices.type)
        rows, cols = self.src.type.shape if self.uses_scratch(target) else (1, 1)
        return scratch_of(DType.UI8, rows, units(cols, 8))  # A bit for each element.

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        return SCALAR_DETOUR if self.k and not target.works_in_registers else ()

    @condition(
        "writes a row of {dst} for every valid row of {src}, and so overruns it",
        "give dst as many physical rows as src has valid ones",
    )
    def overruns_result(self, facts: Facts) -> bool:
        is_down = self.mask is not None and not self.along_rows
        return is_down and facts.tile(self.src).rows > self.dst.type.rows

    @condition("does not build for {src} on A5, where k must be unsigned", _COMPARE_FIRST, on=A5)
    def lacks_type(self, facts: Facts) -> bool:
        if (k := self.k) is None or self.src.type.dtype.is_unsigned:
            return False
        # PyPTO gives the library an unsigned k as it is, where the text must reinterpret it.
        return not (isinstance(k.owner, ReinterpretOp) and k.owner.source.type.dtype.is_unsigned)

    @condition("reads the bits of k as an integer, and compares {src} with that", _COMPARE_FIRST)
    def takes_k_for_an_integer(self, facts: Facts) -> bool:
        if self.k is None or self.src.type.dtype.is_integer:
            return False
        given = self.k.owner.value if isinstance(self.k.owner, arith.ConstantOp) else None
        return not (isinstance(given, FloatAttr) and str(given.value.data) == "0.0")

    @condition(
        "compares the 16-bit {src} in whole groups of 64 on A5, and ui16 only for equality",
        _COMPARE_FIRST,
        on=A5,
    )
    def miscompares_16_bits(self, facts: Facts) -> bool:
        dtype = self.src.type.dtype
        if self.k is None or dtype.size != 2:
            return False
        is_ordered = dtype.is_unsigned and self.mode is CmpMode.GT
        return is_ordered or facts.tile(self.src).cols % _POSITIONS != 0

    @condition(
        "numbers the rows of {src} by their valid width, rounded up to 64, on A5",
        "make src wholly valid, and a multiple of 64 columns wide",
        on=A5,
    )
    def misnumbers_rows(self, facts: Facts) -> bool:
        src = facts.tile(self.src)
        if self.k is None or src.rows < 2:
            return False
        return units(src.cols, _POSITIONS) * _POSITIONS != src.type.cols

    @condition(
        "keeps a bit for each element of {src} in tmp on A3, and their positions beyond its end",
        "use auto mode, or make tmp the first rows of a tile with 4 more bytes for each element "
        "and 256 for each 64 rows",
        on=A3,
    )
    def overruns_scratch(self, facts: Facts) -> bool:
        if self.k is None or self.tmp is None or (whole := self._whole_scratch) is None:
            return self.k is not None
        src, tmp = facts.tile(self.src), self.tmp.type
        has_room = whole.type.size >= tmp.rows * tmp.cols + self.bytes_after_scratch
        return not has_room or tmp.rows < src.rows or 8 * tmp.cols < src.cols

    def written(self, in_outs: bool) -> list[SSAValue]:
        values = (self.dst, self.counts) if in_outs else (self.src, self.indices, self.k, self.tmp)
        return [value for value in values if value is not None]

    @classmethod
    def of(
        cls, ins: Sequence[SSAValue], outs: Sequence[SSAValue], entries: dict[str, Attribute]
    ) -> Self:
        require(len(ins) <= 3, f"expects ins(src, [indices or k], [tmp]), not {len(ins)} operands")
        src, second, tmp = *ins, *[None] * (3 - len(ins))
        found = dict(cls._match(outs, in_outs=True))
        indices, k = (None, second) if "counts" in found else (second, None)
        return cls.from_parsed([src, found["dst"], found.get("counts"), indices, tmp, k], entries)


class TGatherBOp(TileOp):
    """Block j of row i of dst is the 32 bytes that start offsets[i, j] bytes into src."""

    name = "pto.tgatherb"
    INSTRUCTIONS: ClassVar[str] = "gather"
    DTYPES: ClassVar = UP_TO_32_BITS
    OFFSETS: ClassVar = by_arch("i32")
    IN_PLACE: ClassVar[bool] = False

    src = reads()
    offsets = reads()
    dst = writes()

    def check(self, target: Target) -> None:
        rules.dtype_in(self.DTYPES, target, dst=self.dst)
        rules.dtype_in(UP_TO_64_BITS, target, src=self.src, offsets=self.offsets)
        if target.works_in_registers:
            return
        rules.rows_first(offsets=self.offsets, dst=self.dst)
        rules.dtype_in(self.OFFSETS, target, offsets=self.offsets)
        rules.same_valid_rows(dst=self.dst, offsets=self.offsets)
        cols, given = self.dst.type.valid[1], self.offsets.type.valid[1]
        if cols is not None:
            needed = round_up(cols * self.dst.type.dtype.size, 8 * BLOCK_BYTES) // BLOCK_BYTES
            require(
                not differ(given, needed),
                f"expects {needed} offsets in a row (one for each {BLOCK_BYTES} bytes of dst, "
                f"in eights), not {given}",
            )


class TScatterOp(MaskableOp):
    """Zeroes dst, then spreads src over it by a mask, or to flat indices. The last write wins."""

    name = "pto.tscatter"
    INSTRUCTIONS: ClassVar[str] = "gather"
    DTYPES: ClassVar = UP_TO_32_BITS

    src = reads()
    dst = writes()
    indices = may_read()

    def check(self, target: Target) -> None:
        rules.same_dtype(src=self.src, dst=self.dst)
        rules.dtype_in(self.DTYPES, target, src=self.src)
        if self.mask is not None:
            self.check_mask(self.mask.data, wide=self.dst, narrow=self.src)
            return
        require(self.indices and not self.axis, "expects indices, or a maskPattern and an axis")
        rules.vectors(src=self.src, indices=self.indices, dst=self.dst)
        width = "i32" if self.src.type.dtype.size == 4 else "i16"
        rules.dtype_in(by_arch(width), target, indices=self.indices)
        rules.same_valid_shape(src=self.src, indices=self.indices)
        rules.valid_at_least(*self.src.type.valid, dst=self.dst)

    def pipe(self, target: Target) -> Pipe:
        return Pipe.S if self.indices and not target.has_simt else Pipe.V

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        is_copy = self.mask is not None and self.mask.data is MaskPattern.P1111
        return () if is_copy or target.has_simt else SCALAR_DETOUR
