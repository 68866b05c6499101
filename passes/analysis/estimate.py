"""A rough time for a synchronised function, with no arguments: enough to compare two versions."""

from collections import defaultdict
from functools import cache, partial

from xdsl.dialects import arith, scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ptoc.dialects.pto.cost import static_cost
from ptoc.dialects.pto.op import PipeOp
from ptoc.passes.analysis.access_tree import AccessTree, Node, Scope
from ptoc.passes.analysis.affine import Linear, Symbol, holds
from ptoc.passes.analysis.ordering import Token, handovers
from ptoc.passes.analysis.timing import likely_trips
from ptoc.target import Pipe

_MOST_TRIPS = 16
_STEPS = 100_000


def estimate(function: FuncOp) -> float:
    """Cycles along one path: long loops are cut short, and unknown branches go the busier way."""
    return _Walk(AccessTree(function)).cycles


class _Walk:
    def __init__(self, tree: AccessTree) -> None:
        self._integers = tree.integers
        self._cost = cache(partial(static_cost, target=tree.target, is_cold=True))
        self._iterations = dict[Symbol, int]()
        self._free = defaultdict[Pipe | Token, float](float)
        """When each pipe can start another op, which need not wait for the last one's latency."""
        self._done = defaultdict[Pipe | Token, float](float)
        self._steps = _STEPS
        self._scope(tree.body)
        self.cycles = max(self._done.values(), default=0)

    def _scope(self, scope: Scope) -> None:
        self._steps -= len(scope.nodes)
        for node in scope.nodes:
            if node.loop:
                for iteration in range(min(likely_trips(node.loop), _MOST_TRIPS)):
                    self._iterations[node.loop.iteration] = iteration
                    for region in node.regions if self._steps > 0 else ():
                        self._scope(region)
            elif node.regions:
                for region in self._taken(node):
                    self._scope(region)
            else:
                self._issue(node)

    def _issue(self, node: Node) -> None:
        free, done = self._free, self._done
        free[Pipe.S] += 1
        if (pipe := node.pipe) and isinstance(node.op, PipeOp):
            cycles, latency = self._cost(node.op)
            free[pipe] = max(free[pipe], free[Pipe.S]) + cycles
            done[pipe] = max(done[pipe], free[pipe] + latency)
        for source, destination in handovers(node.op, self._id):
            free[destination] = max(free[destination], done[source])
            done[destination] = max(done[destination], done[source])

    def _id(self, id: SSAValue) -> int:
        """Ids that cannot be told are taken to be one and the same."""
        value = self._value(self._integers[id])
        return -1 if value is None else value

    def _taken(self, node: Node) -> list[Scope]:
        truth = self._truth(node.op.cond) if isinstance(node.op, scf.IfOp) else True
        if truth is None:
            return [
                max(
                    node.regions,
                    key=lambda region: sum(len(inner.accesses) for inner in region.nodes),
                )
            ]
        return node.regions[:1] if truth else node.regions[1:]

    def _truth(self, condition: SSAValue) -> bool | None:
        test = condition.owner
        if not isinstance(test, arith.CmpiOp):
            return None
        gap = self._value(self._integers[test.lhs].plus(self._integers[test.rhs], -1))
        return None if gap is None else holds(test, gap)

    def _value(self, form: Linear) -> int | None:
        total = form.constant
        for symbol, factor in form.terms:
            value = self._iterations.get(symbol)
            if symbol.remainder and (dividend := self._value(symbol.remainder[0])) is not None:
                value = dividend % symbol.remainder[1]
            if value is None:
                return None
            total += factor * value
        return total
