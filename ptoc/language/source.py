"""The syntax trees of Python functions, with their places in their files."""

import ast
import builtins
import inspect
import linecache
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import CodeType, FunctionType, UnionType

from ptoc.diagnostics import CompileError, Location


@dataclass(frozen=True)
class FunctionSource:
    file: str
    lines: list[str]
    tree: ast.FunctionDef

    @cached_property
    def local_names(self) -> set[str]:
        return assigned_names(self.tree)

    @cached_property
    def has_result(self) -> bool:
        """Whether any `return` gives more than None."""
        values = (node.value for node in ast.walk(self.tree) if isinstance(node, ast.Return))
        return any(value and getattr(value, "value", value) is not None for value in values)

    def location(self, node: ast.stmt | ast.expr | ast.arg) -> Location:
        text = self.lines[node.lineno - 1]
        column = len(text.encode()[: node.col_offset].decode(errors="ignore")) + 1
        return Location(self.file, node.lineno, column, text)


@lru_cache(maxsize=16)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """Each function of a file, by its name and the line on which its code object starts."""
    return {
        (node.name, min(part.lineno for part in (node, *node.decorator_list))): node
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef)
    }


@lru_cache(maxsize=256)
def _source(file: str, text: str, name: str, line: int) -> FunctionSource:
    return FunctionSource(file, text.split("\n"), _definitions(text)[name, line])


def source_of(code: CodeType) -> FunctionSource:
    try:
        lines = linecache.getlines(code.co_filename) or inspect.findsource(code)[0]
        return _source(code.co_filename, "".join(lines), code.co_name, code.co_firstlineno)
    except (OSError, SyntaxError, KeyError):
        raise CompileError(
            Location(code.co_filename, code.co_firstlineno, 1),
            f"cannot read the source of {code.co_name}",
            help="define it with `def`, in a file or a notebook",
        ) from None


def surroundings(function: FunctionType) -> ChainMap[str, object]:
    """The names that a function sees but does not define."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    closure = dict[str, object]()
    for name, cell in cells:
        with suppress(ValueError):  # It has no value yet.
            closure[name] = cell.cell_contents
    return ChainMap(closure, function.__globals__, builtins.__dict__)


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _in_scope(child)


def assigned_names(statement: ast.stmt) -> set[str]:
    names = (node for node in _in_scope(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def breaks(body: list[ast.stmt]) -> bool:
    """Whether a loop's body holds a `break` of its own."""
    return any(
        isinstance(statement, ast.Break)
        or (isinstance(statement, ast.If) and breaks(statement.body + statement.orelse))
        or (isinstance(statement, ast.With) and breaks(statement.body))
        for statement in body
    )


def holds(statement: ast.stmt, kind: type | UnionType) -> bool:
    return any(isinstance(node, kind) for node in ast.walk(statement))
