"""Flags and barriers between cores, and the upkeep of the scalar cache."""

from collections.abc import Iterator
from enum import StrEnum
from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, UnitAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    opt_operand_def,
    opt_prop_def,
    prop_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.attributes import AddressSpaceAttr, BracketedEnum, KernelKind, PipeAttr
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import INTEGER, Effect, EffectKind, PipeOp, PTOOp, Role
from ptoc.dialects.pto.ops.sync import SyncOp, parse_enum
from ptoc.dialects.pto.ops.views import parse_address_types, pointer_def
from ptoc.dialects.pto.rules import require
from ptoc.dialects.pto.synchronisation import (
    CrossCoreCounter,
    Fence,
    Reach,
    Rendezvous,
    Sync,
    SyncKind,
)
from ptoc.dialects.pto.types import PartitionType, PtrType, TensorViewType
from ptoc.target import CROSS_CORE_IDS, Pipe, Space, Target

_IN_GM = Role(PtrType | TensorViewType | PartitionType, "a pointer or a view")

_FLUSHES_ONLY = "ptoc.flushes_only"


class CrossCoreOp(SyncOp):
    """Signals or waits for a counter, spelt `<pipe>, id`."""

    pipe = prop_def(PipeAttr)
    event_id = opt_prop_def(IntegerAttr)
    dynamic_id = opt_operand_def(INTEGER)

    KIND: ClassVar[SyncKind]
    REACH: ClassVar[Reach]
    ID_TYPE: ClassVar[Attribute | None] = None
    """That of an id in a value, if it is not written."""

    @classmethod
    def on(cls, pipe: Pipe, id: int) -> Self:
        return cls.create(properties={"pipe": PipeAttr(pipe), "event_id": IntegerAttr(id, i32)})

    @property
    def reach(self) -> Reach:
        return self.REACH

    @property
    def sync(self) -> Sync:
        id = self.event_id.value.data if self.event_id is not None else self.operands[0]
        return Sync(self.KIND, self.pipe.data, CrossCoreCounter(self.reach), id)

    def check(self, target: Target) -> None:
        require((self.event_id is None) != (self.dynamic_id is None), "expects one id")
        count = CROSS_CORE_IDS * (2 if self.REACH is Reach.DIRECT else 1)
        if isinstance(id := self.sync.id, int):
            require(0 <= id < count, f"expects an id from 0 to {count - 1}, not {id}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries, id = {"pipe": parse_enum(parser, PipeAttr)}, None
        parser.parse_punctuation(",")
        if (name := parser.parse_optional_unresolved_operand()) is None:
            entries["event_id"] = IntegerAttr(parser.parse_integer(), i32)
        elif cls.ID_TYPE is None:
            (id,) = syntax.parse_types_of(parser, [name])
            require(isinstance(id.type, IntegerType), f"expects an integer id, not {id.type}")
        else:
            id = parser.resolve_operand(name, cls.ID_TYPE)
        return cls.from_parsed([id], entries | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        id, entries = self.sync.id, self.entries()
        syntax.emit(printer, f" <{self.pipe.data}>, ", str(id) if isinstance(id, int) else id)
        if self.operands and self.ID_TYPE is None:
            syntax.print_types_of(printer, self.operands)
        shown = {key: value for key, value in entries.items() if key not in ("pipe", "event_id")}
        printer.print_op_attributes(shown)


class FftsOp(CrossCoreOp):
    ffts_mode = opt_prop_def(IntegerAttr)

    REACH: ClassVar = Reach.BLOCK
    ID_TYPE: ClassVar = IndexType()

    @property
    def reach(self) -> Reach:
        return self.REACH if self.ffts_mode is None else Reach(self.ffts_mode.value.data)

    def check(self, target: Target) -> None:
        mode = self.ffts_mode
        require(mode is None or 0 <= mode.value.data <= 2, "expects an ffts_mode from 0 to 2")
        super().check(target)


class SyncSetOp(FftsOp):
    """Signals other cores once the pipe's earlier work has finished. `ffts_mode` says which."""

    name = "pto.sync.set"
    KIND: ClassVar = SyncKind.SIGNAL


class SyncWaitOp(FftsOp):
    """Waits until other cores have signalled an id."""

    name = "pto.sync.wait"
    KIND: ClassVar = SyncKind.WAIT


class SetCrossBlockOp(CrossCoreOp):
    """`sync.set` to all the cores of this kind."""

    name = "pto.set_cross_block"
    KIND: ClassVar = SyncKind.SIGNAL
    REACH: ClassVar = Reach.CHIP


class WaitCrossBlockOp(CrossCoreOp):
    """Waits until all the cores of this kind have signalled an id."""

    name = "pto.wait_cross_block"
    KIND: ClassVar = SyncKind.WAIT
    REACH: ClassVar = Reach.CHIP


class SetIntraBlockOp(CrossCoreOp):
    """Signals one other core of the block on A5; the cube adds 16 for vector core 1."""

    name = "pto.set_intra_block"
    KIND: ClassVar = SyncKind.SIGNAL
    REACH: ClassVar = Reach.DIRECT


class WaitIntraBlockOp(CrossCoreOp):
    """Stalls a pipe until one other core of the block has signalled an id."""

    name = "pto.wait_intra_block"
    KIND: ClassVar = SyncKind.WAIT
    REACH: ClassVar = Reach.DIRECT


class SetFftsOp(PTOOp):
    """Gives the core the base of the cross-core flags, which A3 needs before it uses one."""

    name = "pto.set_ffts"

    base = pointer_def()

    def check(self, target: Target) -> None:
        require(self.base.type.dtype.signless is DType.I64, "expects a pointer to i64")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, entries = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        return cls.from_parsed(
            [parser.resolve_operand(name, parse_address_types(parser)[0])], entries
        )

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", self.base)
        printer.print_op_attributes(self.attributes)
        syntax.print_types_of(printer, self.operands)


class SyncAllMode(StrEnum):
    HARD = "hard"
    SOFT = "soft"


@irdl_attr_definition
class SyncAllModeAttr(BracketedEnum[SyncAllMode]):
    name = "pto.sync_all_mode"


class Participants(StrEnum):
    VECTOR = "aiv_only"
    CUBE = "aic_only"
    MIXED = "mix"


@irdl_attr_definition
class ParticipantsAttr(BracketedEnum[Participants]):
    name = "pto.sync_core_type"


_KINDS = {
    Participants.VECTOR: (KernelKind.VECTOR,),
    Participants.CUBE: (KernelKind.CUBE,),
    Participants.MIXED: tuple(KernelKind),
}


class SyncAllOp(SyncOp):
    """A barrier of all the cores of a launch, or of one kind. A soft one counts them in GM."""

    name = "pto.syncall"

    workspace = opt_operand_def(_IN_GM)
    used_cores = opt_operand_def(i32)
    mode = prop_def(SyncAllModeAttr)
    core_type = prop_def(ParticipantsAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def kinds(self) -> tuple[KernelKind, ...]:
        return _KINDS[self.core_type.data]

    @property
    def sync(self) -> Sync:
        return Sync(SyncKind.BARRIER, Pipe.ALL, Rendezvous(self.kinds), self.used_cores or 0)

    @property
    def finishes_flushes(self) -> bool:
        return self.mode.data is SyncAllMode.SOFT

    def own_counters(self, target: Target) -> set[tuple[bool, int]]:
        """Those that the library takes for it: whether each is a direct one, and its id."""
        if self.mode.data is SyncAllMode.SOFT:
            return set()
        if self.core_type.data is Participants.VECTOR:
            return {(False, 14)}
        within_block = (12, 13) if self.core_type.data is Participants.MIXED else ()
        return {(False, 11), *((target.has_direct_links, id) for id in within_block)}

    def check(self, target: Target) -> None:
        if self.mode.data is SyncAllMode.HARD:
            require(not self.operands, "takes no operands in hard mode")
        else:
            dtype = self.workspace and getattr(self.workspace.type, "dtype", None)
            require(
                dtype and dtype.signless is DType.I32, "expects a workspace of i32 in soft mode"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, entries = list[SSAValue | None](), dict[str, Attribute]()
        with parser.in_parens():
            if first := parser.parse_optional_unresolved_operand():
                others = (
                    syntax.parse_names(parser) if parser.parse_optional_punctuation(",") else []
                )
                operands += syntax.parse_types_of(parser, [first, *others])
        require(len(operands) <= 2, "expects at most a workspace and a number of cores")
        for key, kind in ("mode", SyncAllModeAttr), ("core_type", ParticipantsAttr):
            parser.parse_optional_punctuation(",")
            parser.parse_keyword(key)
            parser.parse_punctuation("=")
            entries[key] = parse_enum(parser, kind)
        return cls.from_parsed(
            [*operands, None, None][:2], entries | parser.parse_optional_attr_dict()
        )

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, "(", self.operands)
        if self.operands:
            syntax.print_types_of(printer, self.operands)
        syntax.emit(printer, ") mode = ", self.mode, ", core_type = ", self.core_type)
        printer.print_op_attributes(self.attributes)


class FenceScope(StrEnum):
    LOCAL = "local_memory"
    GM = "gm"
    ALL = "all"


@irdl_attr_definition
class FenceScopeAttr(BracketedEnum[FenceScope]):
    name = "pto.fence_scope"


class FenceOp(SyncOp):
    """Holds the core until its earlier accesses to GM, and its flushes, have finished."""

    name = "pto.fence.barrier_all"

    scope = prop_def(FenceScopeAttr)

    @classmethod
    def on_gm(cls) -> Self:
        return cls.create(properties={"scope": FenceScopeAttr(FenceScope.GM)})

    @classmethod
    def of_flushes(cls) -> Self:
        """One that nothing may rely on to finish a transfer, as another compiler leaves it out."""
        fence = cls.on_gm()
        fence.attributes[_FLUSHES_ONLY] = UnitAttr()
        return fence

    @property
    def sync(self) -> Sync:
        transfers = () if _FLUSHES_ONLY in self.attributes else (Pipe.MTE2, Pipe.MTE3, Pipe.FIX)
        return Sync(SyncKind.BARRIER, Pipe.ALL, Fence((Pipe.S, *transfers)))

    @property
    def finishes_flushes(self) -> bool:
        return True

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        scope = parse_enum(parser, FenceScopeAttr)
        return cls.from_parsed([], {"scope": scope} | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, " ", self.scope)
        printer.print_op_attributes(self.attributes)


class CacheFlushOp(PipeOp):
    """Writes back and drops one line of the scalar cache, or all. A fence waits for the writes."""

    name = "pto.cmo.cacheinvalid"

    address = opt_operand_def(_IN_GM)
    space = prop_def(AddressSpaceAttr)

    PIPE: ClassVar = Pipe.S

    @classmethod
    def of(cls, address: SSAValue | None) -> Self:
        """None stands for every line."""
        return cls.from_parsed([address], {"space": AddressSpaceAttr(Space.GM)})

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        yield from (Effect(address, EffectKind.UPDATE) for address in self.operands)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if parser.parse_optional_keyword("all"):
            address, space = None, parse_enum(parser, AddressSpaceAttr)
        else:
            name = parser.parse_unresolved_operand()
            parser.parse_keyword("single_cache_line")
            (address,), space = syntax.parse_types_of(parser, [name]), AddressSpaceAttr(Space.GM)
        return cls.from_parsed([address], {"space": space} | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if self.address is None:
            syntax.emit(printer, " all ", self.space)
        else:
            syntax.emit(printer, " ", self.address, " single_cache_line : ", self.address.type)
        printer.print_op_attributes(self.attributes)
