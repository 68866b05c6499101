"""A Python function as a kernel, compiled once for each signature."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ptoc import api
from ptoc.diagnostics import user_facing
from ptoc.dialects.module import Module, target_named
from ptoc.dialects.pto.types import PtrType
from ptoc.language.definition import Definition, Signature
from ptoc.language.object_graph import ObjectGraph
from ptoc.language.parameters import constants_in
from ptoc.target import Target

if TYPE_CHECKING:
    from ptoc.checking import Verdict
    from ptoc.interp.timing import Profile


class Specialized(NamedTuple):
    """A compiled kernel, and the arguments to launch it with."""

    kernel: api.Kernel
    arguments: list[object]


class JitKernel:
    """`kernel[blocks](*arguments)` launches it."""

    def __init__(self, definition: Definition, arch: str) -> None:
        self.definition, self.python_function = definition, definition.function
        self.target = target_named(arch, definition.location)
        self.compiled = dict[Signature, api.Kernel]()
        self._siblings: dict[Target, JitKernel] = {self.target: self}
        self._inputs = dict[Signature, ObjectGraph]()
        """The Python objects that each compilation could read, as they were then."""
        self._lock = RLock()
        update_wrapper(self, definition.function)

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
        return JitKernel, (self.definition, self.target.name)

    @user_facing
    def on(self, arch: str | None) -> JitKernel:
        """The same kernel for another target."""
        if (target := target_named(arch or self.target.name)) not in self._siblings:
            sibling = JitKernel(self.definition, target.name)
            sibling._siblings = self._siblings
            self._siblings.setdefault(target, sibling)
        return self._siblings[target]

    @user_facing
    def module(self, signature: Signature | None = None) -> Module:
        """The kernel as it was written: neither placed nor synchronised."""
        signature = self.definition.only_signature() if signature is None else signature
        return self.definition.module(self.target, signature)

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
        signature, arguments = self.definition.bind(args, kwargs)
        return Specialized(self._compile(signature), arguments)

    def _option(
        self, name: str, default: object, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> Any:
        """Takes an option from the keywords, unless a parameter of the kernel is waiting for it."""
        waiting = self.definition.parameters[len(args) :]
        if name not in kwargs or any(each.name == name for each in waiting):
            return default
        return kwargs.pop(name)

    def _newest(self) -> api.Kernel:
        with self._lock:
            newest = next(reversed(self.compiled), None)
            return self._compile(self.definition.only_signature() if newest is None else newest)

    @property
    @user_facing
    def ir(self) -> str:
        """The placed and synchronised text. If that depends on arguments, for the newest ones."""
        return self._newest().ir

    @user_facing
    def export(self, *, check: bool = True) -> Module:
        """`ir` for the vendor's tools. Raises a fault that it has whatever its inputs."""
        return self._newest().export(check=check)

    @property
    @user_facing
    def cpp(self) -> str:
        """The C++ that ptoas makes of `export()`."""
        return self._newest().cpp

    @user_facing
    def check(self, /, *args: object, **known: object) -> Verdict:
        """Looks for faults without data: given any scalars by name, or else all the arguments.

        Races between blocks are checked if `blocks=` gives their number.
        """
        blocks = self._option("blocks", None, args, known)
        if args:
            kernel, arguments = self.specialize(*args, **known)
            pairs = zip(kernel.function.args, arguments, strict=False)  # Workspaces may follow.
            known = {
                f"arg{a.index}": value for a, value in pairs if not isinstance(a.type, PtrType)
            }
        else:
            kernel = self._compile(self.definition.only_signature())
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

    @user_facing
    def __getitem__(self, launch: int | tuple[object, ...]) -> Callable[..., None]:
        blocks, keys = self.definition.keys.split(launch, self.definition.location)
        return partial(self._launch, blocks, **keys)

    @user_facing
    def _launch(self, blocks: int, /, *args: object, **kwargs: object) -> None:
        check = self._option("check", True, args, kwargs)
        debug = self._option("debug", None, args, kwargs)
        kernel, arguments = self.specialize(*args, **kwargs)
        kernel[blocks](*arguments, check=check, debug=debug)

    @user_facing
    def __call__(self, /, *args: object, **kwargs: object) -> None:
        """Runs one block. `check=False` leaves only the bounds checks on."""
        (self.python_function if self.definition.is_host_code else self[1])(*args, **kwargs)
