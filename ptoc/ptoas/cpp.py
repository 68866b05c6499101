"""Hands a compiled module to the official compiler."""

import re
import shutil
import subprocess
import sysconfig

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp

from ptoc.diagnostics import CompileError
from ptoc.dialects.entries import kernels
from ptoc.dialects.module import ENTRY, INLINED, Module, functions, target_of
from ptoc.dialects.pto.types import PTOType, PtrType

_SIGNATURE = re.compile(r"(__global__ AICORE void (\w+)\()(.+)(?=\) \{$)", re.MULTILINE)


def sole_public_function(module: Module) -> FuncOp | None:
    """The entry, where that is plain without looking for calls."""
    found = [f for f in functions(module) if not (_is_private(f) or INLINED in f.attributes)]
    return found[0] if len(found) == 1 else None


def _is_private(function: FuncOp) -> bool:
    return function.sym_visibility == StringAttr("private")


def make_launchable(function: FuncOp) -> None:
    """Has ptoas declare it `__global__`, if it is one that a host could call."""
    signature = function.function_type
    on_chip = (isinstance(t, PTOType) and not isinstance(t, PtrType) for t in signature.inputs)
    if not (signature.outputs or any(on_chip) or _is_private(function)):
        function.attributes[ENTRY] = UnitAttr()


def emit_cpp(module: Module) -> str:
    ptoas = shutil.which("ptoas", path=sysconfig.get_path("scripts")) or shutil.which("ptoas")
    if ptoas is None:
        raise CompileError(
            None,
            "C++ needs ptoas, which is not installed",
            help="pip install ptoas==0.80, or install ptoc with its `ascend` extra",
        )
    if not any(ENTRY in function.attributes for function in functions(module)):
        for function in kernels(module := module.copy()):
            make_launchable(function)
    flags = ["-", "--pto-level=level3", f"--pto-arch={target_of(module).name}"]
    result = subprocess.run(
        [ptoas, *flags, "--pto-backend=emitc"],
        input=module.text(locations=True),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode:
        raise CompileError(None, f"ptoas refused the compiled kernel:\n{result.stderr.strip()}")
    return _with_names(result.stdout, module)


def _with_names(cpp: str, module: Module) -> str:
    """ptoas numbers the parameters. Comments give their names, which C++ may have reserved."""
    defined = {function.sym_name.data: function.args for function in functions(module)}

    def named(signature: re.Match[str]) -> str:
        parameters, arguments = signature[3].split(", "), defined.get(signature[2], ())
        if len(parameters) != len(arguments):
            return signature[0]
        pairs = zip(parameters, (argument.name_hint for argument in arguments), strict=True)
        return signature[1] + ", ".join(f"{p} /* {name} */" if name else p for p, name in pairs)

    return _SIGNATURE.sub(named, cpp)
