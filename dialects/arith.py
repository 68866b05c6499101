"""The ops of MLIR's arith dialect that xDSL lacks."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure

from ptoc.dialects.pto.rules import require


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    """Converts to or from an index, extending with zeros."""

    name = "arith.index_castui"

    input = operand_def(IntegerType | IndexType)
    result = result_def(IntegerType | IndexType)

    traits = traits_def(Pure())

    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"

    def verify_(self) -> None:
        ends = {type(self.input.type), type(self.result.type)}
        require(len(ends) == 2, "expects an index on one side, and an integer on the other")


@irdl_op_definition
class RemFOp(arith.FloatingPointLikeBinaryOperation):
    """The remainder, with the sign of the dividend."""

    name = "arith.remf"

    traits = traits_def(Pure())


Arith = Dialect(
    "arith", [*arith.Arith.operations, IndexCastUIOp, RemFOp], [*arith.Arith.attributes]
)
