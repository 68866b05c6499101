"""Pushes, pops and frees. An entry is a tile, which moves, or a view of a slot in GM."""

from enum import Enum, IntEnum, auto
from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, f32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.op import PTOOp, Role
from ptoc.dialects.pto.ops.pipe_setup import FieldsOp, PipeHandleType
from ptoc.dialects.pto.rules import require
from ptoc.dialects.pto.types import TensorViewType, TileBufType
from ptoc.target import Target

_ENTRY = Role(TileBufType | TensorViewType, "a tile or a tensor view")
_HANDLE = Role(PipeHandleType, "a pipe")


class Split(IntEnum):
    """What each vector core gets or gives. Core 0 has the first part, and any odd line."""

    NONE = 0
    ROWS = 1
    COLUMNS = 2
    ODD_ROWS = 3
    ODD_COLUMNS = 4


class PipeVerb(Enum):
    ALLOCATE = auto()
    PUSH = auto()
    POP = auto()
    FREE = auto()

    @property
    def produces(self) -> bool:
        return self in (PipeVerb.ALLOCATE, PipeVerb.PUSH)


class PipeUserOp(FieldsOp):
    """An op spelt `(operands : types) {fields}`, that names a pipe by an `id` or by a value."""

    KIND: ClassVar[KernelKind | None] = None
    """The kind of core that the op's name is for."""

    @property
    def handle(self) -> SSAValue | None:
        return next((v for v in self.operands if isinstance(v.type, PipeHandleType)), None)

    @property
    def subblock(self) -> SSAValue | None:
        """What stands for the vector core's own index in a split."""
        return next((value for value in self.operands if value.type == i64), None)

    @classmethod
    def arrange(cls, given: list[SSAValue], subblock: SSAValue | None) -> list[SSAValue | None]:
        """A value or None for each declared operand."""
        return [*given, subblock]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        given, subblock = list[SSAValue](), None
        if parser.parse_optional_punctuation("("):
            given = cls.parse_operands(parser)
            parser.parse_punctuation(")")
        entries = cls.parse_fields(parser)
        if parser.parse_optional_keyword("aiv_subblockid"):
            with parser.in_parens():
                subblock = parser.parse_operand(i64)
        entries |= parser.parse_optional_attr_dict()
        results = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
        return cls.from_parsed(cls.arrange(given, subblock), entries, results)

    @classmethod
    def parse_operands(cls, parser: Parser) -> list[SSAValue]:
        return syntax.parse_types_of(parser, syntax.parse_names(parser))

    def print(self, printer: Printer) -> None:
        if listed := [value for value in self.operands if value is not self.subblock]:
            syntax.emit(printer, "(", listed)
            if listed[0].type != IndexType():
                syntax.print_types_of(printer, listed)
            printer.print_string(")")
        self.print_fields(printer)
        if self.subblock is not None:
            syntax.emit(printer, " aiv_subblockid(", self.subblock, ")")
        self.print_other_entries(printer)
        for result in self.results:
            syntax.emit(printer, " -> ", result.type)


class PipeTrafficOp(PipeUserOp):
    split_mode = prop_def(IntegerAttr, prop_name="split")

    VERB: ClassVar[PipeVerb]
    FIELDS: ClassVar = ("id", "split")

    @property
    def split(self) -> Split:
        return Split(self.number("split"))

    @property
    def entry(self) -> SSAValue | None:
        """The tile or the view that it moves, gives or rebinds."""
        return next((v for v in (*self.results, *self.operands) if _is_entry(v.type)), None)

    def check(self, target: Target) -> None:
        require(0 <= self.number("split") < len(Split), f"expects a split of 0 to {len(Split) - 1}")


def _is_entry(type: Attribute) -> bool:
    return isinstance(type, TileBufType | TensorViewType)


class NumberedTrafficOp(PipeTrafficOp):
    id = opt_prop_def(IntegerAttr)


class NumberedAllocOp(NumberedTrafficOp):
    VERB: ClassVar = PipeVerb.ALLOCATE

    slot = result_def(TensorViewType)


class NumberedPushOp(NumberedTrafficOp):
    VERB: ClassVar = PipeVerb.PUSH

    pushed = operand_def(_ENTRY)
    subblock_id = opt_operand_def(i64)


class NumberedPopOp(NumberedTrafficOp):
    VERB: ClassVar = PipeVerb.POP

    valid_row = opt_operand_def(IndexType)
    valid_col = opt_operand_def(IndexType)
    subblock_id = opt_operand_def(i64)
    popped = result_def(_ENTRY)

    @classmethod
    def parse_operands(cls, parser: Parser) -> list[SSAValue]:
        return [parser.resolve_operand(name, IndexType()) for name in syntax.parse_names(parser)]

    @classmethod
    def arrange(cls, given: list[SSAValue], subblock: SSAValue | None) -> list[SSAValue | None]:
        require(len(given) in (0, 2), "expects both valid extents, or neither")
        return [*(given or [None, None]), subblock]


class NumberedFreeOp(NumberedTrafficOp):
    VERB: ClassVar = PipeVerb.FREE

    freed = opt_operand_def(_ENTRY)


class TAllocToVectorOp(NumberedAllocOp):
    """On the cube: waits for room in a pipe of GM entries, and gives the next slot."""

    name = "pto.talloc_to_aiv"
    KIND: ClassVar = KernelKind.CUBE


class TAllocToCubeOp(NumberedAllocOp):
    """On a vector core: waits for room in a pipe of GM entries, and gives its part of a slot."""

    name = "pto.talloc_to_aic"
    KIND: ClassVar = KernelKind.VECTOR


class TPushToVectorOp(NumberedPushOp):
    """On the cube: sends an accumulator, or a slot that it has filled, to the vector cores."""

    name = "pto.tpush_to_aiv"
    KIND: ClassVar = KernelKind.CUBE


class TPushToCubeOp(NumberedPushOp):
    """On a vector core: sends a tile, or a slot that it has filled, to the cube."""

    name = "pto.tpush_to_aic"
    KIND: ClassVar = KernelKind.VECTOR


class TPopFromCubeOp(NumberedPopOp):
    """On a vector core: waits for the next entry, and gives its part of it."""

    name = "pto.tpop_from_aic"
    KIND: ClassVar = KernelKind.VECTOR

    irdl_options = (AttrSizedOperandSegments(as_property=True),)


class TPopFromVectorOp(NumberedPopOp):
    """On the cube: waits for the next entry, and gives it."""

    name = "pto.tpop_from_aiv"
    KIND: ClassVar = KernelKind.CUBE

    irdl_options = (AttrSizedOperandSegments(as_property=True),)


class TFreeFromCubeOp(NumberedFreeOp):
    """On a vector core: gives back the slot that was popped last."""

    name = "pto.tfree_from_aic"
    KIND: ClassVar = KernelKind.VECTOR


class TFreeFromVectorOp(NumberedFreeOp):
    """On the cube: gives back the slot that was popped last."""

    name = "pto.tfree_from_aiv"
    KIND: ClassVar = KernelKind.CUBE


class LoweredTransferOp(PipeTrafficOp):
    given = operand_def(_ENTRY)
    pipe_handle = operand_def(_HANDLE)
    subblock_id = opt_operand_def(i64)


class TAllocOp(LoweredTransferOp):
    """Waits for room in a pipe of GM entries, and points a declared view at the next slot."""

    name = "pto.talloc"
    VERB: ClassVar = PipeVerb.ALLOCATE


class TPushOp(LoweredTransferOp):
    """Sends a tile, or a slot that has been filled, down a pipe."""

    name = "pto.tpush"
    VERB: ClassVar = PipeVerb.PUSH


class TPopOp(LoweredTransferOp):
    """Waits for the next entry of a pipe, and points a declared tile or view at it."""

    name = "pto.tpop"
    VERB: ClassVar = PipeVerb.POP


class TFreeOp(PipeTrafficOp):
    """Gives back the slot that was popped last."""

    name = "pto.tfree"
    VERB: ClassVar = PipeVerb.FREE

    freed = opt_operand_def(_ENTRY)
    pipe_handle = operand_def(_HANDLE)


class DeclareEntryOp(PTOOp):
    assembly_format = "attr-dict `->` type($result)"


class DeclareTileOp(DeclareEntryOp):
    """A tile with no memory, until a `tpop` or a `tassign` gives it some."""

    name = "pto.declare_tile"

    result = result_def(TileBufType)


class DeclareGlobalOp(DeclareEntryOp):
    """A view with no address, until a `tpop` or a `talloc` gives it one."""

    name = "pto.declare_global"

    result = result_def(TensorViewType)


class SetQuantOp(PipeUserOp):
    id = opt_prop_def(IntegerAttr)

    KIND: ClassVar = KernelKind.CUBE
    FIELDS: ClassVar = ("id",)


class SetQuantScalarOp(SetQuantOp):
    """The scale with which the following pushes down a pipe quantise."""

    name = "pto.set_quant_scalar"

    scale = operand_def(f32)


class SetQuantVectorOp(SetQuantOp):
    """The parameters, one for each column, with which the following pushes down a pipe quantise."""

    name = "pto.set_quant_vector"

    parameters = operand_def(Role(TileBufType, "a tile"))
