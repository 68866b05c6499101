"""The passes' rough model of time, with no arguments: enough to compare two choices."""

from collections import defaultdict

from ptoc.dialects.pto.cost import static_cost
from ptoc.dialects.pto.op import PipeOp
from ptoc.passes.analysis.access_tree import Node, Scope
from ptoc.passes.analysis.affine import Loop
from ptoc.target import Pipe, Target

_GUESSED_TRIPS = 4

PipeCycles = dict[Pipe, float]
"""Cycles for each pipe."""


def likely_trips(loop: Loop) -> int:
    trips = loop.static_trips
    return _GUESSED_TRIPS if trips is None else trips


class Workloads:
    """How much work each node is. Of a branch's regions, the busier counts."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._known = dict[Node, PipeCycles]()

    def __getitem__(self, node: Node) -> PipeCycles:
        if (work := self._known.get(node)) is None:
            work = self._known[node] = self._measure(node)
        return work

    def latency(self, node: Node) -> float:
        """Of a transfer. A vector op's counts as work, as a barrier mostly follows it."""
        if isinstance(node.op, PipeOp) and node.pipe not in (None, Pipe.V):
            return static_cost(node.op, self._target).latency
        return 0

    def total(self, scope: Scope) -> PipeCycles:
        total = defaultdict[Pipe, float](float)
        for node in scope.nodes:
            for pipe, cycles in self[node].items():
                total[pipe] += cycles
        return total

    def _measure(self, node: Node) -> PipeCycles:
        if isinstance(node.op, PipeOp) and node.pipe:
            return {node.pipe: round(sum(static_cost(node.op, self._target)) - self.latency(node))}
        work, trips = PipeCycles(), likely_trips(node.loop) if node.loop else 1
        for region in node.regions:
            for pipe, cycles in self.total(region).items():
                work[pipe] = max(work.get(pipe, 0), cycles * trips)
        return work


class PipeTimes:
    """When each pipe is next free. A pipe does one thing at a time."""

    def __init__(self) -> None:
        self.at = defaultdict[Pipe, float](float)

    def run(self, work: PipeCycles, ready: float) -> tuple[float, float]:
        """Starts work once it is ready and its pipes are free. Returns its start and end."""
        start = max([ready, *(self.at[pipe] for pipe in work)])
        end = start + max(work.values(), default=0)
        for pipe in work:
            self.at[pipe] = end
        return start, end
