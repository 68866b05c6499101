"""Keeps a core's scalar cache true to GM, in the arrays that its transfers use as well."""

from xdsl.dialects.builtin import IndexType

from ptoc.dialects.pto.ops.cross_core import CacheFlushOp, FenceOp
from ptoc.dialects.pto.ops.scalar import LoadOp, StoreOp
from ptoc.dialects.pto.ops.views import AddPtrOp
from ptoc.passes.analysis.access_tree import AccessTree
from ptoc.passes.analysis.windows import Window
from ptoc.passes.builder import Builder, Constants
from ptoc.target import Pipe


def add_flushes(tree: AccessTree, constants: Constants) -> bool:
    """Whether any was needed. Each counts as an access to its whole array, as lines are wide."""
    in_gm = [(a, a.place.root) for a in tree.accesses if isinstance(a.place, Window)]
    moved = {root for access, root in in_gm if access.pipe is not Pipe.S}
    stored = {root for access, root in in_gm if access.pipe is not Pipe.S and access.writes}
    added = False
    for access, root in in_gm:
        if not isinstance(op := access.node.op, LoadOp | StoreOp):
            continue
        may_be_stale, is_awaited = (
            bool(roots) if root is None else not roots.isdisjoint((root, None))
            for roots in (stored, moved)
        )
        if not (may_be_stale or (is_awaited and access.writes)):
            continue
        added, before = True, Builder(constants, op)
        offset = before.cast(op.offset, IndexType())
        address = AddPtrOp.create(operands=[op.ptr, offset], result_types=[op.ptr.type])
        line = before.insert(address, "line").results[0]
        if may_be_stale:
            before.insert(CacheFlushOp.of(line))
        if access.writes:
            after = Builder.after(constants, op)
            after.insert(CacheFlushOp.of(line))
            after.insert(FenceOp.on_gm())
    return added
