"""Matrix products, on the cube unit."""

from collections.abc import Iterator
from enum import StrEnum
from math import ceil
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_attr_definition, opt_prop_def

from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.conditions import Facts, condition, units
from ptoc.dialects.pto.context import is_read_only_above, users, writers
from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.extents import Corner, at_least
from ptoc.dialects.pto.layouts import TileFormat, laid_out
from ptoc.dialects.pto.op import TileOp, TileValue, reads, writes
from ptoc.dialects.pto.ops.fixpipe import FRACTAL_ROWS, FixpipeOp, Phase, handshake_of
from ptoc.dialects.pto.ops.move import MoveOp
from ptoc.dialects.pto.rules import differ, dtype_in, exceeds, in_space, require, same_dtype
from ptoc.dialects.pto.synchronisation import Handshake
from ptoc.dialects.pto.types import Compact, Extent, show_shape
from ptoc.dialects.pto.work import ValidRegions, Work
from ptoc.target import A3, BLOCK_BYTES, MAX_CUBE_EXTENT, PerTarget, Pipe, Space, Target

_OTHER_PITCH = "but it was laid out at another pitch"
_COMPACT = "set compact=1 on it, give it its valid shape before it is filled, and take no subview"

_FP8 = DType.F8E4M3, DType.F8E5M2


@irdl_attr_definition
class AccPhaseAttr(SpacedEnum[Phase]):
    name = "pto.acc_phase"


class Tf32(StrEnum):
    """How f32 factors are rounded to a 10-bit fraction."""

    TIES_TO_EVEN = "round_even"
    TIES_AWAY = "round_away"


@irdl_attr_definition
class Tf32Attr(SpacedEnum[Tf32]):
    name = "pto.tf32_mode"


class ProductOp(TileOp):
    """Multiplies m x k by k x n: m and k are the valid shape of lhs, and n is that of rhs."""

    lhs = reads()
    rhs = reads()
    dst = writes()
    phase = opt_prop_def(AccPhaseAttr, prop_name="accPhase")
    tf32_mode = opt_prop_def(Tf32Attr)

    PIPE: ClassVar = Pipe.M
    DTYPES: ClassVar = by_arch("i8 f16 bf16 f32", "i8 f16 bf16 f32 f8E4M3FN f8E5M2 !pto.hif8")
    ONE_ROW: ClassVar[bool] = False
    IS_STRICT: ClassVar = PerTarget(a3=False, a5=True)
    """Whether the operands' layouts are fixed, and one row is held to the rules for many."""

    @property
    def handshake(self) -> Handshake | None:
        return handshake_of(self.phase, self.dst, is_product=True)

    def produced(self, dst: TileValue) -> Corner:
        rows = self.valid_shape(self.lhs)[0]
        return int(at_least(rows, 1)) if self.ONE_ROW else rows, self.valid_shape(self.rhs)[1]

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        by_space = {tile.type.space: tile for tile in sources}
        left, right = by_space[Space.LEFT], by_space[Space.RIGHT]
        depth = ceil(left.cols * left.type.dtype.size / BLOCK_BYTES)
        name = "mmad f32" if left.type.dtype is DType.F32 and not self.tf32_mode else "mmad"
        yield name, ceil(left.rows / 16) * ceil(right.cols / 16) * depth

    def check(self, target: Target) -> None:
        in_space(Space.LEFT, lhs=self.lhs)
        in_space(Space.RIGHT, rhs=self.rhs)
        in_space(Space.ACC, dst=self.dst)
        self._check_dtypes(target)
        if self.tf32_mode:
            rounds = target.has_tf32 and not self.ONE_ROW and self.lhs.type.dtype is DType.F32
            require(rounds, "takes tf32_mode only for a product of f32 matrices on A5")
        tiles = self.lhs, self.rhs, self.dst
        if self.ONE_ROW:
            rows = self.lhs.type.valid[0], self.dst.type.valid[0]
            require({*rows} <= {1, None}, "expects one valid row in lhs and in dst")
            self._check_shapes(*(tile.type.valid for tile in tiles))
        if self.IS_STRICT[target] or not self.ONE_ROW:
            self._check_shapes(*(tile.type.largest_valid for tile in tiles))
            sizes = *self.lhs.type.valid, self.rhs.type.valid[1]
            too_large = any(exceeds(size, MAX_CUBE_EXTENT) for size in sizes)
            require(not too_large, f"expects m, k and n to be at most {MAX_CUBE_EXTENT}")
        if self.IS_STRICT[target]:
            laid_out(TileFormat.NZ, lhs=self.lhs, dst=self.dst)
            laid_out(TileFormat.ZN, rhs=self.rhs)

    def _check_dtypes(self, target: Target) -> None:
        dtype_in(self.DTYPES, target, lhs=self.lhs, rhs=self.rhs)
        lhs, rhs, dst = self.lhs.type.dtype, self.rhs.type.dtype, self.dst.type.dtype
        if lhs.signless is not rhs.signless and not (lhs in _FP8 and rhs in _FP8):
            same_dtype(lhs=self.lhs, rhs=self.rhs)
        total = DType.I32 if lhs.is_integer else DType.F32
        require(dst.signless is total, f"sums products of {lhs} in {total}, but dst is {dst}")

    def extents(self, facts: Facts) -> tuple[int, int, int]:
        m, k = facts.tile(self.lhs).valid
        return 1 if self.ONE_ROW else m, k, facts.tile(self.rhs).cols

    def _layouts(self, facts: Facts, factor: TileValue) -> Iterator[tuple[int, int]]:
        """The shapes by which a factor may have been laid out."""
        tile = facts.tile(factor)
        if factor.type.compact is not Compact.NORMAL and factor.type.dtype.size > 1:
            yield tile.type.shape
            return
        moves = [(op, name) for op, name in writers(factor, self) if isinstance(op, MoveOp)]
        if not moves:
            is_packed = tile.type.compact is Compact.NORMAL and tile.type == factor.type
            yield tile.valid if is_packed else tile.type.shape
        for op, name in moves:
            yield facts.tile_at(op, name).valid if op.packs(facts.target) else tile.type.shape

    @condition("does not build for unsigned integers", "use i8 and i32")
    def lacks_type(self, facts: Facts) -> bool:
        return any(tile.type.dtype.is_unsigned for tile in (self.lhs, self.rhs, self.dst))

    @condition(f"steps through {{lhs}} by its valid shape, {_OTHER_PITCH}", _COMPACT)
    def misreads_left(self, facts: Facts) -> bool:
        return self._strays_in_left(facts) and not self._hides_strays(facts.target)

    @condition(
        f"gets only the first {FRACTAL_ROWS} rows of {{dst}} right, but no others are read",
        _COMPACT,
        is_fault=False,
    )
    def misreads_unused_rows(self, facts: Facts) -> bool:
        return self._strays_in_left(facts) and self._hides_strays(facts.target)

    def _hides_strays(self, target: Target) -> bool:
        """Where boxes go row by row, the first row of them is in place at any pitch."""
        return not target.left_is_column_major and is_read_only_above(self.dst, FRACTAL_ROWS, self)

    def _strays_in_left(self, facts: Facts) -> bool:
        (m, k, _), block = self.extents(facts), facts.tile(self.lhs).block
        if facts.target.left_is_column_major:
            pitches = (units(rows, FRACTAL_ROWS) for rows, _ in self._layouts(facts, self.lhs))
            ours, steps = units(m, FRACTAL_ROWS), k > block and m > 1
        else:
            pitches = (units(cols, block) for _, cols in self._layouts(facts, self.lhs))
            ours, steps = units(k, block), m > FRACTAL_ROWS and k > 0
        return steps and any(pitch != ours for pitch in pitches)

    @condition(f"steps through {{rhs}} by its valid shape, {_OTHER_PITCH}", _COMPACT)
    def misreads_right(self, facts: Facts) -> bool:
        _, k, n = self.extents(facts)
        pitches = (units(cols, FRACTAL_ROWS) for _, cols in self._layouts(facts, self.rhs))
        steps = k > facts.tile(self.rhs).block and n > 0
        return steps and any(pitch != units(n, FRACTAL_ROWS) for pitch in pitches)

    @condition(
        "rounds the depth of {lhs} up to 8 on A3, but the transposing move rounded it up to 16",
        "pad both factors with zeros to a depth that is a multiple of 16",
        on=A3,
    )
    def misreads_transposed_f32(self, facts: Facts) -> bool:
        lhs, (m, k, _) = self.lhs.type, self.extents(facts)
        if lhs.dtype is not DType.F32 or lhs.compact is not Compact.NORMAL:
            return False
        moves = (op for op, _ in writers(self.lhs, self) if isinstance(op, MoveOp))
        return m > FRACTAL_ROWS and 0 < k % 16 <= 8 and any(op.transposes for op in moves)

    @condition(
        "packs {dst} by the valid rows of {lhs}, but it will be read at another pitch",
        "set compact=1 on the accumulator, give it the valid rows of lhs, and take no subview",
    )
    def mispacks_result(self, facts: Facts) -> bool:
        (m, _, n), dst = self.extents(facts), facts.tile(self.dst)
        if n <= FRACTAL_ROWS or not m:
            return False
        ours = units(m, FRACTAL_ROWS)
        if readers := [(op, name) for op, name in users(self.dst) if isinstance(op, FixpipeOp)]:
            read = ((op, facts.tile_at(op, name)) for op, name in readers)
            return any(op.accumulator_pitch(acc, facts.target) != ours for op, acc in read)
        # It is read under another name, or through a pipe.
        is_own = dst.type == self.dst.type
        packed = is_own and dst.type.compact is Compact.NORMAL
        by_valid = is_own and facts.target.works_in_registers and dst.type.valid[0] is None
        return ours != units(dst.rows if packed or by_valid else dst.type.rows, FRACTAL_ROWS)

    @staticmethod
    def _check_shapes(*shapes: tuple[Extent, Extent]) -> None:
        (m, k), (depth, n), (rows, cols) = shapes
        require(
            not (differ(k, depth) or differ(m, rows) or differ(n, cols)),
            "cannot multiply {} by {} into {}".format(*map(show_shape, shapes)),
        )


class AccumulatingOp(ProductOp):
    acc = reads()

    def tied_operands(self) -> tuple[SSAValue, ...]:
        return self.acc, self.dst

    def check(self, target: Target) -> None:
        super().check(target)
        in_space(Space.ACC, acc=self.acc)

    @condition("adds into {dst}, and never reads {acc}", "use one tile for both")
    def ignores_acc(self, facts: Facts) -> bool:
        return facts.tile(self.acc).address != facts.tile(self.dst).address


class BiasedOp(ProductOp):
    # Declared again, as xDSL puts a class's own operands before those that it inherits.
    lhs = reads()
    rhs = reads()
    bias = reads()

    def check(self, target: Target) -> None:
        super().check(target)
        in_space(Space.BIAS, bias=self.bias)
        same_dtype(bias=self.bias, dst=self.dst)
        require(self.bias.type.rows == 1, f"expects one row of bias, not {self.bias.type.rows}")
        if self.IS_STRICT[target]:
            require(self.bias.type.is_row_major, "expects bias to be row-major")


class TMatmulOp(ProductOp):
    """dst = lhs @ rhs."""

    name = "pto.tmatmul"


class TMatmulAccOp(AccumulatingOp):
    """dst = acc + lhs @ rhs."""

    name = "pto.tmatmul.acc"


class TMatmulBiasOp(BiasedOp):
    """dst = lhs @ rhs, plus one row of bias added to every row."""

    name = "pto.tmatmul.bias"


class TGemvOp(ProductOp):
    """dst = lhs @ rhs, where lhs is one row."""

    name = "pto.tgemv"

    ONE_ROW: ClassVar = True


class TGemvAccOp(AccumulatingOp):
    """dst = acc + lhs @ rhs, where lhs is one row."""

    name = "pto.tgemv.acc"

    ONE_ROW: ClassVar = True


class TGemvBiasOp(BiasedOp):
    """dst = lhs @ rhs + bias, where lhs is one row."""

    name = "pto.tgemv.bias"

    ONE_ROW: ClassVar = True
