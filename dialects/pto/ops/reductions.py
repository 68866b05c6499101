"""Reductions of each row to one column, and of each column to one row."""

import math
from typing import ClassVar, cast

from xdsl.dialects.builtin import BoolAttr
from xdsl.irdl import AttrSizedOperandSegments, opt_operand_def, opt_prop_def

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.conditions import Facts, builds, condition
from ptoc.dialects.pto.dtypes import UP_TO_32_BITS, DType, by_arch, per_block
from ptoc.dialects.pto.extents import NOTHING, Corner, at_least, fills
from ptoc.dialects.pto.layouts import emitted_type
from ptoc.dialects.pto.op import (
    SCALAR_DETOUR,
    EffectKind,
    MaskUse,
    Role,
    TileValue,
    reads,
    scratch,
    writes,
)
from ptoc.dialects.pto.scratch_tiles import scratch_of, scratch_row
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import TileBufType
from ptoc.dialects.pto.vector import PRODUCTS, SIGNED, VectorOp
from ptoc.dialects.pto.work import ValidRegions, Work
from ptoc.target import A3, REPEAT_BYTES, PerTarget, Pipe, Target

DOWN, ACROSS = 0, 1

_INDICES = by_arch("i32")
_ROW_SUMS = by_arch("i16 i32 f16 f32")
_ROW_EXTREMES = by_arch(a3="i16 i32 f16 f32", a5="i8 i16 i32 f16 f32")


BLOCKWISE_SHAPES = (64, 128), (32, 256), (16, 512), (8, 1024)
_BLOCKWISE_BYTES = 4096


def _one_per_row(src: TileValue, **results: TileValue) -> None:
    rules.row_major(src=src)
    rules.unboxed(**results)
    for name, result in results.items():
        tile = result.type
        rules.require(
            tile.is_row_major or tile.cols == 1, f"expects a column-major {name} to have one column"
        )
        if tile.valid != (0, 0):
            rules.not_empty(src=src)
            rules.same_valid_rows(src=src, **{name: result})
            rules.require(tile.valid[1] in (1, None), f"expects one valid column in {name}")


def _one_per_column(src: TileValue, *, needs_data: bool, **results: TileValue) -> None:
    rules.row_major(src=src, **results)
    for name, result in results.items():
        if result.type.valid != (0, 0):
            rules.not_empty(src=src if needs_data else None)
            rules.same_valid_cols(src=src, **{name: result})


def _candidate_cols(dtype: DType, cols: int) -> int:
    """Room for the best value and its index from each repeat of a row, and for a second round."""
    repeats, block = math.ceil(cols * dtype.size / REPEAT_BYTES), per_block(dtype)
    return (math.ceil(2 * repeats / block) + math.ceil(repeats / block)) * block


class ReductionOp(VectorOp):
    AXIS: ClassVar[int]
    """The axis that disappears."""

    NEEDS_DATA: ClassVar = PerTarget(a3=False, a5=True)
    """Whether an empty src is refused, for a column."""

    def produced(self, dst: TileValue) -> Corner:
        """One row or column, and none if src may be empty."""
        rows, cols = self.valid_shape(self.tiles()["src"])
        if dst is not (first := self.tiles()["dst"]):
            is_skipped = not all(at_least(size, 1) for size in self.valid_shape(first))
            if is_skipped and not fills(self, self.valid_shape(first), dst):
                return NOTHING
        if self.AXIS == ACROSS:
            return rows, int(at_least(cols, 1))
        return int(at_least(rows, 1)), cols

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        if self.AXIS == DOWN:
            yield from super().work(pipe, sources, results)
            return
        src = sources[0]
        if src.repeats > src.rows:
            yield "add", src.repeats - src.rows
        yield "reduce", src.rows


class RowReductionOp(ReductionOp):
    AXIS: ClassVar = ACROSS
    BUILDS: ClassVar = builds(SIGNED, a5=f"i8 ui8 {SIGNED}")
    IN_PLACE: ClassVar = False

    src = reads()
    tmp = scratch()
    dst = writes()

    def check_operands(self, target: Target) -> None:
        _one_per_row(self.src, dst=self.dst)

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        rules.same_dtype(src=self.src, tmp=tmp)

    @property
    def is_blockwise(self) -> bool:
        """Whether A3 reduces each block first, as it does for four shapes."""
        src, dst = emitted_type(self.src), emitted_type(self.dst)
        is_known = src.dtype is DType.F32 and src.valid == src.shape in BLOCKWISE_SHAPES
        return is_known and not (dst.is_row_major or dst.valid[1] != 1 or self.ends_on_scalars)

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        if not self.is_blockwise:
            yield from super().work(pipe, sources, results)
            return
        rows, cols = self.src.type.shape
        block, repeat = per_block(DType.F32), REPEAT_BYTES // DType.F32.size
        while cols > 1:
            by_blocks = cols >= repeat or cols == block
            name, kept = ("block reduce", cols // block) if by_blocks else ("add", cols // 2)
            yield name, rows * (cols if by_blocks else kept) / repeat
            cols = kept

    @property
    def ends_on_scalars(self) -> bool:
        """Whether A3 gathers each row into one block of tmp, which S then reduces."""
        return self.src.type.dtype.is_integer

    def scratch_repeats(self, repeats: int) -> int:
        """How many partial results A3 keeps for a row of this many whole repeats."""
        return 1

    def mask_use(self) -> MaskUse:
        return MaskUse.SETS if self.ends_on_scalars else self.MASK

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        return SCALAR_DETOUR if self.ends_on_scalars and not target.works_in_registers else ()

    def default_scratch(self) -> TileBufType:
        dtype, (rows, cols) = self.src.type.dtype, self.src.type.largest_valid
        repeat = REPEAT_BYTES // dtype.size
        if self.is_blockwise:
            return scratch_row(dtype, _BLOCKWISE_BYTES)
        if self.ends_on_scalars or cols <= repeat:
            return scratch_of(dtype, 1, 1)
        return scratch_of(dtype, rows, self.scratch_repeats(cols // repeat) * repeat)

    @condition(
        "overruns {tmp}, mixes rows or does nothing on A3, as that is too small for {src}",
        "leave tmp out, or give it the shape of src",
        on=A3,
    )
    def overruns_scratch(self, facts: Facts) -> bool:
        if self.tmp is None or self.ends_on_scalars:
            return False
        src, tmp = facts.tile(self.src), facts.tile(self.tmp).type
        if self.is_blockwise:
            return tmp.size < _BLOCKWISE_BYTES
        if src.cols <= src.repeat or not src.rows:
            return False
        width = self.scratch_repeats(src.cols // src.repeat) * src.repeat
        return tmp.cols < width or tmp.rows < src.rows


class ColumnReductionOp(ReductionOp):
    AXIS: ClassVar = DOWN

    src = reads()
    dst = writes()

    def check_operands(self, target: Target) -> None:
        _one_per_column(self.src, needs_data=self.NEEDS_DATA[target], dst=self.dst)


class ArgReductionOp(ReductionOp):
    """Finds where the extreme is, and optionally the extreme itself."""

    IN_PLACE: ClassVar = False
    NOT_DATA: ClassVar = ("dst",)

    src = reads()
    tmp = scratch()
    dst = writes()
    values = cast(
        TileValue | None,
        opt_operand_def(Role(TileBufType, "a tile", EffectKind.WRITE, in_outs=True)),
    )

    def results_by_name(self) -> dict[str, TileValue]:
        return {name: tile for name, tile in self.tiles().items() if name != "src"}

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        rules.same_dtype(src=self.src, tmp=tmp)
        if tmp.type.valid != self.src.type.valid:
            self.check_compact_scratch(tmp)

    def check_compact_scratch(self, tmp: TileValue) -> None:
        """The rules for a `tmp` that does not simply have the valid shape of src."""
        src = self.src.type
        cols = src.valid[1]
        rules.rows_first(tmp=tmp)
        rules.valid_at_least(1, cols and _candidate_cols(src.dtype, cols), tmp=tmp)

    def default_scratch(self) -> TileBufType:
        src = self.src.type
        return scratch_of(src.dtype, src.rows, max(src.cols, _candidate_cols(src.dtype, src.cols)))


class RowArgReductionOp(ArgReductionOp):
    AXIS: ClassVar = ACROSS
    DTYPES: ClassVar = PRODUCTS

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def check_operands(self, target: Target) -> None:
        rules.dtype_in(_INDICES, target, dst=self.dst)
        rules.rows_first(tmp=None if self.uses_scratch(target) else self.tmp)
        rules.not_empty(**self.tiles())
        _one_per_row(self.src, **self.results_by_name())

    def check_compact_scratch(self, tmp: TileValue) -> None:
        src = self.src.type
        rows, cols = src.valid
        if cols is None or cols * src.dtype.size > REPEAT_BYTES:
            super().check_compact_scratch(tmp)
            rules.require(tmp.type.rows == src.rows, f"needs {src.rows} rows in tmp, as in src")
            rules.valid_at_least(rows, None, tmp=tmp)
        elif tmp.type.is_row_major:
            rules.valid_at_least(rows, 2, tmp=tmp)
        else:
            rules.require(tmp.type.cols == 1, "expects a column-major tmp to have one column")
            rules.valid_at_least(rows and 2 * rows, 1, tmp=tmp)

    def default_scratch(self) -> TileBufType:
        src = self.src.type
        return scratch_of(src.dtype, src.rows, _candidate_cols(src.dtype, src.cols))


class ColumnArgReductionOp(ArgReductionOp):
    AXIS: ClassVar = DOWN
    BUILDS: ClassVar = builds(a3="ui16 ui32 f16 f32")
    DTYPES: ClassVar = UP_TO_32_BITS

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def check_operands(self, target: Target) -> None:
        indices = _INDICES
        if self.values is not None:
            rules.dtype_in(by_arch("ui16 ui32 f16 f32"), target, values=self.values)
            indices = by_arch(f"i{8 * self.src.type.dtype.size}")
        rules.dtype_in(indices, target, dst=self.dst)
        rules.rows_first(tmp=self.tmp)
        _one_per_column(self.src, needs_data=True, **self.results_by_name())
        rules.require(self.dst.type.valid[0] in (1, None), "expects one valid row in dst")


class TRowSumOp(RowReductionOp):
    """dst[i, 0] = the sum of row i of src."""

    name = "pto.trowsum"
    BUILDS: ClassVar = builds(SIGNED, SIGNED)
    DTYPES: ClassVar = _ROW_SUMS

    def scratch_repeats(self, repeats: int) -> int:
        return max(1, repeats // 2)


class TRowProdOp(RowReductionOp):
    """dst[i, 0] = the product of row i of src."""

    name = "pto.trowprod"
    DTYPES: ClassVar = _ROW_SUMS

    @property
    def ends_on_scalars(self) -> bool:
        return True


class TRowMaxOp(RowReductionOp):
    """dst[i, 0] = the largest element in row i of src."""

    name = "pto.trowmax"
    DTYPES: ClassVar = _ROW_EXTREMES


class TRowMinOp(RowReductionOp):
    """dst[i, 0] = the smallest element in row i of src."""

    name = "pto.trowmin"
    DTYPES: ClassVar = _ROW_EXTREMES


class TRowArgMaxOp(RowArgReductionOp):
    """dst[i, 0] = the column of the first largest element in row i; values[i, 0] = that element."""

    name = "pto.trowargmax"


class TRowArgMinOp(RowArgReductionOp):
    """dst[i, 0] = the column of the first smallest element in row i; values[i, 0] = that one."""

    name = "pto.trowargmin"


class TColSumOp(ReductionOp):
    """dst[0, j] = the sum of column j of src. With isBinary, hardware adds rows in pairs."""

    name = "pto.tcolsum"
    MASK: ClassVar = MaskUse.SETS
    AXIS: ClassVar = DOWN

    src = reads()
    tmp = scratch()
    dst = writes()
    is_binary = opt_prop_def(BoolAttr, prop_name="isBinary")

    def uses_scratch(self, target: Target) -> bool:
        return self.is_binary is not None and bool(self.is_binary.value.data)

    def check_operands(self, target: Target) -> None:
        _one_per_column(self.src, needs_data=self.NEEDS_DATA[target], dst=self.dst)
        rules.row_major(tmp=self.tmp)
        rules.same_dtype(src=self.src, tmp=self.tmp)

    def check_scratch(self, tmp: TileValue, target: Target) -> None:
        src = self.src.type
        rules.require(None not in src.valid, "takes a tmp only with a static valid shape")
        rows, cols = src.largest_valid
        rules.require(tmp.type.cols >= cols, f"needs {cols} columns in tmp")
        rules.holds_bytes(math.ceil(rows / 2) * cols * src.dtype.size, tmp=tmp)

    def default_scratch(self) -> TileBufType | None:
        rows, cols = self.src.type.valid
        if rows is None or cols is None:
            return None
        return scratch_of(self.src.type.dtype, math.ceil(rows / 2), cols)

    def is_inline(self, key: str) -> bool:
        return self.tmp is not None


class TColProdOp(ColumnReductionOp):
    """dst[0, j] = the product of column j of src."""

    name = "pto.tcolprod"
    INSTRUCTIONS: ClassVar[str] = "mul"
    DTYPES: ClassVar = PRODUCTS

    def check_operands(self, target: Target) -> None:
        _one_per_column(self.src, needs_data=False, dst=self.dst)


class TColMaxOp(ColumnReductionOp):
    """dst[0, j] = the largest element in column j of src."""

    name = "pto.tcolmax"


class TColMinOp(ColumnReductionOp):
    """dst[0, j] = the smallest element in column j of src."""

    name = "pto.tcolmin"


class TColArgMaxOp(ColumnArgReductionOp):
    """dst[0, j] = the row of the first largest element in column j; values[0, j] = that element."""

    name = "pto.tcolargmax"


class TColArgMinOp(ColumnArgReductionOp):
    """dst[0, j] = the row of the first smallest element in column j; values[0, j] = that one."""

    name = "pto.tcolargmin"
