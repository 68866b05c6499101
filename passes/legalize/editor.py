"""What the rewrites build with: views of tiles, new tiles, and ops on them."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, ArrayAttr, FloatAttr, IntegerAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue, Use
from xdsl.rewriter import Rewriter

from ptoc.dialects.asm.locations import locate, location_of, set_name
from ptoc.dialects.provenance import author_name, mark_author
from ptoc.dialects.pto.dtypes import DType, per_block
from ptoc.dialects.pto.extents import constant_of, known, resolved, valid_shape_at
from ptoc.dialects.pto.facts import StaticFacts
from ptoc.dialects.pto.op import PipeOp, TileOp, TileValue
from ptoc.dialects.pto.ops.buffers import (
    AllocOp,
    AllocTileOp,
    GetValidShapeOp,
    SetValidShapeOp,
    SubviewOp,
    TReshapeOp,
)
from ptoc.dialects.pto.ops.rearrange import TTransOp
from ptoc.dialects.pto.types import Layout, Pad, TileBufType
from ptoc.passes.analysis.footprints import lineage
from ptoc.passes.builder import INDEX, Builder, Constants
from ptoc.target import Target, round_up

ShapeValues = tuple[SSAValue, SSAValue]
"""Rows and columns, as constants where they are known."""

_Op = TypeVar("_Op", bound=PipeOp)


class Unrepairable(Exception):
    """A rewrite does not apply to this op. What it has emitted is then taken back."""


def need(condition: object) -> None:
    if not condition:
        raise Unrepairable


def _with_type(value: SSAValue, type: Attribute) -> SSAValue:
    retyped = Rewriter.replace_value_with_new_type(value, type)
    set_name(retyped, value.name_hint)
    return retyped


def _has_plain_address(tile: SSAValue) -> bool:
    """ptoas takes a subview only of a tile that it can trace to an allocation."""
    return isinstance(lineage(tile)[-1].owner, AllocOp)


def transposed_type(tile: TileBufType) -> TileBufType:
    """The same bytes, with rows for columns."""
    order = Layout.COL_MAJOR if tile.is_row_major else Layout.ROW_MAJOR
    valid = tile.valid[1], tile.valid[0]
    return replace(tile, rows=tile.cols, cols=tile.rows, valid=valid, blayout=order)


class Editor(Builder):
    """Emits the ops that take the place of one op, just before it."""

    def __init__(self, constants: Constants, op: PipeOp, target: Target) -> None:
        super().__init__(constants, op)
        self.op, self.target = op, target
        self.retyped = list[SSAValue]()
        self._undoers = list[Callable[[], object]]()

    def facts(self) -> StaticFacts:
        return StaticFacts(self.op, self.target)

    def undo(self) -> None:
        for undoer in reversed(self._undoers):
            undoer()
        for op in reversed(self.inserted):
            Rewriter.erase_op(op)

    @contextmanager
    def before(self, anchor: Operation) -> Generator[None]:
        self._anchor = anchor
        yield
        self._anchor = self.op

    def retype(self, value: SSAValue, type: Attribute) -> None:
        self.retyped.append(retyped := _with_type(value, type))
        self._undoers.append(partial(_with_type, retyped, value.type))

    def redirect(self, uses: Iterable[Use], value: SSAValue) -> None:
        for use in uses:
            operands = use.operation.operands
            self._undoers.append(partial(operands.__setitem__, use.index, operands[use.index]))
            operands[use.index] = value

    def zero(self, dtype: DType) -> SSAValue:
        if isinstance(type := dtype.scalar_type, AnyFloat):
            return self.insert(arith.ConstantOp(FloatAttr(0, type)), "zero").result
        return self.constants(0, type)

    def add_op(self, op: _Op) -> _Op:
        if op.name != (author := author_name(self.op)):
            mark_author(op, author)
        return self.insert(op)

    def emit(
        self, kind: type[TileOp], ins: Sequence[SSAValue], dst: SSAValue, **entries: Attribute
    ) -> None:
        self.add_op(kind.of(ins, [dst], entries))

    def again(self, **operands: SSAValue | None) -> None:
        """The op itself, with some operands changed."""
        self.add_op(self.op.with_operands(**operands))

    def valid(self, tile: TileValue) -> ShapeValues:
        sizes = [*map(resolved, valid_shape_at(self.op, tile))]
        if not all(isinstance(size, int | SSAValue) for size in sizes):
            asked = self.ask_valid(tile)
            sizes = [known(size) or ask for size, ask in zip(sizes, asked, strict=True)]
        return cast(
            ShapeValues, tuple(self.constants(n) if isinstance(n, int) else n for n in sizes)
        )

    def ask_valid(self, tile: TileValue) -> ShapeValues:
        """The valid shape as run-time values, even if it is known."""
        query = self.insert(GetValidShapeOp.build(operands=[tile], result_types=[INDEX, INDEX]))
        return query.valid_row, query.valid_col

    def valid_as_typed(self, tile: TileValue) -> ShapeValues:
        """Constants only where the type has them, so that a view of it verifies as it does."""
        if None not in tile.type.valid:
            return self.valid(tile)
        sizes = zip(tile.type.valid, self.ask_valid(tile), strict=True)
        return cast(
            ShapeValues, tuple(asked if n is None else self.constants(n) for n, asked in sizes)
        )

    def least(self, a: SSAValue, b: SSAValue) -> SSAValue:
        if (x := constant_of(a)) is not None and (y := constant_of(b)) is not None:
            return self.constants(min(x, y))
        return a if a is b else self.insert(arith.MinSIOp(a, b)).result

    def subview(
        self,
        tile: TileValue,
        corner: Sequence[SSAValue],
        shape: tuple[int, int],
        valid: ShapeValues,
    ) -> TileValue:
        need(_has_plain_address(tile))
        static = constant_of(valid[0]), constant_of(valid[1])
        view = SubviewOp.build(
            operands=[tile, [*corner], *valid],
            properties={"sizes": ArrayAttr(IntegerAttr(size, i64) for size in shape)},
            result_types=[replace(tile.type, rows=shape[0], cols=shape[1], valid=static)],
        )
        return self.insert(view, tile.name_hint).result

    def with_valid(self, tile: TileValue, valid: ShapeValues) -> TileValue:
        if _has_plain_address(tile):
            return self.subview(tile, [self.constants(0)] * 2, tile.type.shape, valid)
        # ptoas would fold a reshape to the same type away.
        if (open := replace(tile.type, valid=(None, None))) == tile.type:
            tile = self.reshaped(tile, replace(open, valid=open.shape))
        view = self.reshaped(tile, open)
        self.insert(SetValidShapeOp.build(operands=[view, *valid]))
        return view

    def reinterpreted(
        self,
        tile: TileValue,
        *,
        transposed: bool = False,
        dtype: DType | None = None,
        pad: Pad | None = None,
    ) -> TileValue:
        """The same elements under another type."""
        need(not (transposed and tile.type.is_boxed))
        order, pad = -1 if transposed else 1, tile.type.pad if pad is None else pad
        type = transposed_type(tile.type) if transposed else tile.type
        type = replace(type, dtype=dtype or type.dtype, pad=pad)
        # ptoas's reshape keeps neither a subview's pitch nor a run-time valid shape.
        if isinstance(cut := tile.owner, SubviewOp):
            whole = self.reinterpreted(cut.source, transposed=transposed, dtype=dtype, pad=pad)
            valid = cast(ShapeValues, self.valid(tile)[::order])
            return self.subview(whole, [*cut.offsets][::order], type.shape, valid)
        is_static = None not in type.valid
        view = self.reshaped(tile, type if is_static else replace(type, valid=type.shape))
        return (
            view
            if is_static
            else self.with_valid(view, cast(ShapeValues, self.valid(tile)[::order]))
        )

    def reshaped(self, tile: TileValue, type: TileBufType) -> TileValue:
        view = TReshapeOp.build(operands=[tile], result_types=[type])
        return self.insert(view, tile.name_hint).result

    def as_rows(self, tile: TileValue) -> TileValue:
        """A row-major view, which for a column-major tile is its transpose."""
        return tile if tile.type.is_row_major else self.reinterpreted(tile, transposed=True)

    def new(self, type: TileBufType, valid: ShapeValues | None = None) -> TileValue:
        """By default all of it is valid."""
        valid = valid or (self.constants(type.rows), self.constants(type.cols))
        static = constant_of(valid[0]), constant_of(valid[1])
        given = [size if fixed is None else None for size, fixed in zip(valid, static, strict=True)]
        alloc = AllocTileOp.build(
            operands=[None, *given], result_types=[replace(type, valid=static)]
        )
        mark_author(self.insert(alloc, "staged"), author_name(self.op))
        if location := location_of(self.op):
            locate(alloc, location._replace(name=f"a tile added for {author_name(self.op)}"))
        return alloc.result

    def like(self, tile: TileValue, dtype: DType | None = None) -> TileValue:
        """A new tile with the same shapes."""
        type = replace(tile.type, dtype=dtype or tile.type.dtype, pad=Pad.NULL)
        return self.new(type, self.valid(tile))

    def in_other_order(self, tile: TileValue, valid: ShapeValues | None = None) -> TileValue:
        """A new tile for the same elements: column-major for a row-major one, and the reverse."""
        rows = tile.type if tile.type.is_row_major else transposed_type(tile.type)
        # With lines of 16 elements, A3 transposes on the vector unit.
        length = round_up(rows.rows, max(16, per_block(rows.dtype)))
        type = TileBufType.full(rows.dtype, rows.cols, length)
        type = transposed_type(type) if tile.type.is_row_major else type
        return self.new(type, valid or self.valid(tile))

    def reorder(self, src: TileValue, dst: TileValue) -> None:
        """Copies between a row-major tile and a column-major one."""
        self.emit(TTransOp, [self.as_rows(src)], self.as_rows(dst))
