"""Takes the kernels of ptodsl, without importing it."""

from typing import Any, Protocol, cast, runtime_checkable

from xdsl.dialects.builtin import StringAttr

from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.asm.parser import parse
from ptoc.dialects.entries import entry_function
from ptoc.dialects.module import Module, functions
from ptoc.passes.modes import MODE_ATTRIBUTE, is_manual


@runtime_checkable
class DslKernel(Protocol):
    """What `@pto.jit` gives, or what its `compile(...)` does."""

    def mlir_text(self) -> str: ...


def module_of(kernel: DslKernel, arch: str | None) -> Module:
    """Its text, with what ptodsl keeps apart: its parameters' names, and who synchronises it."""
    compiled = cast(Any, kernel).compile() if hasattr(kernel, "compile") else cast(Any, kernel)
    spec = compiled._module_spec
    module = parse(compiled.mlir_text(), arch or spec.target_arch, f"<{spec.function_name}>")
    arguments = entry_function(module, spec.function_name).args
    parameters = compiled.kernel_signature.positional_parameters
    for argument, parameter in zip(arguments, parameters, strict=True):
        set_name(argument, parameter.name if parameter.name.isascii() else None)
    is_auto = spec.mode != "explicit" if spec.insert_sync is None else spec.insert_sync
    for function in functions(module):
        if is_manual(function, None) == is_auto:
            function.attributes[MODE_ATTRIBUTE] = StringAttr("auto" if is_auto else "manual")
    return module
