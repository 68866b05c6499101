"""The ops that touch memory, and those that synchronise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import AnyFloat, VectorType
from xdsl.ir import Attribute

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops import scalar
from ptoc.dialects.pto.ops.cross_core import CacheFlushOp
from ptoc.dialects.pto.ops.debug import TPrintOp, TrapOp
from ptoc.dialects.pto.ops.move import AccToVec, MoveOp
from ptoc.dialects.pto.ops.part_move import TInsertOp
from ptoc.dialects.pto.ops.remote import CallStyleOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.synchronisation import CrossCoreCounter, Reach, Rendezvous, SyncKind
from ptoc.dialects.pto.types import PtrType, ShapedType
from ptoc.passes.analysis.footprints import bytes_type
from ptoc.passes.proof.lowering import integers
from ptoc.passes.proof.lowering.core_builder import CoreBuilder
from ptoc.passes.proof.lowering.model_builder import MEMORY
from ptoc.passes.proof.model import (
    Assign,
    ExpectLowered,
    FlushStep,
    Jump,
    Load,
    Synchronise,
    TileUse,
    ViewUse,
)
from ptoc.passes.proof.places import SymbolicTile
from ptoc.passes.proof.terms import ONE, ZERO, constant, remainder
from ptoc.target import Pipe, Space, Target

_SCALAR_ACCESSES = scalar.LoadOp | scalar.StoreOp | TPrintOp


def lower_sync(out: CoreBuilder, op: SyncOp) -> None:
    kind, pipe, resource, given = op.sync
    id = constant(given) if isinstance(given, int) else out[given]
    if isinstance(resource, Rendezvous) and out.core.kind not in resource.kinds:
        return None
    if isinstance(resource, Rendezvous) or resource == CrossCoreCounter(Reach.CHIP):
        out.model.joins_blocks = True
        if not all(map(out.shared.is_uniform, (id, *out.guards))):
            raise out.obstacle("joins all the blocks, but some may not run it")
    if not isinstance(resource, Rendezvous):
        return out.emit(Synchronise(op, kind, pipe, resource, id))
    cores = sum(core.kind in resource.kinds for core in out.model.cores)
    if id not in (ZERO, out.shared.block_count * cores):
        raise out.obstacle("may not count all the cores that run it")
    out.emit(Synchronise(op, SyncKind.BARRIER, pipe, None))
    for kind in SyncKind.SIGNAL, SyncKind.WAIT:
        out.emit(Synchronise(op, kind, pipe, resource))
    out.phase += not out.guards and cores == len(out.model.cores)
    return None


def lower_pipe_op(out: CoreBuilder, op: PipeOp) -> None:
    target = out.model.target
    pipe = op.pipe(target)
    if isinstance(op, TrapOp):
        return out.emit(Jump(op, None))
    if isinstance(op, CacheFlushOp):
        return out.emit(FlushStep(op, op.address and out[op.address].cache_line))
    if op.handshake:
        raise out.obstacle("has a phase, which is not modelled by the verifier")
    if not _is_plain(op, target):
        raise out.obstacle()
    _drain(out, op)
    if flags := op.internal_flags(target):
        out.emit(ExpectLowered(op, flags))
    tiles, views = list[TileUse](), list[ViewUse]()
    for value, kind in op.declared_effects(target):
        place, writes = out[value], kind is not EffectKind.READ
        if isinstance(place, SymbolicTile):
            by_rows = op.IN_PLACE and pipe is not Pipe.S and kind is not EffectKind.SCRATCH
            if isinstance(op, TInsertOp) and value is op.dst and (part := _inserted(out, op)):
                place, by_rows = part, True
            tiles += (TileUse(place, kind, at, by_rows) for at in _owners(out, op, place))
        elif isinstance(op, scalar.LoadOp | scalar.StoreOp):
            size = op.ptr.type.dtype.size
            views.append(ViewUse(place.moved(out[op.offset] * size, size), writes, False, True))
        elif pipe is Pipe.S:
            views.append(ViewUse(place.anywhere, writes, False, True))
        else:
            is_whole = isinstance(value.type, PtrType)
            is_atomic = op.is_atomic and writes
            views.append(ViewUse(place.anywhere if is_whole else place, writes, is_atomic))
    if hidden := op.hidden_scratch(target):
        tile = SymbolicTile.at(
            bytes_type(len(hidden), Space.VEC), constant(hidden.start), (ONE, ONE)
        )
        tiles.append(out.own(tile, EffectKind.SCRATCH))
    _assume_in_bounds(out, tiles, views)
    out.touch(pipe, tiles, views)
    _drain(out, op)
    for result in op.results:
        is_load = isinstance(op, scalar.LoadOp) and views and views[0].view.arrays
        if not (value := out.shared.load(views[0].view, result) if is_load else None):
            value = (symbol := out.model.new_symbol(integers.range_of(result.type))).term
            out.model.inputs[symbol], pairs = op, [(symbol, None)]
            out.emit(Load(op, pairs, views[0].view, result.type) if is_load else Assign(op, pairs))
        out.values[result] = value
    return None


def _inserted(out: CoreBuilder, op: TInsertOp) -> SymbolicTile | None:
    """The part of a tile in L1 that a vector core fills, if that is whole columns of boxes."""
    src, dst = out[op.src], out[op.dst]
    if op.route != (Space.VEC, Space.MAT) or op.mode or not dst.layout:
        return None
    if remainder(out[op.col], dst.layout.box[1]).value != 0:
        return None
    type = replace(dst.type, rows=src.type.rows, cols=src.type.cols)
    return dst.part(type, out[op.row], out[op.col], src.valid)


def _drain(out: CoreBuilder, op: PipeOp) -> None:
    if op.drains_core:
        out.emit(Synchronise(op, SyncKind.BARRIER, Pipe.ALL, None))


def _owners(out: CoreBuilder, op: PipeOp, tile: SymbolicTile) -> Sequence[int]:
    """The cores in whose memories the op uses the tile."""
    core = out.core
    if len(out.model.cores) == 1 or tile.type.space is not Space.VEC:
        return (0,)
    if core.kind is KernelKind.VECTOR:
        return (core.number,)
    if not isinstance(op, MoveOp) or op.splits:
        return 1, 2
    return (2,) if op.acc_to_vec and op.acc_to_vec.data is AccToVec.SECOND else (1,)


def _assume_in_bounds(out: CoreBuilder, tiles: Sequence[TileUse], views: Sequence[ViewUse]) -> None:
    """A window that starts before its tensor is a `bounds` fault, unless nothing moves."""
    axes = [axis for use in views for axis in use.view.axes]
    extents = *(size for _, size, _ in axes), *(n for use in tiles for n in use.tile.valid)
    if axes and all(extent.bounds.low >= 1 for extent in extents):
        for first, _, _ in axes:
            out.assume_natural(first)


def _is_plain(op: PipeOp, target: Target) -> bool:
    """Whether one pipe does all of it and waits for nobody, so that its effects say everything.

    That is not so of a copy from GM to GM, of a signal in GM, or of the use of a DMA engine.
    """
    if op.pipe(target) is Pipe.ALL or op.regions or not all(map(_is_scalar, op.result_types)):
        return False
    if not all(
        isinstance(type, MEMORY | VectorType) or _is_scalar(type) for type in op.operand_types
    ):
        return False
    has_memory = any(isinstance(type, MEMORY) for type in op.operand_types)
    if isinstance(op, CallStyleOp) or (has_memory and not any(op.declared_effects(target))):
        return False
    in_gm = sum(isinstance(type, PtrType | ShapedType) for type in op.operand_types)
    is_direct = op.pipe(target) is not Pipe.S or isinstance(op, _SCALAR_ACCESSES)
    return in_gm <= is_direct


def _is_scalar(type: Attribute) -> bool:
    return integers.is_integer(type) or isinstance(type, AnyFloat)
