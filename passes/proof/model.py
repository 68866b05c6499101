"""All that the verifier needs of a kernel: for each core, a list of simple instructions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import Attribute, BlockArgument, Operation

from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.op import EffectKind
from ptoc.dialects.pto.synchronisation import CrossCoreCounter, Flag, Rendezvous, Resource, SyncKind
from ptoc.passes.proof.places import SymbolicTile, SymbolicView
from ptoc.passes.proof.strided_intervals import ANY, StridedInterval
from ptoc.passes.proof.terms import ZERO, Atom, Term, symbol, symbols_of
from ptoc.target import Pipe, Target

_INSTRUCTIONS_PER_BUDGET = 2000


class ObstacleKind(Enum):
    UNSUPPORTED = auto()
    SIZE = auto()
    SIGNALS = auto()
    """A possible flag fault, leak or deadlock."""
    RACE_IN_CORE = auto()
    RACE_BETWEEN_CORES = auto()


class Obstacle(Exception):
    """Why there is no proof. The message reads on from the name of the first op."""

    def __init__(self, kind: ObstacleKind, message: str, *ops: Operation, symbols: int = 0) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.ops = ops
        self.symbols = symbols
        """Those that it turns on."""


class BlockCore(NamedTuple):
    number: int
    kind: KernelKind
    subblock: int = 0


@dataclass(eq=False)
class JumpTarget:
    position: int = 0


@dataclass(eq=False)
class Step:
    op: Operation

    def terms(self) -> Iterator[Term]:
        """Those that it reads."""
        yield from ()

    def map(self, function: Callable[[Term], Term]) -> Step:
        """A copy, with the function applied to those that may mention `Model.exact`."""
        return self


@dataclass(eq=False)
class Assign(Step):
    pairs: Sequence[tuple[Atom, Term | None]]
    """None is any value."""

    def terms(self) -> Iterator[Term]:
        return (value for _, value in self.pairs if value)

    def map(self, function: Callable[[Term], Term]) -> Step:
        return replace(self, pairs=[(target, v and function(v)) for target, v in self.pairs])


@dataclass(eq=False)
class Load(Assign):
    """Gives one symbol any value: that of an element of an array which the kernel writes."""

    element: SymbolicView
    type: Attribute

    @property
    def result(self) -> Atom:
        return self.pairs[0][0]


@dataclass(eq=False)
class Jump(Step):
    """Goes on to the next instruction only if the condition holds."""

    target: JumpTarget | None
    """None if the kernel stops with an error, as it does at a trap."""
    unless: Term = ZERO

    def terms(self) -> Iterator[Term]:
        yield self.unless

    def map(self, function: Callable[[Term], Term]) -> Step:
        return replace(self, unless=function(self.unless))


@dataclass(eq=False)
class Assume(Step):
    """The term is natural in every run that goes on. The verifier is free to ignore this."""

    term: Term

    def terms(self) -> Iterator[Term]:
        yield self.term

    def map(self, function: Callable[[Term], Term]) -> Step:
        return replace(self, term=function(self.term))


@dataclass(eq=False)
class LoopHead(Step):
    """Where a jump backwards may land."""

    end: JumpTarget
    counter: Atom | None = None
    """Counts the iterations from 0."""
    trips: Term = ZERO


class TileUse(NamedTuple):
    tile: SymbolicTile
    kind: EffectKind
    owner: int
    """The core whose memory it is."""
    keeps_to_rows: bool = True
    """If not, the op may also address the tile flat, across the gaps of a subview."""


class ViewUse(NamedTuple):
    view: SymbolicView
    writes: bool
    is_atomic: bool = False
    is_cached: bool = False
    is_fresh: bool = False
    """Whether its line has just been flushed, and so cannot be stale."""
    is_queued: bool = False
    """Whether it is the ring of a queue, and so can race only with other blocks."""


@dataclass(eq=False)
class Touch(Step):
    core: int
    pipe: Pipe
    tiles: Sequence[TileUse]
    views: Sequence[ViewUse]
    phase: int = 0
    """How many barriers of the whole chip come before it on every path."""
    is_half: bool = False
    """Whether it keeps clear of the same op on the other vector core, though its places do not."""

    def terms(self) -> Iterator[Term]:
        for use in self.tiles:
            yield from (use.tile.base, use.tile.offset)
            yield from use.tile.valid if self.pipe in (Pipe.V, Pipe.M) else ()
        yield from (term for use in self.views for term in use.view.terms())

    def map(self, function: Callable[[Term], Term]) -> Step:
        tiles = [
            use._replace(tile=replace(use.tile, base=function(use.tile.base))) for use in self.tiles
        ]
        views = [use._replace(view=use.view.map(function)) for use in self.views]
        return replace(self, tiles=tiles, views=views)


@dataclass(eq=False)
class FlushStep(Step):
    """Of the scalar cache: one line, or all."""

    line: SymbolicView | None

    def terms(self) -> Iterator[Term]:
        yield from self.line.terms() if self.line else ()

    def map(self, function: Callable[[Term], Term]) -> Step:
        return replace(self, line=self.line and self.line.map(function))


@dataclass(eq=False)
class Synchronise(Step):
    kind: SyncKind
    pipe: Pipe
    resource: Resource | None
    id: Term = ZERO
    is_credit: bool = False
    """Whether it only tells a producer that there is room."""
    is_queued: bool = False
    """Whether it is for an entry of a queue, whose count cannot overflow."""

    @cached_property
    def waits_for_core(self) -> bool:
        is_shared = isinstance(self.resource, CrossCoreCounter | Rendezvous)
        return is_shared and self.kind is SyncKind.WAIT

    def terms(self) -> Iterator[Term]:
        yield self.id


@dataclass(eq=False)
class AwaitRoom(Step):
    """Blocks a queue's producer while more entries than these are in it. It orders nothing."""

    signal: Synchronise
    entries: int


@dataclass(eq=False)
class Prime(Step):
    """Lets so many waits pass at once, and learn nothing."""

    wait: Synchronise
    count: int


@dataclass(eq=False)
class ExpectLowered(Step):
    """The library raises and lowers id 0 of these flags inside the op."""

    flags: Sequence[Flag]


def unmatched(message: str, *instructions: Step) -> Obstacle:
    """For a possible flag fault, leak or deadlock."""
    symbols = symbols_of(term for instruction in instructions for term in instruction.terms())
    return Obstacle(ObstacleKind.SIGNALS, message, *(i.op for i in instructions), symbols=symbols)


@dataclass(eq=False)
class Model:
    entry: Operation
    target: Target
    cores: Sequence[BlockCore]
    code: list[list[Step]] = field(default_factory=list[list[Step]])
    inputs: dict[Atom, BlockArgument | Operation | type[Operation]] = field(
        default_factory=dict[Atom, BlockArgument | Operation | type[Operation]]
    )
    """The symbols that the caller chooses: an argument, what an op loads, or an identity."""
    loads: dict[int, BlockArgument] = field(default_factory=dict[int, BlockArgument])
    """By its label, the array that an opaque function reads, given the byte."""
    exact: list[Atom] = field(default_factory=list[Atom])
    """The variables that only ever hold a few constants, which paths must agree on to merge."""
    fixed: int = 0
    """The symbols that never change."""
    counters: int = 0
    trips: dict[Atom, Term] = field(default_factory=dict[Atom, Term])
    """By counter, the numbers of trips that the inputs alone decide."""
    limits: dict[Atom, list[Term]] = field(default_factory=dict[Atom, list[Term]])
    """By counter, terms in it and the inputs that are natural in every round."""
    uniform: int = 0
    """The symbols that take the same values in every block."""
    joins_blocks: bool = False
    """Whether a core waits for those of other blocks."""
    has_queues: bool = False
    symbol_count: int = 0

    def is_given(self, term: Term) -> bool:
        """Whether the inputs alone decide it."""
        return bool(term.symbols) and not term.symbols & ~self.fixed

    def budget(self, steps: int) -> int:
        """So many for a short kernel, and more in proportion to its length."""
        return steps + steps * sum(map(len, self.code)) // _INSTRUCTIONS_PER_BUDGET

    def new_symbol(self, bounds: StridedInterval = ANY) -> Atom:
        self.symbol_count += 1
        return symbol(self.symbol_count - 1, bounds)
