"""A kernel as its author wrote it: its function and options, and the module that they give."""

import inspect
from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from types import FunctionType

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.dialects.scf import WhileOp
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint, Rewriter

from ptoc.diagnostics import ArgumentError
from ptoc.dialects.asm.locations import locate
from ptoc.dialects.module import ARCH, Module
from ptoc.dialects.pto.ops.cross_core import CrossCoreOp
from ptoc.dialects.pto.ops.sections import SectionOp
from ptoc.dialects.verifier import verify
from ptoc.language.cleanup import prune
from ptoc.language.emitter import Emitter, PyptoBuild
from ptoc.language.evaluator import build_body
from ptoc.language.helpers import launches_kernels
from ptoc.language.keys import LaunchKeys
from ptoc.language.parameters import NamedExtents, Parameter
from ptoc.language.sections import build_each_core
from ptoc.language.signatures import parameters_of
from ptoc.language.source import source_of
from ptoc.passes.cores.signals import give_flag_base
from ptoc.passes.modes import MODE_ATTRIBUTE, is_manual
from ptoc.target import Target

Signature = tuple[Hashable, ...]
"""What compiling needs to know of each argument, and then of each key."""


class Definition:
    def __init__(
        self,
        function: FunctionType,
        name: str,
        auto_mutex: bool | None,
        keys: LaunchKeys,
        is_pypto: bool,
    ) -> None:
        self.function, self.name, self.auto_mutex, self.keys = function, name, auto_mutex, keys
        self.is_pypto = is_pypto
        """Whether it is built as PyPTO's own compiler would build it."""
        self._source = source_of(function.__code__)
        self.location = self._source.location(self._source.tree)
        keys.require_apart(inspect.signature(function).parameters, self.location)

    def __reduce__(self) -> tuple[object, ...]:
        return Definition, (self.function, self.name, self.auto_mutex, self.keys, self.is_pypto)

    @cached_property
    def parameters(self) -> list[Parameter]:
        keys = [Parameter(name, self.location, inspect.Parameter.empty) for name in self.keys.names]
        return parameters_of(self.function, self._source, self.is_pypto) + keys

    @property
    def is_host_code(self) -> bool:
        return not self.parameters and launches_kernels(self.function)

    def only_signature(self) -> Signature:
        return tuple(parameter.only_variant() for parameter in self.parameters)

    def bind(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[Signature, list[object]]:
        """The signature of a call, and the arguments that the compiled kernel takes."""
        keys = self.keys.values_in(kwargs, self.location)
        if len(kwargs) > len(keys) or len(args) + len(keys) != len(self.parameters):
            named = {name: value for name, value in kwargs.items() if name not in self.keys.names}
            try:
                bound = inspect.signature(self.function).bind(*args, **named)
            except TypeError as error:
                help = f"launch n blocks as {self.name}[n](...)" if "'blocks'" in str(error) else ""
                raise ArgumentError(self.location, f"{self.name}: {error}", help=help) from None
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        passed, extents = list[object](), NamedExtents()
        pairs = zip(self.parameters, (*args, *keys), strict=True)
        signature = tuple(parameter.variant(arg, passed, extents) for parameter, arg in pairs)
        return signature, passed + [size for size, _ in extents.values()]

    def module(self, target: Target, signature: Signature) -> Module:
        entry = Block()
        with (emitter := Emitter(target, entry, self.location)).active():
            variants = [*zip(self.parameters, signature, strict=True)]
            declared = [parameter.declare(variant, entry) for parameter, variant in variants]
            arguments = {
                parameter.name: parameter.value(variant, iter(own), entry)
                for (parameter, variant), own in zip(variants, declared, strict=True)
            }
            emitter.keys = {name: arguments.pop(name) for name in self.keys.names}
            if self.is_pypto:
                emitter.pypto = PyptoBuild(takes_locks=self.auto_mutex is not False)
                build_each_core(partial(build_body, self.function, arguments))
            else:
                build_body(self.function, arguments)
            emitter.emit(ReturnOp())
        for check in emitter.last_checks:
            check()
        prune(entry)
        function = FuncOp(self.name, (entry.arg_types, ()), Region(entry))
        function.attributes["pto.entry"] = UnitAttr()
        _drop_sections_for_while(function)
        if self.is_pypto or self.auto_mutex is not None or emitter.has_mutexes:
            mode = "manual" if self.is_pypto or self.auto_mutex is False else "auto"
            if is_manual(function, None) != (mode == "manual"):
                function.attributes[MODE_ATTRIBUTE] = StringAttr(mode)
        locate(function, self.location)
        module = Module([function], {ARCH: StringAttr(target.name)})
        if any(isinstance(op, CrossCoreOp) for op in function.walk()):
            give_flag_base(function)
        verify(module)
        return module


def _drop_sections_for_while(function: FuncOp) -> None:
    """ptoas cannot lower a `while` in a section. A kernel for one kind of core can do without."""
    sections = [op for op in function.walk() if isinstance(op, SectionOp)]
    has_while = any(isinstance(op, WhileOp) for section in sections for op in section.walk())
    if has_while and len({type(section) for section in sections}) == 1:
        for section in sections:
            Rewriter.inline_block(section.body.block, InsertPoint.before(section))
            Rewriter.erase_op(section)
