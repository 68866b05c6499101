"""Finds a kernel in a Python file, for the commands."""

import sys
from pathlib import Path
from runpy import run_path
from traceback import extract_tb

from ptoc.diagnostics import CompileError, Location, PtocError, user_facing
from ptoc.dialects.module import Module
from ptoc.language.kernel import JitKernel


@user_facing
def load_module(path: Path, name: str, arch: str | None = None) -> Module:
    """Runs a Python file, but not as `__main__`, and gives one of its kernels, uncompiled."""
    sys.path.insert(0, folder := str(path.parent))
    try:
        names = run_path(str(path))
    except PtocError:
        raise
    except Exception as error:
        frames = [f for f in extract_tb(error.__traceback__) if f.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None)
        location = Location(str(path), line, 1) if line else None
        raise CompileError(location, f"{type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    kernels = {key: value for key, value in names.items() if isinstance(value, JitKernel)}
    if name not in kernels:
        listed = ", ".join(kernels) or "none"
        raise CompileError(
            None, f"{path} has no kernel '{name}'", help=f"its kernels are: {listed}"
        )
    return kernels[name].on(arch).module()
