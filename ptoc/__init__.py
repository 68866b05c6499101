"""A compiler, checker and interpreter for PTO tile kernels."""

from ptoc.api import Kernel, compile, parse
from ptoc.diagnostics import (
    ArgumentError,
    CompileError,
    ExecutionError,
    KernelFault,
    PtocError,
    Unsupported,
)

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
