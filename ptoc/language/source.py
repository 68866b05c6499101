"""The syntax trees of Python functions, with their places in their files."""

import ast
import builtins
import inspect
import linecache
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from ptoc.diagnostics import CompileError, Location


@dataclass(frozen=True)
class Source:
    file: str
    lines: list[str]
    tree: ast.FunctionDef

    def location(self, node: ast.stmt | ast.expr | ast.arg) -> Location:
        text = self.lines[node.lineno - 1].rstrip("\n")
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


def source_of(code: CodeType) -> Source:
    try:
        lines = linecache.getlines(code.co_filename) or inspect.findsource(code)[0]
        tree = _definitions("".join(lines))[code.co_name, code.co_firstlineno]
    except (OSError, SyntaxError, KeyError):
        raise CompileError(
            Location(code.co_filename, code.co_firstlineno, 1),
            f"cannot read the source of {code.co_name}",
            help="define it with `def`, in a file or a notebook",
        ) from None
    return Source(code.co_filename, lines, tree)


def surroundings(function: FunctionType) -> Mapping[str, Any]:
    """The names that a function sees but does not define."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    closure = dict[str, Any]()
    for name, cell in cells:
        with suppress(ValueError):  # It has no value yet.
            closure[name] = cell.cell_contents
    return ChainMap(closure, function.__globals__, builtins.__dict__)


def assigned_names(statement: ast.stmt) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def holds(statement: ast.stmt, kind: Any) -> bool:
    return any(isinstance(node, kind) for node in ast.walk(statement))
