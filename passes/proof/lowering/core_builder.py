"""Builds one core's instructions, and keeps what each SSA value stands for."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from xdsl.ir import BlockArgument, Operation, SSAValue

from ptoc.dialects.pto.extents import resizers
from ptoc.dialects.pto.op import EffectKind
from ptoc.dialects.pto.ops.mx_matmul import is_rebound
from ptoc.passes.proof.lowering.model_builder import ModelBuilder
from ptoc.passes.proof.model import (
    Assign,
    Assume,
    BlockCore,
    FlushStep,
    Jump,
    JumpTarget,
    Obstacle,
    ObstacleKind,
    Step,
    Synchronise,
    TileUse,
    Touch,
    ViewUse,
)
from ptoc.passes.proof.places import SymbolicTile, SymbolicView
from ptoc.passes.proof.strided_intervals import ANY, StridedInterval, between
from ptoc.passes.proof.terms import Atom, Term, symbols_of
from ptoc.target import Pipe

MAX_INSTRUCTIONS = 1_000_000
"""Of one core, once its calls are inlined."""


def varies(tile: SSAValue) -> bool:
    """Whether a tile's valid shape at some op may depend on the path that led there."""
    home = tile.owner.parent if isinstance(tile.owner, Operation) else tile.owner
    return any(op.parent is not home for op in resizers(tile))


class CoreBuilder:
    def __init__(self, shared: ModelBuilder, core: BlockCore, op: Operation) -> None:
        self.shared = shared
        self.model = shared.model
        self.core = core
        self.op = op
        """The one in hand."""
        self.code = list[Step]()
        self.values = dict[SSAValue, Any]()
        self.loops = list[tuple[Atom, Term]]()
        """The counter and the step of each `for` around the op in hand."""
        self.guards = list[Term | None]()
        """What decides whether the op in hand runs. None if that is not known."""
        self.phase = 0
        self.written = set[BlockArgument]()
        self._mutable = 0
        self._flushed: SymbolicView | None = None

    def __getitem__(self, value: SSAValue) -> Any:
        """As it is now. A term that is kept for later must be `frozen`."""
        if value not in self.values:
            raise self.obstacle("uses a value that the verifier cannot follow")
        return self.values[value]

    def obstacle(self, message: str = "is not modelled by the verifier") -> Obstacle:
        return Obstacle(ObstacleKind.UNSUPPORTED, message, self.op)

    def emit(self, instruction: Step) -> None:
        if len(self.code) > MAX_INSTRUCTIONS:
            raise self.obstacle("makes the kernel too long for the verifier")
        if isinstance(instruction, FlushStep):
            self._flushed = instruction.line
        elif not isinstance(instruction, Synchronise | Assume):
            self._flushed = None
        self.code.append(instruction)

    def place(self, label: JumpTarget) -> None:
        label.position, self._flushed = len(self.code), None

    @contextmanager
    def when(self, condition: Term) -> Generator[None]:
        """What is emitted within runs only if the condition holds."""
        self.emit(Jump(self.op, end := JumpTarget(), condition))
        yield
        self.place(end)

    def variable(
        self, value: Term | None, bounds: StridedInterval = ANY, *, mutable: bool = False
    ) -> Atom:
        """One that is `mutable` changes though no SSA value is defined anew."""
        symbol = self.model.new_symbol(bounds)
        self._mutable |= symbol.symbols * mutable
        self.assign((symbol, value))
        return symbol

    def assign(self, *pairs: tuple[Atom, Term | None]) -> None:
        if changing := [(target, value) for target, value in pairs if value != target.term]:
            self.emit(Assign(self.op, changing))

    def assume_natural(self, term: Term) -> None:
        """Only of polynomials, as facts about the rest cost more than they give."""
        if term.symbols and not term.depth and term.bounds.low < 0:
            self.emit(Assume(self.op, term))

    def frozen(self, value: Any) -> Any:
        """The same, in terms that keep their present values."""
        match value:
            case Term() if value.symbols & self._mutable:
                symbol = self.variable(value, value.bounds)
                if not value.symbols & ~symbols_of(self.model.exact):
                    self.model.exact.append(symbol)
                return symbol.term
            case SymbolicTile(base=base, valid=(rows, cols)) if self._mutable:
                valid = self.frozen(rows), self.frozen(cols)
                return replace(value, base=self.frozen(base), valid=valid)
            case SymbolicView() if value.symbols & self._mutable:
                return value.map(self.frozen)
            case _:
                return value

    def define(self, value: SSAValue, meaning: Any) -> None:
        if isinstance(meaning, SymbolicTile) and varies(value):
            extents = zip(meaning.valid, meaning.type.shape, strict=True)
            rows, cols = (self.variable(v, between(0, n), mutable=True).term for v, n in extents)
            meaning = replace(meaning, valid=(rows, cols))
        if isinstance(meaning, SymbolicTile) and is_rebound(value):
            meaning = replace(meaning, base=self.variable(meaning.base, mutable=True).term)
        self.values[value] = meaning

    def touch(
        self,
        pipe: Pipe,
        tiles: Sequence[TileUse],
        views: Sequence[ViewUse] = (),
        *,
        is_half: bool = False,
    ) -> None:
        views = [
            use._replace(is_fresh=True)
            if use.is_cached and use.view.base and use.view.cache_line == self._flushed
            else use
            for use in views
        ]
        self.written.update(array for use in views if use.writes for array in use.view.arrays)
        if tiles or views:
            self.emit(Touch(self.op, self.core.number, pipe, tiles, views, self.phase, is_half))

    def own(self, tile: SymbolicTile, kind: EffectKind) -> TileUse:
        return TileUse(tile, kind, self.core.number)
