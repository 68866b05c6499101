"""`@pl.jit`, and its options."""

import linecache
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType
from typing import TypedDict, Unpack, overload

from ptoc.diagnostics import user_facing
from ptoc.language.definition import Definition
from ptoc.language.kernel import JitKernel
from ptoc.language.keys import LaunchKeys

_KernelBody = Callable[..., None]


class JitOptions(TypedDict, total=False):
    arch: str | None
    auto_mutex: bool | None
    name: str | None
    tiling_key: type | None
    datatype: Mapping[str, str] | None


@overload
def jit(function: _KernelBody, /, **options: Unpack[JitOptions]) -> JitKernel: ...
@overload
def jit(**options: Unpack[JitOptions]) -> Callable[[_KernelBody], JitKernel]: ...
def jit(
    function: _KernelBody | None = None, /, **options: Unpack[JitOptions]
) -> JitKernel | Callable[[_KernelBody], JitKernel]:
    """Makes a function a kernel.

    The compiler synchronises it if `auto_mutex` is true, and checks the author's flags if it is
    false. By default it is false only for a kernel that has flags and no `mutex_ids`.
    """
    for name in options.keys() - (known := JitOptions.__annotations__):
        raise TypeError(f"@pl.jit has no option `{name}`: it takes {', '.join(known)}")
    return partial(define, **options) if function is None else define(function, **options)


@user_facing
def define(
    function: _KernelBody,
    /,
    is_pypto: bool = False,
    *,
    arch: str | None = None,
    auto_mutex: bool | None = None,
    name: str | None = None,
    tiling_key: type | None = None,
    datatype: Mapping[str, str] | None = None,
) -> JitKernel:
    if isinstance(function, JitKernel):  # Of stacked decorators, the outer has the last word.
        inner, arch = function.definition, arch or function.target.name
        auto_mutex = inner.auto_mutex if auto_mutex is None else auto_mutex
        tiling_key, datatype = tiling_key or inner.keys.tiling_key, datatype or inner.keys.datatype
        function, name = inner.function, name or inner.name
    if not isinstance(function, FunctionType):
        raise TypeError(f"@pl.jit decorates a function, not {function!r}")
    linecache.checkcache(function.__code__.co_filename)  # It may have been edited and rerun.
    keys = LaunchKeys(tiling_key, datatype or {})
    definition = Definition(function, name or function.__name__, auto_mutex, keys, is_pypto)
    return JitKernel(definition, arch or "a3")
