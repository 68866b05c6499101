"""Tells kernel code, which is read like the kernel that calls it, from ordinary Python."""

from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import cast

from ptoc.language.debugging import Template
from ptoc.language.emitter import require
from ptoc.language.groups import TileGroup
from ptoc.language.object_graph import ObjectGraph, compares_identities
from ptoc.language.scalars import Scalar
from ptoc.language.source import surroundings
from ptoc.language.structs import Field, Struct
from ptoc.language.tensors import Ptr
from ptoc.language.tiles import Tile


def is_helper(function: FunctionType, arguments: Iterable[object]) -> bool:
    """A function is one if it is given run-time values, or uses `pl`, however indirectly."""
    code = function.__code__
    if in_language(function) or code.co_name == "<lambda>" or code.co_filename == "<string>":
        return False
    return any(map(_is_run_time, arguments)) or _uses_language(function, set())


def launches_kernels(function: FunctionType) -> bool:
    """Whether a function reaches a kernel, or what makes one, and has no other use for `pl`."""
    reached = ObjectGraph([function]).objects.values()
    makers = {f for f in reached if isinstance(f, FunctionType) and "jit" in f.__code__.co_names}
    has_kernel = any(hasattr(type(each), "specialize") for each in reached)
    return (has_kernel or bool(makers)) and not _uses_language(function, makers)


def require_known_identities(call: Iterable[object]) -> None:
    """Refuses a call in which Python's own `is` could meet one tile under two objects."""
    reached = ObjectGraph(call).objects.values()
    if any(
        isinstance(each, Struct) or (isinstance(each, Tile) and each.is_alias) for each in reached
    ):
        require(
            not any(map(compares_identities, reached)),
            "this lets Python use `is` on a tile or a struct that may have been chosen at run time",
            help="use ==, or a function with `def` that the kernel calls directly",
        )


def _is_run_time(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_run_time, cast(Iterable[object], value)))
    return isinstance(value, Scalar | Tile | TileGroup | Ptr | Struct | Field | Template)


def in_language(value: object) -> bool:
    home = value.__name__ if isinstance(value, ModuleType) else None
    home = value.__module__ if isinstance(value, FunctionType) else home
    return f"{home}.".startswith(f"{__package__}.")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names + code.co_freevars
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _uses_language(function: FunctionType, seen: set[FunctionType]) -> bool:
    seen.add(function)
    used = [*map(surroundings(function).get, _names_in(function.__code__))]
    callees = (each for each in used if isinstance(each, FunctionType) and each not in seen)
    return any(map(in_language, used)) or any(_uses_language(each, seen) for each in callees)
