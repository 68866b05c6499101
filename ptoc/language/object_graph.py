"""The Python objects that a kernel can reach, and whether any of them has changed."""

import dis
import gc
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import lru_cache, partial
from io import IOBase
from itertools import chain, pairwise
from operator import is_, is_not
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_LIBRARIES = sys.stdlib_module_names | {"ptoc", "xdsl", "numpy", "ml_dtypes", "torch"}

_Reader = Callable[[], Iterable[object]]
"""Gives what an object holds now."""


def is_same(a: object, b: object) -> bool:
    """Whether no program could tell two constants apart."""
    if a is b or type(a) is not type(b) or type(a) not in _ATOMS:
        return a is b
    return repr(a) == repr(b) if type(a) is float else a == b


class ObjectGraph:
    """What everything that can be reached from some objects holds at one time."""

    def __init__(self, roots: Iterable[object]) -> None:
        self.objects = dict[int, object]()
        self._records = list[tuple[object, _Reader, tuple[object, ...]]]()
        pending = [*roots]
        while pending:
            if type(value := pending.pop()) in _ATOMS or id(value) in self.objects:
                continue
            self.objects[id(value)] = value
            if type(value) is tuple:
                pending += cast(tuple[object, ...], value)
                continue
            for read in _readers(value):
                self._records.append((value, read, held := tuple(read())))
                pending += held

    def changed(self) -> Iterator[object]:
        for value, read, old in self._records:
            new = tuple(read())
            if len(new) != len(old) or not (all(map(is_, new, old)) or all(map(is_same, new, old))):
                yield value

    def is_current(self) -> bool:
        return next(self.changed(), None) is None


def _package(definition: object) -> str:
    return str(getattr(definition, "__module__", "")).partition(".")[0]


def _readers(value: object) -> list[_Reader]:
    if isinstance(value, FunctionType | type) and _package(value) in _LIBRARIES:
        return []
    if isinstance(value, FunctionType):
        return _function_readers(value)
    if isinstance(value, type):
        return [lambda: (*value.__bases__, *_members(value))]
    if isinstance(value, ModuleType | CodeType | Enum | IOBase):
        return []
    kind = type(value)
    if _package(kind) in ("xdsl", "typing", "logging"):
        return []
    if _package(kind) == "ptoc" and not is_dataclass(kind):
        inner = getattr(value, "__wrapped__", None)  # A kernel wraps its function.
        return [lambda: [inner]] if inner else []
    if isinstance(value, dict):
        mapping = cast(dict[object, object], value)
        return [lambda: chain(mapping, mapping.values())]
    getattr(value, "__dict__", None)  # Python makes it on demand, which would look like a change.
    readers: list[_Reader] = [partial(gc.get_referents, value)]
    if hasattr(kind, "__next__"):
        # Nothing shows how far an iterator has got, so it counts as changed whenever it is asked.
        readers.append(lambda: [object()])
    if _package(kind) in _LIBRARIES and (isinstance(value, bytearray | array) or _has_state(kind)):
        readers.append(partial(_raw_state, value))
    return readers


def _members(kind: type) -> Iterator[object]:
    return (member for name, member in vars(kind).items() if name != "__slotnames__")


def _has_state(kind: type) -> bool:
    return hasattr(kind, "__setstate__") and _package(kind) != "functools"


def _raw_state(value: Any) -> list[object]:
    """What is not held as Python objects: the data of an array, or a random number generator's."""
    if not hasattr(value, "tobytes") and hasattr(value, "__dlpack__"):
        from ptoc.language.host_arrays import as_array  # Compiling alone never needs NumPy.

        value = as_array(value, "a tensor that the kernel refers to")
    return [hash(value.tobytes() if hasattr(value, "tobytes") else repr(value.__reduce__()))]


def _function_readers(function: FunctionType) -> list[_Reader]:
    code, cells = function.__code__, function.__closure__ or ()
    names, attributes = _names_in(code)
    fixed = (*cells, function.__defaults__, function.__kwdefaults__)
    readers: list[_Reader] = [lambda: chain(map(function.__globals__.get, names), fixed)]
    modules = [*map(function.__globals__.get, names), *gc.get_referents(*cells)]
    seen = set[ModuleType]()
    for module in modules:
        if isinstance(module, ModuleType) and module not in seen:
            seen.add(module)
            if module.__name__.partition(".")[0] != "ptoc":
                readers.append(partial(map, vars(module).get, attributes))
                modules += map(vars(module).get, attributes)
    return readers


@lru_cache(maxsize=256)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that some code uses, and those with its attributes."""
    instructions = dis.get_instructions(code)
    used = (each.argval for each in instructions if each.opname.endswith("_GLOBAL"))
    # The others are not in the source. pytest adds some to each `assert`, which lead to all of it.
    names = {name for name in used if name.isidentifier()}
    attributes = {*code.co_names}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            names |= _names_in(inner)[0]
            attributes |= _names_in(inner)[1]
    return frozenset(names), frozenset(attributes)


def compares_identities(value: object) -> bool:
    """Whether this is a function of the user's with an `is` between two variables, or the like."""
    if isinstance(value, FunctionType) and _package(value) not in _LIBRARIES:
        return _has_is(value.__code__)
    return value is is_ or value is is_not or value is id


@lru_cache(maxsize=256)
def _has_is(code: CodeType) -> bool:
    pairs = pairwise(dis.get_instructions(code))
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return any(map(_has_is, inner)) or any(
        (this.opname == "IS_OP" and last.opname != "LOAD_CONST")
        or (this.opname == "LOAD_GLOBAL" and this.argval == "id")
        for last, this in pairs
    )
