"""What the ops that can read an accumulator share: ReLU and quantisation on the way out."""

from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar, Self

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue
from xdsl.irdl import AttrSizedOperandSegments, irdl_attr_definition, opt_operand_def, opt_prop_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.conditions import TileFacts, units
from ptoc.dialects.pto.dtypes import ByArch, DType
from ptoc.dialects.pto.op import TileOp, TileValue, may_read
from ptoc.dialects.pto.rules import in_space, require
from ptoc.dialects.pto.synchronisation import Handshake
from ptoc.dialects.pto.types import TileBufType
from ptoc.target import Space, Target

FRACTAL_ROWS = 16


class Relu(StrEnum):
    NONE = "no_relu"
    NORMAL = "normal_relu"
    SCALAR = "scalar_relu"
    VECTOR = "vector_relu"
    PIECEWISE = "pwl"


@irdl_attr_definition
class ReluAttr(SpacedEnum[Relu]):
    name = "pto.relu_pre_mode"


class Phase(StrEnum):
    """Where an op stands in a sum over several products."""

    UNSPECIFIED = "unspecified"
    PARTIAL = "partial"
    FINAL = "final"


@irdl_attr_definition
class StorePhaseAttr(SpacedEnum[Phase]):
    name = "pto.st_phase"


def handshake_of(
    phase: SpacedEnum[Phase] | None, accumulator: SSAValue, *, is_product: bool = False
) -> Handshake | None:
    if phase is None or phase.data is Phase.UNSPECIFIED:
        return None
    return Handshake(accumulator, is_product, phase.data is Phase.FINAL)


Conversions = dict[DType, ByArch]
"""What each type of accumulator can become."""


def check_conversion(allowed: Conversions, target: Target, src: DType, dst: DType) -> None:
    results = allowed.get(src.signless)
    require(results, f"expects an accumulator of f32 or i32, not {src}")
    if results and not results.allows(target, dst):
        options = ", ".join(results[target]) or "nothing"
        require(False, f"in this form converts {src} to {options} on {target}, not to {dst}")


def check_moved(target: Target, *dtypes: DType) -> None:
    for dtype in dtypes:
        moves = target.has_low_precision if dtype.is_low_precision else dtype.is_covered
        require(moves, f"cannot move {dtype} on {target}")


class FixpipeOp(TileOp):
    """`fp` holds a quantisation parameter for each column, and `pre_quant` one for them all."""

    fp = may_read()
    pre_quant = opt_operand_def(i64)
    relu_mode = opt_prop_def(ReluAttr, prop_name="reluPreMode")

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    FP_LEAD: ClassVar[str] = "fp"
    """What stands before `%fp : type`."""

    PRE_QUANT_LEAD: ClassVar[str | None] = ","
    """The same for `pre_quant`, or None if it is listed with the other operands."""

    @property
    def source(self) -> TileValue:
        return SSAValue.get(self.operands[0], type=TileBufType)

    @property
    def relu(self) -> Relu:
        return self.relu_mode.data if self.relu_mode else Relu.NONE

    @property
    def quantises(self) -> bool:
        return self.fp is not None or self.pre_quant is not None

    def check(self, target: Target) -> None:
        require(self.fp is None or self.pre_quant is None, "takes fp or a scalar, but not both")
        in_space(Space.SCALING, fp=self.fp)
        space = self.source.type.space
        if self.quantises or self.relu is not Relu.NONE:
            require(space is Space.ACC, f"can quantise or apply ReLU only from acc, not {space}")

    def accumulator_pitch(self, acc: TileFacts, target: Target) -> int:
        """The fractals that it takes each column of an accumulator to have."""
        return units(acc.type.rows, FRACTAL_ROWS)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_keyword("ins")
        parser.parse_punctuation("(")
        ins = _parse_typed(parser, syntax.parse_names(parser))
        count = sum(not (slot.optional or slot.in_outs) for slot in cls.slots())
        fp = _parse_clause(parser, cls.FP_LEAD)
        if cls.PRE_QUANT_LEAD is None:
            pre_quant = ins.pop() if len(ins) > count else None
        else:
            pre_quant = _parse_clause(parser, cls.PRE_QUANT_LEAD)
        if fp and fp.type == i64 and cls.FP_LEAD == cls.PRE_QUANT_LEAD and not pre_quant:
            fp, pre_quant = None, fp  # ptoas prints this form, though it cannot read it.
        parser.parse_punctuation(")")
        outs, _ = syntax.parse_group(parser, "outs")
        require((len(ins), len(outs)) == (count, 1), f"expects {count} in ins and 1 in outs")
        return cls.from_parsed([*ins, *outs, fp, pre_quant], parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        ins = [getattr(self, s.name) for s in self.slots() if not (s.optional or s.in_outs)]
        if self.pre_quant is not None and self.PRE_QUANT_LEAD is None:
            ins.append(self.pre_quant)
        syntax.emit(printer, " ins(", ins)
        syntax.print_types_of(printer, ins)
        for lead, value in ((self.FP_LEAD, self.fp), (self.PRE_QUANT_LEAD, self.pre_quant)):
            if lead and value is not None:
                syntax.emit(printer, ", " if lead == "," else f" {lead} ", value, " : ", value.type)
        printer.print_string(")")
        syntax.print_group(printer, "outs", self.written(in_outs=True))
        printer.print_op_attributes(self.entries())


def _parse_typed(parser: Parser, names: Sequence[UnresolvedOperand]) -> list[SSAValue]:
    """Reads a type for each name and no more, as a comma may start the next clause."""
    values = list[SSAValue]()
    for name in names:
        parser.parse_punctuation("," if values else ":")
        values.append(parser.resolve_operand(name, parser.parse_type()))
    return values


def _parse_clause(parser: Parser, lead: str) -> SSAValue | None:
    if parser.parse_optional_characters(lead) is None:
        return None
    return _parse_typed(parser, [parser.parse_unresolved_operand()])[0]
