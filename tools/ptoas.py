"""Hands a compiled module to the official compiler."""

import shutil
import subprocess
import sysconfig

from ptoc.diagnostics import CompileError
from ptoc.dialects.module import Module, target_of


def emit_cpp(module: Module) -> str:
    ptoas = shutil.which("ptoas", path=sysconfig.get_path("scripts")) or shutil.which("ptoas")
    if ptoas is None:
        raise CompileError(
            None,
            "--emit cpp needs ptoas, which is not installed",
            help="pip install ptoas==0.80, or install ptoc with its `ascend` extra",
        )
    flags = ["-", "--pto-level=level3", f"--pto-arch={target_of(module).name}"]
    result = subprocess.run(
        [ptoas, *flags],
        input=module.text(locations=True),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode:
        raise CompileError(None, f"ptoas refused the compiled kernel:\n{result.stderr.strip()}")
    return result.stdout
