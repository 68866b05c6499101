"""The variables that stand for the values which control flow passes on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from xdsl.ir import SSAValue

from ptoc.dialects.pto.types import MultiTileBufType, PtrType, ShapedType, TileBufType
from ptoc.passes.analysis.footprints import Patch
from ptoc.passes.proof.lowering import integers
from ptoc.passes.proof.lowering.core_builder import CoreBuilder
from ptoc.passes.proof.places import SymbolicTile, SymbolicView, valid_shape
from ptoc.passes.proof.strided_intervals import between
from ptoc.passes.proof.terms import Term


def phi(out: CoreBuilder, value: SSAValue, initial: SSAValue | None = None) -> Any:
    """An integer that starts natural is taken to stay so, until `pass_on` finds that it may not."""
    type, new, hindsight = value.type, out.model.new_symbol, out.shared.hindsight
    if isinstance(type, PtrType | ShapedType):
        return SymbolicView(hindsight.arrays.get(value, frozenset()), None)
    if not isinstance(type, TileBufType | MultiTileBufType):
        bounds, first = integers.range_of(type), initial and out[initial]
        if isinstance(first, Term) and first.bounds.low >= 0 and value not in hindsight.signed:
            bounds = between(0, bounds.high)
        return new(bounds).term
    type = type.slot if isinstance(type, MultiTileBufType) else type
    valid = valid_shape(type, *(new(between(0, size)).term for size in type.shape))
    tile = SymbolicTile.at(type, new().term, valid)
    span = hindsight.spans.get(value)
    return tile if span is None else replace(tile, within=Patch(0, span), layout=None)


def pass_on(
    out: CoreBuilder, to: Sequence[SSAValue], phis: Sequence[Any], given: Sequence[Any]
) -> None:
    """What is given are values, or their meanings."""
    pairs = list[tuple[Term, Term]]()
    for value, target, each in zip(to, phis, given, strict=True):
        pairs += _moves(out, value, target, out[each] if isinstance(each, SSAValue) else each)
    out.assign(*((target.atom, value) for target, value in pairs if target.atom))


def _moves(
    out: CoreBuilder, value: SSAValue, target: Any, given: Any
) -> Iterator[tuple[Term, Term]]:
    hindsight = out.shared.hindsight
    match given:
        case Term():
            if given.bounds.low < 0 <= target.bounds.low and value not in hindsight.signed:
                hindsight.signed.add(value)
                hindsight.has_grown = True
            yield target, given
        case SymbolicView() if not given.arrays <= target.arrays:
            hindsight.arrays[value] = given.arrays | hindsight.arrays.get(value, frozenset())
            hindsight.has_grown = True
        case SymbolicTile():
            is_plain = given.layout is not None and given.layout.strides == given.type.strides
            hull = given.within.hull
            if not (is_plain and target.layout) and hindsight.spans.get(value, 0) < hull.width:
                hindsight.spans[value], hindsight.has_grown = hull.width, True
                if hull.width > out.model.target.capacity.get(given.type.space, 0):
                    raise out.obstacle()
            yield target.base, given.base + (given.offset if target.layout else hull.start)
            yield from zip(target.valid, given.valid, strict=True)
        case SymbolicView():
            pass
        case _:
            raise out.obstacle("passes on a value that the verifier cannot follow")
