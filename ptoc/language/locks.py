"""PyPTO's `auto_mutex`: each op holds the buffer locks of the group tiles that it is given."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute

from ptoc.dialects.pto.attributes import PipeAttr
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops import sync
from ptoc.language.emitter import PyptoBuild, emit, emitter
from ptoc.language.scalars import Truth, Whole, any_of, choose, index, static
from ptoc.language.structured import when
from ptoc.language.tiles import Tile, is_carried
from ptoc.target import Pipe, Space

_NO_LOCK = -1


class _Lock(NamedTuple):
    id: Whole
    possible: frozenset[int]


_STAGES = {sync.pipe_of(stage): stage for stage in map(sync.StageAttr, reversed(sync.Stage))}


def emit_lock(acquires: bool, pipe: Pipe, id: Whole, mode: int = 0) -> sync.BufferLockOp:
    # ptoas lowers a lock only if its pipe is named by a kind of op. S has none.
    endpoint = _STAGES.get(pipe, PipeAttr(pipe))
    fields: dict[str, Attribute] = {"op_type": endpoint, "mode": IntegerAttr(mode, i32)}
    if (known := static(id)) is None:
        computed = sync.GetBufDynOp if acquires else sync.RlsBufDynOp
        return emit(computed.from_parsed([index(id)], fields))
    fixed = sync.GetBufOp if acquires else sync.RlsBufOp
    return emit(fixed.from_parsed([], fields | {"buf_id": IntegerAttr(known, i32)}))


def _locks_of(tile: Tile, pypto: PyptoBuild) -> list[_Lock]:
    while tile.whole:
        tile = tile.whole
    family = tile.lineage().values()
    ids = {each.number: _own_ids(each, pypto) for each in family if not each.sources}
    if any(map(is_carried, family)):  # Later in its loop it may become any slot of its type.
        slots = pypto.mutexes.items()
        ids |= {n: own for n, (slot, own) in slots if slot.value.type == tile.value.type}
    locks = list[_Lock]()
    for column in zip_longest(*ids.values(), fillvalue=_NO_LOCK):
        id: Whole = column[0]
        for number, other in zip(ids, column, strict=True):
            id = id if other == column[0] else choose(tile.identity == number, other, id)
        locks.append(_Lock(id, frozenset(column)))
    return locks


def _own_ids(tile: Tile, pypto: PyptoBuild) -> tuple[int, ...]:
    if tile.whole:
        return tuple(map(int, (lock.id for lock in _locks_of(tile, pypto))))
    return pypto.mutexes.get(tile.number, (tile, ()))[1]


def emit_holding(op: PipeOp, tiles: Sequence[Tile]) -> None:
    """Emits an op, and under PyPTO's rules the locks round it. A `phase` stands for one."""
    if (pypto := emitter().pypto) is None:
        emit(op)
        return
    try:
        pipe = op.pipe(emitter().target)
    except KeyError:  # The verifier will say what is wrong with it.
        pipe = op.PIPE
    held = list[tuple[Truth, _Lock]]()
    for tile in {id(tile): tile for tile in tiles if pypto.takes_locks}.values():
        for lock in [] if op.handshake and tile.space is Space.ACC else _locks_of(tile, pypto):
            # To take one lock twice would hang the pipe.
            rivals = [other.id for _, other in held if other.possible & lock.possible]
            rivals += lock.possible & {_NO_LOCK}
            held.append((any_of(lock.id == rival for rival in rivals) ^ True, lock))
    for acquires in True, False:
        if not acquires:
            emit(op)
        for is_new, lock in held:
            when(is_new, partial(emit_lock, acquires, pipe, lock.id))
