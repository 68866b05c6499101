"""Values with named fields: `make_tuple`, whose fields are fixed, and `struct`, whose are not."""

from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import f32, i1
from xdsl.ir import Attribute

from ptoc.language.emitter import emitter, intrinsic, require
from ptoc.language.indexing import position_in
from ptoc.language.scalars import (
    Numeric,
    Scalar,
    Truth,
    Whole,
    as_type,
    choose,
    kind_of,
    range_of,
    truth,
)


@lru_cache(maxsize=256)
def _tuple_type(names: tuple[str, ...]) -> Callable[..., Any]:
    return namedtuple("tuple", names)  # pyright: ignore[reportUntypedNamedTuple]


@intrinsic
def make_tuple(**fields: object) -> Any:
    """A tuple whose items have names too."""
    return _tuple_type(tuple(fields))(**fields)


class StructLayout(NamedTuple):
    name: str
    fields: tuple[tuple[str, Attribute, int | None], ...]
    """The name of each, its kind of number, and its length if it is a list."""


@dataclass(frozen=True)
class Cell:
    """The variable that holds one number of one struct. Loops and branches carry it."""

    struct: int
    field: str
    position: int


class Struct:
    """A reference to one of the structs of a type: which one may be known only at run time."""

    def __init__(self, type: StructLayout, identity: Whole) -> None:
        vars(self)["__reference__"] = type, identity  # Every plain name is free for a field.

    def __getattr__(self, name: str) -> Any:
        field = Field(self, name)
        return field if field.length else field.read(0)

    def __setattr__(self, name: str, value: Any) -> None:
        field = Field(self, name)
        numbers = [*value] if field.length else [value]
        require(len(numbers) == (field.length or 1), f"`{name}` holds {field.length} numbers")
        for position, number in enumerate(numbers):
            field.write(position, number)

    def __eq__(self, other: object) -> Truth:  # pyright: ignore[reportIncompatibleMethodOverride]
        return isinstance(other, Struct) and reference_of(self)[1] == reference_of(other)[1]

    def __ne__(self, other: object) -> Truth:  # pyright: ignore[reportIncompatibleMethodOverride]
        return (self == other) ^ True

    def __hash__(self) -> int:
        return hash(reference_of(self)[1])


def reference_of(struct: Struct) -> tuple[StructLayout, Whole]:
    return vars(struct)["__reference__"]


class Field:
    """The numbers under one name in a struct. The kernel sees it if they are a list."""

    def __init__(self, struct: Struct, name: str) -> None:
        (self._type, self._identity), self._name = reference_of(struct), name
        found = [rest for field, *rest in self._type.fields if field == name]
        if not found:
            raise AttributeError(f"struct {self._type.name} has no field `{name}`")
        self._kind, self.length = cast(tuple[Attribute, int | None], found[0])

    def __len__(self) -> int:
        return self.length or 1

    def __iter__(self) -> Iterator[Numeric]:
        return map(self.read, range(len(self)))

    def __getitem__(self, position: Whole) -> Numeric:
        return self.read(position_in(position, len(self), "a list"))

    def __setitem__(self, position: Whole, number: Numeric) -> None:
        self.write(position_in(position, len(self), "a list"), number)

    def _cells(self, position: Whole) -> list[tuple[Truth, Cell]]:
        """Each cell that may be meant, and whether it is."""
        known = emitter().structs[self._type]
        alive = [each for each in known if Cell(each, self._name, 0) in emitter().state]
        cells = [
            (
                is_at if is_struct is True else is_struct if is_at is True else is_struct & is_at,
                cell,
            )
            for is_struct, struct in _matches(self._identity, alive)
            for is_at, at in _matches(position, range(len(self)))
            for cell in [Cell(struct, self._name, at)]
        ]
        require(cells, "this struct was made in a loop that has ended", help="make it before that")
        return cells

    def read(self, position: Whole) -> Numeric:
        state = cast(dict[Cell, Numeric], emitter().state)
        (_, first), *others = self._cells(position)
        number = state[first]
        for is_meant, cell in others:
            number = choose(is_meant, state[cell], number)
        return number

    def write(self, position: Whole, number: Numeric) -> None:
        state, number = cast(dict[Cell, Numeric], emitter().state), _as_kind(number, self._kind)
        for is_meant, cell in self._cells(position):
            state[cell] = choose(is_meant, number, state[cell])


def _matches(number: Whole, values: Sequence[int]) -> list[tuple[Truth, int]]:
    low, high = range_of(number)
    possible = [value for value in values if low <= value <= high]
    return [(len(possible) == 1 or number == value, value) for value in possible]


def _as_kind(number: Numeric, kind: Attribute) -> Numeric:
    if kind_of(number) == kind or kind == i1:
        return truth(number) if kind == i1 else number
    require(
        kind_of(number) != f32,
        "this field holds integers, not floats",
        help="give it a float as its first value",
    )
    if isinstance(number, Scalar):
        return Scalar(as_type(number, kind), number.range)
    return float(number) if kind == f32 else int(number)


@intrinsic
def struct(name: str = "struct", /, **fields: Numeric | Sequence[Numeric]) -> Any:
    """Numbers, and lists of them, that run-time code may assign. Each keeps its first type."""
    require(fields, "a struct has at least one field")
    identity, layout = emitter().reserve_identities(1), list[tuple[str, Attribute, int | None]]()
    for field, value in fields.items():
        numbers = [*value] if (is_list := isinstance(value, Sequence)) else [value]
        require(numbers, f"`{field}` cannot be an empty list")
        layout.append((field, kind := kind_of(*numbers), len(numbers) if is_list else None))
        for position, number in enumerate(numbers):
            emitter().state[Cell(identity, field, position)] = _as_kind(number, kind)
    emitter().structs.setdefault(type := StructLayout(name, tuple(layout)), []).append(identity)
    return Struct(type, identity)


@intrinsic
def struct_array(
    size: int, name: str = "struct", /, **fields: Numeric | Sequence[Numeric]
) -> tuple[Any, ...]:
    """Structs that start alike. A run-time index may pick one."""
    require(size > 0, f"expected at least one struct, not {size}")
    return tuple(struct(name, **fields) for _ in range(size))
