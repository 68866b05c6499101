"""The part of `pl.system` that joins cores: flags, barriers and the scalar cache."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute

from ptoc.dialects.pto.attributes import PipeAttr
from ptoc.dialects.pto.ops import cross_core as ops
from ptoc.dialects.pto.ops.sections import SectionCubeOp
from ptoc.language.emitter import emit, emitter, expect, intrinsic, require
from ptoc.language.names import CacheLine, CrossCoreSyncMode, DcciDst, SyncCoreType
from ptoc.language.scalars import Whole, as_type, index, is_number, static
from ptoc.language.tensors import Ptr, Tensor, addptr
from ptoc.language.tiles import Tile
from ptoc.target import CROSS_CORE_IDS, Pipe


def _flag(name: str, direct: type[ops.CrossCoreOp], shared: type[ops.CrossCoreOp]):
    def flag(
        *, pipe: Pipe, event_id: Whole, sync_mode: CrossCoreSyncMode = CrossCoreSyncMode.INTRA_BLOCK
    ) -> None:
        """By default a cube's signal reaches both of its vector cores, and its wait needs both."""
        mode, known, target = CrossCoreSyncMode(sync_mode), static(event_id), emitter().target
        is_unicast = mode is CrossCoreSyncMode.UNICAST_BLOCK
        require(target.has_direct_links or not is_unicast, f"{target} has no UNICAST_BLOCK")
        require(emitter().section, "a flag between cores belongs in a section")
        is_cube = emitter().section is SectionCubeOp
        count = CROSS_CORE_IDS * (2 if is_unicast and is_cube else 1)
        require(0 <= (known or 0) < count, f"this event id is 0 to {count - 1}, not {known}")
        fields: dict[str, Attribute] = {"pipe": PipeAttr(Pipe(pipe))}
        op, ids = direct, [event_id]
        if not target.has_direct_links or mode < CrossCoreSyncMode.INTRA_BLOCK:
            op, fields["ffts_mode"] = shared, IntegerAttr(int(mode), i32)
        elif is_cube and not is_unicast:
            ids.append(event_id + CROSS_CORE_IDS)
        for id in ids:
            if (known := static(id)) is None:
                emit(op.from_parsed([index(id) if op.ID_TYPE else as_type(id, i32)], fields))
            else:
                emit(op.from_parsed([None], fields | {"event_id": IntegerAttr(known, i32)}))

    return intrinsic(flag, f"system.{name}")


set_cross_core = _flag("set_cross_core", ops.SetIntraBlockOp, ops.SyncSetOp)
wait_cross_core = _flag("wait_cross_core", ops.WaitIntraBlockOp, ops.SyncWaitOp)


def _sync_all(
    workspaces: Sequence[Ptr | Tile | Whole] | None = None,
    *,
    core_type: SyncCoreType = SyncCoreType.MIX,
    mode: ops.SyncAllMode = ops.SyncAllMode.HARD,
) -> None:
    """A barrier of all cores of some kinds. A soft one takes a tensor, and may take their number.

    PyPTO lists tiles too, which PTO's barrier has no need of.
    """
    given = [each for each in workspaces or () if not isinstance(each, Tile)]
    counts = [each for each in given if is_number(each)]
    memory = [expect(each, Ptr).value for each in given if not is_number(each)]
    require(len(counts) <= 1 >= len(memory), "expected one tensor, and at most one number of cores")
    used = [as_type(count, i32) for count in counts if not (type(count) is int and count == 0)]
    fields: dict[str, Attribute] = {
        "mode": ops.SyncAllModeAttr(ops.SyncAllMode(mode)),
        "core_type": ops.ParticipantsAttr(ops.Participants(core_type)),
    }
    emit(ops.SyncAllOp.from_parsed([memory, used], fields))


def _dcci(
    target: Ptr | Tile,
    offset: Whole | Sequence[Whole] | None = None,
    *,
    cache_line: CacheLine = CacheLine.ENTIRE_DATA_CACHE,
    dst: DcciDst = DcciDst.AUTO,
) -> None:
    """Writes back and drops the scalar cache's lines of GM, or the one that holds an element."""
    is_tile = isinstance(expect(target, Ptr, Tile), Tile)
    if DcciDst(dst) is DcciDst.CACHELINE_UB or (is_tile and dst is DcciDst.AUTO):
        return  # Scalar accesses to UB are not cached.
    if CacheLine(cache_line) is CacheLine.ENTIRE_DATA_CACHE:
        line = None
    elif isinstance(offset, Sequence):
        line = expect(target, Tensor).at(offset)
    else:
        line = addptr(expect(target, Ptr), 0 if offset is None else offset).value
    emit(ops.CacheFlushOp.of(line))
    emit(ops.FenceOp.of_flushes())  # The language has no other way to await the write-back.


sync_all, dcci = intrinsic(_sync_all, "system.sync_all"), intrinsic(_dcci, "system.dcci")
