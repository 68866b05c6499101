"""Ops that set up a pipe between a block's cube and its vector cores, and its ring's memory."""

from collections.abc import Iterator
from enum import IntEnum, StrEnum
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import (
    BoolAttr,
    FlatSymbolRefAttrConstr,
    IntegerAttr,
    MemRefType,
    StringAttr,
    i32,
)
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.attributes import AddressSpaceAttr, KernelKind
from ptoc.dialects.pto.op import PTOOp, Role
from ptoc.dialects.pto.ops.fixpipe import Relu
from ptoc.dialects.pto.ops.sync import parse_enum
from ptoc.dialects.pto.rules import require
from ptoc.dialects.pto.types import PtrType, TensorViewType
from ptoc.target import CROSS_CORE_IDS, Space, Target


@irdl_attr_definition
class PipeHandleType(ParametrizedAttribute, TypeAttribute):
    name = "pto.pipe"


class Direction(IntEnum):
    """The bits of `dir_mask`."""

    TO_VECTOR = 1
    TO_CUBE = 2

    @property
    def producer(self) -> KernelKind:
        return KernelKind.CUBE if self is Direction.TO_VECTOR else KernelKind.VECTOR


class EntryLayout(StrEnum):
    ND = "nz2nd"
    DN = "nz2dn"
    NZ = "nz2nz"


class Quantisation(StrEnum):
    NONE = "no_convert"
    F32_F16 = "f32_f16"
    F32_BF16 = "f32_bf16"
    I32_I8_SCALAR = "req8_scalar"
    I32_I8_VECTOR = "req8_vec"
    I32_F16_SCALAR = "deqf16_scalar"
    I32_F16_VECTOR = "deqf16_vec"
    I32_BF16_SCALAR = "qs322bf16_pre_scalar"
    I32_BF16_VECTOR = "qs322bf16_pre_vec"
    F32_I8_SCALAR = "qf322b8_pre_scalar"
    F32_I8_VECTOR = "qf322b8_pre_vec"
    F32_F16_SCALAR = "qf322f16_pre_scalar"
    F32_BF16_SCALAR = "qf322bf16_pre_scalar"
    F32_HIF8_SCALAR = "qf322hif8_pre_scalar"
    F32_FP8_SCALAR = "qf322fp8_pre_scalar"

    @property
    def takes_scalar(self) -> bool:
        return self.endswith("_scalar")

    @property
    def takes_vector(self) -> bool:
        return self.endswith("_vec")


class Epilogue(NamedTuple):
    """What happens to an accumulator as it is pushed."""

    layout: EntryLayout = EntryLayout.ND
    quant: Quantisation = Quantisation.NONE
    relu: Relu = Relu.NONE


@irdl_attr_definition
class EpilogueAttr(Data[Epilogue]):
    name = "pto.acc_push_epilogue"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Epilogue:
        epilogue = Epilogue()
        with parser.in_angle_brackets():
            while key := parser.parse_optional_keyword_in(Epilogue._fields):
                parser.parse_punctuation("=")
                default: StrEnum = getattr(epilogue, key)
                members = {member.value: member for member in type(default)}
                epilogue = epilogue._replace(**{key: members[parser.parse_keyword_in(members)]})
                parser.parse_optional_punctuation(",")
        return epilogue

    def print_parameter(self, printer: Printer) -> None:
        fields = (f"{key} = {value}" for key, value in self.data._asdict().items())
        printer.print_string(f"<{', '.join(fields)}>")


class FieldsOp(PTOOp):
    """An op some of whose properties are written `{key = value, ...}`, in order and untyped."""

    FIELDS: ClassVar[tuple[str, ...]]

    @staticmethod
    def parse_fields(parser: Parser) -> dict[str, Attribute]:
        def field() -> tuple[str, Attribute]:
            key = parser.parse_identifier()
            parser.parse_punctuation("=")
            if key == "location":
                return key, parse_enum(parser, AddressSpaceAttr)
            return "autoAlloc" if key == "auto" else key, parser.parse_attribute()

        return dict(parser.parse_comma_separated_list(parser.Delimiter.BRACES, field))

    def print_fields(self, printer: Printer) -> None:
        printer.print_string(" {")
        for position, key in enumerate(key for key in self.FIELDS if key in self.properties):
            value = self.properties[key]
            is_number = isinstance(value, IntegerAttr) and key not in ("nosplit", "autoAlloc")
            syntax.emit(printer, ", " * bool(position), key.removesuffix("Alloc"), " = ")
            syntax.emit(printer, str(self.number(key)) if is_number else self.properties[key])
        printer.print_string("}")

    def print_other_entries(self, printer: Printer) -> None:
        printer.print_op_attributes(
            {k: v for k, v in self.entries().items() if k not in self.FIELDS}
        )

    def number(self, key: str, default: int = 0) -> int:
        value = self.properties.get(key)
        return value.value.data if isinstance(value, IntegerAttr) else default


class RingAddressOp(FieldsOp):
    buffer_name = prop_def(StringAttr, prop_name="name")
    address = result_def(i32)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries = cls.parse_fields(parser) | parser.parse_optional_attr_dict()
        parser.parse_punctuation("->")
        return cls.from_parsed([], entries, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        self.print_fields(printer)
        self.print_other_entries(printer)
        printer.print_string(" -> i32")


class ReserveBufferOp(RingAddressOp):
    """Sets aside on-chip memory for the ring of a pipe: at `base`, or where the planner chooses."""

    name = "pto.reserve_buffer"

    size = prop_def(IntegerAttr)
    space = prop_def(AddressSpaceAttr, prop_name="location")
    is_automatic = prop_def(BoolAttr, prop_name="autoAlloc")
    base = opt_prop_def(IntegerAttr)

    FIELDS: ClassVar = ("name", "size", "location", "autoAlloc", "base")

    @property
    def placed_base(self) -> int | None:
        return None if self.base is None else self.number("base")

    def place(self, base: int) -> None:
        self.is_automatic, self.base = BoolAttr.from_bool(False), IntegerAttr(base, i32)

    def check(self, target: Target) -> None:
        require(self.number("size") > 0, "expects a positive size")
        require(self.space.data in (Space.VEC, Space.MAT), "expects a location of vec or mat")
        require(self.number("autoAlloc") or self.base is not None, "needs a base, or auto = true")
        require(self.number("base") >= 0, "expects a base that is not negative")


class ImportReservedBufferOp(RingAddressOp):
    """The address of the ring that another function reserves."""

    name = "pto.import_reserved_buffer"

    peer_func = prop_def(FlatSymbolRefAttrConstr)

    FIELDS: ClassVar = ("name", "peer_func")


class InitializePipeOp(FieldsOp):
    """One end of a pipe. Transfer i uses slot i mod `slots`."""

    dir_mask = prop_def(IntegerAttr)
    slot_size = prop_def(IntegerAttr)
    slot_num = opt_prop_def(IntegerAttr)
    local_slot_num = opt_prop_def(IntegerAttr)
    nosplit = opt_prop_def(BoolAttr)
    acc_push_epilogue = opt_prop_def(EpilogueAttr)

    @property
    def directions(self) -> list[Direction]:
        return [direction for direction in Direction if direction & self.number("dir_mask")]

    @property
    def slot_bytes(self) -> int:
        return self.number("slot_size")

    @property
    def slots(self) -> int:
        return self.number("slot_num", 8 // len(self.directions))

    @property
    def local_slots(self) -> int:
        """Those on chip, into which a pipe through GM pops."""
        return self.number("local_slot_num", self.slots)

    @property
    def credit_period(self) -> int:
        """The slots that one credit gives back."""
        return self.slots if self.slots <= 2 else self.slots // 2

    @property
    def epilogue(self) -> Epilogue:
        return self.acc_push_epilogue.data if self.acc_push_epilogue else Epilogue()

    def gm_ring(self, target: Target) -> SSAValue | None:
        """A pointer or a view, if the slots are in GM."""
        raise NotImplementedError

    def local_ring(self, direction: Direction) -> SSAValue | None:
        """The address of the slots in the consumer's memory."""
        raise NotImplementedError

    def check(self, target: Target) -> None:
        require(1 <= self.number("dir_mask") <= 3, "expects a dir_mask of 1, 2 or 3")
        require(self.slot_bytes > 0 and self.slots > 0, "expects a positive slot_size and slot_num")
        require(0 < self.local_slots <= self.slots, f"expects 1 to {self.slots} local slots")


class NumberedPipeOp(InitializePipeOp):
    """The front ends' spelling, in which the ops of one core name a pipe by its `id`."""

    id = opt_prop_def(IntegerAttr)
    gm_slot_buffer = opt_operand_def(Role(PtrType, "a pointer"))
    gm_slot_tensor = opt_operand_def(Role(TensorViewType, "a tensor view"))
    c2v_consumer_buf = opt_operand_def(i32)
    v2c_consumer_buf = opt_operand_def(i32)

    KIND: ClassVar[KernelKind]
    KEYWORDS: ClassVar = (
        *("gm_slot_buffer", "gm_slot_tensor"),
        *("c2v_consumer_buf", "v2c_consumer_buf"),
    )
    FIELDS: ClassVar = (
        *("id", "dir_mask", "slot_size", "slot_num"),
        *("local_slot_num", "nosplit", "acc_push_epilogue"),
    )

    def gm_ring(self, target: Target) -> SSAValue | None:
        return self.gm_slot_tensor or (None if target.has_direct_links else self.gm_slot_buffer)

    def local_ring(self, direction: Direction) -> SSAValue | None:
        return self.c2v_consumer_buf if direction is Direction.TO_VECTOR else self.v2c_consumer_buf

    def _given(self) -> Iterator[tuple[str, SSAValue]]:
        return ((key, value) for key in self.KEYWORDS if (value := getattr(self, key)) is not None)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def operand() -> tuple[str, SSAValue]:
            key = parser.parse_keyword_in(cls.KEYWORDS)
            parser.parse_punctuation("=")
            name = parser.parse_unresolved_operand()
            parser.parse_punctuation(":")
            return key, parser.resolve_operand(name, parser.parse_type())

        entries = cls.parse_fields(parser)
        given = dict(parser.parse_comma_separated_list(parser.Delimiter.PAREN, operand))
        entries |= parser.parse_optional_attr_dict()
        return cls.from_parsed([*map(given.get, cls.KEYWORDS)], entries)

    def print(self, printer: Printer) -> None:
        self.print_fields(printer)
        printer.print_string(" (")
        for position, (key, value) in enumerate(self._given()):
            syntax.emit(printer, ", " * bool(position), f"{key} = ", value, " : ", value.type)
        printer.print_string(")")
        self.print_other_entries(printer)


class CubeInitializePipeOp(NumberedPipeOp):
    """The cube's end of a pipe."""

    name = "pto.aic_initialize_pipe"
    KIND: ClassVar = KernelKind.CUBE

    irdl_options = (AttrSizedOperandSegments(as_property=True),)


class VectorInitializePipeOp(NumberedPipeOp):
    """The vector cores' end of a pipe."""

    name = "pto.aiv_initialize_pipe"
    KIND: ClassVar = KernelKind.VECTOR

    irdl_options = (AttrSizedOperandSegments(as_property=True),)


class LoweredPipeOp(InitializePipeOp):
    """The lowered spelling, in which a pipe is a value."""

    flag_base = opt_prop_def(IntegerAttr)
    pipe = result_def(PipeHandleType)

    FIELDS: ClassVar = (
        *("dir_mask", "slot_size", "slot_num"),
        *("local_slot_num", "flag_base", "nosplit"),
    )
    FIRST_LOCAL: ClassVar[int]
    """The position of the first operand that is an address on chip."""

    def gm_ring(self, target: Target) -> SSAValue | None:
        return self.operands[0] if self.FIRST_LOCAL else None

    def local_ring(self, direction: Direction) -> SSAValue | None:
        rings = dict(zip(self.directions, self.operands[self.FIRST_LOCAL :], strict=False))
        return rings.get(direction)

    def check(self, target: Target) -> None:
        super().check(target)
        require(self.slot_num is not None, "needs a slot_num")
        last = CROSS_CORE_IDS - 2 * len(self.directions)
        require(0 <= self.number("flag_base") <= last, f"expects a flag_base from 0 to {last}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def operand() -> SSAValue:
            name = parser.parse_unresolved_operand()
            parser.parse_punctuation(":")
            return parser.resolve_operand(name, parser.parse_type())

        entries = cls.parse_fields(parser)
        given = parser.parse_comma_separated_list(parser.Delimiter.PAREN, operand)
        absent = cls.FIRST_LOCAL + 2 - len(given)
        require(absent >= 0, f"takes at most {cls.FIRST_LOCAL + 2} addresses")
        entries |= parser.parse_optional_attr_dict()
        parser.parse_punctuation("->")
        return cls.from_parsed([*given, *[None] * absent], entries, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        self.print_fields(printer)
        for position, value in enumerate(self.operands):
            syntax.emit(printer, ", " if position else " (", value, " : ", value.type)
        printer.print_string(")")
        self.print_other_entries(printer)
        printer.print_string(" -> !pto.pipe")


class InitializeGmPipeOp(LoweredPipeOp):
    """One end of a pipe whose slots are in GM."""

    name = "pto.initialize_l2g2l_pipe"
    FIRST_LOCAL: ClassVar = 1

    gm_address = operand_def(Role(PtrType | TensorViewType | MemRefType, "a pointer or a view"))
    local_address = opt_operand_def(i32)
    peer_local_address = opt_operand_def(i32)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)


class InitializeLocalPipeOp(LoweredPipeOp):
    """One end of a pipe whose slots are in the consumer's memory. A5 only."""

    name = "pto.initialize_l2l_pipe"
    FIRST_LOCAL: ClassVar = 0

    local_address = operand_def(i32)
    peer_local_address = opt_operand_def(i32)
