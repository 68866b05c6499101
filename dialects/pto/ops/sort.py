"""Sorting. A pair is 8 bytes: a value, then its 32-bit index in bytes 4 to 7.

The order is descending, and stable by position and then by list.
"""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import BoolAttr, VectorType, i16
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import AttrSizedOperandSegments, opt_operand_def, opt_prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ptoc.dialects.pto import rules, syntax
from ptoc.dialects.pto.conditions import Facts, builds, condition
from ptoc.dialects.pto.dtypes import by_arch
from ptoc.dialects.pto.extents import ALL, Corner, known
from ptoc.dialects.pto.op import (
    FIXED_INTEGER,
    V_TO_S,
    MaskUse,
    Role,
    TileOp,
    TileValue,
    may_read,
    reads,
    scratch,
    writes,
)
from ptoc.dialects.pto.rules import require
from ptoc.dialects.pto.scratch_tiles import scratch_row
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.work import ValidRegions, Work
from ptoc.target import Pipe, Target, round_up

PAIR_BYTES = 8
SORTED_BLOCK = 32
"""The values that tsort32 sorts together."""
MERGE_WAYS = 4
RUN_MULTIPLE = 64
"""The length of a run, counted in elements of its tile, is a multiple of this."""

MAX_LIST_PAIRS = 4095

SORTABLE = by_arch("f16 f32")
_COUNTS = VectorType(i16, [MERGE_WAYS])


class TSort32Op(TileOp):
    """Pairs each value of src with its index from idx, and sorts each 32 of a row into dst."""

    name = "pto.tsort32"
    MASK: ClassVar = MaskUse.IGNORES
    DTYPES: ClassVar = SORTABLE
    IN_PLACE: ClassVar[bool] = False

    src = reads()
    idx = reads()
    tmp = scratch()
    dst = writes()

    def check(self, target: Target) -> None:
        rules.vectors(src=self.src, idx=self.idx, tmp=self.tmp, dst=self.dst)
        rules.same_dtype(src=self.src, dst=self.dst)
        rules.dtype_in(self.DTYPES, target, src=self.src)
        rules.dtype_in(by_arch("i32"), target, idx=self.idx)
        if not target.works_in_registers:
            rules.holds_bytes(self.src.type.size, tmp=self.tmp)

    def produced(self, dst: TileValue) -> Corner:
        pairs = round_up(known(self.valid_shape(self.src)[1]) or 0, SORTED_BLOCK)
        return ALL, pairs * PAIR_BYTES // dst.type.dtype.size

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        yield "sort", sources[0].rows * round_up(sources[0].cols, SORTED_BLOCK)

    def uses_scratch(self, target: Target) -> bool:
        cols = self.src.type.valid[1]
        return cols is None or cols % SORTED_BLOCK != 0

    def scratch_type(self, target: Target) -> TileBufType | None:
        if not self.uses_scratch(target):
            return None
        src = self.src.type
        row = round_up(src.cols, SORTED_BLOCK) * src.dtype.size
        return scratch_row(src.dtype, row if target.works_in_registers else max(row, src.size))

    @condition("does not build for the indices {idx}", "make them ui32")
    def has_signed_indices(self, facts: Facts) -> bool:
        return not self.idx.type.dtype.is_unsigned


class TMrgSortOp(TileOp):
    """Merges sorted pairs: every four runs of `block_len` elements in one tile, or 2 to 4 tiles."""

    name = "pto.tmrgsort"
    MASK: ClassVar = MaskUse.IGNORES
    BUILDS: ClassVar = builds("f16 f32", "f16 f32")
    GENERIC_OPERANDS: ClassVar[str] = "src0|src1|src2|src3 block_len dst tmp executed"
    DTYPES: ClassVar = SORTABLE
    IN_PLACE: ClassVar[bool] = False

    src0 = reads()
    src1 = may_read()
    src2 = may_read()
    src3 = may_read()
    block_len = opt_operand_def(FIXED_INTEGER)
    tmp = scratch()
    dst = writes()
    executed = opt_operand_def(Role(VectorType, str(_COUNTS), in_outs=True))
    """Where hardware reports the pairs taken from each list. No op can read it."""
    exhausted = opt_prop_def(BoolAttr)
    """Stops as soon as any list runs out."""

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def srcs(self) -> list[TileValue]:
        return [src for src in (self.src0, self.src1, self.src2, self.src3) if src is not None]

    @property
    def stops_early(self) -> bool:
        return self.block_len is None and bool(self.exhausted)

    def check(self, target: Target) -> None:
        tiles = {f"src{n}": src for n, src in enumerate(self.srcs)} | {"dst": self.dst}
        tiles |= {} if self.tmp is None else {"tmp": self.tmp}
        rules.same_dtype(**tiles)
        for name, tile in tiles.items():
            require(tile.type.rows == 1, f"expects {name} to be one row, not {tile.type.rows}")
        if self.block_len is None:
            self._check_lists()
            return
        require(
            len(tiles) == 2 and not self.executed, "takes one src and one dst with a run length"
        )
        rules.dtype_in(self.DTYPES, target, **tiles)
        require(
            self.src0.type.cols == self.dst.type.cols,
            f"expects one width, but src has {self.src0.type.cols} columns "
            f"and dst has {self.dst.type.cols}",
        )
        length = rules.constant_of(self.block_len)
        require(
            length is None or (length > 0 and length % RUN_MULTIPLE == 0),
            f"expects a run length that is a positive multiple of {RUN_MULTIPLE}, not {length}",
        )

    def _check_lists(self) -> None:
        require(self.src1, "expects a run length, or 2 to 4 lists")
        require(
            self.executed and self.executed.type == _COUNTS, f"expects outs(dst, {_COUNTS} counts)"
        )
        rules.holds_bytes(self._merged_bytes, tmp=self.tmp)

    @property
    def _merged_bytes(self) -> int:
        cols = max(sum(src.type.cols for src in self.srcs), self.dst.type.cols)
        return cols * self.dst.type.dtype.size

    def produced(self, dst: TileValue) -> Corner:
        widths = [known(self.valid_shape(src)[1]) or 0 for src in self.srcs]
        if self.block_len is None:
            per_pair = PAIR_BYTES // self.dst.type.dtype.size
            return 1, None if self.stops_early else sum(w - w % per_pair for w in widths)
        length = rules.constant_of(self.block_len)
        return 1, length and widths[0] - widths[0] % (MERGE_WAYS * length)

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        yield "merge", sum(source.bytes for source in sources) / PAIR_BYTES
        if len(sources) > 1:  # Several lists are merged into scratch, then copied.
            yield "move", results[0].repeats

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        return self.block_len is None  # Lists are merged into tmp, and only then copied to dst.

    def may_overlap(self, written: SSAValue, read: SSAValue) -> bool:
        return True

    def scratch_type(self, target: Target) -> TileBufType | None:
        return None if self.block_len else scratch_row(self.dst.type.dtype, self._merged_bytes)

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        return (V_TO_S,) if self.stops_early else ()

    @condition(f"can merge lists of at most {MAX_LIST_PAIRS} pairs", "merge shorter lists")
    def has_long_list(self, facts: Facts) -> bool:
        limit = (MAX_LIST_PAIRS + 1) * PAIR_BYTES // self.dst.type.dtype.size
        if self.block_len is not None:
            return (
                limit * MERGE_WAYS <= self.dst.type.cols and facts.integer(self.block_len) >= limit
            )
        return any(facts.tile(src).cols >= limit for src in self.srcs)

    @classmethod
    def of(
        cls,
        ins: Sequence[SSAValue],
        outs: Sequence[SSAValue],
        entries: dict[str, Attribute],
        *,
        no_tmp: bool = False,
    ) -> Self:
        """The last of `ins` is the run length or, unless `no_tmp`, the tmp."""
        srcs, block_len, tmp = list(ins), None, None
        if not isinstance(ins[-1].type, TileBufType):
            block_len = srcs.pop()
        elif not no_tmp:
            tmp = srcs.pop()
        require(1 <= len(srcs) <= MERGE_WAYS, f"merges 1 to {MERGE_WAYS} tiles, not {len(srcs)}")
        absent = [None] * (MERGE_WAYS - len(srcs))
        found = dict(cls._match(outs, in_outs=True))
        operands = [*srcs, *absent, block_len, tmp, found["dst"], found.get("executed")]
        return cls.from_parsed(operands, entries)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_keyword("ins")
        with parser.in_parens():
            names = syntax.parse_names(parser)
            no_tmp = parser.parse_optional_keyword("no_tmp") is not None
            entries = parser.parse_optional_attr_dict()
            ins = syntax.parse_types_of(parser, names)
        outs, _ = syntax.parse_group(parser, "outs")
        return cls.of(ins, outs, entries | parser.parse_optional_attr_dict(), no_tmp=no_tmp)

    def print(self, printer: Printer) -> None:
        ins, entries = self.written(in_outs=False), self.entries()
        syntax.emit(printer, " ins(", ins)
        if self.block_len is None:
            entries.pop("exhausted", None)
            printer.print_string("" if self.tmp else " no_tmp")
            printer.print_string(f" {{exhausted = {str(self.stops_early).lower()}}}")
        syntax.print_types_of(printer, ins)
        printer.print_string(")")
        syntax.print_group(printer, "outs", self.written(in_outs=True))
        printer.print_op_attributes(entries)
