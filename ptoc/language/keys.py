"""Constants that a launch chooses by name: the fields of a tiling key, and element types."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from ptoc.diagnostics import ArgumentError, Location
from ptoc.dialects.pto.dtypes import DType
from ptoc.target import MAX_BLOCKS

KEY_BITS = 64


class TilingKeyField:
    """In a class that `tiling_key=` names: a constant of the kernel, and the values it may have."""

    def __init__(self, *, bits: int, values: Iterable[int]) -> None:
        self.bits, self.values = bits, tuple(values)
        if not self.values or any(type(value) is not int for value in self.values):
            raise ValueError(f"the values of a key's field are integers, not {self.values}")
        if len({*self.values}) < len(self.values):
            raise ValueError(f"the values of a key's field must differ, unlike {self.values}")
        if bits < 1 or (len(self.values) - 1).bit_length() > bits:
            raise ValueError(f"{bits} bits cannot number {len(self.values)} values")


@dataclass
class LaunchKeys:
    tiling_key: type | None = None
    datatype: Mapping[str, str] = field(default_factory=dict[str, str])
    """For some parameters, the name by which the kernel knows the element type of each."""

    @cached_property
    def _fields(self) -> dict[str, TilingKeyField]:
        members = vars(self.tiling_key).items() if self.tiling_key else ()
        return {name: member for name, member in members if isinstance(member, TilingKeyField)}

    @cached_property
    def names(self) -> list[str]:
        return [*self._fields, *dict.fromkeys(self.datatype.values())]

    def require_apart(self, parameters: Collection[str], location: Location) -> None:
        """Refuses keys that do not go with a kernel's parameters."""
        bits, names = sum(each.bits for each in self._fields.values()), [*parameters, *self.names]
        if self.tiling_key and not 0 < bits <= KEY_BITS:
            raise ArgumentError(location, f"a tiling key has 1 to {KEY_BITS} bits, not {bits}")
        for name in self.datatype.keys() - {*parameters}:
            raise ArgumentError(location, f"`datatype` names `{name}`, which is no parameter")
        for name in (name for name in names if names.count(name) > 1):
            raise ArgumentError(location, f"`{name}` names two parameters or keys")

    def split(self, launch: object, location: Location) -> tuple[Any, dict[str, object]]:
        """The blocks and the keys in `kernel[blocks]` or `kernel[stream, blocks, keys, types]`."""
        # Launches are synchronous, so the stream changes nothing.
        items = cast(Sequence[Any], launch if isinstance(launch, tuple) else ())
        if len(items) > 1 and type(items[0]) is int and 0 < items[0] <= MAX_BLOCKS:
            message = f"{items[0]} is no stream, and a launch has only one axis of blocks"
            raise ArgumentError(location, message, help="write kernel[blocks](...)")
        blocks, *given = cast(Sequence[Any], items[1:] or [launch])
        if not given:
            return blocks, {}
        wanted = [names for names in (self._fields, self.datatype) if names]
        if [*map(_names_in, given)] != [*map(_names_in, wanted)]:
            shown = "".join(", {" + ", ".join(f"{n!r}: ..." for n in each) + "}" for each in wanted)
            raise ArgumentError(location, f"expected kernel[stream, blocks{shown}]")
        keys: dict[str, object] = {name: given[0][name] for name in self._fields}
        for parameter, name in self.datatype.items():
            if keys.setdefault(name, dtype := given[-1][parameter]) != dtype:
                raise ArgumentError(location, f"`{name}` cannot be both {keys[name]} and {dtype}")
        self.values_in(keys, location)
        return blocks, keys

    def values_in(self, given: Mapping[str, object], location: Location) -> list[object]:
        for name in self.names:
            if name not in given:
                help = "give it as in kernel[None, blocks, {...}], or as a keyword"
                raise ArgumentError(location, f"the key `{name}` has no value", help=help)
            known, value = self._fields.get(name), given[name]
            if not (value in known.values if known else isinstance(value, DType)):
                wanted = f"one of {[*known.values]}" if known else "an element type"
                raise ArgumentError(location, f"`{name}` is {wanted}, not {value!r}")
        if self.tiling_key and hasattr(self.tiling_key, "is_valid"):
            key = tuple(given[name] for name in self._fields)
            if not self.tiling_key().is_valid(key):
                raise ArgumentError(location, f"the tiling key's `is_valid` refuses {key}")
        return [given[name] for name in self.names]


def _names_in(keys: object) -> set[object] | None:
    return {*cast(Mapping[object, object], keys)} if isinstance(keys, Mapping) else None
