"""The integers in a loop that go round a fixed cycle, such as `i % 2` or a flag that is flipped."""

from collections.abc import Callable
from typing import cast

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from ptoc.dialects.pto.rules import constant_of
from ptoc.passes.analysis.affine import Integers, Linear, Loop, holds

Recurring = dict[SSAValue, int]
"""The values that are the same whenever the cycle comes round to one point."""

_SMALL = range(128)
"""These mean the same in any type of more than one bit, whether it is signed or not."""

_OPERATORS: dict[type[Operation], Callable[[int, int], int | None]] = {
    arith.AddiOp: int.__add__,
    arith.SubiOp: int.__sub__,
    arith.MuliOp: int.__mul__,
    arith.AndIOp: int.__and__,
    arith.OrIOp: int.__or__,
    arith.XOrIOp: int.__xor__,
    arith.RemUIOp: lambda a, b: a % b if b else None,
    arith.RemSIOp: lambda a, b: a % b if b else None,
}
_ON_BITS = arith.AndIOp | arith.OrIOp | arith.XOrIOp | arith.SelectOp | arith.ExtUIOp


def phases(loop: Loop, period: int, integers: Integers) -> list[Recurring]:
    """For each iteration of the first period, what recurs in every later one."""
    op = cast(scf.ForOp, loop.op)
    carried, yielding = op.body.block.args[1:], cast(scf.YieldOp, op.body.block.last_op)

    def handed_on(values: list[SSAValue], phase: Recurring) -> Recurring:
        pairs = zip(carried, (_known(value, phase) for value in values), strict=True)
        return {argument: number for argument, number in pairs if number is not None}

    start = handed_on([*op.iter_args], {})
    while True:
        found, state = list[Recurring](), start
        for iteration in range(period):
            found.append(phase := dict(state))
            for inner in op.body.block.ops:
                if len(inner.results) == 1:
                    number = _residue(integers[inner.results[0]], loop, period, iteration)
                    number = _evaluate(inner, phase) if number is None else number
                    if number is not None and number in _SMALL:
                        phase[inner.results[0]] = number
            state = handed_on([*yielding.operands], phase)
        if start.items() <= state.items():
            return found
        start = dict(start.items() & state.items())


def _is_bit(value: SSAValue) -> bool:
    return getattr(value.type, "bitwidth", None) == 1


def _known(value: SSAValue, phase: Recurring) -> int | None:
    number = phase.get(value, constant_of(value))
    if number is not None and _is_bit(value):
        return number & 1
    return number if number is not None and number in _SMALL else None


def _evaluate(op: Operation, phase: Recurring) -> int | None:
    numbers = [n for value in op.operands if (n := _known(value, phase)) is not None]
    if len(numbers) < len(op.operands):
        return None
    if not isinstance(op, _ON_BITS) and any(map(_is_bit, op.operands)):
        return None
    if isinstance(op, arith.CmpiOp):
        return int(holds(op, numbers[0] - numbers[1]))
    if isinstance(op, arith.SelectOp):
        return numbers[1] if numbers[0] else numbers[2]
    if isinstance(op, arith.ExtUIOp | arith.IndexCastOp):
        return numbers[0]
    return _OPERATORS[type(op)](*numbers) if type(op) in _OPERATORS else None


def _residue(form: Linear, loop: Loop, period: int, iteration: int) -> int | None:
    """The value of a remainder of the loop's index, if the period is a multiple of its own."""
    symbols = [symbol for symbol, _ in form.terms]
    if len(symbols) != 1 or form != Linear.of(symbols[0]) or symbols[0].remainder is None:
        return None
    dividend, divisor = symbols[0].remainder
    step = dividend.increment(loop) or 0
    first = dividend.plus(Linear.of(loop.iteration), -step)
    is_periodic = step * period % divisor == 0 and not any(f % divisor for _, f in first.terms)
    if not is_periodic or dividend.bounds[0] < 0:
        return None
    return (first.constant + step * iteration) % divisor
