"""Holds an op to the device's conditions, given what its operands are in a run."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from ptoc.dialects.pto.conditions import TileFacts, WindowFacts, conditions_of, library_type
from ptoc.dialects.pto.facts import StaticFacts
from ptoc.dialects.pto.layouts import emitted_layout
from ptoc.dialects.pto.op import PipeOp
from ptoc.interp.machine.values import TileDescriptor, View, uniform
from ptoc.target import Target


class RunFacts(StaticFacts):
    """Only what tiles were at other ops is left to the text."""

    def __init__(self, op: PipeOp, target: Target, value: Callable[[SSAValue], Any]) -> None:
        super().__init__(op, target)
        self._value = value
        self._window: tuple[SSAValue, WindowFacts] | None = None

    def _read_tile(self, tile: SSAValue) -> TileFacts:
        held: TileDescriptor = self._value(tile)
        seen = held.type if held.layout is held.type else library_type(held.type, held.layout)
        return TileFacts(seen, *held.valid, held.address, held.origin)

    def window(self, window: SSAValue) -> WindowFacts:
        if self._window is None or self._window[0] is not window:
            view: View = self._value(window)
            shape, strides = (tuple(map(uniform, each)) for each in (view.shape, view.strides))
            self._window = window, WindowFacts(shape, strides, emitted_layout(window))
        return self._window[1]

    def integer(self, value: SSAValue) -> int:
        return uniform(self._value(value))


def breaches(
    op: PipeOp, target: Target, value: Callable[[SSAValue], Any]
) -> Sequence[tuple[str, str]]:
    """What the device would do, reading on from the op's name, and how to write it instead."""
    return _sure(RunFacts(op, target, value))


def written_breaches(op: Operation, target: Target) -> Sequence[tuple[str, str]]:
    """Those that the text alone shows, and so hold whenever the op runs."""
    return _sure(StaticFacts(op, target))


def _sure(facts: StaticFacts) -> Sequence[tuple[str, str]]:
    return [
        (each.describe(facts), each.remedy)
        for each in conditions_of(type(facts.op), facts.target)
        if each.is_fault and all(each.outcomes(facts))
    ]
