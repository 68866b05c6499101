"""A kernel's parameters: what each asks of its argument, and what the kernel then sees."""

import ast
import inspect
from collections.abc import Hashable
from dataclasses import dataclass
from types import FunctionType
from typing import Annotated, Any, get_args, get_origin

from xdsl.ir import Attribute, Block, SSAValue

from ptoc.diagnostics import ArgumentError, CompileError, Location
from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.types import PtrType, show_shape
from ptoc.language.names import DYNAMIC, STATIC
from ptoc.language.scalars import INDEX, Scalar
from ptoc.language.source import Source, surroundings
from ptoc.language.tensors import Ptr, Spec, Tensor


def _add_argument(block: Block, type: Attribute, name: str) -> SSAValue:
    argument = block.insert_arg(type, len(block.args))
    set_name(argument, name if name.isascii() else None)
    return argument


@dataclass(frozen=True)
class Parameter:
    """A compile-time constant, unless a subclass says otherwise."""

    name: str
    location: Location
    default: Any

    def variant(self, argument: Any, passed: list[Any], extents: list[int]) -> Hashable:
        """What compiling needs to know of an argument. Adds what a launch passes to the lists."""
        if not isinstance(argument, Hashable):
            raise self.refusal(f"is a constant, so it must be hashable, unlike {argument!r}")
        return type(argument), argument

    def only_variant(self) -> Hashable:
        """The variant, if it does not depend on the argument."""
        if self.default is inspect.Parameter.empty:
            raise self.undetermined()
        return self.variant(self.default, [], [])

    def declare(self, variant: Any, block: Block) -> Any:
        """Adds the function's argument for it."""
        return variant[1]

    def value(self, variant: Any, declared: Any, block: Block) -> Any:
        """What the kernel sees. Any more arguments that this adds follow all declared ones."""
        return declared

    def refusal(self, message: str) -> ArgumentError:
        return ArgumentError(self.location, f"`{self.name}` {message}")

    def undetermined(self) -> CompileError:
        return CompileError(
            self.location,
            f"`{self.name}` is STATIC, so the kernel cannot be compiled without arguments",
            help="give its extents, element type or default value, or use kernel.specialize(...)",
        )


@dataclass(frozen=True)
class ScalarParameter(Parameter):
    type: Attribute

    def variant(self, argument: Any, passed: list[Any], extents: list[int]) -> Hashable:
        passed.append(argument)
        return None

    def only_variant(self) -> Hashable:
        return None

    def declare(self, variant: Any, block: Block) -> Any:
        return _add_argument(block, self.type, self.name)

    def value(self, variant: Any, declared: Any, block: Block) -> Any:
        return Scalar.widened(declared)


@dataclass(frozen=True)
class ArrayParameter(Parameter):
    """Its variant is an element type and a shape, in which each DYNAMIC extent is None."""

    spec: Spec
    is_tensor: bool

    def variant(self, argument: Any, passed: list[Any], extents: list[int]) -> Hashable:
        # Imported here because compiling never needs NumPy.
        from ptoc.language.arrays import as_array, element_type

        if not hasattr(argument, "is_planned"):
            argument = as_array(argument, f"`{self.name}`")
        passed.append(argument)
        dtype = self.spec.dtype
        dtype = element_type(argument.dtype, f"`{self.name}`") if dtype is STATIC else dtype
        return dtype, self._match(argument.shape, extents) if self.is_tensor else ()

    def _match(self, shape: tuple[int, ...], extents: list[int]) -> tuple[int | None, ...]:
        wanted = [*self.spec.extents]
        wanted += [STATIC] * (len(shape) - len(wanted)) * self.spec.is_open
        pairs = [*zip(wanted, shape, strict=False)]
        if len(wanted) != len(shape) or any(isinstance(w, int) and w != n for w, n in pairs):
            shown = show_shape([extent if isinstance(extent, int) else None for extent in wanted])
            raise self.refusal(f"must be {shown}, not {show_shape(shape) or 'a scalar'}")
        extents += [size for extent, size in pairs if extent is DYNAMIC]
        return tuple(None if extent is DYNAMIC else size for extent, size in pairs)

    def only_variant(self) -> Hashable:
        shape = self.spec.shape if self.is_tensor else ()
        if {STATIC, ...} & {*shape, self.spec.dtype}:
            raise self.undetermined()
        return self.spec.dtype, tuple(None if extent is DYNAMIC else extent for extent in shape)

    def declare(self, variant: Any, block: Block) -> Any:
        return _add_argument(block, PtrType(variant[0]), self.name)

    def value(self, variant: Any, declared: Any, block: Block) -> Any:
        if not self.is_tensor:
            return Ptr(declared)
        sizes: Any = variant[1] or (1,)
        shape = [
            Scalar(_add_argument(block, INDEX, f"{self.name}_dim{axis}"), natural=True)
            if size is None
            else size
            for axis, size in enumerate(sizes)
        ]
        return Tensor(declared, shape)


def parameters_of(function: FunctionType, source: Source) -> list[Parameter]:
    nodes = {n.arg: n for n in ast.walk(source.tree.args) if isinstance(n, ast.arg)}
    parameters = list[Parameter]()
    for name, given in inspect.signature(function).parameters.items():
        location, annotation = source.location(nodes[name]), given.annotation
        if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD) or annotation is given.empty:
            raise CompileError(
                location,
                f"`{name}` must be one parameter, with an annotation",
                help="use pl.Tensor[[...], dtype], pl.Ptr, a pl.DT_ type, int, float or pl.STATIC",
            )
        if type(annotation) is str:
            try:
                annotation = eval(annotation, {}, surroundings(function))
            except Exception as error:
                raise CompileError(location, f"cannot read this annotation: {error}") from error
        parameters.append(_parameter(annotation, name, location, given.default))
    return parameters


def _parameter(annotation: Any, *common: Any) -> Parameter:
    kind, spec = annotation, Spec()
    if get_origin(annotation) is Annotated:
        kind, spec = get_args(annotation)[:2]
    if kind is Tensor or kind is Ptr:
        return ArrayParameter(*common, spec=spec, is_tensor=kind is Tensor)
    if kind is int or kind is Scalar or kind is DYNAMIC:
        return ScalarParameter(*common, type=INDEX)
    if isinstance(dtype := DType.F32 if kind is float else kind, DType):
        return ScalarParameter(*common, type=dtype.scalar_type)
    return Parameter(*common)
