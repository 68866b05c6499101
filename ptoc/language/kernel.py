"""`@pl.jit`: a Python function as a kernel, compiled once for each signature."""

from __future__ import annotations

import inspect
import linecache
import sys
from collections.abc import Callable, Hashable
from functools import cached_property, partial, update_wrapper
from threading import RLock
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, cast, overload

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.dialects.scf import WhileOp
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

from ptoc import api
from ptoc.diagnostics import ArgumentError, user_facing
from ptoc.dialects.asm.locations import locate
from ptoc.dialects.module import ARCH, Module, target_named
from ptoc.dialects.pto.ops.sections import SectionOp
from ptoc.dialects.pto.types import PtrType
from ptoc.dialects.verifier import verify
from ptoc.language.cleanup import prune
from ptoc.language.emitter import Emitter
from ptoc.language.evaluator import build_body
from ptoc.language.object_graph import ObjectGraph
from ptoc.language.parameters import Parameter, constants_in, parameters_of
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
    arguments: list[object]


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
        self._inputs = dict[Signature, ObjectGraph]()
        """The Python objects that each compilation could read, as they were then."""
        self._lock = RLock()
        update_wrapper(self, function)

    def __reduce__(self) -> str | tuple[object, ...]:
        """Like a function, a kernel is pickled by name."""
        function = self.python_function
        found: object = sys.modules.get(function.__module__)
        for name in function.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is self:
            return function.__qualname__
        if isinstance(found, JitKernel) and found._siblings is self._siblings:
            return found.on, (self.target.name,)
        return JitKernel, (function, self.target.name, self._auto_mutex, self._name)

    @user_facing
    def on(self, arch: str | None) -> JitKernel:
        """The same kernel for another target."""
        if (target := target_named(arch or self.target.name)) not in self._siblings:
            sibling = JitKernel(self.python_function, target.name, self._auto_mutex, self._name)
            sibling._siblings = self._siblings
            self._siblings.setdefault(target, sibling)
        return self._siblings[target]

    @cached_property
    def _parameters(self) -> list[Parameter]:
        return parameters_of(self.python_function, self._source)

    @user_facing
    def module(self, signature: Signature | None = None) -> Module:
        """The kernel as it was written: neither placed nor synchronised."""
        signature = self._only_signature() if signature is None else signature
        entry = Block()
        with (emitter := Emitter(self.target, entry, self._location)).active():
            variants = [*zip(self._parameters, signature, strict=True)]
            declared = [parameter.declare(variant, entry) for parameter, variant in variants]
            arguments = {
                parameter.name: parameter.value(variant, argument, entry)
                for (parameter, variant), argument in zip(variants, declared, strict=True)
            }
            build_body(self.python_function, arguments)
            emitter.emit(ReturnOp())
        for check in emitter.last_checks:
            check()
        prune(entry)
        function = FuncOp(self._name, (entry.arg_types, ()), Region(entry))
        function.attributes["pto.entry"] = UnitAttr()
        _drop_sections_for_while(function)
        if self._auto_mutex is not None or emitter.has_mutexes:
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
        with self._lock:
            if signature not in self.compiled or not self._inputs[signature].is_current():
                inputs = ObjectGraph([self.python_function, *constants_in(signature)])
                kernel = api.compile(self.module(signature))
                self.compiled.pop(signature, None)
                self.compiled[signature], self._inputs[signature] = kernel, inputs
            return self.compiled[signature]

    @user_facing
    def specialize(self, /, *args: object, **kwargs: object) -> Specialized:
        """Compiles the kernel for these arguments, unless that has been done."""
        if kwargs or len(args) != len(self._parameters):
            try:
                bound = inspect.signature(self.python_function).bind(*args, **kwargs)
            except TypeError as error:
                raise ArgumentError(self._location, f"{self._name}: {error}") from None
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        passed, extents = list[object](), list[int]()
        pairs = zip(self._parameters, args, strict=True)
        signature = tuple(parameter.variant(arg, passed, extents) for parameter, arg in pairs)
        return Specialized(self._compile(signature), passed + extents)

    def _option(
        self, name: str, default: object, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> Any:
        """Takes an option from the keywords, unless a parameter of the kernel is waiting for it."""
        if name not in kwargs or any(each.name == name for each in self._parameters[len(args) :]):
            return default
        return kwargs.pop(name)

    @property
    @user_facing
    def ir(self) -> str:
        """The placed and synchronised text. If that depends on arguments, for the newest ones."""
        with self._lock:
            newest = next(reversed(self.compiled), None)
            return self._compile(self._only_signature() if newest is None else newest).ir

    @user_facing
    def check(self, /, *args: object, **known: object) -> Exploration:
        """Looks for faults without data: given any scalars by name, or else all the arguments.

        Races between blocks are checked if `blocks=` gives their number.
        """
        blocks = self._option("blocks", None, args, known)
        if args:
            kernel, arguments = self.specialize(*args, **known)
            pairs = zip(kernel.function.args, arguments, strict=True)
            known = {
                f"arg{a.index}": value for a, value in pairs if not isinstance(a.type, PtrType)
            }
        else:
            kernel = self._compile(self._only_signature())
            for argument in kernel.function.args:
                if argument.name_hint == "blocks" and "blocks" in known:
                    known[f"arg{argument.index}"] = known.pop("blocks")
        return kernel.check(blocks, **cast(dict[str, float], known))

    @user_facing
    def profile(self, /, *args: object, **kwargs: object) -> Profile:
        """The modelled time of a launch of one block, or of as many as `blocks=` says."""
        blocks = self._option("blocks", 1, args, kwargs)
        kernel, arguments = self.specialize(*args, **kwargs)
        return kernel.profile(*arguments, blocks=blocks)

    def __getitem__(self, blocks: int | tuple[object, int]) -> Callable[..., None]:
        # A stream may come first. Launches are synchronous, so it changes nothing.
        return partial(self._launch, blocks[-1] if isinstance(blocks, tuple) else blocks)

    @user_facing
    def _launch(self, blocks: int, /, *args: object, **kwargs: object) -> None:
        check = self._option("check", True, args, kwargs)
        kernel, arguments = self.specialize(*args, **kwargs)
        kernel[blocks](*arguments, check=check)

    @user_facing
    def __call__(self, /, *args: object, **kwargs: object) -> None:
        """Runs one block. `check=False` leaves only the bounds checks on."""
        self._launch(1, *args, **kwargs)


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
) -> JitKernel | Callable[[Callable[..., None]], JitKernel]:
    """Makes a function a kernel.

    The compiler synchronises it if `auto_mutex` is true, and checks the author's flags if it is
    false. By default it is false only for a kernel that has flags and no `mutex_ids`.
    """

    @user_facing
    def decorate(function: Callable[..., None]) -> JitKernel:
        if not isinstance(function, FunctionType):
            raise TypeError(f"@pl.jit decorates a function, not {function!r}")
        linecache.checkcache(function.__code__.co_filename)  # It may have been edited and rerun.
        return JitKernel(function, arch or "a3", auto_mutex, name)

    return decorate if function is None else decorate(function)
