"""Takes the place of `ptoas` in PyPTO's build for hardware."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from xdsl.dialects.func import FuncOp

from ptoc.api import Kernel
from ptoc.checking import refusals
from ptoc.diagnostics import ArgumentError, CompileError, Diagnostic, KernelFault
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.entries import joined, kernels
from ptoc.dialects.module import Module, functions, target_of
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.ops.sections import declared_kind
from ptoc.interp.semantics.device import written_breaches
from ptoc.passes.legalize.rewrites import Repairs
from ptoc.ptoas.cpp import emit_cpp

REPAIRS: Repairs = "failures"
"""One kernel cannot show whether its program makes up elsewhere for what the device does to it."""

_LAUNCHER = "ptoas.sh"
"""PyPTO looks for `ptoas` first and then for this, which no search for the real one can find."""
_MARK = "# ptoc stands in for ptoas."


def is_in_use() -> bool:
    """Whether PyPTO would build with ptoc."""
    root = os.environ.get("PTOAS_ROOT")
    return bool(root) and _is_ours(Path(root, _LAUNCHER))


def _is_ours(launcher: Path) -> bool:
    return (
        os.access(launcher, os.R_OK)
        and launcher.is_file()
        and _MARK.encode() in launcher.read_bytes()
    )


def install(folder: Path) -> None:
    """Makes a folder fit to be `PTOAS_ROOT`."""
    launcher = folder / _LAUNCHER
    try:
        is_foreign = launcher.exists() and not _is_ours(launcher)
        if is_foreign or (folder / "ptoas").exists():
            raise ArgumentError(None, f"{folder} holds a ptoas already", help="name a new folder")
        folder.mkdir(parents=True, exist_ok=True)
        command = f"{shlex.quote(sys.executable)} -P -m ptoc.tools.as_ptoas"
        launcher.write_text(f'#!/bin/sh\n{_MARK}\nexec {command} "$@"\n', encoding="utf-8")
        launcher.chmod(0o755)
    except OSError as error:
        raise ArgumentError(None, f"cannot write {launcher}: {error.strerror}") from None


def assemble(
    module: Module, synchronises: bool, checks: bool = True
) -> tuple[str, list[Diagnostic]]:
    """The C++, and any warnings. PyPTO's wrappers call the functions, so none becomes an entry."""
    signatures = {function.sym_name.data: function.function_type for function in functions(module)}
    kernel = Kernel.compiled(
        module, None, None if synchronises else "manual", synchronises, REPAIRS
    )
    for function in functions(module):
        if signatures.get(function.sym_name.data, function.function_type) != function.function_type:
            message = f"@{function.sym_name.data} needs a workspace, which PyPTO would not pass"
            raise CompileError(None, message)
    for op in module.walk() if checks else ():  # A search may not reach it.
        for effect, help in written_breaches(op, target_of(module)):
            raise KernelFault("device", location_of(op), f"{author_name(op)} {effect}", help=help)
    warnings = list[Diagnostic]()
    for function in _launched(module) if checks else ():
        faults, doubts = refusals(function, kernel.is_automatic)
        warnings += doubts
        for fault in faults:
            raise fault
    return emit_cpp(module), warnings


def _launched(module: Module) -> list[FuncOp]:
    """A module with a function for each kind of core is one kernel, whatever they are called."""
    roots = kernels(module)
    halves = [root for kind in KernelKind for root in roots if declared_kind(root) is kind]
    if list(map(declared_kind, halves)) == list(KernelKind):
        with suppress(CompileError):  # Their arguments differ, so they are launched apart.
            return [joined(module, "__ptoc_both", halves)]
    return roots
