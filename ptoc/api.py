"""The Python API: parse, compile, launch."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from xdsl.dialects.func import FuncOp

from ptoc.diagnostics import ArgumentError
from ptoc.dialects import parser
from ptoc.dialects.module import Module, entry_function
from ptoc.passes.pipeline import Mode, run_pipeline

if TYPE_CHECKING:
    from ptoc.interp.checks.runs import CheckedProgram
    from ptoc.interp.program import Program

Arch = Literal["a3", "a5"]


def parse(source: str | Path, arch: str | None = None) -> Module:
    """Reads and verifies PTO text, or the file at a path. `str` of the result is PTO text."""
    if isinstance(source, Path):
        return parser.parse(source.read_text("utf-8-sig", "replace"), arch, str(source))
    return parser.parse(source, arch)


def compile(
    source: str | Path | Module,
    arch: str | None = None,
    mode: Mode | None = None,
    entry: str | None = None,
    replan: bool = False,
) -> Kernel:
    """Places and synchronises a kernel. A module that is passed in is left as it was."""
    module = source.copy(arch) if isinstance(source, Module) else parse(source, arch)
    run_pipeline(module, mode, replan)
    return Kernel(module, entry)


class Kernel:
    """A compiled module. `kernel[blocks](*arguments)` runs its entry function."""

    def __init__(self, module: Module, entry: str | None = None) -> None:
        self.module = module
        self._entry = entry

    @cached_property
    def ir(self) -> str:
        """The placed and synchronised text."""
        return str(self.module)

    @cached_property
    def function(self) -> FuncOp:
        return entry_function(self.module, self._entry)

    @cached_property
    def _program(self) -> Program:
        # Imported here because compiling never needs NumPy.
        from ptoc.interp.program import Program

        return Program(self.function)

    @cached_property
    def _checked(self) -> CheckedProgram:
        from ptoc.interp.checks.runs import CheckedProgram

        return CheckedProgram(self._program)

    def __getitem__(self, blocks: int) -> Callable[..., None]:
        from ptoc.interp.launch import run

        if blocks < 1:
            raise ArgumentError(None, f"a launch needs at least one block, not {blocks}")

        def launch(*arguments: Any, check: bool = True) -> None:
            if check:
                return self._checked.run(arguments, blocks)
            return run(self._program, arguments, blocks)

        return launch

    def __call__(self, *arguments: Any, check: bool = True) -> None:
        self[1](*arguments, check=check)
