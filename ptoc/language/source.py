"""The syntax trees of Python functions, with their places in their files."""

import ast
import builtins
import inspect
import linecache
from collections import ChainMap
from collections.abc import Mapping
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
    closure = {name: cell.cell_contents for name, cell in cells}
    return ChainMap(closure, function.__globals__, vars(builtins))


def assigned_names(statement: ast.stmt) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def without_guards(body: list[ast.stmt], leave: type[ast.Return | ast.Continue]) -> list[ast.stmt]:
    """Moves what follows `if ...: return` (or `continue`) into an `else`, as `scf` has no jumps."""
    for position, statement in enumerate(body):
        if isinstance(statement, leave) and getattr(statement, "value", None) is None:
            return body[:position]
        if isinstance(statement, ast.If) and any(isinstance(n, leave) for n in ast.walk(statement)):
            arms, rest = [statement.body, statement.orelse], body[position + 1 :]
            leaving = [bool(arm) and isinstance(arm[-1], leave) for arm in arms]
            if any(leaving) or not rest:
                yes, no = (without_guards(arm + rest, leave) for arm in arms)
                return [
                    *body[:position],
                    ast.copy_location(ast.If(statement.test, yes, no), statement),
                ]
    return body
