"""The conditions under which the vendor's library fails an op that ptoas accepts.

An op declares each as a predicate over `Facts`. A run knows every fact and reports what is
breached. `pto-legalize` knows some only by their bounds, and rewrites what may be breached.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Operation, SSAValue

from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.pto.attributes import KernelKind, TensorLayout
from ptoc.dialects.pto.bounded import Forks
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.types import PartitionType, TileBufType, show_shape
from ptoc.target import A3, A5, BLOCK_BYTES, REPEAT_BYTES, PerTarget, Target

Predicate = Callable[[Any, "Facts"], object]
"""A method of an op that says whether it breaches one condition."""

_Predicate = TypeVar("_Predicate", bound=Predicate)


def units(count: int, unit: int) -> int:
    """How many whole units hold this many, and one for none."""
    return max(1, (count + (unit - 1)) // unit)


@lru_cache(maxsize=1024)
def library_type(tile: TileBufType, layout: TileBufType) -> TileBufType:
    """The type that ptoas gives a subview. One with gaps in it gets the shape of its parent."""
    lines = tile.rows if tile.is_row_major else tile.cols
    if tile.strides == layout.strides or (lines == 1 and not tile.is_boxed):
        return tile
    return replace(tile, rows=layout.rows, cols=layout.cols)


class TileFacts(NamedTuple):
    type: TileBufType
    """As the library sees it."""
    rows: int
    cols: int
    address: int
    origin: SSAValue

    @property
    def valid(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def is_empty(self) -> bool:
        return not (self.rows and self.cols)

    @property
    def block(self) -> int:
        """Elements in a block."""
        return BLOCK_BYTES // self.type.dtype.size

    @property
    def repeat(self) -> int:
        """Elements in a repeat."""
        return REPEAT_BYTES // self.type.dtype.size

    @property
    def pitch(self) -> int:
        """Blocks from one row to the next."""
        return self.type.cols // self.block

    @property
    def has_full_width(self) -> bool:
        """Whether its type says so. The library chooses many of its loops by that."""
        return self.type.valid[1] == self.type.cols

    @property
    def is_one_run(self) -> bool:
        """Whether a column-major tile's valid elements are the first ones in its memory."""
        return self.cols == self.type.cols and (self.type.cols == 1 or self.rows == self.type.rows)

    def __str__(self) -> str:
        tile = f"{show_shape(self.type.shape)}x{self.type.dtype}"
        return f"{name_of(self.origin)} ({show_shape(self.valid)} valid in {tile})"


class WindowFacts(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    layout: TensorLayout | None
    """What ptoas tells the library. None if the view's maker is out of sight."""

    def __str__(self) -> str:
        named = f" and layout {self.layout}" if self.layout else ""
        strides = ", ".join(map(str, self.strides))
        return f"a window of {show_shape(self.shape)} with strides [{strides}]{named}"


class Facts(ABC):
    """What is known of an op's operands. Any `int` in it may be a `Bounded`."""

    def __init__(self, op: Operation, target: Target) -> None:
        self.op, self.target, self.forks = op, target, Forks()

    @property
    @abstractmethod
    def core(self) -> KernelKind | None:
        """The kind of core that the op's section or function is for."""

    @abstractmethod
    def tile(self, tile: SSAValue) -> TileFacts: ...

    @abstractmethod
    def tile_at(self, other: Operation, tile: SSAValue) -> TileFacts:
        """A tile as it is at some other op."""

    @abstractmethod
    def window(self, window: SSAValue) -> WindowFacts: ...

    @abstractmethod
    def integer(self, value: SSAValue) -> int: ...

    @abstractmethod
    def is_unset(self, tile: SSAValue) -> bool:
        """Whether ptoas's C++ never gives a tile the valid shape that its type leaves open."""

    def __getitem__(self, name: str) -> object:
        """What a field of a condition's text stands for: the target, the core, or an operand."""
        if name in ("target", "core"):
            return getattr(self, name)
        value: SSAValue = getattr(self.op, name)
        if isinstance(value.type, TileBufType):
            return self.tile(value)
        return self.window(value) if isinstance(value.type, PartitionType) else self.integer(value)


class Condition(NamedTuple):
    predicate: Predicate
    effect: str
    """What the device does, reading on from the op's name. Its fields name operands."""
    remedy: str
    targets: tuple[Target, ...] = (A3, A5)
    is_fault: bool = True
    """If not, the values are still right, and the author gets a remark."""

    def outcomes(self, facts: Facts) -> Iterator[bool]:
        """Whether it is breached, in each way that the unknown facts may turn out."""
        return facts.forks.outcomes(partial(self.predicate, facts.op, facts))

    def describe(self, facts: Facts) -> str:
        return self.effect.format_map(facts)


def condition(
    effect: str, remedy: str, *, on: Target | None = None, is_fault: bool = True
) -> Callable[[_Predicate], _Predicate]:
    """Marks a method as a condition. One that overrides it, unmarked, lifts it."""

    def mark(predicate: _Predicate) -> _Predicate:
        targets = (on,) if on else (A3, A5)
        vars(predicate)["condition"] = Condition(predicate, effect, remedy, targets, is_fault)
        return predicate

    return mark


@cache
def conditions_of(kind: type[Operation], target: Target) -> tuple[Condition, ...]:
    """A family's come before an op's own."""
    members = {name: m for base in reversed(kind.__mro__) for name, m in vars(base).items()}
    marks = (getattr(member, "condition", None) for member in members.values() if callable(member))
    return tuple(each for each in marks if isinstance(each, Condition) and target in each.targets)


class Builds(PerTarget[list[str]]):
    """The element types for which the library builds an op, of those that ptoas takes.

    Here `i32` does not stand for `ui32`, and an empty list leaves out nothing.
    """

    def allows(self, target: Target, dtype: DType) -> bool:
        return not self[target] or signed(dtype) in self[target]


def builds(a3: str = "", a5: str = "") -> Builds:
    return Builds(a3.split(), a5.split())


def signed(dtype: DType) -> DType:
    """C++ has one type for `i32` and `si32`."""
    return dtype if dtype.is_unsigned else dtype.signless
