"""Copies from one tile to another, within a space or between spaces."""

import math
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import ClassVar

from xdsl.irdl import irdl_attr_definition, opt_prop_def

from ptoc.dialects.pto.attributes import BracketedEnum, SpacedEnum
from ptoc.dialects.pto.conditions import Facts, TileFacts, condition, units
from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.extents import WHOLE, Corner
from ptoc.dialects.pto.layouts import TileFormat, laid_out
from ptoc.dialects.pto.op import (
    Effect,
    EffectKind,
    MaskUse,
    TileValue,
    reads,
    writes,
)
from ptoc.dialects.pto.ops.fixpipe import (
    FRACTAL_ROWS,
    Conversions,
    FixpipeOp,
    Relu,
    StorePhaseAttr,
    check_moved,
    handshake_of,
)
from ptoc.dialects.pto.rules import dtype_in, in_space, require, same_dtype
from ptoc.dialects.pto.synchronisation import Handshake
from ptoc.dialects.pto.types import Compact, show_shape
from ptoc.dialects.pto.vector import AS_ROWS
from ptoc.dialects.pto.work import ValidRegions, Work
from ptoc.target import A3, A5, SCALES_OF, PerTarget, Pipe, Space, Target

VEC, MAT, ACC = Space.VEC, Space.MAT, Space.ACC

Routes = Mapping[tuple[Space, Space], Pipe]
"""The pipe for each pair of spaces that an op can copy between."""


def routes(everywhere: Routes, *, a5: Routes) -> PerTarget[Routes]:
    return PerTarget(a3=everywhere, a5={**everywhere, **a5})


SCALE_ROUTES = {(MAT, space): Pipe.MTE1 for space in SCALES_OF.values()}

FP8 = "f8E4M3FN f8E5M2 !pto.hif8"


class AccToVec(StrEnum):
    FIRST = "single_mode_vec0"
    SECOND = "single_mode_vec1"
    SPLIT_ROWS = "dual_mode_split_m"
    SPLIT_COLUMNS = "dual_mode_split_n"


@irdl_attr_definition
class AccToVecAttr(BracketedEnum[AccToVec]):
    name = "pto.acc_to_vec_mode"


class GroupAxis(StrEnum):
    ROWS = "axis0"
    COLUMNS = "axis1"


@irdl_attr_definition
class GroupAxisAttr(SpacedEnum[GroupAxis]):
    name = "pto.mx_group_axis"


class MoveOp(FixpipeOp):
    acc_to_vec = opt_prop_def(AccToVecAttr, prop_name="accToVecMode")

    MASK: ClassVar = MaskUse.IGNORES
    ROUTES: ClassVar[PerTarget[Routes]]
    NEEDS_PLAIN_MAT: ClassVar = PerTarget(a3=True, a5=False)
    """Whether acc can be copied to mat only in the usual boxes."""
    CASTS: ClassVar[Conversions] = {
        DType.F32: by_arch("f16 bf16", "f16 bf16 f32"),
        DType.I32: by_arch("", "i32"),
    }
    QUANTISATIONS: ClassVar[Conversions] = {
        DType.F32: by_arch("i8", f"i8 f16 bf16 f32 {FP8}"),
        DType.I32: by_arch("i8 i16 f16", "i8 f16 bf16"),
    }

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

    @property
    def unpacks(self) -> bool:
        """Whether its source counts pairs of 4-bit values, and its destination single ones."""
        return self.route == (VEC, MAT) and self.source.type.dtype.is_packed

    def pipe(self, target: Target) -> Pipe:
        return self.ROUTES[target][self.route]

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        if pipe is Pipe.V:
            yield "move", min(tile.repeats for tile in sources + results)
        else:
            yield from super().work(pipe, sources, results)

    def check(self, target: Target) -> None:
        super().check(target)
        if self.route not in self.ROUTES[target]:
            known = ", ".join(f"{src} to {dst}" for src, dst in self.ROUTES[target])
            require(False, "copies {} on {}, but not {} to {}".format(known, target, *self.route))
        require(not self.acc_to_vec or self.route == (ACC, VEC), "takes accToVecMode only to vec")
        check_moved(target, self.source.type.dtype, self.destination.type.dtype)

    def _check_fractal(self, target: Target) -> None:
        if self.NEEDS_PLAIN_MAT[target] and self.route == (ACC, MAT):
            require(self.destination.type.fractal == 512, "expects dst to have fractal=512")

    @property
    def transposes(self) -> bool:
        """Whether it turns each box over, on the way from mat to the cube."""
        src, dst = self.source.type, self.destination.type
        is_to_cube = src.space is MAT and dst.space in (Space.LEFT, Space.RIGHT)
        return is_to_cube and src.is_boxed and src.slayout is not dst.slayout

    def packs(self, target: Target) -> bool:
        """Whether it lays a factor out by its valid shape, as the cube reads it."""
        dst = self.destination.type
        return dst.compact is Compact.NORMAL or (self.transposes and dst.dtype.size == 1)

    @condition(
        "copies other bytes of {src}: ptoas 0.80 and the library disagree on its 4-bit shape",
        "store it to GM, and load it from there",
    )
    def miscounts_4_bit_values(self, facts: Facts) -> bool:
        """ptoas doubles the rows of a boxed tile. The library takes an unboxed one for bytes."""
        return self.unpacks

    @condition(
        "copies the bytes of {src} to {dst}, and does not box them",
        "box them first, with a pto.tmov within vec",
        on=A5,
    )
    def does_not_box(self, facts: Facts) -> bool:
        src, dst = self.source.type, self.destination.type
        is_one_line = src.rows == dst.rows == 1 or src.cols == dst.cols == dst.box[1]
        return self.route == (VEC, MAT) and dst.is_boxed and not (src.is_boxed or is_one_line)

    @condition(
        "reads {src} by its physical rows on A3, but a product packs it by its valid ones",
        "give the accumulator no more rows than the product has",
        on=A3,
    )
    def ignores_compact(self, facts: Facts) -> bool:
        if self.source.type.space is not ACC or self.source.type.compact is not Compact.NORMAL:
            return False
        acc = facts.tile(self.source)
        is_short = units(acc.rows, FRACTAL_ROWS) != self.accumulator_pitch(acc, facts.target)
        return is_short and acc.cols > FRACTAL_ROWS and acc.rows > 0

    @condition(
        "does not build for {src} and {dst}, which it transposes in squares",
        "give both a multiple of 16 rows and columns, or 32 for 8-bit types",
    )
    def transposes_part_of_a_square(self, facts: Facts) -> bool:
        if not self.transposes:
            return False
        if self.packs(facts.target):
            tiles = [] if facts.target.works_in_registers else [self.source]
        else:
            tiles = [self.source, self.destination]
        side = max(self.source.type.box)
        return any(size % side for tile in tiles for size in facts.tile(tile).type.shape)

    @condition(
        "does not build for the one row {src} and {dst}", "make both a multiple of 512 bytes wide"
    )
    def moves_part_of_a_fractal(self, facts: Facts) -> bool:
        src, dst = facts.tile(self.source).type, facts.tile(self.destination).type
        is_vector = dst.space is Space.LEFT and src.rows == 1 and src.is_row_major
        return is_vector and any(tile.cols * tile.dtype.size % 512 for tile in (src, dst))


class TMovOp(MoveOp):
    """Copies src to dst, changing the layout, and from acc the element type."""

    name = "pto.tmov"

    src = reads()
    dst = writes()
    group_axis = opt_prop_def(GroupAxisAttr, prop_name="grpAxis")
    phase = opt_prop_def(StorePhaseAttr, prop_name="stPhase")

    FP_LEAD: ClassVar = ","
    MAY_RESHAPE: ClassVar = PerTarget(a3=False, a5=True)
    ROUTES: ClassVar = routes(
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
        a5=SCALE_ROUTES,
    )

    @property
    def destination(self) -> TileValue:
        return self.dst

    @property
    def handshake(self) -> Handshake | None:
        return handshake_of(self.phase, self.src)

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
        require(self.src.type.space is ACC or not self.handshake, "takes stPhase only from acc")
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

    def accumulator_pitch(self, acc: TileFacts, target: Target) -> int:
        is_by_valid = target.works_in_registers and acc.type.valid[0] is None
        return units(acc.rows if is_by_valid else acc.type.rows, FRACTAL_ROWS)

    @condition("does not build for {src} on A5", "view the tiles as 32-bit ones", on=A5)
    def lacks_type(self, facts: Facts) -> bool:
        return self.route == (VEC, VEC) and self.src.type.dtype.size == 8

    @condition("does not build from acc to vec on A3", "go through GM, or use a pipe", on=A3)
    def lacks_route(self, facts: Facts) -> bool:
        return self.route == (ACC, VEC)

    @condition("cannot make {dst} of {src} in this form on A3", "see pto.textract's pairs", on=A3)
    def lacks_pair(self, facts: Facts) -> bool:
        allowed = self.QUANTISATIONS if self.quantises else self.CASTS
        results = allowed.get(self.src.type.dtype.signless)
        is_known = results and results.allows(facts.target, self.dst.type.dtype)
        return self.route == (ACC, MAT) and not is_known

    @condition(
        "does not build for {dst}, which is filled in whole bursts",
        "make a bias one row of a multiple of 64 bytes, and scaling 128 bytes of 64-bit elements",
    )
    def moves_part_of_a_burst(self, facts: Facts) -> bool:
        tile = (self.dst if facts.target.works_in_registers else self.src).type
        if self.route == (MAT, Space.SCALING) and not tile.is_boxed:
            return tile.rows > 1 or tile.dtype.size != 8 or tile.size % 128 != 0
        return self.route == (MAT, Space.BIAS) and (tile.rows > 1 or tile.size % 64 != 0)

    @condition(
        "does not build for {src} and {dst} on A3: a subview has its parent's shape there",
        "use pto.textract or pto.tinsert",
        on=A3,
    )
    def has_unlike_shapes(self, facts: Facts) -> bool:
        return facts.tile(self.src).type.shape != facts.tile(self.dst).type.shape

    @condition("copies the bytes of {src} to {dst}, whatever their layouts", "use pto.ttrans")
    def changes_layout(self, facts: Facts) -> bool:
        src, dst = self.src.type, self.dst.type
        if self.route != (VEC, VEC) or TileFormat.of(src) is TileFormat.of(dst):
            return False
        can_box = facts.target.works_in_registers and (src.is_boxed or dst.is_boxed)
        return src.shape == dst.shape and not can_box

    @condition("steps through {src} and {dst} as if both were row-major", AS_ROWS, on=A3)
    def takes_only_rows(self, facts: Facts) -> bool:
        if self.route != (VEC, VEC) or self.src.type.is_row_major or self.dst.type.is_row_major:
            return False
        src, dst = facts.tile(self.src), facts.tile(self.dst)
        moved = dst._replace(rows=min(src.rows, dst.rows), cols=min(src.cols, dst.cols))
        return not (moved.is_one_run or moved.is_empty)
