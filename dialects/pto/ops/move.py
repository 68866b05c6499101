"""Copies from one tile to another, within a space or between spaces."""

import math
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import ClassVar

from xdsl.dialects.builtin import IndexType
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, opt_prop_def

from ptoc.dialects.pto.attributes import BracketedEnum, SpacedEnum
from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.extents import WHOLE, Corner
from ptoc.dialects.pto.layouts import TileFormat, laid_out
from ptoc.dialects.pto.op import Effect, EffectKind, TileValue, reads, updates, writes
from ptoc.dialects.pto.ops.fixpipe import (
    Conversions,
    FixpipeOp,
    Relu,
    StorePhaseAttr,
    check_conversion,
    check_moved,
    is_phased,
)
from ptoc.dialects.pto.rules import constant_of, dtype_in, in_space, require, same_dtype
from ptoc.dialects.pto.types import Extent, show_shape
from ptoc.dialects.pto.work import ValidRegions, Work
from ptoc.target import SCALES_OF, PerTarget, Pipe, Space, Target

VEC, MAT, ACC = Space.VEC, Space.MAT, Space.ACC

Routes = Mapping[tuple[Space, Space], Pipe]
"""The pipe for each pair of spaces that an op can copy between."""


def _routes(everywhere: Routes, *, a5: Routes) -> PerTarget[Routes]:
    return PerTarget(a3=everywhere, a5={**everywhere, **a5})


_SCALE_ROUTES = {(MAT, space): Pipe.MTE1 for space in SCALES_OF.values()}

_FP8 = "f8E4M3FN f8E5M2 !pto.hif8"
_NARROW = f"{_FP8} !pto.f4E1M2x2 !pto.f4E2M1x2"


class AccToVec(StrEnum):
    FIRST = "single_mode_vec0"
    SECOND = "single_mode_vec1"
    SPLIT_ROWS = "dual_mode_split_m"
    SPLIT_COLUMNS = "dual_mode_split_n"


@irdl_attr_definition
class AccToVecAttr(BracketedEnum[AccToVec]):
    name = "pto.acc_to_vec_mode"


class InsertMode(StrEnum):
    SPLIT2 = "split2"
    SPLIT4 = "split4"


@irdl_attr_definition
class InsertModeAttr(BracketedEnum[InsertMode]):
    name = "pto.tinsert_mode"


class GroupAxis(StrEnum):
    ROWS = "axis0"
    COLUMNS = "axis1"


@irdl_attr_definition
class GroupAxisAttr(SpacedEnum[GroupAxis]):
    name = "pto.mx_group_axis"


class MoveOp(FixpipeOp):
    acc_to_vec = opt_prop_def(AccToVecAttr, prop_name="accToVecMode")

    ROUTES: ClassVar[PerTarget[Routes]]
    NEEDS_PLAIN_MAT: ClassVar = PerTarget(a3=True, a5=False)
    """Whether acc can be copied to mat only in the usual boxes."""

    @property
    def destination(self) -> TileValue:
        raise NotImplementedError

    @property
    def route(self) -> tuple[Space, Space]:
        return self.source.type.space, self.destination.type.space

    @property
    def splits(self) -> bool:
        """Whether each of the two vector cores receives half."""
        halves = AccToVec.SPLIT_ROWS, AccToVec.SPLIT_COLUMNS
        return self.acc_to_vec is not None and self.acc_to_vec.data in halves

    @property
    def reaches_second_core(self) -> bool:
        return self.acc_to_vec is not None and self.acc_to_vec.data is not AccToVec.FIRST

    def pipe(self, target: Target) -> Pipe:
        return self.ROUTES[target][self.route]

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        if pipe is Pipe.V:
            yield "move", min(tile.repeats for tile in sources + results)
        else:
            yield from super().work(pipe, sources, results)

    def check(self, target: Target) -> None:
        super().check(target)
        routes = self.ROUTES[target]
        if self.route not in routes:
            known = ", ".join(f"{src} to {dst}" for src, dst in routes)
            require(False, "copies {} on {}, but not {} to {}".format(known, target, *self.route))
        require(not self.acc_to_vec or self.route == (ACC, VEC), "takes accToVecMode only to vec")
        check_moved(target, self.source.type.dtype, self.destination.type.dtype)

    def _check_fractal(self, target: Target) -> None:
        if self.NEEDS_PLAIN_MAT[target] and self.route == (ACC, MAT):
            require(self.destination.type.fractal == 512, "expects dst to have fractal=512")


@irdl_op_definition
class TMovOp(MoveOp):
    """Copies src to dst, changing the layout, and from acc the element type."""

    name = "pto.tmov"

    src = reads()
    dst = writes()
    group_axis = opt_prop_def(GroupAxisAttr, prop_name="grpAxis")
    phase = opt_prop_def(StorePhaseAttr, prop_name="stPhase")

    FP_LEAD: ClassVar = ","
    MAY_RESHAPE: ClassVar = PerTarget(a3=False, a5=True)
    ROUTES: ClassVar = _routes(
        {
            (VEC, VEC): Pipe.V,
            (MAT, Space.LEFT): Pipe.MTE1,
            (MAT, Space.RIGHT): Pipe.MTE1,
            (MAT, Space.BIAS): Pipe.MTE1,
            (MAT, Space.SCALING): Pipe.FIX,
            (ACC, MAT): Pipe.FIX,
            (ACC, VEC): Pipe.FIX,
            (VEC, MAT): Pipe.MTE3,  # A3 has neither of these two, but auto mode makes pipes.
        },
        a5=_SCALE_ROUTES,
    )

    @property
    def destination(self) -> TileValue:
        return self.dst

    @property
    def has_custom_syntax(self) -> bool:
        return self.pre_quant is None

    @property
    def exponent_scratch(self) -> TileValue | None:
        """A third tile outside `scaling` is the scratch of the form that boxes MX exponents."""
        return self.fp if self.fp is not None and self.fp.type.space is not Space.SCALING else None

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        yield Effect(self.src, EffectKind.READ)
        yield Effect(self.dst, EffectKind.WRITE)
        if self.exponent_scratch is not None:
            yield Effect(self.src, EffectKind.UPDATE)
            yield Effect(self.exponent_scratch, EffectKind.SCRATCH)
        elif self.fp is not None:
            yield Effect(self.fp, EffectKind.READ)

    def produced(self, dst: TileValue) -> Corner:
        """Only from mat does the copy go beyond the valid region of src."""
        return WHOLE if self.src.type.space is MAT else self.valid_shape(self.src)

    def check(self, target: Target) -> None:
        require(
            self.src.type.space is ACC or not is_phased(self.phase), "takes stPhase only from acc"
        )
        if self.exponent_scratch is not None:
            self._check_exponents(self.exponent_scratch, target)
            return
        super().check(target)
        src, dst = self.src.type, self.dst.type
        require(not self.group_axis, "takes grpAxis only with a scratch tile in vec")
        require(
            src.shape == dst.shape or (self.MAY_RESHAPE[target] and src.space is not MAT),
            f"expects one shape, but src is {show_shape(src.shape)} "
            f"and dst is {show_shape(dst.shape)}",
        )
        require(not (self.quantises and self.splits), "cannot quantise in a dual accToVecMode")
        if self.fp is not None or self.relu is not Relu.NONE:
            laid_out(TileFormat.NZ, src=self.src)
        if self.fp is not None:
            dtype_in(by_arch("i32 f32"), target, src=self.src)
            if self.NEEDS_PLAIN_MAT[target] and dst.space is MAT:
                laid_out(TileFormat.NZ, dst=self.dst)
        self._check_fractal(target)

    def _check_exponents(self, tmp: TileValue, target: Target) -> None:
        src, dst = self.src.type, self.dst.type
        require(target.has_low_precision, f"cannot box MX exponents on {target}")
        plain = self.pre_quant is None and not self.acc_to_vec and self.relu is Relu.NONE
        require(plain, "takes no scalar, accToVecMode or reluPreMode with a scratch tile")
        in_space(VEC, src=self.src, dst=self.dst, tmp=tmp)
        require(len({self.src, self.dst, tmp}) == 3, "expects src, dst and tmp to be three tiles")
        require(None not in src.valid + dst.valid, "expects static valid shapes")
        same_dtype(src=self.src, dst=self.dst, tmp=tmp)
        dtype_in(by_arch("ui8 !pto.hif8 !pto.f8E8M0"), target, src=self.src)
        laid_out(TileFormat.ND, src=self.src)
        laid_out(TileFormat.ZZ, dst=self.dst)
        src_rows, src_cols, rows, cols = (size or 0 for size in src.valid + dst.valid)
        require(src_rows * src_cols == rows * cols, "expects as many exponents in dst as in src")
        by_rows = self.group_axis is not None and self.group_axis.data is GroupAxis.ROWS
        dense = src_cols == src.cols or (src_rows == 1 and not by_rows)
        require(dense, "expects no gaps between the valid rows of src")
        if by_rows:
            require(src_rows and src_rows % 2 == 0, "expects an even number of valid rows in src")
            require(src_cols % 16 == 0, "expects a multiple of 16 valid columns in src")
            return
        require(cols % 2 == 0, "expects an even number of valid columns in dst")
        boxed = math.ceil(rows / 16) * cols
        needs = ("src", src, 16 * boxed), ("dst", dst, 16 * boxed), ("tmp", tmp.type, 64 + boxed)
        for name, tile, size in needs:
            require(tile.size >= size, f"needs {size} bytes in {name}, which has {tile.size}")


class PartMoveOp(MoveOp):
    """A copy between a whole tile and a rectangle of another."""

    IS_STRICT: ClassVar = PerTarget(a3=False, a5=True)
    """Whether each route takes only certain layouts."""
    CASTS: ClassVar[Conversions] = {
        DType.F32: by_arch("f16 bf16", "f16 bf16 f32"),
        DType.I32: by_arch("", "i32"),
    }
    QUANTISATIONS: ClassVar[Conversions] = {
        DType.F32: by_arch("i8", f"i8 f16 bf16 f32 {_FP8}"),
        DType.I32: by_arch("i8 i16 f16", "i8 f16 bf16"),
    }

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


@irdl_op_definition
class TExtractOp(PartMoveOp):
    """dst[i, j] = src[row + i, col + j] over the valid region of dst."""

    name = "pto.textract"

    src = reads()
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    dst = writes()

    PRE_QUANT_LEAD: ClassVar = None
    DTYPES: ClassVar = by_arch("i8 f16 bf16 f32", f"i8 f16 bf16 f32 {_NARROW}")
    ROUTES: ClassVar = _routes(
        {
            (VEC, VEC): Pipe.V,
            (MAT, Space.LEFT): Pipe.MTE1,
            (MAT, Space.RIGHT): Pipe.MTE1,
            (ACC, MAT): Pipe.FIX,
        },
        a5={
            **_SCALE_ROUTES,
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


@irdl_op_definition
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
    ROUTES: ClassVar = _routes(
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
