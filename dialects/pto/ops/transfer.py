"""Transfers between GM and the chip."""

import math
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import BoolAttr
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, opt_prop_def
from xdsl.parser import Parser

from ptoc.dialects.pto.attributes import BracketedEnum, SpacedEnum
from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.layouts import TileFormat, laid_out, static_window_shape
from ptoc.dialects.pto.op import (
    Effect,
    EffectKind,
    TileOp,
    TileValue,
    WindowValue,
    reads,
    reads_gm,
    updates,
    writes,
    writes_gm,
)
from ptoc.dialects.pto.ops.buffers import static_valid_shape
from ptoc.dialects.pto.ops.fixpipe import (
    Conversions,
    FixpipeOp,
    StorePhaseAttr,
    check_conversion,
    check_moved,
    is_phased,
)
from ptoc.dialects.pto.rules import differ, require
from ptoc.dialects.pto.types import Extent, Pad, show_shape
from ptoc.target import A5, Pipe, Space, Target

MAX_CUBE_EXTENT = 4095
"""The most rows or columns that a cube instruction can name."""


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

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        if clause := parser.parse_optional_keyword_in(_LOAD_CLAUSES):
            raise NotImplementedError(f"{cls.name} with {clause}")
        return op

    def check(self, target: Target) -> None:
        tile = self.dst.type
        if self.l2_hint:
            require(target is A5, f"takes no l2_hint on {target}")
            bypasses = self.cache_policy and self.cache_policy.data is CachePolicy.BYPASS
            require(not bypasses, "takes no l2_hint when it bypasses the cache")
        _check_ends(
            self.dst, self.src, target, *(Space if target is A5 else (Space.VEC, Space.MAT))
        )
        if target is not A5:
            return
        if tile.dtype.size == 8:
            require(tile.pad in (Pad.NULL, Pad.ZERO), "can pad 64-bit elements only with zero")
        if tile.space is Space.VEC:
            laid_out(TileFormat.ND, TileFormat.DN, TileFormat.NZ, dst=self.dst)

    def effects(self, target: Target) -> Iterator[Effect]:
        yield Effect(self.src, EffectKind.READ)
        yield Effect(self.dst, EffectKind.WRITE if self._fills_dst() else EffectKind.UPDATE)

    def _fills_dst(self) -> bool:
        """A valid extent that is set at run time is taken to be the window's, as the ISA asks."""
        *outer, cols = static_window_shape(self.src)
        window, valid = (_count(outer), cols), static_valid_shape(self.dst)
        if _count(valid) is not None and _count(valid) == _count(window):
            return True
        return all(
            wanted is None or (given is not None and given >= wanted)
            for given, wanted in zip(window, valid, strict=True)
        )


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
        spaces = (Space.VEC, Space.ACC) if target is A5 else (Space.VEC, Space.MAT, Space.ACC)
        _check_ends(self.src, self.dst, target, *spaces)
        if self.l2_hint:
            require(target is A5, f"takes no l2_hint on {target}")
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
        elif target is A5 and 1 not in tile.shape:
            laid_out(TileFormat.ND, TileFormat.DN, TileFormat.NZ, src=self.src)

    def _check_accumulator(self, target: Target) -> None:
        tile = self.src.type
        require(tile.dtype.size == 4, f"expects an accumulator of f32 or i32, not {tile.dtype}")
        if self.fp is None:
            allowed = self.QUANTISATIONS if self.quantises else self.CASTS
            check_conversion(allowed, target, tile.dtype, self.dst.type.dtype)
        require(
            target is A5 or tile.cols <= MAX_CUBE_EXTENT,
            f"stores at most {MAX_CUBE_EXTENT} columns from acc, not {tile.cols}",
        )
