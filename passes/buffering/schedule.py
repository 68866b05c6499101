"""A rough schedule of one iteration, to tell which tiles hold a loop back."""

from collections import defaultdict
from collections.abc import Iterator

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from ptoc.passes.analysis.access_tree import Node, Scope
from ptoc.passes.analysis.timing import PipeTimes, Workloads


def pressures(body: Scope, workloads: Workloads) -> dict[SSAValue, float]:
    """How long each root is held, when each node starts as soon as its pipes and tiles allow.

    The unit is the busiest pipe's work, which no number of slots can hide.
    """
    times, first = PipeTimes(), dict[SSAValue, float]()
    written, touched = defaultdict[SSAValue, float](float), defaultdict[SSAValue, float](float)
    for node in _unguarded(body):
        accesses = [(access.writes, place.root) for access, place in node.tile_accesses()]
        ready = ((touched if writes else written)[root] for writes, root in accesses)
        start, end = times.run(workloads[node], max(ready, default=0))
        end += workloads.latency(node)
        for writes, root in accesses:
            first.setdefault(root, start)
            touched[root] = max(touched[root], end)
            written[root] = end if writes else written[root]
    period = max([1, *workloads.total(body).values()])
    return {root: (touched[root] - first[root]) / period for root in first}


def _unguarded(scope: Scope) -> Iterator[Node]:
    """An `if` with no `else` is taken to run."""
    for node in scope.nodes:
        is_guard = isinstance(node.op, scf.IfOp) and len(node.regions) == 1
        yield from _unguarded(node.regions[0]) if is_guard else (node,)
