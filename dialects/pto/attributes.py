"""Attributes that several families of ops share."""

from enum import StrEnum
from typing import TypeVar

from xdsl.ir import Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ptoc.dialects.asm.internals import type_argument
from ptoc.target import Pipe, Space

_Enum = TypeVar("_Enum", bound=StrEnum)


class EnumAttr(Data[_Enum]):
    @classmethod
    def enum(cls) -> type[_Enum]:
        return type_argument(cls)

    @classmethod
    def parse_member(cls, parser: AttrParser) -> _Enum:
        start = parser.pos
        try:
            return cls.enum()(parser.parse_optional_identifier_or_str_literal())
        except ValueError:
            parser.raise_error(f"expected one of {', '.join(cls.enum())}", start)


class BracketedEnum(EnumAttr[_Enum]):
    """An enum spelt `#pto.name<value>`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _Enum:
        with parser.in_angle_brackets():
            return cls.parse_member(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class SpacedEnum(EnumAttr[_Enum], SpacedOpaqueSyntaxAttribute):
    """An enum spelt `#pto<name value>`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _Enum:
        return cls.parse_member(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


@irdl_attr_definition
class PipeAttr(BracketedEnum[Pipe]):
    name = "pto.pipe"


@irdl_attr_definition
class AddressSpaceAttr(BracketedEnum[Space]):
    name = "pto.address_space"


class KernelKind(StrEnum):
    CUBE = "cube"
    VECTOR = "vector"


@irdl_attr_definition
class KernelKindAttr(BracketedEnum[KernelKind]):
    name = "pto.kernel_kind"


class TensorLayout(StrEnum):
    ND = "nd"
    DN = "dn"
    NZ = "nz"
    MX_A_ZZ = "mx_a_zz"
    MX_B_NN = "mx_b_nn"

    @property
    def holds_scales(self) -> bool:
        """Whether a matrix is stored as 16x2 boxes of MX scales, whatever its strides say."""
        return self in (TensorLayout.MX_A_ZZ, TensorLayout.MX_B_NN)


@irdl_attr_definition
class TensorLayoutAttr(BracketedEnum[TensorLayout]):
    name = "pto.layout"
