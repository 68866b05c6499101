"""Hands a compiled module to the official compiler."""

import copy
import re
import shutil
import subprocess
import sysconfig

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp

from ptoc.diagnostics import CompileError
from ptoc.dialects.entries import entry_function, kernels
from ptoc.dialects.module import ENTRY, Module, functions, target_of
from ptoc.dialects.pto.types import PTOType, PtrType

_SIGNATURE = re.compile(r"(__global__ AICORE void (\w+)\()(.+)(?=\) \{$)", re.MULTILINE)


def launchable(module: Module, entry: str | None) -> Module:
    """A copy in which ptoas will declare the entry `__global__`; with no entry, each kernel."""
    module = copy.deepcopy(module)
    if entry or not any(ENTRY in function.attributes for function in functions(module)):
        for function in [entry_function(module, entry)] if entry else kernels(module):
            if not module.is_ancestor(function):  # It joins the halves of one of PyPTO's kernels.
                function.detach()
                module.body.block.add_op(function)
            if _host_can_call(function):
                function.attributes[ENTRY] = UnitAttr()
    return module


def _host_can_call(function: FuncOp) -> bool:
    signature = function.function_type
    on_chip = (isinstance(t, PTOType) and not isinstance(t, PtrType) for t in signature.inputs)
    is_private = function.sym_visibility == StringAttr("private")
    return not (signature.outputs or any(on_chip) or is_private)


def emit_cpp(module: Module) -> str:
    ptoas = shutil.which("ptoas", path=sysconfig.get_path("scripts")) or shutil.which("ptoas")
    if ptoas is None:
        raise CompileError(
            None,
            "C++ needs ptoas, which is not installed",
            help="pip install ptoas==0.80, or install ptoc with its `ascend` extra",
        )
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
