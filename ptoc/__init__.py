"""A compiler, checker and interpreter for PTO tile kernels."""

from ptoc import collector
from ptoc.diagnostics import (
    ArgumentError,
    CompileError,
    ExecutionError,
    KernelFault,
    PtocError,
    Unsupported,
)

with collector.paused():
    from ptoc.api import Kernel, compile, parse

__all__ = [
    "ArgumentError",
    "CompileError",
    "ExecutionError",
    "Kernel",
    "KernelFault",
    "PtocError",
    "Unsupported",
    "compile",
    "parse",
]
