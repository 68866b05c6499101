"""Forward data-flow analysis over an access tree."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from xdsl.dialects import scf
from xdsl.ir import Operation

from ptoc.passes.analysis.access_tree import Node, Scope

_State = TypeVar("_State")


class ForwardAnalysis(ABC, Generic[_State]):
    """Follows every path through branches and loops. A state is never changed in place."""

    def __init__(self) -> None:
        self._fixed_points = dict[Node, _State]()

    @abstractmethod
    def step(self, node: Node, state: _State) -> _State:
        """The state after a node that has no regions."""

    @abstractmethod
    def join(self, first: _State, *others: _State) -> _State:
        """The state after any one of several paths."""

    def pass_on(self, op: Operation, state: _State) -> _State:
        """The state once an op has handed its operands into a region, or out of one."""
        return state

    def walk(self, scope: Scope, state: _State) -> _State:
        for node in scope.nodes:
            if node.regions:
                state = self._through(node, self.pass_on(node.op, state))
            else:
                state = self.step(node, state)
        last = scope.block.last_op
        return state if last is None or last.regions else self.pass_on(last, state)

    def iteration(self, loop: Node, state: _State) -> list[_State]:
        """The state at the end of each of a loop's regions, in one iteration."""
        return [state := self.walk(region, state) for region in loop.regions]

    def any_iteration(self, loop: Node, entry: _State) -> list[_State]:
        """The same, joined over all iterations."""
        # Starting from the last fixed point keeps nested loops from multiplying the work.
        state = self.join(entry, self._fixed_points.get(loop, entry))
        while True:
            ends = self.iteration(loop, state)
            if (joined := self.join(state, ends[-1])) == state:
                self._fixed_points[loop] = state
                return ends
            state = joined

    def _through(self, node: Node, entry: _State) -> _State:
        if node.loop:
            ends = self.any_iteration(node, entry)[:1]  # A `while` leaves from its first region.
            may_skip = isinstance(node.op, scf.ForOp) and node.loop.trips[0] == 0
        else:
            ends = [self.walk(region, entry) for region in node.regions]
            may_skip = isinstance(node.op, scf.IfOp) and len(ends) == 1
        return self.join(*ends, *[entry] * may_skip)
