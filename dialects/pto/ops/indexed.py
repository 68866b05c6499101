"""Transfers between a tile and the rows or elements of a table in GM that indices choose."""

from enum import StrEnum
from typing import ClassVar, cast

from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)

from ptoc.dialects.pto.attributes import SpacedEnum, TensorLayout
from ptoc.dialects.pto.conditions import Facts, condition
from ptoc.dialects.pto.dtypes import DType, by_arch
from ptoc.dialects.pto.layouts import TileFormat, laid_out, layout_of
from ptoc.dialects.pto.op import (
    EffectKind,
    Role,
    TileOp,
    TileValue,
    WindowValue,
    reads,
    reads_gm,
    writes,
    writes_gm,
)
from ptoc.dialects.pto.rules import differ, dtype_in, in_space, require
from ptoc.dialects.pto.types import PartitionType, TileBufType, show_shape
from ptoc.target import A3, Pipe, Space, Target


class Coalesce(StrEnum):
    ROW = "row"
    ELEMENT = "elem"


@irdl_attr_definition
class CoalesceAttr(SpacedEnum[Coalesce]):
    name = "pto.coalesce"


class GatherBeyond(StrEnum):
    UNDEFINED = "undefined"
    CLAMP = "clamp"
    WRAP = "wrap"
    ZERO = "zero"


@irdl_attr_definition
class GatherBeyondAttr(SpacedEnum[GatherBeyond]):
    name = "pto.gather_oob"


class ScatterBeyond(StrEnum):
    UNDEFINED = "undefined"
    SKIP = "skip"
    CLAMP = "clamp"
    WRAP = "wrap"


@irdl_attr_definition
class ScatterBeyondAttr(SpacedEnum[ScatterBeyond]):
    name = "pto.scatter_oob"


class Combine(StrEnum):
    NONE = "none"
    ADD = "add"
    MAX = "max"
    MIN = "min"


@irdl_attr_definition
class CombineAttr(SpacedEnum[Combine]):
    name = "pto.scatter_atomic_op"


class Conflict(StrEnum):
    DEFAULT = "default"
    LAST = "last"


@irdl_attr_definition
class ConflictAttr(SpacedEnum[Conflict]):
    name = "pto.scatter_conflict"


def gm_scratch() -> WindowValue | None:
    """An optional window of GM through which an op stages its data."""
    return cast(
        WindowValue, opt_operand_def(Role(PartitionType, "a partition view", EffectKind.UPDATE))
    )


def reads_tile_or_window() -> SSAValue[TileBufType | PartitionType]:
    role = Role(TileBufType | PartitionType, "a tile or a partition view", EffectKind.READ)
    return cast(SSAValue[TileBufType | PartitionType], operand_def(role))


def check_table(dtype: DType, **windows: WindowValue) -> None:
    for name, window in windows.items():
        require(window.type.dtype is dtype, f"expects {name} of {dtype}, not {window.type.dtype}")
        layout = layout_of(window)
        require(layout is TensorLayout.ND, f"expects {name} to be nd, not {layout}")


class IndexedOp(TileOp):
    DTYPES: ClassVar = by_arch(
        "i8 i16 i32 f16 bf16 f32", "i8 i16 i32 f16 bf16 f32 f8E4M3FN f8E5M2 !pto.hif8"
    )

    def pipe(self, target: Target) -> Pipe:
        # On A3 the scalar unit reads the indices, and itself orders the copies that it starts.
        return Pipe.V if target.has_simt else Pipe.S

    def _check_table(
        self, target: Target, data: TileValue, mem: WindowValue, idx: TileBufType | PartitionType
    ) -> None:
        dtype_in(self.DTYPES, target, **{"the tile": data})
        check_table(data.type.dtype, mem=mem)
        require(idx.dtype.signless is DType.I32, f"expects indices of i32, not {idx.dtype}")

    @staticmethod
    def _check_in_vec(data: TileValue, idx: TileValue, coalesce: Coalesce | None) -> None:
        in_space(Space.VEC, idx=idx, **{"the tile": data})
        laid_out(TileFormat.ND, **{"the tile": data})
        laid_out(TileFormat.ND, TileFormat.DN, idx=idx)
        valid, given = data.type.valid, idx.type.valid
        along, across = given[::-1] if coalesce and idx.type.is_row_major else given
        by_row = across in (0, 1, None) and not differ(along, valid[0])
        by_element = not any(map(differ, given, valid))
        fits = {Coalesce.ROW: by_row, Coalesce.ELEMENT: by_element, None: by_row or by_element}
        require(
            fits[coalesce],
            f"expects an index for each {'row' if coalesce is Coalesce.ROW else 'element'} of "
            f"{show_shape(valid)}, but idx is {show_shape(given)} and {idx.type.blayout}",
        )

    @condition(
        "does not build for the column-major {idx} on A3", "give the indices as a row", on=A3
    )
    def takes_only_rows(self, facts: Facts) -> bool:
        idx = self.operands[1].type
        return isinstance(idx, TileBufType) and not idx.is_row_major


class MGatherOp(IndexedOp):
    """dst[i, :] = mem[idx[i], :] by row, or dst[i, j] = mem.flat[idx[i, j]] by element."""

    name = "pto.mgather"

    mem = reads_gm()
    idx = reads_tile_or_window()
    dst = writes()
    staging = gm_scratch()
    coalesce = prop_def(CoalesceAttr)
    beyond = opt_prop_def(GatherBeyondAttr, prop_name="gatherOob")

    @property
    def clears_tile(self) -> bool:
        """Whether it leaves zeros in all of dst that is not valid."""
        zeroes = self.beyond is not None and self.beyond.data is GatherBeyond.ZERO
        return self.dst.type.space is Space.MAT and (zeroes or self.staging is not None)

    def may_share(self, written: SSAValue, read: SSAValue, target: Target) -> bool:
        # Each element then replaces only its own index.
        return self.coalesce.data is Coalesce.ELEMENT and self.dst.type.dtype.size == 4

    def pipe(self, target: Target) -> Pipe:
        return Pipe.MTE2 if self.dst.type.space is Space.MAT else super().pipe(target)

    def check(self, target: Target) -> None:
        tile, to_mat = self.dst.type, self.dst.type.space is Space.MAT
        self._check_table(target, self.dst, self.mem, self.idx.type)
        require(
            isinstance(self.idx.type, PartitionType) == to_mat,
            "expects idx in GM when dst is in mat, and in a tile otherwise",
        )
        require(
            (self.staging is not None) == (to_mat and self.coalesce.data is Coalesce.ELEMENT),
            "takes a scratch window exactly when it gathers elements into mat",
        )
        if not to_mat:
            self._check_in_vec(self.dst, cast(TileValue, self.idx), self.coalesce.data)
            return
        laid_out(TileFormat.NZ, dst=self.dst)
        require(tile.fractal == 512, "expects dst to have fractal=512")
        require(tile.rows % 16 == 0, f"expects a multiple of 16 rows in dst, not {tile.rows}")
        if self.staging is not None:
            require(self.staging.type.dtype is tile.dtype, f"expects scratch of {tile.dtype}")


class MScatterOp(IndexedOp):
    """mem[idx[i], :] = src[i, :] by row, or mem.flat[idx[i, j]] = src[i, j]. The last one wins."""

    name = "pto.mscatter"

    src = reads()
    idx = reads()
    mem = writes_gm()
    coalesce = opt_prop_def(CoalesceAttr)
    atomic_op = opt_prop_def(CombineAttr, prop_name="scatterAtomicOp")
    beyond = opt_prop_def(ScatterBeyondAttr, prop_name="scatterOob")
    conflict = opt_prop_def(ConflictAttr, prop_name="scatterConflict")

    @property
    def combine(self) -> Combine:
        return self.atomic_op.data if self.atomic_op else Combine.NONE

    @property
    def is_atomic(self) -> bool:
        return self.combine is not Combine.NONE

    @property
    def depends_on_block_order(self) -> bool:
        return True

    def check(self, target: Target) -> None:
        self._check_table(target, self.src, self.mem, self.idx.type)
        self._check_in_vec(self.src, self.idx, self.coalesce.data if self.coalesce else None)
        checked = self.beyond and self.beyond.data is not ScatterBeyond.UNDEFINED
        if self.is_atomic or checked or self.conflict:
            require(self.coalesce, "needs coalesce beside its other attributes")
        require(target.has_simt or not self.conflict, f"takes no scatterConflict on {target}")
        if self.is_atomic:
            atomic = by_arch("i32 f16 f32" if self.combine is Combine.ADD else "i32 f32")
            dtype_in(atomic, target, src=self.src)
