"""A compiler, checker and interpreter for PTO tile kernels."""

from importlib import import_module
from typing import TYPE_CHECKING

from ptoc.diagnostics import (
    ArgumentError,
    CompileError,
    ExecutionError,
    KernelFault,
    PtocError,
    Unsupported,
)

if TYPE_CHECKING:
    from ptoc.api import Kernel, compile, parse
    from ptoc.interp.debug.session import Debug

__all__ = [
    "ArgumentError",
    "CompileError",
    "Debug",
    "ExecutionError",
    "Kernel",
    "KernelFault",
    "PtocError",
    "Unsupported",
    "compile",
    "parse",
]


def __getattr__(name: str) -> object:
    # Imported on first use, so that a command can set the process up before the compiler loads.
    if name not in __all__:
        raise AttributeError(f"module 'ptoc' has no attribute '{name}'")
    return getattr(
        import_module("ptoc.interp.debug.session" if name == "Debug" else "ptoc.api"), name
    )


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
