"""Vector ops that work on each element of the valid region by itself."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def

from ptoc.dialects import rules
from ptoc.dialects.dtypes import ByArch, by_arch
from ptoc.dialects.op import SCALAR, TileOp, reads, writes
from ptoc.target import Space, Target

ARITHMETIC = by_arch(a3="i16 i32 f16 f32", a5="i8 i16 i32 i64 f16 bf16 f32")


class ElementwiseOp(TileOp):
    """Row-major UB tiles of one element type and one valid shape."""

    DTYPES: ClassVar[ByArch] = ARITHMETIC

    def check(self, target: Target) -> None:
        tiles = {slot.name: getattr(self, slot.name) for slot in self.slots() if slot.access}
        rules.in_space(Space.VEC, **tiles)
        rules.row_major(**tiles)
        rules.same_dtype(**tiles)
        rules.same_valid_shape(**tiles)
        rules.dtype_in(self.DTYPES, target, **tiles)


class BinaryVectorOp(ElementwiseOp):
    src0 = reads()
    src1 = reads()
    dst = writes()


class VectorScalarOp(ElementwiseOp):
    src = reads()
    scalar = operand_def(SCALAR)
    dst = writes()


@irdl_op_definition
class TAddOp(BinaryVectorOp):
    """dst[i, j] = src0[i, j] + src1[i, j]."""

    name = "pto.tadd"


@irdl_op_definition
class TMulOp(BinaryVectorOp):
    """dst[i, j] = src0[i, j] * src1[i, j]."""

    name = "pto.tmul"


@irdl_op_definition
class TAddSOp(VectorScalarOp):
    """dst[i, j] = src[i, j] + scalar."""

    name = "pto.tadds"


@irdl_op_definition
class TMulSOp(VectorScalarOp):
    """dst[i, j] = src[i, j] * scalar."""

    name = "pto.tmuls"
