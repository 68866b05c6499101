"""Tuples and structs as lists of leaves, which is how loops and branches carry them."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, cast

from ptoc.language.emitter import Variables, emitter
from ptoc.language.scalars import Scalar, Whole
from ptoc.language.structs import Struct, StructLayout, reference_of
from ptoc.language.tensors import Ptr
from ptoc.language.tiles import Tile


class Unavailable:
    """Stands in for a variable that has no one value here."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Form(NamedTuple):
    """What is left of an aggregate without its leaves. That of a leaf is None."""

    kind: type | StructLayout
    items: "tuple[Form | None, ...]"


def form_of(value: object) -> Form | None:
    if isinstance(value, Struct):
        return Form(reference_of(value)[0], (None,))
    kind = type(value)
    # A list has an identity, which a copy would lose. PyPTO's cannot be changed, so have none.
    is_plain = kind is tuple or (kind is list and emitter().pypto is not None)
    if is_plain or (hasattr(kind, "_make") and issubclass(kind, tuple)):
        return Form(kind, tuple(map(form_of, cast(tuple[object, ...], value))))
    return None


def leaves_of(value: object) -> list[object]:
    if isinstance(value, Struct):
        return [reference_of(value)[1]]
    if form_of(value) is None:
        return [value]
    return [leaf for item in cast(tuple[object, ...], value) for leaf in leaves_of(item)]


def is_in_scope(value: object) -> bool:
    held = (leaf.value for leaf in leaves_of(value) if isinstance(leaf, Scalar | Tile | Ptr))
    return all(map(emitter().sees, held))


def assemble(form: Form | None, leaves: Iterator[object]) -> object:
    if form is None:
        return next(leaves)
    items = [assemble(item, leaves) for item in form.items]
    if isinstance(form.kind, StructLayout):
        return Struct(form.kind, cast(Whole, items[0]))
    return getattr(cast(Any, form.kind), "_make", form.kind)(items)


def struct_types(form: Form | None) -> Iterator[StructLayout]:
    if form is not None:
        yield from [form.kind] if isinstance(form.kind, StructLayout) else []
        for item in form.items:
            yield from struct_types(item)


class Spread:
    """Variables that hold aggregates, and a variable for each leaf that can take their place."""

    def __init__(self, variables: Variables) -> None:
        self.forms = {key: form for key, value in variables.items() if (form := form_of(value))}
        self.keys = {
            key: [f"{key}.{position}" for position, _ in enumerate(leaves_of(variables[key]))]
            for key in self.forms
        }

    def split(self, variables: Variables) -> None:
        for key, form in self.forms.items():
            value, keys = variables.pop(key), self.keys[key]
            leaves = leaves_of(value) if form_of(value) == form else None
            lost = Unavailable("holds another kind of tuple or struct after a round of its loop")
            variables.update(zip(keys, leaves or [lost] * len(keys), strict=True))

    def join(self, variables: Variables) -> None:
        for key, form in self.forms.items():
            leaves = [variables.pop(leaf) for leaf in self.keys[key]]
            lost = (leaf for leaf in leaves if isinstance(leaf, Unavailable))
            variables[key] = next(lost, None) or assemble(form, iter(leaves))

    def leaf_keys(self) -> set[Hashable]:
        return {leaf for keys in self.keys.values() for leaf in keys}
