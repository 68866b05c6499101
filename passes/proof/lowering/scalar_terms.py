"""Gives each scalar a term."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from xdsl.dialects.arith import DivSIOp, DivUIOp
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation

from ptoc.dialects.pto.ops import scalar
from ptoc.dialects.purity import is_pure
from ptoc.passes.proof.lowering import integers
from ptoc.passes.proof.lowering.core_builder import CoreBuilder
from ptoc.passes.proof.lowering.model_builder import MEMORY
from ptoc.passes.proof.strided_intervals import StridedInterval
from ptoc.passes.proof.terms import (
    ONE,
    ZERO,
    Term,
    at_least,
    equal,
    long_division,
    opaque,
    quotient,
    select,
)

_FOLLOWED_ELEMENTS = 8
"""Of a local array. What a larger one holds is unknown."""


def lower_scalar(out: CoreBuilder, op: Operation) -> None:
    is_arithmetic = is_pure(op) or op.dialect_name() == "arith"
    types = *op.operand_types, *op.result_types
    if not is_arithmetic or any(isinstance(type, MEMORY | MemRefType) for type in types):
        raise out.obstacle()
    operands: list[Term] = [out[value] for value in op.operands]
    for position, result in enumerate(op.results):
        key = op.name, position, result.type, *op.operand_types, *op.properties.values()

        def unknown(bounds: StridedInterval, key: Hashable = key) -> Term:
            return opaque(out.shared.label((key, bounds)), operands, bounds)

        if rounds := _rounds(out, op, operands):
            value = rounds
        elif operands and len(op.results) == 1:
            value = integers.evaluate(op, operands, unknown, partial(_is_natural, out))
        else:
            value = unknown(integers.range_of(result.type))
        is_carried = value.symbols & ~(out.model.fixed | out.model.counters)
        if value.is_unwieldy and is_carried and not value.may_wrap:
            value = out.variable(value, value.bounds).term
        elif value.is_unwieldy and value.value is None:
            symbols = sorted((a for a in value.atoms() if a.is_symbol), key=lambda a: a.label)
            bounds = integers.range_of(result.type) if value.may_wrap else value.bounds
            value = opaque(out.shared.label(value), (a.term for a in symbols), bounds)
        out.values[result] = value


def _rounds(out: CoreBuilder, op: Operation, operands: list[Term]) -> Term | None:
    """For a division of whole steps by the step of a loop round it, which is positive there."""
    if isinstance(op, DivUIOp | DivSIOp) and any(step == operands[1] for _, step in out.loops):
        whole, rest = long_division(*operands) if operands[1].value is None else (ZERO, ONE)
        if rest == ZERO and whole.bounds.low >= 0:
            return whole
    return None


def _is_natural(out: CoreBuilder, term: Term) -> Term:
    """Says it of a loop's counter, as the loop's own test does, rather than of its index."""
    for counter, step in reversed(out.loops):
        if term.symbols & counter.symbols:
            for sign in (1, -1):
                rest = term.plus(counter.term * step, -sign)
                if not rest.symbols & counter.symbols:
                    return at_least(quotient(rest, step).plus(counter.term, sign), 0)
            break
    return at_least(term, 0)


def lower_local_array(out: CoreBuilder, op: Operation) -> bool:
    """An array stands for a variable for each element, or for none."""
    if isinstance(op, scalar.DeclareArrayOp):
        type = op.results[0].type
        shape = getattr(type, "shape", None) or (getattr(type, "count", 0),)
        count = shape[0] if len(shape) == 1 and shape[0] <= _FOLLOWED_ELEMENTS else 0
        out.values[op.results[0]] = [out.variable(None, mutable=True) for _ in range(count)]
        return True
    accesses = scalar.LocalArrayAccessOp | scalar.EventIdArrayGetOp | scalar.EventIdArraySetOp
    if not isinstance(op, accesses):
        return False
    elements, index, *given = (out[value] for value in op.operands)
    places = [(equal(index, at), element) for at, element in enumerate(elements)]
    if op.results:
        value = elements[-1].term if elements else None
        for is_chosen, element in places[-2::-1]:
            value = value and select(is_chosen, element.term, value)
        out.values[op.results[0]] = out.variable(value).term
    else:
        out.assign(*((e, select(is_chosen, given[0], e.term)) for is_chosen, e in places))
    return True
