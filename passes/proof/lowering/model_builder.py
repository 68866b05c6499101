"""What all the cores of a block agree on: its arguments, its identity and what it loads."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, SSAValue

from ptoc.dialects.calls import Callees
from ptoc.dialects.connections import Connection, Connections
from ptoc.dialects.entries import identity_of
from ptoc.dialects.pto.ops import scalar
from ptoc.dialects.pto.types import MultiTileBufType, PtrType, ShapedType, TileBufType
from ptoc.passes.proof.lowering import integers
from ptoc.passes.proof.lowering.queues import Queue
from ptoc.passes.proof.model import Model
from ptoc.passes.proof.places import SymbolicTile, SymbolicView, dense_strides
from ptoc.passes.proof.strided_intervals import NATURAL, StridedInterval, between
from ptoc.passes.proof.terms import ZERO, Term, constant, opaque
from ptoc.target import MAX_BLOCKS, Space

MEMORY = TileBufType | MultiTileBufType | PtrType | ShapedType

_ARGUMENT_SPACING = 1 << 32
"""Tiles that are arguments get addresses this far apart, as they are taken not to overlap."""


@dataclass
class Hindsight:
    """What a lowering needs to know before it can. It is repeated until none of this grows."""

    written: set[BlockArgument] = field(default_factory=set[BlockArgument])
    arrays: dict[SSAValue, frozenset[BlockArgument]] = field(
        default_factory=dict[SSAValue, frozenset[BlockArgument]]
    )
    """For a view that control flow passes on: what it may point into."""
    spans: dict[SSAValue, int] = field(default_factory=dict[SSAValue, int])
    """For such a tile, if it may be part of another: the most bytes that it may span."""
    signed: set[SSAValue] = field(default_factory=set[SSAValue])
    """The integers that a loop carries and that may become negative."""
    rings: set[Connection] = field(default_factory=set[Connection])
    """The pipes that cannot be taken as queues."""
    has_grown: bool = False


class ModelBuilder:
    def __init__(
        self, model: Model, connections: Connections, hindsight: Hindsight, blocks: int | None
    ) -> None:
        self.model = model
        self.connections = connections
        self.hindsight = hindsight
        self.callees = Callees()
        self.queues = dict[Connection, Queue]()
        self._labels = dict[Hashable, int]()
        self._contents = dict[BlockArgument, Term]()
        if blocks is None:
            self.block_count = self._input(scalar.GetBlockNumOp, between(1, MAX_BLOCKS))
        else:
            self.block_count = constant(blocks)
        indices = between(0, (blocks or MAX_BLOCKS) - 1)
        self.block_index = (
            ZERO if blocks == 1 else self._input(scalar.GetBlockIdxOp, indices, False)
        )

    def _input(self, source: Any, bounds: StridedInterval, is_uniform: bool = True) -> Term:
        symbol = self.model.new_symbol(bounds)
        self.model.inputs[symbol] = source
        self.model.uniform |= symbol.symbols * is_uniform
        return symbol.term

    def argument(self, argument: BlockArgument, known: int | None) -> Any:
        """None if each core supplies it, or if it cannot be followed."""
        if isinstance(argument.type, MemRefType):
            return None
        if isinstance(argument.type, MEMORY):
            self._contents[argument] = (symbol := self.model.new_symbol()).term
            self.model.uniform |= symbol.symbols
            return _memory_argument(self.model, argument)
        if known is not None or identity_of(argument):
            return None if known is None else constant(known)
        return self._input(argument, integers.range_of(argument.type))

    def label(self, key: Hashable) -> int:
        return self._labels.setdefault(key, len(self._labels) + 1)

    def load(self, element: SymbolicView, result: SSAValue) -> Term | None:
        """Reads of one element agree if nothing writes its array."""
        array, *others = element.arrays
        if others or element.base is None or array in self.hindsight.written:
            return None
        self.model.loads[label := self.label((array, result.type))] = array
        return opaque(label, (element.start, self._contents[array]), integers.range_of(result.type))

    def is_uniform(self, term: Term | None) -> bool:
        """Whether it is known to be the same in every block."""
        return term is not None and not term.symbols & ~self.model.uniform


def _memory_argument(model: Model, argument: BlockArgument) -> SymbolicTile | SymbolicView | None:
    match type := argument.type:
        case PtrType(space=Space.GM):
            return SymbolicView(frozenset([argument]), ZERO, type.dtype.size)
        case ShapedType():
            sizes = (model.new_symbol(NATURAL).term if n is None else n for n in type.shape)
            shape = tuple(ZERO + size for size in sizes)
            pointer = SymbolicView(frozenset([argument]), ZERO, type.dtype.size)
            return pointer.tensor(shape, dense_strides(shape))
        case TileBufType() | MultiTileBufType():
            tile = type.slot if isinstance(type, MultiTileBufType) else type
            rows, cols = (
                model.new_symbol(between(0, size)).term if valid is None else constant(valid)
                for valid, size in zip(tile.valid, tile.shape, strict=True)
            )
            return SymbolicTile.at(
                tile, constant((argument.index + 1) * _ARGUMENT_SPACING), (rows, cols)
            )
        case _:
            return None
