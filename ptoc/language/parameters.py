"""A kernel's parameters: what each asks of its argument, and what the kernel then sees."""

import inspect
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, Block, SSAValue

from ptoc.diagnostics import ArgumentError, CompileError, Location
from ptoc.dialects.asm.locations import set_name
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.types import PtrType, show_shape
from ptoc.language.emitter import describe, emitter
from ptoc.language.names import DYNAMIC, STATIC
from ptoc.language.ranges import NATURAL
from ptoc.language.scalars import INDEX, Scalar, values_of
from ptoc.language.structs import make_tuple
from ptoc.language.tensors import Ptr, Spec, Tensor

if TYPE_CHECKING:
    from ptoc.interp.machine.values import Array


def _add_argument(block: Block, type: Attribute, name: str) -> SSAValue:
    argument = block.insert_arg(type, len(block.args))
    set_name(argument, name if name.isascii() else None)
    return argument


class _StaticValue(NamedTuple):
    kind: type
    value: object
    spelling: str


class _ArrayType(NamedTuple):
    dtype: DType
    shape: tuple[int | None, ...]
    """Each DYNAMIC extent is None."""


NamedExtents = dict[str, tuple[int, str]]
"""Each DYNAMIC extent by its name, with the parameter that first gave it."""


def constants_in(signature: Iterable[Hashable]) -> list[object]:
    return [variant.value for variant in signature if isinstance(variant, _StaticValue)]


@dataclass(frozen=True)
class Parameter:
    """A compile-time constant, unless a subclass says otherwise."""

    name: str
    location: Location
    default: object
    is_lenient: bool = field(default=False, kw_only=True)
    """Whether it takes arguments as PyPTO does, which passes them as C types."""

    def variant(self, argument: object, passed: list[object], extents: NamedExtents) -> Hashable:
        """What compiling needs to know of an argument. Records what a launch passes."""
        if not isinstance(argument, Hashable):
            raise self.refusal(
                f"is a constant, so it must be hashable, unlike {describe(argument)}",
                help="annotate an array as pl.Tensor, and give a list as a tuple",
            )
        # Values can be equal and yet act differently, as (1, 0.0) and (True, -0.0) do.
        value: object = argument
        is_told_apart = isinstance(argument, tuple | frozenset | float) or is_dataclass(argument)
        return _StaticValue(type(value), value, repr(value) if is_told_apart else "")

    def only_variant(self) -> Hashable:
        """The variant, if it does not depend on the argument."""
        if self.default is inspect.Parameter.empty:
            raise self.undetermined()
        return self.variant(self.default, [], {})

    def declare(self, variant: Hashable, block: Block) -> list[SSAValue]:
        """Adds the function's arguments for it."""
        return []

    def value(self, variant: Hashable, declared: Iterator[SSAValue], block: Block) -> object:
        """What the kernel sees. Any more arguments that this adds follow all declared ones."""
        return cast(_StaticValue, variant).value

    def refusal(self, message: str, help: str = "") -> ArgumentError:
        return ArgumentError(self.location, f"`{self.name}` {message}", help=help)

    def undetermined(self) -> CompileError:
        return CompileError(
            self.location,
            f"`{self.name}` is STATIC, so the kernel cannot be compiled without arguments",
            help="give its extents, element type or default value, or use kernel.specialize(...)",
        )


@dataclass(frozen=True)
class ScalarParameter(Parameter):
    type: Attribute

    def variant(self, argument: object, passed: list[object], extents: NamedExtents) -> Hashable:
        number = cast(Any, argument).item() if getattr(argument, "shape", None) == () else argument
        if self.is_lenient and self._values and isinstance(number, int):
            count = self._values.stop - self._values.start
            if self._values.stop <= number < count:  # The same bits, read as unsigned.
                argument = number = number - count
        if self._values and isinstance(number, int) and int(number) not in self._values:
            raise self.refusal(f"must be from {self._values[0]} to {self._values[-1]}")
        passed.append(argument)
        return None

    @cached_property
    def _values(self) -> range | None:
        """The integers that its type holds, and that are still themselves when widened."""
        if isinstance(self.type, AnyFloat):
            return None
        values = values_of(self.type)
        return range(values.start, min(values.stop, values_of(INDEX).stop))

    def only_variant(self) -> Hashable:
        return None

    def declare(self, variant: Hashable, block: Block) -> list[SSAValue]:
        return [_add_argument(block, self.type, self.name)]

    def value(self, variant: Hashable, declared: Iterator[SSAValue], block: Block) -> object:
        return Scalar.widened(next(declared))


@dataclass(frozen=True)
class ArrayParameter(Parameter):
    spec: Spec
    is_tensor: bool

    def variant(self, argument: object, passed: list[object], extents: NamedExtents) -> Hashable:
        # Imported here because compiling never needs NumPy.
        from ptoc.language.host_arrays import as_array, as_elements, element_type

        name = f"`{self.name}`"
        dtype = self.spec.dtype
        if hasattr(argument, "is_planned"):
            array = cast("Array", argument)
        elif isinstance(dtype, DType):
            is_raw = self.is_lenient and not self.is_tensor
            array = as_elements(argument, dtype, name, is_raw)
        else:
            array = as_array(argument, name)
        passed.append(array)
        dtype = dtype if isinstance(dtype, DType) else element_type(array.dtype, name)
        return _ArrayType(dtype, self._match(array.shape, extents) if self.is_tensor else ())

    def _match(self, shape: tuple[int, ...], extents: NamedExtents) -> tuple[int | None, ...]:
        wanted = [*self.spec.extents]
        wanted += [STATIC] * (len(shape) - len(wanted)) * self.spec.is_open
        pairs = [*zip(wanted, shape, strict=False)]
        if len(wanted) != len(shape) or any(isinstance(w, int) and w != n for w, n in pairs):
            shown = show_shape([extent if isinstance(extent, int) else None for extent in wanted])
            raise self.refusal(f"must be {shown}, not {show_shape(shape) or 'a scalar'}")
        for axis, (extent, size) in enumerate(pairs):
            if name := self._extent_name(axis):
                known, giver = extents.setdefault(name, (size, self.name))
                if known != size:
                    cause = f"`{giver}` makes `{extent}` {known}"
                    raise self.refusal(f"has {size} on axis {axis}, but {cause}")
        return tuple(None if self._extent_name(axis) else n for axis, n in enumerate(shape))

    def _extent_name(self, axis: int) -> str:
        """That of the argument which passes an extent, if it is a run-time value."""
        extent = self.spec.extents[axis] if axis < len(self.spec.extents) else STATIC
        return extent if isinstance(extent, str) else f"{self.name}.{axis}" * (extent is DYNAMIC)

    def only_variant(self) -> Hashable:
        shape = self.spec.shape if self.is_tensor else ()
        if {STATIC, ...} & {*shape, self.spec.dtype}:
            raise self.undetermined()
        sizes = tuple(extent if isinstance(extent, int) else None for extent in shape)
        return _ArrayType(cast(DType, self.spec.dtype), sizes)

    def declare(self, variant: Hashable, block: Block) -> list[SSAValue]:
        return [_add_argument(block, PtrType(cast(_ArrayType, variant).dtype), self.name)]

    def value(self, variant: Hashable, declared: Iterator[SSAValue], block: Block) -> object:
        if not self.is_tensor:
            return Ptr(next(declared))
        sizes = cast(_ArrayType, variant).shape or (1,)
        shape = [
            self._extent(self._extent_name(axis), block) if size is None else size
            for axis, size in enumerate(sizes)
        ]
        return Tensor(next(declared), shape, layout=self.spec.layout, is_whole_array=True)

    def _extent(self, name: str, block: Block) -> Scalar:
        if name not in (known := emitter().extents):
            known[name] = Scalar(_add_argument(block, INDEX, name.replace(".", "_dim")), NATURAL)
        return known[name]


@dataclass(frozen=True)
class ListParameter(ArrayParameter):
    """A field such as `int[4]`, which reaches the kernel as a tensor."""

    def variant(self, argument: object, passed: list[object], extents: NamedExtents) -> Hashable:
        from ptoc.language.host_arrays import from_numbers

        array = from_numbers(argument, cast(DType, self.spec.dtype), f"`{self.name}`")
        return super().variant(array, passed, extents)


@dataclass(frozen=True)
class TilingParameter(Parameter):
    """A dataclass of run-time numbers. Each field is a parameter of the compiled kernel."""

    kind: type
    fields: dict[str, Parameter]

    def variant(self, argument: object, passed: list[object], extents: NamedExtents) -> Hashable:
        if not isinstance(argument, self.kind):
            raise self.refusal(f"must be a {self.kind.__name__}, not {describe(argument)}")
        for name, each in self.fields.items():
            each.variant(getattr(argument, name), passed, extents)
        return None

    def only_variant(self) -> Hashable:
        return None

    def declare(self, variant: Hashable, block: Block) -> list[SSAValue]:
        return [
            v for each in self.fields.values() for v in each.declare(each.only_variant(), block)
        ]

    def value(self, variant: Hashable, declared: Iterator[SSAValue], block: Block) -> object:
        fields = self.fields.items()
        return make_tuple(
            **{k: each.value(each.only_variant(), declared, block) for k, each in fields}
        )
