"""Products of 8-bit or 4-bit floats, with an e8m0 scale for every 32 steps of k. A5 only."""

from collections.abc import Iterator
from typing import ClassVar, cast

from xdsl.ir import SSAValue
from xdsl.irdl import operand_def

from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.layouts import TileFormat, laid_out
from ptoc.dialects.pto.op import Role, TileOp, TileValue, reads, writes
from ptoc.dialects.pto.ops.matmul import AccumulatingOp, BiasedOp, ProductOp
from ptoc.dialects.pto.rules import differ, dtype_in, require
from ptoc.dialects.pto.types import Extent, TileBufType, show_shape
from ptoc.dialects.pto.work import ValidRegions, Work
from ptoc.target import MX_GROUP, SCALES_OF, Pipe, Space, Target


def _per_group(operand: TileBufType, shape: tuple[Extent, Extent]) -> tuple[Extent, Extent]:
    """The shape of the scales for some rows and columns of an operand."""
    rows, cols = shape
    if operand.space is Space.LEFT:
        return rows, cols and -(-cols // MX_GROUP)
    return rows and -(-rows // MX_GROUP), cols


def _check_scales(operand: TileValue, target: Target, **tiles: TileValue) -> None:
    require(target.has_low_precision, f"needs the MX formats, which {target} lacks")
    space = SCALES_OF.get(operand.type.space)
    require(space, f"expects an operand in left or right, not in {operand.type.space}")
    for name, tile in tiles.items():
        require(
            tile.type.space in (Space.SCALING, space),
            f"expects {name} in scaling, laid out for an operand in {operand.type.space}",
        )
        valid = _per_group(operand.type, operand.type.valid)
        require(
            not any(map(differ, tile.type.valid, valid)),
            f"expects {name} to have a valid shape of {show_shape(valid)}, "
            f"not {show_shape(tile.type.valid)}",
        )


class TGetScaleAddrOp(TileOp):
    """From here on, dst lies where the cube looks for the scales of src."""

    name = "pto.tget_scale_addr"
    GENERIC_OPERANDS: ClassVar[str] = "src dst"

    dst = cast(TileValue, operand_def(Role(TileBufType, "a tile", in_outs=True)))
    src = cast(TileValue, operand_def(Role(TileBufType, "a tile")))

    PIPE: ClassVar = Pipe.S

    def check(self, target: Target) -> None:
        _check_scales(self.src, target, dst=self.dst)


def is_rebound(tile: SSAValue) -> bool:
    """Whether the tile is ever moved to the scales of an operand."""
    return any(isinstance(use.operation, TGetScaleAddrOp) and not use.index for use in tile.uses)


class ScaledProductOp(ProductOp):
    """xDSL puts a class's own operands first, so each form declares all of its own."""

    lhs = reads()
    lhs_scale = reads()
    rhs = reads()
    rhs_scale = reads()

    DTYPES: ClassVar = by_arch("", "f8E4M3FN f8E5M2 !pto.f4E1M2x2 !pto.f4E2M1x2")

    def factors(self) -> Iterator[tuple[TileValue, TileValue]]:
        """Each operand, with its scales."""
        yield from ((self.lhs, self.lhs_scale), (self.rhs, self.rhs_scale))

    def work(self, pipe: Pipe, sources: ValidRegions, results: ValidRegions) -> Work:
        per_byte = 2 if self.lhs.type.dtype.is_packed else 1
        return ((name, units / per_byte) for name, units in super().work(pipe, sources, results))

    def check(self, target: Target) -> None:
        _check_scales(self.lhs, target, lhs_scale=self.lhs_scale)
        _check_scales(self.rhs, target, rhs_scale=self.rhs_scale)
        super().check(target)
        if self.ONE_ROW:
            return
        depths = self.lhs.type.cols, self.rhs.type.rows
        require(not any(k % (2 * MX_GROUP) for k in depths), "expects k to be a multiple of 64")
        laid_out(TileFormat.ZZ, lhs_scale=self.lhs_scale)
        laid_out(TileFormat.NN, rhs_scale=self.rhs_scale)
        for operand, scales in self.factors():
            shape = _per_group(operand.type, operand.type.shape)
            require(
                scales.type.shape == shape and scales.type.fractal == 32,
                f"expects the scales of {operand.type.space} to be {show_shape(shape)}, "
                "with fractal=32",
            )

    def _check_dtypes(self, target: Target) -> None:
        dtype_in(self.DTYPES, target, lhs=self.lhs, rhs=self.rhs)
        lhs, rhs, dst = self.lhs.type.dtype, self.rhs.type.dtype, self.dst.type.dtype
        require(lhs.is_packed == rhs.is_packed, f"cannot multiply {lhs} by {rhs}")
        require(dst is DType.F32, f"sums products in f32, but dst is {dst}")


class ScaledAccumulatingOp(ScaledProductOp, AccumulatingOp):
    acc = reads()


class ScaledBiasedOp(ScaledProductOp, BiasedOp):
    lhs = reads()
    lhs_scale = reads()
    rhs = reads()
    rhs_scale = reads()
    bias = reads()
    dst = writes()


class TMatmulMxOp(ScaledProductOp):
    """dst = (lhs * lhs_scale) @ (rhs * rhs_scale)."""

    name = "pto.tmatmul.mx"


class TMatmulMxAccOp(ScaledAccumulatingOp):
    """dst = acc + (lhs * lhs_scale) @ (rhs * rhs_scale)."""

    name = "pto.tmatmul.mx.acc"


class TMatmulMxBiasOp(ScaledBiasedOp):
    """The scaled product, plus one row of bias added to every row."""

    name = "pto.tmatmul.mx.bias"


class TGemvMxOp(ScaledProductOp):
    """The scaled product, where lhs is one row."""

    name = "pto.tgemv.mx"

    ONE_ROW: ClassVar = True


class TGemvMxAccOp(ScaledAccumulatingOp):
    """acc plus the scaled product, where lhs is one row."""

    name = "pto.tgemv.mx.acc"

    ONE_ROW: ClassVar = True


class TGemvMxBiasOp(ScaledBiasedOp):
    """The scaled product plus bias, where lhs is one row."""

    name = "pto.tgemv.mx.bias"

    ONE_ROW: ClassVar = True
