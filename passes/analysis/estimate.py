"""A rough time for a synchronised function, with no arguments: enough to compare two versions."""

from xdsl.dialects import arith, scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ptoc.dialects.pto.cost import static_cycles
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.sync import AnyBarrierOp, FlagOp
from ptoc.passes.analysis.affine import Linear, Symbol, holds
from ptoc.passes.analysis.outline import Item, Outline, Scope
from ptoc.target import PIPES, Pipe

GUESSED_TRIPS = 4
"""For a loop whose trip count is not known."""

_MOST_TRIPS = 16
_STEPS = 100_000


def estimate(function: FuncOp) -> float:
    """Cycles along one path: long loops are cut short, and unknown branches go the busier way."""
    return _Walk(Outline(function)).cycles


class _Walk:
    def __init__(self, outline: Outline) -> None:
        self._integers = outline.integers
        self._cost = {
            item: static_cycles(item.op, outline.target)
            for item in outline.items
            if isinstance(item.op, PipeOp)
        }
        self._iterations = dict[Symbol, int]()
        self._done = dict.fromkeys(PIPES, 0.0)
        self._flags = dict[tuple[tuple[Pipe, Pipe], int | None], float]()
        self._steps = _STEPS
        self._scope(outline.body)
        self.cycles = max(self._done.values())

    def _scope(self, scope: Scope) -> None:
        self._steps -= len(scope.items)
        for item in scope.items:
            if item.loop:
                trips = item.loop.static_trips
                for iteration in range(GUESSED_TRIPS if trips is None else min(trips, _MOST_TRIPS)):
                    self._iterations[item.loop.iteration] = iteration
                    for arm in item.arms if self._steps > 0 else ():
                        self._scope(arm)
            elif item.arms:
                for arm in self._taken(item):
                    self._scope(arm)
            else:
                self._issue(item)

    def _issue(self, item: Item) -> None:
        op, done = item.op, self._done
        done[Pipe.S] += 1
        if item.pipe is not None:
            done[item.pipe] = max(done[item.pipe], done[Pipe.S]) + self._cost[item]
        elif isinstance(op, AnyBarrierOp) and op.pipe is Pipe.ALL:
            done[Pipe.S] = max(done.values())
        elif isinstance(op, FlagOp):
            event = op.event if isinstance(op.event, int) else self._value(self._integers[op.event])
            source, destination = op.pipes
            if op.SETS:
                self._flags[op.pipes, event] = done[source]
            else:
                done[destination] = max(done[destination], self._flags.get((op.pipes, event), 0))

    def _taken(self, item: Item) -> list[Scope]:
        truth = self._truth(item.op.cond) if isinstance(item.op, scf.IfOp) else True
        if truth is None:
            return [max(item.arms, key=lambda arm: sum(len(inner.uses) for inner in arm.items))]
        return item.arms[:1] if truth else item.arms[1:]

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
