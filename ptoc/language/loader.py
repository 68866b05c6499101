"""Finds a kernel in a Python file, for the commands."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from runpy import run_path
from traceback import extract_tb

from ptoc.diagnostics import CompileError, Location, PtocError, user_facing
from ptoc.dialects.module import Module
from ptoc.language.kernel import JitKernel
from ptoc.ptoas.dsl import DslKernel, module_of


@user_facing
def load_module(path: Path, name: str | None = None, arch: str | None = None) -> Module:
    """Runs a Python file, but not as `__main__`, and gives one of its kernels, uncompiled.

    A file with only one needs no name.
    """
    with _running(path):
        names = run_path(str(path))
    kernels = {
        key: value for key, value in names.items() if isinstance(value, JitKernel | DslKernel)
    }
    if not kernels:
        raise CompileError(None, f"{path} has no kernel", help="put @pl.jit above a function")
    if name is None and len(kernels) == 1:
        [name] = kernels
    if name is None or name not in kernels:
        cause = f"{path} has no kernel '{name}'" if name else f"name a kernel, as in {path}:NAME"
        raise CompileError(None, cause, help=f"its kernels are: {', '.join(kernels)}")
    if isinstance(kernel := kernels[name], JitKernel):
        return kernel.on(arch).module()
    with _running(path):  # ptodsl runs the kernel's body to trace it.
        return module_of(kernel, arch)


@contextmanager
def _running(path: Path) -> Generator[None]:
    """For the file's own code: it imports its neighbours, and its errors have their place."""
    sys.path.insert(0, folder := str(path.parent))
    try:
        yield
    except PtocError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in extract_tb(error.__traceback__) if f.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None)
        location = Location(str(path), line or 1, 1)
        guard = 'put the script\'s own work under `if __name__ == "__main__":`'
        help = guard if isinstance(error, SystemExit) else ""
        raise CompileError(location, f"{type(error).__name__}: {error}", help=help) from error
    finally:
        sys.path.remove(folder)
