"""`stand_in`: ptoc's front end under the names that PyPTO's files import."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ptoc.diagnostics import CompileError, user_facing
from ptoc.dialects.module import target_named
from ptoc.language.decorator import define
from ptoc.language.keys import TilingKeyField
from ptoc.language.registers import UNCOVERED


@user_facing
def stand_in(arch: str = "a5") -> None:
    """Makes `import pypto_pro...` give this front end, which then builds kernels as PyPTO does."""
    default = target_named(arch).name

    def jit(
        function: Callable[..., None] | None = None,
        /,
        *,
        arch: str | None = None,
        compile_timeout: float | None = None,
        **options: Any,
    ) -> object:
        """`compile_timeout` bounds the C++ compiler, which ptoc does not run."""

        def decorate(function: Callable[..., None]) -> object:
            kernel = define(function, is_pypto=True, arch=arch or default, **options)
            vars(kernel)["_compiled_by_signature"] = kernel.compiled  # PyPTO's name for it.
            return kernel

        return decorate if function is None else decorate(function)

    ours = sys.modules[str(__package__)]
    language = {name: getattr(ours, name) for name in ["__name__", *ours.__all__]}
    errors = dict.fromkeys(["ParserError", "ParserSyntaxError", "ParserTypeError"], CompileError)
    contents: dict[str, dict[str, Any]] = {
        "pypto_pro": {},
        "pypto_pro.language": language | UNCOVERED | {"jit": jit},
        "pypto_pro.language.parser": {},
        "pypto_pro.language.parser.diagnostics": errors,
        "pypto_pro.language.parser.diagnostics._exceptions": errors,
        "pypto_pro.runtime": {"jit": jit},
        "pypto_pro.runtime.tilingkey": {"TilingKeyField": TilingKeyField},
    }
    for name, members in contents.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members, __path__=[])
        if "." in name:
            parent, _, last = name.rpartition(".")
            setattr(sys.modules[parent], last, module)
