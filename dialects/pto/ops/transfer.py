"""Transfers between GM and the chip."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import BoolAttr
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, opt_prop_def
from xdsl.parser import Parser

from ptoc.dialects.pto.attributes import BracketedEnum, SpacedEnum
from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.extents import WHOLE, Corner, equal, product, window_shape
from ptoc.dialects.pto.layouts import TileFormat, laid_out
from ptoc.dialects.pto.op import (
    TileOp,
    TileValue,
    WindowValue,
    reads,
    reads_gm,
    updates,
    writes,
    writes_gm,
)
from ptoc.dialects.pto.ops.fixpipe import (
    Conversions,
    FixpipeOp,
    StorePhaseAttr,
    check_conversion,
    check_moved,
    is_phased,
)
from ptoc.dialects.pto.rules import differ, exceeds, require
from ptoc.dialects.pto.types import Extent, Pad, show_shape
from ptoc.target import MAX_CUBE_EXTENT, PerTarget, Pipe, Space, Target

_VEC_FORMATS = PerTarget(a3=[*TileFormat], a5=[TileFormat.ND, TileFormat.DN, TileFormat.NZ])

STORED_SPACES = PerTarget(a3=[Space.VEC, Space.MAT, Space.ACC], a5=[Space.VEC, Space.ACC])
"""Where a tile can be, if it is to be copied to GM."""

_LOAD_CLAUSES = {
    *("pad_mode", "pad_value", "left_padding_num", "right_padding_num"),
    *("init_out_buffer", "init_condition", "offset"),
}


class CachePolicy(StrEnum):
    DEFAULT = "default"
    BYPASS = "l2_bypass"


@irdl_attr_definition
class CachePolicyAttr(BracketedEnum[CachePolicy]):
    name = "pto.load_cache_policy"


class CacheHint(StrEnum):
    FIRST_VICTIM = "normal_first_victim"
    LAST_VICTIM = "normal_last_victim"
    PERSISTENT = "normal_persistent"
    CLEAN = "not_alloc_clean"
    KEEP = "not_alloc_keep"
    DROP = "not_alloc_drop"


@irdl_attr_definition
class LoadHintAttr(BracketedEnum[CacheHint]):
    name = "pto.load_l2_hint"


@irdl_attr_definition
class StoreHintAttr(BracketedEnum[CacheHint]):
    name = "pto.store_l2_hint"


class AtomicType(StrEnum):
    NONE = "atomic_none"
    ADD = "atomic_add"


@irdl_attr_definition
class AtomicTypeAttr(SpacedEnum[AtomicType]):
    name = "pto.atomic_type"


def _count(shape: Sequence[Extent]) -> Extent:
    return None if None in shape else math.prod(cast(Sequence[int], shape))


def _check_ends(tile: TileValue, window: WindowValue, target: Target, *spaces: Space) -> None:
    space, dtypes = tile.type.space, (tile.type.dtype, window.type.dtype)
    require(space in spaces, f"expects a tile in {' or '.join(spaces)} on {target}, not in {space}")
    require(0 not in window.type.shape, "expects a window that is not empty")
    check_moved(target, *dtypes)
    require(
        space is Space.ACC or dtypes[0].size == dtypes[1].size,
        "expects elements of one size, but the tile is {} and the window is {}".format(*dtypes),
    )


@irdl_op_definition
class TLoadOp(TileOp):
    """Copies a window of GM into the valid region of dst."""

    name = "pto.tload"

    src = reads_gm()
    dst = writes()
    cache_policy = opt_prop_def(CachePolicyAttr)
    l2_hint = opt_prop_def(LoadHintAttr)
    init_out_buffer = opt_prop_def(BoolAttr)

    PIPE: ClassVar = Pipe.MTE2
    SPACES: ClassVar = PerTarget(a3=[Space.VEC, Space.MAT], a5=[*Space])
    WIDE_PADS: ClassVar = PerTarget(a3=[*Pad], a5=[Pad.NULL, Pad.ZERO])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        if clause := parser.parse_optional_keyword_in(_LOAD_CLAUSES):
            raise NotImplementedError(f"{cls.name} with {clause}")
        return op

    def check(self, target: Target) -> None:
        tile = self.dst.type
        if self.l2_hint:
            require(target.has_l2_hints, f"takes no l2_hint on {target}")
            bypasses = self.cache_policy and self.cache_policy.data is CachePolicy.BYPASS
            require(not bypasses, "takes no l2_hint when it bypasses the cache")
        _check_ends(self.dst, self.src, target, *self.SPACES[target])
        if tile.dtype.size == 8:
            require(tile.pad in self.WIDE_PADS[target], "can pad 64-bit elements only with zero")
        if tile.space is Space.VEC:
            laid_out(*_VEC_FORMATS[target], dst=self.dst)

    def produced(self, dst: TileValue) -> Corner:
        """A window of as many elements fills dst. Otherwise their common corner moves."""
        window, valid = window_shape(self.src), self.valid_shape(dst)
        corner = product(window[:-1]), window[-1]
        is_transposed = all(map(equal, corner, valid[::-1]))
        return WHOLE if is_transposed or equal(product(window), product(valid)) else corner


@irdl_op_definition
class TPrefetchOp(TileOp):
    """Brings a window of GM into the cache, through dst, whose contents are then unspecified."""

    name = "pto.tprefetch"

    src = reads_gm()
    dst = updates()

    PIPE: ClassVar = Pipe.MTE2

    def check(self, target: Target) -> None:
        _check_ends(self.dst, self.src, target, Space.VEC, Space.MAT)


@irdl_op_definition
class TStoreOp(FixpipeOp):
    """Copies or atomically adds the valid region of src to a window of GM, converting from acc."""

    name = "pto.tstore"

    src = reads()
    dst = writes_gm()
    phase = opt_prop_def(StorePhaseAttr, prop_name="stPhase")
    atomic_type = opt_prop_def(AtomicTypeAttr, prop_name="atomicType")
    l2_hint = opt_prop_def(StoreHintAttr)

    MAX_ACC_COLS: ClassVar = PerTarget(a3=MAX_CUBE_EXTENT, a5=None)
    CASTS: ClassVar[Conversions] = dict.fromkeys(
        (DType.F32, DType.I32), by_arch("i32 f16 bf16 f32")
    )
    QUANTISATIONS: ClassVar[Conversions] = {
        DType.F32: by_arch("i8", "i8 f16 bf16 f32 f8E4M3FN !pto.hif8"),
        DType.I32: by_arch("i8 f16", "i8 f16 bf16"),
    }

    @property
    def is_atomic(self) -> bool:
        return self.atomic_type is not None and self.atomic_type.data is AtomicType.ADD

    def pipe(self, target: Target) -> Pipe:
        return Pipe.FIX if self.src.type.space is Space.ACC else Pipe.MTE3

    def check(self, target: Target) -> None:
        super().check(target)
        tile, window = self.src.type, self.dst.type
        _check_ends(self.src, self.dst, target, *STORED_SPACES[target])
        if self.l2_hint:
            require(target.has_l2_hints, f"takes no l2_hint on {target}")
            hint = self.l2_hint.data
            require(hint not in (CacheHint.KEEP, CacheHint.DROP), f"leaves {hint} to loads")
        if self.fp is not None:
            require(not is_phased(self.phase), "takes no stPhase with fp")
        elif differ(_count(tile.valid) or None, _count(window.shape)):
            require(
                False,
                f"stores a valid region of {show_shape(tile.valid)} "
                f"into a window of {show_shape(window.shape)}",
            )
        if tile.space is Space.ACC:
            self._check_accumulator(target)
        elif 1 not in tile.shape:
            laid_out(*_VEC_FORMATS[target], src=self.src)

    def _check_accumulator(self, target: Target) -> None:
        tile = self.src.type
        require(tile.dtype.size == 4, f"expects an accumulator of f32 or i32, not {tile.dtype}")
        if self.fp is None:
            allowed = self.QUANTISATIONS if self.quantises else self.CASTS
            check_conversion(allowed, target, tile.dtype, self.dst.type.dtype)
        require(
            not exceeds(tile.cols, self.MAX_ACC_COLS[target]),
            f"stores at most {MAX_CUBE_EXTENT} columns from acc, not {tile.cols}",
        )
