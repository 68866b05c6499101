"""Element types."""

from enum import StrEnum
from functools import cached_property

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from ptoc.target import Target


class DType(StrEnum):
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    SI8 = "si8"
    SI16 = "si16"
    SI32 = "si32"
    SI64 = "si64"
    UI8 = "ui8"
    UI16 = "ui16"
    UI32 = "ui32"
    UI64 = "ui64"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    # Read and verified, so that an invalid kernel is told so, but never compiled.
    F64 = "f64"
    F8E4M3 = "f8E4M3FN"
    F8E4M3_IEEE = "f8E4M3"
    F8E5M2 = "f8E5M2"
    F8E8M0 = "!pto.f8E8M0"
    HIF8 = "!pto.hif8"
    F4E1M2X2 = "!pto.f4E1M2x2"
    F4E2M1X2 = "!pto.f4E2M1x2"

    @cached_property
    def is_low_precision(self) -> bool:
        return self.startswith(("f8", "!"))

    @property
    def is_covered(self) -> bool:
        return not self.is_low_precision and self is not DType.F64

    @cached_property
    def size(self) -> int:
        """Bytes in one element."""
        return 1 if self.is_low_precision else int(self.lstrip("subfi")) // 8

    @cached_property
    def is_integer(self) -> bool:
        return self.startswith(("i", "si", "ui"))

    @property
    def is_unsigned(self) -> bool:
        return self.startswith("ui")

    @property
    def signless(self) -> "DType":
        """The integer type of the same width without a sign, or the type itself."""
        return DType(self.lstrip("su"))

    @property
    def scalar_type(self) -> Attribute:
        """The type of an SSA value that holds one element."""
        if not self.is_integer:
            return _FLOATS.get(self, builtin.f32)
        signs = {"s": builtin.Signedness.SIGNED, "u": builtin.Signedness.UNSIGNED}
        return builtin.IntegerType(self.size * 8, signs.get(self[0], builtin.Signedness.SIGNLESS))


_FLOATS = {DType.F16: builtin.f16, DType.BF16: builtin.bf16, DType.F64: builtin.f64}
_BY_SCALAR_TYPE = {dtype.scalar_type: dtype for dtype in DType if not dtype.is_low_precision}


def dtype_of(scalar_type: Attribute) -> DType | None:
    return _BY_SCALAR_TYPE.get(scalar_type)


class ByArch:
    """The element types that an op takes on each target. `i32` stands for `si32` and `ui32` too."""

    def __init__(self, a3: str, a5: str) -> None:
        self._names = {"a3": a3.split(), "a5": a5.split()}

    def names(self, target: Target) -> list[str]:
        return self._names[target.name]

    def allows(self, target: Target, dtype: DType) -> bool:
        names = self.names(target)
        return dtype in names or dtype.signless in names


def by_arch(a3: str, a5: str | None = None) -> ByArch:
    return ByArch(a3, a3 if a5 is None else a5)
