"""Transfers between GM and the chip."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import BoolAttr
from xdsl.irdl import irdl_attr_definition, opt_prop_def
from xdsl.parser import Parser

from ptoc.dialects.pto.attributes import BracketedEnum, SpacedEnum, TensorLayout
from ptoc.dialects.pto.bursts import Bursts
from ptoc.dialects.pto.conditions import Facts, TileFacts, condition, units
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
    FRACTAL_ROWS,
    Conversions,
    FixpipeOp,
    StorePhaseAttr,
    check_conversion,
    check_moved,
    handshake_of,
)
from ptoc.dialects.pto.rules import differ, exceeds, require
from ptoc.dialects.pto.synchronisation import Handshake
from ptoc.dialects.pto.types import Compact, Extent, Pad, show_shape
from ptoc.target import A3, A5, MAX_CUBE_EXTENT, PerTarget, Pipe, Space, Target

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


_MAX_BURSTS = 4095
_MAX_GAP = 65535
_SAME_SHAPE = "give the window and the tile one shape"

_ND, _DN, _NZ = TensorLayout.ND, TensorLayout.DN, TensorLayout.NZ
_AS_IT_IS = {(_ND, TileFormat.ND), (_DN, TileFormat.DN), (_NZ, TileFormat.NZ)}
_BOXING = {*_AS_IT_IS, (_ND, TileFormat.NZ), (_DN, TileFormat.ZN)}
_INTO_MAT = PerTarget(a3=_BOXING, a5={*_BOXING, (_DN, TileFormat.NZ)})


class TransferOp(TileOp):
    """A load or a store."""

    @property
    def tile(self) -> TileValue:
        raise NotImplementedError

    @property
    def window(self) -> WindowValue:
        raise NotImplementedError

    def bursts(self, facts: Facts) -> Bursts:
        return Bursts.of(facts.window(self.window), self.tile.type)

    def can_pair(self, layout: TensorLayout, target: Target) -> bool:
        raise NotImplementedError

    def spare_lines(self, tile: TileFacts) -> tuple[int, int]:
        """The shape up to which a window that has too many lines does no harm."""
        raise NotImplementedError

    @property
    def _is_mx(self) -> bool:
        return self.tile.type.is_boxed and self.tile.type.fractal == 32

    @condition(
        "does not build for {tile} and {window}, as a transfer cannot change the layout",
        "declare the layout of the tensor view, or use a tile of that layout and pto.ttrans",
    )
    def changes_layout(self, facts: Facts) -> bool:
        layout = facts.window(self.window).layout
        if layout is None or layout not in (_ND, _DN, _NZ) or self._is_mx:
            return False
        return not self.can_pair(layout, facts.target)

    @condition(
        "moves consecutive elements between {tile} and {window}, whatever the stride",
        "move whole runs, and pick or spread the elements on chip",
    )
    def ignores_stride(self, facts: Facts) -> bool:
        bursts = self.bursts(facts)
        return bursts.step != 1 and bursts.length > 1 and bursts.lines > 0 and not self._is_mx

    @condition("takes its width from {tile} and its height from {window}", _SAME_SHAPE)
    def has_unlike_shapes(self, facts: Facts) -> bool:
        if self.tile.type.is_boxed:
            return False
        tile, bursts = facts.tile(self.tile), self.bursts(facts)
        lines, length = bursts.oriented(tile.valid)
        if (bursts.lines, bursts.length) == (lines, length) or not (length and bursts.lines):
            return False
        # A3 steps by the gap between the window's lines, so a shorter burst skews the next.
        skews = bursts.per_plane > 1 and not facts.target.works_in_registers
        if length > bursts.length or (length < bursts.length and skews):
            return True
        is_reshaped = bursts.length != length and bursts.lines * bursts.length == lines * length
        return is_reshaped or bursts.lines > bursts.oriented(self.spare_lines(tile))[0]

    @condition("does not build for {tile} and {window} on A5", _SAME_SHAPE, on=A5)
    def has_unlike_types(self, facts: Facts) -> bool:
        tile, (*outer, cols) = self.tile.type, self.window.type.shape
        is_checked = tile.space is Space.VEC and TileFormat.of(tile) is TileFormat.ND
        is_load = self.window is self.operands[0]
        return is_checked and is_load and any(map(differ, tile.valid, (_count(outer), cols)))

    @condition("does not build for {tile} and {window}", "use a window of two axes")
    def has_planes(self, facts: Facts) -> bool:
        bursts = self.bursts(facts)
        is_boxing = self.tile.type.is_boxed and bursts.layout is not _NZ and not self._is_mx
        return is_boxing and bursts.planes > 1

    @condition(
        "moves {tile} in whole blocks on A3, but the lines of {window} are not",
        "make each line, and the stride, a multiple of 32 bytes",
        on=A3,
    )
    def splits_a_block(self, facts: Facts) -> bool:
        tile, bursts = facts.tile(self.tile), self.bursts(facts)
        if tile.type.space is not Space.MAT or tile.type.is_boxed or 1 in tile.type.shape:
            return False
        return bursts.length % tile.block != 0 or (
            bursts.per_plane > 1 and bursts.pitch % tile.block != 0
        )

    @condition("keeps the stride of {window} in 16 bits on A3", "move one line at a time", on=A3)
    def overflows_stride(self, facts: Facts) -> bool:
        tile, bursts = facts.tile(self.tile), self.bursts(facts)
        if tile.type.space is not Space.MAT or bursts.per_plane <= 1:
            return False
        if tile.type.is_boxed and bursts.layout is not _NZ:
            return bursts.pitch > _MAX_GAP
        return (bursts.pitch - bursts.length) // tile.block > _MAX_GAP

    @condition(f"moves at most {_MAX_BURSTS} lines of {{tile}} on A3", "split the rows", on=A3)
    def overflows_count(self, facts: Facts) -> bool:
        return not self.tile.type.is_boxed and self.bursts(facts).per_plane > _MAX_BURSTS


class TLoadOp(TransferOp):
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

    @property
    def tile(self) -> TileValue:
        return self.dst

    @property
    def window(self) -> WindowValue:
        return self.src

    def can_pair(self, layout: TensorLayout, target: Target) -> bool:
        pairs = _INTO_MAT[target] if self.dst.type.space is Space.MAT else _AS_IT_IS
        return (layout, TileFormat.of(self.dst.type)) in pairs

    def spare_lines(self, tile: TileFacts) -> tuple[int, int]:
        return self.dst.type.shape

    @condition(
        f"does not build for {{dst}} on A3, over {_MAX_BURSTS} rows", "split the rows", on=A3
    )
    def has_too_many_rows(self, facts: Facts) -> bool:
        tile = facts.tile(self.dst).type
        is_plain = tile.space is Space.VEC and TileFormat.of(tile) is TileFormat.ND
        return is_plain and tile.rows > _MAX_BURSTS

    @condition("moves all of {src}, which overruns {dst}", _SAME_SHAPE)
    def overruns(self, facts: Facts) -> bool:
        tile, bursts = self.dst.type, self.bursts(facts)
        if not tile.is_boxed or bursts.layout not in (_ND, _DN) or self._is_mx:
            return False
        lines, length = bursts.oriented(tile.shape)
        is_too_long = bursts.length > length and not facts.target.works_in_registers
        return bursts.per_plane > lines or is_too_long


class TPrefetchOp(TileOp):
    """Brings a window of GM into the cache, through dst, whose contents are then unspecified."""

    name = "pto.tprefetch"

    src = reads_gm()
    dst = updates()

    PIPE: ClassVar = Pipe.MTE2

    def check(self, target: Target) -> None:
        _check_ends(self.dst, self.src, target, Space.VEC, Space.MAT)


class TStoreOp(FixpipeOp, TransferOp):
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
    def handshake(self) -> Handshake | None:
        return handshake_of(self.phase, self.src) if self.src.type.space is Space.ACC else None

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
            require(not self.handshake, "takes no stPhase with fp")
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

    @property
    def tile(self) -> TileValue:
        return self.src

    @property
    def window(self) -> WindowValue:
        return self.dst

    def can_pair(self, layout: TensorLayout, target: Target) -> bool:
        tile = self.src.type
        if tile.space is Space.ACC:
            return layout is not _DN
        is_line = 1 in tile.shape and tile.dtype.size < 8
        return is_line or (layout, TileFormat.of(tile)) in _AS_IT_IS

    def spare_lines(self, tile: TileFacts) -> tuple[int, int]:
        return tile.valid

    def accumulator_pitch(self, acc: TileFacts, target: Target) -> int:
        is_compact = acc.type.compact is Compact.NORMAL
        return units(acc.rows if is_compact else acc.type.rows, FRACTAL_ROWS)

    @condition("does not build for atomic adds of {src}", "use i8, i16, i32, f16, bf16 or f32")
    def lacks_type(self, facts: Facts) -> bool:
        dtype = self.dst.type.dtype
        return self.is_atomic and (dtype.is_unsigned or dtype.size == 8 or dtype.is_low_precision)

    @condition("moves all that is valid in {src}, which overruns {dst}", _SAME_SHAPE)
    def overruns(self, facts: Facts) -> bool:
        tile, bursts = facts.tile(self.src), self.bursts(facts)
        if tile.type.space is not Space.ACC or bursts.layout is not _ND or tile.is_empty:
            return False
        return tile.rows > bursts.lines or tile.cols > bursts.length
