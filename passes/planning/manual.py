"""In manual mode, an address is free again only once the author's own synchronisation says so."""

from collections import defaultdict

from xdsl.ir import SSAValue

from ptoc.passes.analysis.access_tree import AccessTree, Node
from ptoc.passes.analysis.forward import ForwardAnalysis
from ptoc.passes.analysis.intervals import Interval, merged
from ptoc.passes.analysis.ordering import Token, handovers
from ptoc.target import PIPES, Pipe

_Unfinished = frozenset[tuple[SSAValue, Pipe]]
"""Roots that a pipe has been told to access, and may not have finished with."""

_Pending = dict[Pipe | Token, _Unfinished]
"""For each pipe, what its next op may overlap. For each signalled token, what it does not cover."""


class Overlaps(ForwardAnalysis[_Pending]):
    """Finds, for each root, the nodes that may run while an earlier access to it still does."""

    def __init__(self, tree: AccessTree) -> None:
        super().__init__()
        self._in_order = tree.target.in_order
        self._points = defaultdict[SSAValue, set[int]](set)
        self.pairs = dict[tuple[SSAValue, SSAValue], None]()
        """Each such root, with a root that one of those nodes accesses."""
        self.walk(tree.body, dict.fromkeys(PIPES, _Unfinished()))

    def intervals(self, root: SSAValue) -> list[Interval]:
        return merged((2 * start, 2 * start + 2) for start in self._points[root])

    def step(self, node: Node, state: _Pending) -> _Pending:
        accesses = _Unfinished((place.root, access.pipe) for access, place in node.tile_accesses())
        if not accesses or node.pipe is None:
            return _synchronised(node, state.copy())
        for root, pipe in state[node.pipe]:
            if pipe is not node.pipe or pipe not in self._in_order:
                self._points[root].add(node.start)
                self.pairs |= dict.fromkeys((root, accessed) for accessed, _ in accesses)
        return {key: earlier | accesses for key, earlier in state.items()}

    def join(self, first: _Pending, *others: _Pending) -> _Pending:
        """A token counts only if it is signalled on every path."""
        return {
            key: accesses.union(*(other[key] for other in others))
            for key, accesses in first.items()
            if all(key in other for other in others)
        }


def _synchronised(node: Node, pending: _Pending) -> _Pending:
    for source, destination in handovers(node.op):
        if isinstance(source, Token):
            pending[destination] &= pending.pop(source, pending[destination])
        else:
            left = _Unfinished(access for access in pending[source] if access[1] is not source)
            is_signal = isinstance(destination, Token)
            pending[destination] = left if is_signal else pending[destination] & left
    return pending
