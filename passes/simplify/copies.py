"""Removes a copy between two vector tiles by making them one."""

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.dialects.pto.op import EffectKind
from ptoc.dialects.pto.ops.buffers import AllocTileOp
from ptoc.dialects.pto.ops.move import TMovOp
from ptoc.passes.simplify.uses import BufferUse, holders, output_of, uses_of
from ptoc.target import Space, Target

_REACH = 64
"""How many ops from a copy the other uses of its tiles are looked for."""


def remove_copy(copy: TMovOp, target: Target) -> bool:
    src, dst = copy.src, copy.dst
    if len(copy.operands) > 2 or src is dst or not _are_alike(src, dst):
        return False
    sources, destinations = uses_of(src, target), uses_of(dst, target)
    if sources is None or destinations is None or src.type.space is not Space.VEC:
        return False
    sources, destinations = (
        [u for u in uses if u.op is not copy] for uses in (sources, destinations)
    )
    if _can_read_source(copy, sources, destinations):
        old, new = dst, src
    elif _can_write_destination(copy, sources, destinations, target):
        old, new = src, dst
    else:
        return False
    Rewriter.erase_op(copy)
    old.replace_all_uses_with(new)
    return True


def _are_alike(a: SSAValue, b: SSAValue) -> bool:
    first, second = a.owner, b.owner
    if not (isinstance(first, AllocTileOp) and isinstance(second, AllocTileOp)):
        return False
    return a.type == b.type and [*first.operands] == [*second.operands]


def _neighbours(copy: Operation, forwards: bool) -> list[Operation]:
    """The nearest first."""
    found = [copy]
    while len(found) <= _REACH and (op := found[-1].next_op if forwards else found[-1].prev_op):
        found.append(op)
    return found[1:]


def _can_read_source(copy: TMovOp, sources: list[BufferUse], destinations: list[BufferUse]) -> bool:
    """Whether the copy is only read, and soon, while the source stays as it is."""
    assert copy.parent is not None
    later = _neighbours(copy, forwards=True)
    readers = {copy.parent.find_ancestor_op_in_block(use.operation) for use in copy.dst.uses}
    readers = {*readers - {copy}, *holders(destinations, copy.parent)}
    if not readers <= {*later} or any(use.kind is not EffectKind.READ for use in destinations):
        return False
    meanwhile = later[: max((later.index(op) + 1 for op in readers if op), default=0)]
    writers = holders([use for use in sources if use.kind is not EffectKind.READ], copy.parent)
    reads_both = not {use.op for use in sources}.isdisjoint(use.op for use in destinations)
    return not reads_both and {*writers}.isdisjoint(meanwhile)


def _can_write_destination(
    copy: TMovOp, sources: list[BufferUse], destinations: list[BufferUse], target: Target
) -> bool:
    """Whether one op makes the source for this copy alone, and nothing needs what it replaces."""
    assert copy.parent is not None
    earlier = _neighbours(copy, forwards=False)
    if [use.kind for use in sources] != [EffectKind.WRITE] or len([*copy.src.uses]) != 2:
        return False
    if (maker := sources[0].op) not in earlier or output_of(maker, target) is not copy.src:
        return False
    meanwhile = {*earlier[: earlier.index(maker)]}
    if copy.dst.owner in meanwhile or not meanwhile.isdisjoint(holders(destinations, copy.parent)):
        return False
    own = [use.kind for use in destinations if use.op is maker]
    is_exact = own == [EffectKind.READ] * maker.operands[:].count(copy.dst)
    return not own or (is_exact and maker.may_share(copy.src, copy.dst, target))
