"""Hands a compiled module to the official compiler."""

import importlib.util
import subprocess
import sys

from ptoc.diagnostics import CompileError
from ptoc.dialects.module import Module, target_of

_MAIN = "import sys; from ptoas._cli import main; sys.exit(main())"


def emit_cpp(module: Module) -> str:
    if importlib.util.find_spec("ptoas") is None:
        raise CompileError(
            None,
            "--emit cpp needs ptoas, which is not installed",
            help="pip install ptoas==0.80, or install ptoc with its `ascend` extra",
        )
    flags = ["-", "--pto-level=level3", f"--pto-arch={target_of(module).name}"]
    result = subprocess.run(
        [sys.executable, "-P", "-c", _MAIN, *flags],
        input=module.text(locations=True),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode:
        raise CompileError(None, f"ptoas refused the compiled kernel:\n{result.stderr.strip()}")
    return result.stdout
