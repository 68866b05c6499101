"""Counts the NaNs and infinities that ops make, and replaces them or stops at one."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import ExecutionError, note
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.sort import TSort32Op
from ptoc.dialects.pto.types import Pad, ShapedType, TileBufType, show_shape
from ptoc.interp.debug.probes import (
    Perform,
    Probe,
    each_core,
    point_of,
    valid_region,
)
from ptoc.interp.machine.accessors import Accessor, ViewAccessor
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.values import Array
from ptoc.interp.semantics.binder import Binder
from ptoc.interp.translate.code import Instruction
from ptoc.interp.translate.program import Program

_FOR_NAN = 0.75
"""Not 0 or 1, which the arithmetic might also come to with no NaN."""


class _Held(NamedTuple):
    value: SSAValue
    lanes: Array
    """By block, row and column."""


@dataclass
class Allowance:
    spared: float = np.inf
    """How many are left as they are. The next stops the run, or else all the rest are replaced."""
    stops: bool = False
    made: int = 0


class NonFiniteWatch(Probe):
    def __init__(self, blocks: Container[int] | None) -> None:
        super().__init__(blocks)
        self.allowance = Allowance()

    def around(self, program: Program, op: PipeOp, perform: Perform) -> Perform:
        effects = [*op.effects(program.target)]
        written = [v for v, kind in effects if kind in (EffectKind.WRITE, EffectKind.UPDATE)]
        results = [value for value in written if _is_judged(op, value)]
        # What an op leaves of a tile is as good as an operand. A plain store leaves nothing.
        sources = [v for v, kind in effects if kind is EffectKind.READ]
        sources += [v for v in op.operands if isinstance(v.type, AnyFloat)]
        kept = [v for v, kind in effects if kind is EffectKind.UPDATE and v in results]
        sources += [v for v in kept if isinstance(v.type, TileBufType) or op.is_atomic]

        def accessor(value: SSAValue, batch: Batch) -> Accessor:
            if isinstance(value.type, TileBufType):
                return valid_region(program, op, value, batch)
            if isinstance(value.type, ShapedType):
                window = SSAValue.get(value, type=ShapedType)
                return Binder(op, batch, program.code.register_of, ()).window(window)
            return ViewAccessor(each_core(batch.registers[program.code.register(value)], batch))

        def watch(bound: BoundOp, batch: Batch) -> Any:
            shown = (value for value in sources if isinstance(value.type, TileBufType | AnyFloat))
            in_gm = [value for value in sources if isinstance(value.type, ShapedType)]
            operands = [
                _Held(value, _matrices(accessor(value, batch).get().copy()))
                for value in dict.fromkeys([*shown, *(in_gm if op.is_atomic else ())])
            ]
            result = perform(bound, batch)
            for value in results:
                values = (place := accessor(value, batch)).get()
                made = _Held(value, _matrices(values))
                is_loaded = in_gm and not op.is_atomic
                if (mended := self._judge(op, made, operands, batch, bool(is_loaded))) is not None:
                    place.set(mended.reshape(values.shape))
            return result

        return watch if results else perform

    def after(self, program: Program, op: Operation) -> Instruction | None:
        floats = [value for value in op.results if isinstance(value.type, AnyFloat)]
        if not (floats and op.operands and op.dialect_name() == "arith"):
            return None
        values = floats[0], *op.operands
        registers = program.code.registers(values)

        def watch(batch: Batch, r: list[Any]) -> None:
            made, *operands = (
                _Held(value, _matrices(each_core(r[register], batch)))
                for value, register in zip(values, registers, strict=True)
            )
            if (mended := self._judge(op, made, operands, batch)) is not None:
                r[registers[0]] = mended.reshape(-1)

        return watch

    def _judge(
        self,
        op: Operation,
        result: _Held,
        operands: Sequence[_Held],
        batch: Batch,
        is_loaded: bool = False,
    ) -> Array | None:
        """Counts what the op has made. Returns the result again, if any has been replaced."""
        if np.isfinite(result.lanes).all():
            return None
        # An infinity in the input is taken for a mask, and a NaN for the fault that is sought.
        made = np.isnan(result.lanes) if is_loaded else _made(result, operands)
        made[np.setdiff1d(np.arange(len(batch)), self.chosen(batch))] = False
        places, allowance = np.flatnonzero(made), self.allowance
        spared = int(np.clip(allowance.spared - allowance.made, 0, len(places)))
        allowance.made += len(places)
        if spared == len(places):
            return None
        if allowance.stops:
            core, row, col = np.argwhere(made)[spared].tolist()
            raise _report(op, result, operands, batch, (core, row, col), is_loaded)
        mended = result.lanes.copy()
        bad, largest = mended.flat[places[spared:]], cast(Any, ml_dtypes).finfo(mended.dtype).max
        mended.flat[places[spared:]] = np.where(np.isnan(bad), _FOR_NAN, np.sign(bad) * largest)
        return mended


def _is_judged(op: PipeOp, result: SSAValue) -> bool:
    """Whether it holds floats that the op may have worked out."""
    type = result.type
    if not isinstance(type, TileBufType | ShapedType) or type.dtype.is_integer:
        return False
    if isinstance(type, ShapedType):
        tiles = [value.type for value in op.operands if isinstance(value.type, TileBufType)]
        return len(tiles) == 1 and (op.is_atomic or tiles[0].dtype is not type.dtype)
    return not isinstance(op, TSort32Op)  # Its records hold the bits of indices.


def _matrices(values: Array) -> Array:
    return values.reshape(len(values), -1, values.shape[-1] if values.ndim > 1 else 1)


def _made(result: _Held, operands: Sequence[_Held]) -> Array:
    """The lanes that are not finite, though the op was not handed the like to work on or move."""
    lanes, made = result.lanes, np.zeros(result.lanes.shape, np.bool_)
    nans, infinities = made.copy(), made.copy()
    for operand in operands:
        nans |= _spread(np.isnan(operand.lanes), lanes.shape)
        infinities |= _spread(np.isinf(operand.lanes), lanes.shape)
    type = result.value.type
    if isinstance(type, TileBufType) and type.pad in (Pad.MAX, Pad.MIN) and operands:
        _, rows, cols = operands[0].lanes.shape
        infinities[:, rows:] = infinities[:, :, cols:] = True
    for test, given in (np.isnan, nans), (_is_above, infinities), (_is_below, infinities):
        found = test(lanes)
        handed = sum(test(operand.lanes).sum((1, 2)) for operand in operands)
        made |= found & ~given & (found.sum((1, 2)) > handed).reshape(-1, 1, 1)
    return made


def _is_above(lanes: Array) -> Array:
    return np.isinf(lanes) & (lanes > 0)


def _is_below(lanes: Array) -> Array:
    return np.isinf(lanes) & (lanes < 0)


def _spread(marks: Array, shape: tuple[int, ...]) -> Array:
    """The lanes of a result that an operand's marks may reach: all, along an axis that differs."""
    axes = tuple(axis for axis in (1, 2) if marks.shape[axis] != shape[axis])
    return np.asarray(marks.any(axes, keepdims=True))


def _report(
    op: Operation,
    result: _Held,
    operands: Sequence[_Held],
    batch: Batch,
    place: tuple[int, int, int],
    is_loaded: bool,
) -> ExecutionError:
    verb = "brings in" if is_loaded else "makes"
    message = f"{verb} {result.lanes[place]!s} in {_lane(result, *place[1:])}"
    notes = [note(None, text) for text in _operand_notes(result, operands, place)]
    error = ExecutionError(
        location_of(op), point_of(op, batch, place[0]).says(message), notes=notes
    )
    error.has_context = True
    return error


def _lane(operand: _Held, row: int | str, col: int | str) -> str:
    is_scalar = not isinstance(operand.value.type, TileBufType | ShapedType)
    return name_of(operand.value) + ("" if is_scalar else f"[{row}, {col}]")


def _operand_notes(
    result: _Held, operands: Sequence[_Held], place: tuple[int, int, int]
) -> Iterator[str]:
    """What each operand held, before the op, in the lanes that the bad one may come from."""
    for operand in operands:
        sizes = zip(operand.lanes.shape[1:], result.lanes.shape[1:], place[1:], strict=True)
        at = [i if mine == theirs else 0 if mine == 1 else ":" for mine, theirs, i in sizes]
        lanes = operand.lanes[place[0], *(i if isinstance(i, int) else slice(None) for i in at)]
        if not lanes.ndim:
            yield f"{_lane(operand, *at)} was {lanes!s}"
        elif lanes.size:
            whole = show_shape(operand.lanes.shape[1:])
            yield f"{_lane(operand, *at)}, of {whole}, ran from {lanes.min()!s} to {lanes.max()!s}"
