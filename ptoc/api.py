"""The Python API: parse, compile, launch."""

from __future__ import annotations

import operator
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, get_args

from xdsl.dialects.func import FuncOp

from ptoc.diagnostics import ArgumentError, CompileError, Diagnostic, user_facing
from ptoc.dialects.asm import parser
from ptoc.dialects.asm.limits import MAX_CHARACTERS
from ptoc.dialects.entries import entry_function, kernels
from ptoc.dialects.module import Module, functions
from ptoc.passes.legalize.rewrites import Repairs
from ptoc.passes.modes import is_manual
from ptoc.passes.pipeline import Mode, run_pipeline
from ptoc.ptoas.dsl import DslKernel, module_of
from ptoc.target import MAX_BLOCKS

if TYPE_CHECKING:
    from ptoc.checking import Verdict
    from ptoc.interp.checks.runs import CheckingInterpreter
    from ptoc.interp.debug.session import Debug
    from ptoc.interp.runtime.launch import Progress, Results
    from ptoc.interp.timing import Profile


@user_facing
def parse(source: str | Path | DslKernel, arch: str | None = None) -> Module:
    """Reads and verifies PTO text, a file or a ptodsl kernel. `str` of the result is PTO text."""
    if isinstance(source, DslKernel):
        return module_of(source, arch)
    if isinstance(source, Path):
        with source.open(encoding="utf-8-sig", errors="replace") as stream:
            return parser.parse(stream.read(MAX_CHARACTERS + 1), arch, str(source))
    if not isinstance(source, str):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TypeError(
            f"expected PTO text, a Path or a ptodsl kernel, not {type(source).__name__}"
        )
    if "\n" not in source and source.endswith((".pto", ".mlir")):
        help = f"a str is taken as PTO text: give pathlib.Path({source!r})"
        raise CompileError(None, "this is the name of a file, not a kernel", help=help)
    return parser.parse(source, arch)


@user_facing
def compile(
    source: str | Path | Module | DslKernel,
    arch: str | None = None,
    mode: Mode | None = None,
    entry: str | None = None,
    replan: bool = False,
) -> Kernel:
    """Places and synchronises a kernel. A module that is passed in is left as it was."""
    module = source.copy(arch) if isinstance(source, Module) else parse(source, arch)
    if mode not in (None, *get_args(Mode)):
        raise CompileError(None, f"unknown mode '{mode}': expected auto or manual")
    return Kernel.compiled(module, entry, mode, replan)


class Kernel:
    """A compiled module. `kernel[blocks](*arguments)` runs its entry function."""

    def __init__(
        self, module: Module, entry: str | None = None, remarks: Sequence[Diagnostic] = ()
    ) -> None:
        self.module = module
        self.remarks = remarks
        """What the passes did, and why."""
        # With no name given, a module of several kernels is fine until one is to be run.
        self._entry = None if entry is None else entry_function(module, entry)
        self._idle: list[CheckingInterpreter] = []
        self.is_automatic = False
        """Whether auto mode synchronised all of it."""

    @classmethod
    def compiled(
        cls,
        module: Module,
        entry: str | None,
        mode: Mode | None,
        replan: bool,
        repairs: Repairs = "all",
    ) -> Kernel:
        """Changes the module."""
        is_automatic = not any(is_manual(function, mode) for function in functions(module))
        kernel = cls(module, entry, run_pipeline(module, mode, replan, repairs))
        kernel.is_automatic = is_automatic
        return kernel

    @cached_property
    def ir(self) -> str:
        """The placed and synchronised text."""
        return str(self.module)

    @user_facing
    def export(self, *, check: bool = True) -> Module:
        """A copy for the vendor's tools, in which the entry function can be launched.

        Raises a fault that the kernel has whatever its inputs, or a race that auto mode has left.
        """
        if check:
            from ptoc.checking import refusals

            for function in kernels(self.module):
                for fault in refusals(function, self.is_automatic)[0]:
                    raise fault
        from ptoc.ptoas.cpp import launchable

        return launchable(self.module, self._entry and self._entry.sym_name.data)

    @cached_property
    @user_facing
    def cpp(self) -> str:
        """The C++ that ptoas makes of `export()`."""
        from ptoc.ptoas.cpp import emit_cpp

        return emit_cpp(self.export())

    @cached_property
    def function(self) -> FuncOp:
        return self._entry or entry_function(self.module)

    def __reduce__(self) -> tuple[object, ...]:
        return (
            Kernel,
            (self.module, self._entry and self._entry.sym_name.data, self.remarks),
            {"is_automatic": self.is_automatic},
        )

    @contextmanager
    def interpreter(self) -> Generator[CheckingInterpreter]:
        """Lends one that no other thread is using, with whatever it has kept from earlier runs."""
        # Imported here because compiling never needs NumPy.
        from ptoc.interp.checks.runs import CheckingInterpreter
        from ptoc.interp.translate.program import Program

        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = None
        interpreter = interpreter or CheckingInterpreter(Program(self.function))
        try:
            yield interpreter
        finally:
            self._idle.append(interpreter)

    @user_facing
    def check(self, /, blocks: SupportsIndex | None = None, **known: float) -> Verdict:
        """Checks the entry function with no data, given any scalars by name. Raises a fault.

        The result says whether the kernel is `proved`, and `str` of it what that covers.
        """
        from ptoc.checking import check
        from ptoc.interp.runtime.arguments import bind_named

        count = None if blocks is None else _block_count(blocks)
        found = check(self.function, bind_named(self.function, known), count)
        for error in found.errors:
            raise error
        return found

    @user_facing
    def profile(self, *arguments: Any, blocks: SupportsIndex = 1) -> Profile:
        """Models how long a launch takes. Takes all the arguments, or the scalars alone."""
        from ptoc.interp.timing import profile

        with self.interpreter() as interpreter:
            return profile(interpreter.program, arguments, _block_count(blocks), None, self.remarks)

    @user_facing
    def __getitem__(self, blocks: SupportsIndex) -> Launcher:
        return Launcher(self, _block_count(blocks))

    @user_facing
    def __call__(self, *arguments: Any, check: bool = True, debug: Debug | None = None) -> Results:
        """Runs one block."""
        return self[1](*arguments, check=check, debug=debug)


@dataclass(frozen=True)
class Launcher:
    """What `kernel[blocks]` gives."""

    kernel: Kernel
    blocks: int

    @user_facing
    def __call__(
        self,
        *arguments: Any,
        check: bool = True,
        progress: Progress | None = None,
        debug: Debug | None = None,
    ) -> Results:
        """Runs the kernel, writing its arrays in place. With `check` off, only bounds are checked.

        Each scalar that the function returns comes back as an array with an entry for each block.
        """
        from ptoc.interp.runtime.arguments import bind_arguments
        from ptoc.interp.runtime.launch import Launch

        function = self.kernel.function
        launch = Launch(bind_arguments(function, arguments, self.blocks), self.blocks, progress)
        if debug is not None:
            from ptoc.interp.debug.session import Debug

            if not isinstance(debug, Debug):  # pyright: ignore[reportUnnecessaryIsInstance]
                raise ArgumentError(None, f"`debug` is a ptoc.Debug(...), not {debug!r}")
            return debug.run(function, launch, check)
        with self.kernel.interpreter() as interpreter:
            return interpreter.run_checked(launch) if check else interpreter.run_unchecked(launch)


def _block_count(blocks: object) -> int:
    if not isinstance(blocks, SupportsIndex) or not 1 <= operator.index(blocks) <= MAX_BLOCKS:
        raise ArgumentError(None, f"a launch has 1 to {MAX_BLOCKS:,} blocks, not {blocks!r}")
    return operator.index(blocks)
