"""Element types."""

from enum import Enum, StrEnum, auto
from typing import Self

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from ptoc.target import BLOCK_BYTES, PerTarget, Target


class ElementKind(Enum):
    SIGNLESS = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    FLOAT = auto()
    LOW_PRECISION = auto()
    """A float of 8 bits or fewer. No scalar has such a type."""


_SIGNEDNESS = {
    ElementKind.SIGNLESS: builtin.Signedness.SIGNLESS,
    ElementKind.SIGNED: builtin.Signedness.SIGNED,
    ElementKind.UNSIGNED: builtin.Signedness.UNSIGNED,
}


class DType(StrEnum):
    """A row gives the spelling, the bytes, the kind, NumPy's name and a float's scalar type."""

    I8 = "i8", 1, ElementKind.SIGNLESS, "int8"
    I16 = "i16", 2, ElementKind.SIGNLESS, "int16"
    I32 = "i32", 4, ElementKind.SIGNLESS, "int32"
    I64 = "i64", 8, ElementKind.SIGNLESS, "int64"
    SI8 = "si8", 1, ElementKind.SIGNED, "int8"
    SI16 = "si16", 2, ElementKind.SIGNED, "int16"
    SI32 = "si32", 4, ElementKind.SIGNED, "int32"
    SI64 = "si64", 8, ElementKind.SIGNED, "int64"
    UI8 = "ui8", 1, ElementKind.UNSIGNED, "uint8"
    UI16 = "ui16", 2, ElementKind.UNSIGNED, "uint16"
    UI32 = "ui32", 4, ElementKind.UNSIGNED, "uint32"
    UI64 = "ui64", 8, ElementKind.UNSIGNED, "uint64"
    F16 = "f16", 2, ElementKind.FLOAT, "float16", builtin.f16
    BF16 = "bf16", 2, ElementKind.FLOAT, "bfloat16", builtin.bf16
    F32 = "f32", 4, ElementKind.FLOAT, "float32", builtin.f32
    F8E4M3 = "f8E4M3FN", 1, ElementKind.LOW_PRECISION, "float8_e4m3fn"
    F8E4M3_IEEE = "f8E4M3", 1, ElementKind.LOW_PRECISION, "float8_e4m3fn"
    """The chip has one e4m3 format, and ptoas takes this spelling for it too."""
    F8E5M2 = "f8E5M2", 1, ElementKind.LOW_PRECISION, "float8_e5m2"
    F8E8M0 = "!pto.f8E8M0", 1, ElementKind.LOW_PRECISION, "float8_e8m0fnu"
    # No NumPy type holds these as the chip does, so their arrays are of bytes.
    HIF8 = "!pto.hif8", 1, ElementKind.LOW_PRECISION, "uint8"
    F4E1M2X2 = "!pto.f4E1M2x2", 1, ElementKind.LOW_PRECISION, "uint8"
    F4E2M1X2 = "!pto.f4E2M1x2", 1, ElementKind.LOW_PRECISION, "uint8"
    # Read and verified, so that an invalid kernel is told so, but never compiled.
    F64 = "f64", 8, ElementKind.FLOAT, "", builtin.f64

    size: int
    """Bytes in one element."""
    kind: ElementKind
    numpy_name: str
    """Empty for a type that ptoc cannot run."""
    scalar_type: Attribute
    """The type of an SSA value that holds one element."""
    is_integer: bool

    def __new__(
        cls,
        spelling: str,
        size: int = 0,
        kind: ElementKind = ElementKind.FLOAT,
        numpy_name: str = "",
        scalar_type: Attribute = builtin.f32,
    ) -> Self:
        dtype = str.__new__(cls, spelling)
        dtype._value_, dtype.size, dtype.kind, dtype.numpy_name = spelling, size, kind, numpy_name
        dtype.is_integer, dtype.scalar_type = kind in _SIGNEDNESS, scalar_type
        if dtype.is_integer:
            dtype.scalar_type = builtin.IntegerType(8 * size, _SIGNEDNESS[kind])
        return dtype

    @property
    def is_low_precision(self) -> bool:
        return self.kind is ElementKind.LOW_PRECISION

    @property
    def is_packed(self) -> bool:
        """Whether a byte holds two values, the first in its low bits."""
        return self in (DType.F4E1M2X2, DType.F4E2M1X2)

    @property
    def is_covered(self) -> bool:
        return bool(self.numpy_name)

    @property
    def is_unsigned(self) -> bool:
        return self.kind is ElementKind.UNSIGNED

    @property
    def signless(self) -> "DType":
        """The integer type of the same width without a sign, or the type itself."""
        return _SIGNLESS[self.size] if self.is_integer else self


_SIGNLESS = {dtype.size: dtype for dtype in DType if dtype.kind is ElementKind.SIGNLESS}
_BY_SCALAR_TYPE = {dtype.scalar_type: dtype for dtype in DType if not dtype.is_low_precision}


def dtype_of(scalar_type: Attribute) -> DType | None:
    return _BY_SCALAR_TYPE.get(scalar_type)


def per_block(dtype: DType) -> int:
    return BLOCK_BYTES // dtype.size


class ByArch(PerTarget[list[str]]):
    """The element types that an op takes on each target. `i32` stands for `si32` and `ui32` too."""

    def allows(self, target: Target, dtype: DType) -> bool:
        names = self[target]
        return dtype in names or dtype.signless in names


def by_arch(a3: str, a5: str | None = None) -> ByArch:
    return ByArch(a3.split(), (a3 if a5 is None else a5).split())


UP_TO_32_BITS = by_arch("i8 i16 i32 f16 bf16 f32")
UP_TO_64_BITS = by_arch("i8 i16 i32 i64 f16 bf16 f32")
