"""In manual mode, an address is free again only once the author's own flags say so."""

from collections import defaultdict

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from ptoc.dialects.pto.ops.sync import AnyBarrierOp, FlagOp
from ptoc.passes.analysis.liveness import Interval
from ptoc.passes.analysis.outline import Item, Outline, Scope
from ptoc.passes.planning.packing import merged
from ptoc.target import PIPES, Pipe

Accesses = frozenset[tuple[SSAValue, Pipe]]
"""Roots that a pipe has been told to access, and may not have finished with."""

Pending = dict[Pipe | tuple[Pipe, Pipe, int], Accesses]
"""For each pipe, what its next op may overlap. For each flag that is up, what it does not cover."""


class Overlaps:
    """Finds, for each root, the items that may run while an earlier access to it still does."""

    def __init__(self, outline: Outline) -> None:
        self._in_order = outline.target.in_order
        self._points = defaultdict[SSAValue, set[int]](set)
        self._at_loop = dict[Item, Pending]()
        self._walk(outline.body, dict.fromkeys(PIPES, Accesses()))

    def intervals(self, root: SSAValue) -> list[Interval]:
        return merged((2 * start, 2 * start + 2) for start in self._points[root])

    def _walk(self, scope: Scope, pending: Pending) -> Pending:
        pending = pending.copy()
        for item in scope.items:
            if item.loop:
                pending = self._loop(item, pending)
            elif item.arms:
                ends = [self._walk(arm, pending) for arm in item.arms]
                skipped = isinstance(item.op, scf.IfOp) and len(ends) == 1
                pending = _join(*ends, *[pending] * skipped)
            elif isinstance(item.op, AnyBarrierOp):
                self._barrier(item.op.pipe, pending)
            elif isinstance(item.op, FlagOp):
                self._flag(item.op, pending)
            else:
                self._access(item, pending)
        return pending

    def _loop(self, item: Item, pending: Pending) -> Pending:
        # Starting from the last fixed point keeps nested loops from multiplying the work.
        state = _join(pending, self._at_loop.get(item, pending))
        while True:
            exits = [state]
            for arm in item.arms:
                exits.append(self._walk(arm, exits[-1]))
            if (joined := _join(state, exits[-1])) == state:
                self._at_loop[item] = state
                return _join(*exits)
            state = joined

    def _barrier(self, pipe: Pipe, pending: Pending) -> None:
        if pipe is Pipe.ALL:
            pending.update(dict.fromkeys(pending, Accesses()))
        else:
            pending[pipe] = Accesses(access for access in pending[pipe] if access[1] is not pipe)

    def _flag(self, op: FlagOp, pending: Pending) -> None:
        source, destination = op.pipes
        if not isinstance(op.event, int) or Pipe.ALL in op.pipes:
            return
        flag = source, destination, op.event
        if op.SETS:
            pending[flag] = Accesses(
                access for access in pending[source] if access[1] is not source
            )
        elif flag in pending:
            pending[destination] &= pending.pop(flag)

    def _access(self, item: Item, pending: Pending) -> None:
        accesses = Accesses((place.root, use.pipe) for use, place in item.tile_uses())
        if not accesses or item.pipe is None:
            return
        for root, pipe in pending[item.pipe]:
            if pipe is not item.pipe or pipe not in self._in_order:
                self._points[root].add(item.start)
        for key in pending:
            pending[key] |= accesses


def _join(first: Pending, *others: Pending) -> Pending:
    """What may be pending after any of several paths. A flag counts only if it is up on all."""
    return {
        key: accesses.union(*(other[key] for other in others))
        for key, accesses in first.items()
        if all(key in other for other in others)
    }
