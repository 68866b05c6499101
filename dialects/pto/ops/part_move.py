"""Copies between a tile and a rectangle of a larger one."""

from enum import StrEnum
from typing import ClassVar

from xdsl.dialects.builtin import IndexType
from xdsl.irdl import irdl_attr_definition, operand_def, opt_prop_def

from ptoc.dialects.pto.attributes import BracketedEnum
from ptoc.dialects.pto.conditions import Facts, TileFacts, condition, units
from ptoc.dialects.pto.dtypes import by_arch
from ptoc.dialects.pto.layouts import TileFormat, laid_out
from ptoc.dialects.pto.op import (
    SCALAR_DETOUR,
    TileValue,
    reads,
    updates,
    writes,
)
from ptoc.dialects.pto.ops.fixpipe import (
    FRACTAL_ROWS,
    check_conversion,
)
from ptoc.dialects.pto.ops.move import ACC, FP8, MAT, SCALE_ROUTES, VEC, MoveOp, routes
from ptoc.dialects.pto.rules import constant_of, dtype_in, exceeds, require, same_dtype
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import Compact, Extent
from ptoc.dialects.pto.vector import AS_ROWS
from ptoc.target import A3, SCALES_OF, PerTarget, Pipe, Space, Target

_NARROW = f"{FP8} !pto.f4E1M2x2 !pto.f4E2M1x2"


class InsertMode(StrEnum):
    SPLIT2 = "split2"
    SPLIT4 = "split4"


@irdl_attr_definition
class InsertModeAttr(BracketedEnum[InsertMode]):
    name = "pto.tinsert_mode"


class PartMoveOp(MoveOp):
    """A copy between a whole tile and a rectangle of another."""

    IS_STRICT: ClassVar = PerTarget(a3=False, a5=True)
    """Whether each route takes only certain layouts."""

    def check(self, target: Target) -> None:
        super().check(target)
        src, dst = self.source, self.destination
        if src.type.space is not ACC:
            same_dtype(src=src, dst=dst)
            return
        laid_out(TileFormat.NZ, src=src)
        if dst.type.space is MAT:
            laid_out(TileFormat.NZ, dst=dst)
        self._check_fractal(target)
        allowed = self.QUANTISATIONS if self.quantises else self.CASTS
        check_conversion(allowed, target, src.type.dtype, dst.type.dtype)

    def _check_within(self, whole: TileValue, part: tuple[Extent, Extent]) -> None:
        corner = map(constant_of, self.operands[1:3])
        axes = zip(("rows", "columns"), corner, part, whole.type.shape, strict=True)
        for name, start, size, limit in axes:
            if start is not None:
                end = start + (size or 0)
                require(start >= 0 and end <= limit, f"reaches {name} {start}..{end} of {limit}")

    @property
    def part(self) -> TileValue:
        """The tile that is copied whole."""
        raise NotImplementedError

    def internal_flags(self, target: Target) -> tuple[Flag, ...]:
        return SCALAR_DETOUR if self._is_one_element else ()

    @property
    def _is_one_element(self) -> bool:
        return self.route == (VEC, VEC) and self.part.type.valid == (1, 1)

    @condition(
        "does nothing, or does not build, for the layouts of {src} and {dst}", AS_ROWS, on=A3
    )
    def takes_only_rows(self, facts: Facts) -> bool:
        forms = {TileFormat.of(tile.type) for tile in (self.source, self.destination)}
        return self.route == (VEC, VEC) and (TileFormat.DN in forms or len(forms) > 1)

    @condition(
        "does not build for {src} and {dst}, as the part has the larger shape",
        "use a smaller tile for the part",
        on=A3,
    )
    def has_larger_part(self, facts: Facts) -> bool:
        whole = self.destination if self.part is self.source else self.source
        shapes = (facts.tile(tile).type.shape for tile in (self.part, whole))
        return self.route == (VEC, VEC) and any(map(exceeds, *shapes))

    @condition(
        "does not build for {part} on A3, which copies pairs of bytes",
        "give it a static, even number of valid columns",
        on=A3,
    )
    def moves_odd_bytes(self, facts: Facts) -> bool:
        part = self.part.type
        is_odd = part.dtype.size == 1 and (part.valid[1] or 1) % 2 == 1
        return self.route == (VEC, VEC) and is_odd and not self._is_one_element

    @condition(
        "cannot start at column {col} on A3, which is inside a block",
        "start at a multiple of 32 bytes",
        on=A3,
    )
    def is_unaligned(self, facts: Facts) -> bool:
        if self.route != (VEC, VEC) or self._is_one_element:
            return False
        return facts.integer(self.operands[2]) % facts.tile(self.part).block != 0


class TExtractOp(PartMoveOp):
    """dst[i, j] = src[row + i, col + j] over the valid region of dst."""

    name = "pto.textract"

    src = reads()
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    dst = writes()

    PRE_QUANT_LEAD: ClassVar = None
    DTYPES: ClassVar = by_arch("i8 f16 bf16 f32", f"i8 f16 bf16 f32 {_NARROW}")
    ROUTES: ClassVar = routes(
        {
            (VEC, VEC): Pipe.V,
            (MAT, Space.LEFT): Pipe.MTE1,
            (MAT, Space.RIGHT): Pipe.MTE1,
            (ACC, MAT): Pipe.FIX,
        },
        a5={
            **SCALE_ROUTES,
            (VEC, MAT): Pipe.MTE3,
            (ACC, VEC): Pipe.FIX,
        },
    )

    @property
    def destination(self) -> TileValue:
        return self.dst

    def check(self, target: Target) -> None:
        super().check(target)
        self._check_within(self.src, self.dst.type.shape)
        src, dst = self.route
        if self.fp is None:
            dtype_in(
                by_arch("!pto.f8E8M0") if dst in SCALES_OF.values() else self.DTYPES,
                target,
                dst=self.dst,
            )
        if src is MAT and dst not in SCALES_OF.values():
            rows_first = (
                (TileFormat.ND, TileFormat.ZZ)
                if dst is Space.LEFT or not self.IS_STRICT[target]
                else ()
            )
            laid_out(TileFormat.NZ, TileFormat.ZN, *rows_first, src=self.src)
        if dst is Space.LEFT:
            laid_out(TileFormat.NZ if target.left_is_column_major else TileFormat.ZZ, dst=self.dst)
        elif dst is Space.RIGHT:
            laid_out(TileFormat.ZN, dst=self.dst)
        elif dst is VEC and self.IS_STRICT[target]:
            laid_out(TileFormat.ND, dst=self.dst)
            laid_out(TileFormat.ND if src is VEC else TileFormat.NZ, src=self.src)

    @property
    def part(self) -> TileValue:
        return self.dst

    def packs(self, target: Target) -> bool:
        if self.dst.type.space is Space.LEFT and not target.works_in_registers:
            return self.dst.type.compact is Compact.NORMAL
        return super().packs(target)

    @condition("does not build for {src} on A3", "use i8", on=A3)
    def lacks_type(self, facts: Facts) -> bool:
        return self.src.type.space is MAT and self.src.type.dtype.is_unsigned

    @condition("cannot start at [{row}, {col}], inside a box of {src}", "start at a whole box")
    def starts_inside_a_box(self, facts: Facts) -> bool:
        src = self.src.type
        if self.route not in ((MAT, Space.LEFT), (MAT, Space.RIGHT)):
            return False
        height, width = src.box if src.is_boxed else (1, 512 // src.dtype.size)
        if self.transposes and src.dtype.size == 1:
            height = width = max(height, width)
        return facts.integer(self.row) % height != 0 or facts.integer(self.col) % width != 0

    @condition(
        "trips a debug assertion on A3, as the whole of {dst} does not fit in {src} from there",
        "use a smaller dst",
        on=A3,
        is_fault=False,
    )
    def overhangs(self, facts: Facts) -> bool:
        src, dst = self.src.type, self.dst.type
        ends = facts.integer(self.row) + dst.rows, facts.integer(self.col) + dst.cols
        return src.space is not VEC and (ends[0] > src.rows or ends[1] > src.cols)


class TInsertOp(PartMoveOp):
    """dst[row + i, col + j] = src[i, j] over the valid region of src."""

    name = "pto.tinsert"

    src = reads()
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    dst = updates()
    mode = opt_prop_def(InsertModeAttr, prop_name="tinsertMode")

    PRE_QUANT_LEAD: ClassVar = "pre_quant"
    DTYPES: ClassVar = by_arch("i8 f16 bf16 f32", f"i8 i32 f16 bf16 f32 {_NARROW}")
    ROUTES: ClassVar = routes(
        {(VEC, VEC): Pipe.V, (ACC, MAT): Pipe.FIX}, a5={(VEC, MAT): Pipe.MTE3, (ACC, VEC): Pipe.FIX}
    )

    @property
    def destination(self) -> TileValue:
        return self.dst

    def check(self, target: Target) -> None:
        super().check(target)
        self._check_within(self.dst, self.src.type.valid)
        src, dst = self.route
        if self.mode:
            require(self.route == (VEC, MAT), "takes tinsertMode only from vec to mat")
            laid_out(TileFormat.NZ, src=self.src)
        if src is VEC:
            dtype_in(self.DTYPES, target, src=self.src)
        if self.IS_STRICT[target]:
            laid_out(TileFormat.ND, TileFormat.NZ, src=self.src, dst=self.dst)
            if dst is MAT or src is VEC:
                laid_out(
                    TileFormat.NZ if dst is MAT else TileFormat.of(self.src.type), dst=self.dst
                )

    @property
    def part(self) -> TileValue:
        return self.src

    def accumulator_pitch(self, acc: TileFacts, target: Target) -> int:
        return units(acc.rows if self.route == (ACC, VEC) else acc.type.rows, FRACTAL_ROWS)
