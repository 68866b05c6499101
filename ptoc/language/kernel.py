"""`@pl.jit`: a Python function as a kernel, compiled once for each signature."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Callable, Hashable
from functools import cached_property, update_wrapper
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.dialects.scf import WhileOp
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

from ptoc import api
from ptoc.diagnostics import ArgumentError
from ptoc.dialects.asm.locations import locate
from ptoc.dialects.module import ARCH, Module, target_named
from ptoc.dialects.pto.ops.sections import SectionOp
from ptoc.dialects.pto.types import PtrType
from ptoc.dialects.verifier import verify
from ptoc.language.builder import Builder
from ptoc.language.control import prune
from ptoc.language.evaluator import build_body
from ptoc.language.parameters import Parameter, parameters_of
from ptoc.language.source import source_of
from ptoc.passes.modes import MODE_ATTRIBUTE, is_manual
from ptoc.target import Target

if TYPE_CHECKING:
    from ptoc.interp.explore import Exploration
    from ptoc.interp.timing import Profile

Signature = tuple[Hashable, ...]


def _drop_sections_for_while(function: FuncOp) -> None:
    """ptoas cannot lower a `while` in a section. A kernel for one kind of core can do without."""
    sections = [op for op in function.walk() if isinstance(op, SectionOp)]
    has_while = any(isinstance(op, WhileOp) for section in sections for op in section.walk())
    if has_while and len({type(section) for section in sections}) == 1:
        for section in sections:
            Rewriter.inline_block(section.body.block, InsertPoint.before(section))
            Rewriter.erase_op(section)


class Specialized(NamedTuple):
    """A compiled kernel, and the arguments to launch it with."""

    kernel: api.Kernel
    arguments: list[Any]


class JitKernel:
    """`kernel[blocks](*arguments)` launches it."""

    def __init__(
        self, function: FunctionType, arch: str, auto_mutex: bool | None, name: str | None
    ) -> None:
        self.python_function, self._auto_mutex = function, auto_mutex
        self._name = name or function.__name__
        self._source = source_of(function.__code__)
        self._location = self._source.location(self._source.tree)
        self.target = target_named(arch, self._location)
        self.compiled = dict[Signature, api.Kernel]()
        self._siblings: dict[Target, JitKernel] = {self.target: self}
        update_wrapper(self, function)

    def on(self, arch: str | None) -> JitKernel:
        """The same kernel for another target."""
        if (target := target_named(arch or self.target.name)) not in self._siblings:
            sibling = JitKernel(self.python_function, target.name, self._auto_mutex, self._name)
            self._siblings[target], sibling._siblings = sibling, self._siblings
        return self._siblings[target]

    @cached_property
    def _parameters(self) -> list[Parameter]:
        return parameters_of(self.python_function, self._source)

    def module(self, signature: Signature | None = None) -> Module:
        """The kernel as it was written: neither placed nor synchronised."""
        signature = self._only_signature() if signature is None else signature
        entry = Block()
        with (builder := Builder(self.target, entry, self._location)).active():
            variants = [*zip(self._parameters, signature, strict=True)]
            declared = [parameter.declare(variant, entry) for parameter, variant in variants]
            arguments = {
                parameter.name: parameter.value(variant, argument, entry)
                for (parameter, variant), argument in zip(variants, declared, strict=True)
            }
            build_body(self.python_function, arguments)
            builder.emit(ReturnOp())
        prune(entry)
        function = FuncOp(self._name, (entry.arg_types, ()), Region(entry))
        function.attributes["pto.entry"] = UnitAttr()
        _drop_sections_for_while(function)
        if self._auto_mutex is not None or builder.has_mutexes:
            mode = "manual" if self._auto_mutex is False else "auto"
            if is_manual(function, None) != (mode == "manual"):
                function.attributes[MODE_ATTRIBUTE] = StringAttr(mode)
        locate(function, self._location)
        module = Module([function], {ARCH: StringAttr(self.target.name)})
        verify(module)
        return module

    def _only_signature(self) -> Signature:
        return tuple(parameter.only_variant() for parameter in self._parameters)

    def _compile(self, signature: Signature) -> api.Kernel:
        if signature not in self.compiled:
            self.compiled[signature] = api.compile(self.module(signature))
        return self.compiled[signature]

    def specialize(self, *args: Any, **kwargs: Any) -> Specialized:
        """Compiles the kernel for these arguments, unless that has been done."""
        if kwargs or len(args) != len(self._parameters):
            try:
                bound = inspect.signature(self.python_function).bind(*args, **kwargs)
            except TypeError as error:
                raise ArgumentError(self._location, f"{self._name}: {error}") from None
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        passed, extents = list[Any](), list[int]()
        pairs = zip(self._parameters, args, strict=True)
        signature = tuple(parameter.variant(arg, passed, extents) for parameter, arg in pairs)
        return Specialized(self._compile(signature), passed + extents)

    @property
    def ir(self) -> str:
        """The placed and synchronised text. If that depends on arguments, for the newest ones."""
        newest = next(reversed(self.compiled.values()), None)
        return (newest or self._compile(self._only_signature())).ir

    def check(self, *args: Any, blocks: int | None = None, **known: Any) -> Exploration:
        """Looks for faults without data: given any scalars by name, or else all the arguments."""
        if not args:
            return self._compile(self._only_signature()).check(blocks, **known)
        kernel, arguments = self.specialize(*args, **known)
        pairs = zip(kernel.function.args, arguments, strict=True)
        scalars = {f"arg{a.index}": value for a, value in pairs if not isinstance(a.type, PtrType)}
        return kernel.check(blocks, **scalars)

    def profile(self, *args: Any, blocks: int = 1, **kwargs: Any) -> Profile:
        """The modelled time of a launch."""
        kernel, arguments = self.specialize(*args, **kwargs)
        return kernel.profile(*arguments, blocks=blocks)

    def __getitem__(self, blocks: int | tuple[Any, int]) -> Callable[..., None]:
        # A stream may come first. Launches are synchronous, so it changes nothing.
        count = blocks[-1] if isinstance(blocks, tuple) else blocks

        def launch(*args: Any, check: bool = True, **kwargs: Any) -> None:
            kernel, arguments = self.specialize(*args, **kwargs)
            kernel[count](*arguments, check=check)

        return launch

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self[1](*args, **kwargs)


@overload
def jit(function: Callable[..., None], /) -> JitKernel: ...
@overload
def jit(
    *, arch: str | None = None, auto_mutex: bool | None = None, name: str | None = None
) -> Callable[[Callable[..., None]], JitKernel]: ...
def jit(
    function: Callable[..., None] | None = None,
    /,
    *,
    arch: str | None = None,
    auto_mutex: bool | None = None,
    name: str | None = None,
) -> Any:
    """Makes a function a kernel.

    The compiler synchronises it if `auto_mutex` is true, and checks the author's flags if it is
    false. By default it is false only for a kernel that has flags and no `mutex_ids`.
    """

    def decorate(function: Callable[..., None]) -> JitKernel:
        if not isinstance(function, FunctionType):
            raise TypeError(f"@pl.jit decorates a function, not {function!r}")
        linecache.checkcache(function.__code__.co_filename)  # It may have been edited and rerun.
        return JitKernel(function, arch or "a3", auto_mutex, name)

    return decorate if function is None else decorate(function)
