"""Quantisation to the MX formats. A5 only."""

import math
from collections.abc import Iterator
from enum import StrEnum
from typing import ClassVar, cast

from xdsl.dialects.builtin import BoolAttr
from xdsl.irdl import (
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)

from ptoc.dialects.pto import rules
from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.op import Effect, EffectKind, Role, TileOp, TileValue, reads, writes
from ptoc.dialects.pto.ops.convert import QuantType, QuantTypeAttr
from ptoc.dialects.pto.ops.move import GroupAxis, GroupAxisAttr
from ptoc.dialects.pto.rules import require
from ptoc.dialects.pto.types import TileBufType, show_shape
from ptoc.target import BLOCK_BYTES, MX_GROUP, REPEAT_BYTES, Space, Target, round_up


class ScaleRule(StrEnum):
    OCP = "ocp"
    """A group's largest value goes to the format's top exponent, and may saturate."""
    NV = "nv"
    """The least scale with which nothing saturates."""


@irdl_attr_definition
class ScaleRuleAttr(SpacedEnum[ScaleRule]):
    name = "pto.quant_scale_alg"


class StoreMode(StrEnum):
    ND = "nd"
    NZ = "nz"


@irdl_attr_definition
class StoreModeAttr(SpacedEnum[StoreMode]):
    name = "pto.vec_store_mode"


_FORMATS = {QuantType.MXFP8: DType.F8E4M3, QuantType.MXFP4_E2M1: DType.F4E2M1X2}
_BYTES = by_arch("i8")
_WORKSPACE = Role(TileBufType, "a tile", EffectKind.SCRATCH, in_outs=True)
_UNROLLED_FROM = 1024
"""With more f32 values than this, the library may write each of its factors twice."""


def _has_valid(shape: tuple[int, int], *others: tuple[int, int], **tiles: TileValue) -> None:
    for name, tile in tiles.items():
        require(
            tile.type.valid in (shape, *others),
            f"expects {name} to have a valid shape of {show_shape(shape)}, "
            f"not {show_shape(tile.type.valid)}",
        )


def _has_cols(cols: int, **tiles: TileValue) -> None:
    for name, tile in tiles.items():
        require(tile.type.cols == cols, f"expects {cols} columns in {name}, not {tile.type.cols}")


class TQuantMxOp(TileOp):
    """Divides each group of 32 values by a power of two, whose e8m0 goes to exp.

    The quotients go to dst, as e4m3 bytes or e2m1 pairs. max and scaling are scratch.
    """

    name = "pto.tquant.mx"
    INSTRUCTIONS: ClassVar[str] = "abs add mul convert"
    DTYPES: ClassVar = by_arch("", "f16 bf16 f32")
    IN_PLACE: ClassVar[bool] = False

    src = reads()
    dst = writes()
    exp = writes()
    max = cast(TileValue, operand_def(_WORKSPACE))
    scaling = cast(TileValue, operand_def(_WORKSPACE))
    exp_zz = cast(
        TileValue | None, opt_operand_def(Role(TileBufType, "a tile", EffectKind.WRITE, True))
    )
    """The exponents again, in the boxes that the cube reads."""
    quant_type = prop_def(QuantTypeAttr)
    scale_rule = opt_prop_def(ScaleRuleAttr, prop_name="quantScaleAlg")
    store_mode = opt_prop_def(StoreModeAttr, prop_name="storeMode")
    group_axis = opt_prop_def(GroupAxisAttr, prop_name="grpAxis")
    interleave = opt_prop_def(BoolAttr)

    @property
    def format(self) -> DType:
        return _FORMATS[self.quant_type.data]

    @property
    def rule(self) -> ScaleRule:
        return self.scale_rule.data if self.scale_rule else ScaleRule.OCP

    @property
    def groups_rows(self) -> bool:
        """Whether a group runs down a column."""
        return self.group_axis is not None and self.group_axis.data is GroupAxis.ROWS

    @property
    def interleaves(self) -> bool:
        """Whether the exponents of two groups, one above the other, lie side by side."""
        return bool(self.interleave and self.interleave.value.data)

    @property
    def pads_source(self) -> bool:
        """Whether the library zeroes the columns of src that are not valid."""
        src = self.src.type
        return src.dtype.size == 2 and src.valid[1] != src.cols

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        yield from super().declared_effects(target)
        if self.pads_source:
            yield Effect(self.src, EffectKind.UPDATE)

    def check(self, target: Target) -> None:
        require(target.has_low_precision, f"needs the MX formats, which {target} lacks")
        require(self.quant_type.data in _FORMATS, f"cannot do {self.quant_type.data}")
        tiles = {slot.name: tile for slot in self.slots() if (tile := getattr(self, slot.name))}
        rules.in_space(Space.VEC, **tiles)
        rules.row_major(**tiles)
        require(all(None not in t.type.valid for t in tiles.values()), "needs static valid shapes")
        rules.not_empty(src=self.src)
        self._check_dtypes(target)
        rows, cols = self.src.type.largest_valid
        along, name = (rows, "rows") if self.groups_rows else (cols, "columns")
        require(along % MX_GROUP == 0, f"expects a multiple of {MX_GROUP} valid {name} in src")
        per_byte = 2 if self.format.is_packed else 1
        _has_valid((rows, math.ceil(cols / per_byte)), dst=self.dst)
        if self.format.is_packed or not self.groups_rows:
            _has_cols(self.src.type.cols // per_byte, dst=self.dst)
        (self._check_down if self.groups_rows else self._check_across)(rows, cols)
        require(bool(self.exp_zz) == bool(self.store_mode), "takes exp_zz and storeMode together")
        if self.exp_zz is not None:
            plain = self.rule is ScaleRule.OCP and not self.groups_rows
            require(plain, "takes exp_zz only with ocp scales along axis1")
            count = math.prod(self.exp_zz.type.largest_valid)
            require(count == rows * cols // MX_GROUP, "expects an exponent a group in exp_zz")

    def _check_dtypes(self, target: Target) -> None:
        packs = self.format.is_packed
        rules.dtype_in(by_arch("f16 bf16") if packs else self.DTYPES, target, src=self.src)
        rules.dtype_in(by_arch(self.format) if packs else _BYTES, target, dst=self.dst)
        rules.dtype_in(_BYTES, target, exp=self.exp, exp_zz=self.exp_zz)
        rules.same_dtype(src=self.src, max=self.max, scaling=self.scaling)

    def _check_down(self, rows: int, cols: int) -> None:
        groups, width = (rows // MX_GROUP, cols), self.src.type.cols
        _has_valid(groups, max=self.max, scaling=self.scaling)
        _has_cols(width, max=self.max, scaling=self.scaling)
        if self.interleaves:
            require(groups[0] % 2 == 0, "can interleave only a multiple of 64 valid rows")
            groups, width = (groups[0] // 2, 2 * cols), round_up(2 * width, BLOCK_BYTES)
        _has_valid(groups, exp=self.exp)
        _has_cols(width, exp=self.exp)

    def _check_across(self, rows: int, cols: int) -> None:
        require(not self.interleaves, "can interleave only along axis0")
        src, groups = self.src.type, (rows, cols // MX_GROUP)
        flat = 1, math.prod(groups)
        _has_valid(groups, flat, max=self.max, scaling=self.scaling)
        if self.exp.type.rows > 1:
            _has_valid(groups, exp=self.exp)
            return
        _has_valid(flat, exp=self.exp)
        require(cols == src.cols, "expects all columns of src to be valid when exp is one row")
        counts = src.rows * cols, rows * cols
        unrolls = counts[0] > _UNROLLED_FROM and not any(count % 256 for count in counts)
        factors = flat[1] * (2 if unrolls and src.dtype is DType.F32 else 1)
        rules.holds_bytes(round_up(factors * src.dtype.size, REPEAT_BYTES), scaling=self.scaling)
