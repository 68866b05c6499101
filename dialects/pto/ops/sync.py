"""Flags, events, barriers and buffer locks."""

from enum import StrEnum
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, StringAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_attr_definition, operand_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.attributes import BracketedEnum, PipeAttr
from ptoc.dialects.pto.op import PTOOp
from ptoc.dialects.pto.rules import require
from ptoc.dialects.pto.synchronisation import BufferLock, Flag, Sync, SyncKind
from ptoc.target import EVENT_IDS, Pipe, Target

BUFFER_IDS = 32


class EventId(StrEnum):
    ID0 = "EVENT_ID0"
    ID1 = "EVENT_ID1"
    ID2 = "EVENT_ID2"
    ID3 = "EVENT_ID3"
    ID4 = "EVENT_ID4"
    ID5 = "EVENT_ID5"
    ID6 = "EVENT_ID6"
    ID7 = "EVENT_ID7"


@irdl_attr_definition
class EventAttr(BracketedEnum[EventId]):
    name = "pto.event"


EVENTS = tuple(EventAttr(EventId[f"ID{number}"]) for number in range(EVENT_IDS))


class Stage(StrEnum):
    """A kind of op, standing for the pipe that runs it."""

    TLOAD = "TLOAD"
    TSTORE_ACC = "TSTORE_ACC"
    TSTORE_VEC = "TSTORE_VEC"
    TMOV_M2L = "TMOV_M2L"
    TMOV_M2S = "TMOV_M2S"
    TMOV_M2B = "TMOV_M2B"
    TMOV_M2V = "TMOV_M2V"
    TMOV_V2M = "TMOV_V2M"
    TMATMUL = "TMATMUL"
    TVEC = "TVEC"
    TVECWAIT_EVENT = "TVECWAIT_EVENT"


_STAGE_PIPES = {
    Stage.TLOAD: Pipe.MTE2,
    Stage.TSTORE_ACC: Pipe.FIX,
    Stage.TSTORE_VEC: Pipe.MTE3,
    Stage.TMOV_M2L: Pipe.MTE1,
    Stage.TMOV_M2S: Pipe.FIX,
    Stage.TMOV_M2B: Pipe.MTE1,
    Stage.TMOV_M2V: Pipe.V,
    Stage.TMOV_V2M: Pipe.FIX,
    Stage.TMATMUL: Pipe.M,
    Stage.TVEC: Pipe.V,
    Stage.TVECWAIT_EVENT: Pipe.V,
}


@irdl_attr_definition
class StageAttr(BracketedEnum[Stage]):
    name = "pto.sync_op_type"


@irdl_attr_definition
class PipeEventTypeAttr(BracketedEnum[Stage]):
    name = "pto.pipe_event_type"


Endpoint = PipeAttr | StageAttr | PipeEventTypeAttr

_BY_NAME: dict[str, Attribute] = {
    attribute.data: attribute
    for attribute in (*map(PipeAttr, Pipe), *map(StageAttr, Stage), *EVENTS)
}


def pipe_of(endpoint: Endpoint) -> Pipe:
    return endpoint.data if isinstance(endpoint, PipeAttr) else _STAGE_PIPES[endpoint.data]


def parse_enum(parser: Parser, kind: type[BracketedEnum[Any]]) -> Attribute:
    """Reads `#pto.pipe<PIPE_V>`, or a short form: `<PIPE_V>` or `"PIPE_V"`."""
    parsed = parser.parse_optional_attribute() or kind(kind.parse_parameter(parser))
    return _BY_NAME.get(parsed.data, parsed) if isinstance(parsed, StringAttr) else parsed


class SyncOp(PTOOp):
    """An op spelt `[field, field, ...]`, whose fields are properties or an id in a value."""

    FIELDS: ClassVar[dict[str, Any]]
    """Each field's name, and the enum that its short form stands for, `int` or `SSAValue`."""

    @property
    def sync(self) -> Sync:
        raise NotImplementedError

    @property
    def finishes_flushes(self) -> bool:
        """Whether it waits for the lines that the scalar cache has begun to write back."""
        return False

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, entries = list[SSAValue](), dict[str, Attribute]()
        bracketed = parser.parse_optional_punctuation("[")
        for position, (name, kind) in enumerate(cls.FIELDS.items()):
            if position and not parser.parse_optional_punctuation(","):
                break
            if kind is SSAValue:
                operands.append(parser.parse_operand(IndexType()))
            elif kind is int:
                entries[name] = IntegerAttr(parser.parse_integer(), i32)
            else:
                entries[name] = parse_enum(parser, kind)
        if bracketed:
            parser.parse_punctuation("]")
        require(
            len(operands) == len(cls.get_irdl_definition().operands),
            f"expects [{', '.join(cls.FIELDS)}]",
        )
        return cls.from_parsed(operands, entries | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        for position, name in enumerate(self.FIELDS):
            syntax.emit(printer, ", " if position else "[", self._show(getattr(self, name)))
        printer.print_string("]")
        printer.print_op_attributes(self.attributes)

    def _show(self, field: Any) -> str | SSAValue | Attribute:
        if isinstance(field, PipeAttr | EventAttr):
            return f"<{field.data}>"
        return str(field.value.data) if isinstance(field, IntegerAttr) else field


class FlagOp(SyncOp):
    """Raises or waits for the flag named by two pipes and an id."""

    SETS: ClassVar[bool]

    @property
    def pipes(self) -> tuple[Pipe, Pipe]:
        source, destination, _ = (getattr(self, name) for name in self.FIELDS)
        return pipe_of(source), pipe_of(destination)

    @property
    def event(self) -> int | SSAValue:
        return self.operands[0] if self.operands else EVENTS.index(self.properties["event_id"])

    @property
    def sync(self) -> Sync:
        flag = Flag(*self.pipes)
        if self.SETS:
            return Sync(SyncKind.SIGNAL, flag.source, flag, self.event)
        return Sync(SyncKind.WAIT, flag.destination, flag, self.event)


class StaticFlagOp(FlagOp):
    src_pipe = prop_def(PipeAttr)
    dst_pipe = prop_def(PipeAttr)
    event_id = prop_def(EventAttr)

    FIELDS: ClassVar = {"src_pipe": PipeAttr, "dst_pipe": PipeAttr, "event_id": EventAttr}


class SetFlagOp(StaticFlagOp):
    """Raises a flag once all earlier work on the source pipe has finished."""

    name = "pto.set_flag"
    SETS: ClassVar = True


class WaitFlagOp(StaticFlagOp):
    """Stalls the destination pipe until a flag is up, then lowers it."""

    name = "pto.wait_flag"
    SETS: ClassVar = False


class DynamicFlagOp(FlagOp):
    src_pipe = prop_def(PipeAttr)
    dst_pipe = prop_def(PipeAttr)
    event_id = operand_def(IndexType)

    FIELDS: ClassVar = {"src_pipe": PipeAttr, "dst_pipe": PipeAttr, "event_id": SSAValue}


class SetFlagDynOp(DynamicFlagOp):
    """`set_flag` with an id computed at run time."""

    name = "pto.set_flag_dyn"
    SETS: ClassVar = True


class WaitFlagDynOp(DynamicFlagOp):
    """`wait_flag` with an id computed at run time."""

    name = "pto.wait_flag_dyn"
    SETS: ClassVar = False


class EventOp(FlagOp):
    src_op = prop_def(StageAttr | PipeEventTypeAttr)
    dst_op = prop_def(StageAttr | PipeEventTypeAttr)
    event_id = prop_def(EventAttr)

    FIELDS: ClassVar = {"src_op": StageAttr, "dst_op": StageAttr, "event_id": EventAttr}


class RecordEventOp(EventOp):
    """`set_flag`, with the pipes named by kinds of op."""

    name = "pto.record_event"
    SETS: ClassVar = True


class WaitEventOp(EventOp):
    """`wait_flag`, with the pipes named by kinds of op."""

    name = "pto.wait_event"
    SETS: ClassVar = False


def flag_op(sets: bool, pipes: tuple[Pipe, Pipe], event: int | SSAValue) -> FlagOp:
    """A plain set or wait."""
    ends: dict[str, Attribute] = {"src_pipe": PipeAttr(pipes[0]), "dst_pipe": PipeAttr(pipes[1])}
    if isinstance(event, int):
        ends["event_id"] = EVENTS[event]
        return (SetFlagOp if sets else WaitFlagOp).create(properties=ends)
    return (SetFlagDynOp if sets else WaitFlagDynOp).create(operands=[event], properties=ends)


class AnyBarrierOp(SyncOp):
    @property
    def pipe(self) -> Pipe:
        return pipe_of(getattr(self, next(iter(self.FIELDS))))

    @property
    def sync(self) -> Sync:
        return Sync(SyncKind.BARRIER, self.pipe)


class BarrierOp(AnyBarrierOp):
    """Holds a pipe, or all of them, until its earlier work has finished."""

    name = "pto.barrier"

    barrier_pipe = prop_def(PipeAttr, prop_name="pipe")

    FIELDS: ClassVar = {"barrier_pipe": PipeAttr}

    @classmethod
    def on(cls, pipe: Pipe) -> Self:
        return cls.create(properties={"pipe": PipeAttr(pipe)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pipe = parse_enum(parser, PipeAttr)
        return cls.from_parsed([], {"pipe": pipe} | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.pipe}>")
        printer.print_op_attributes(self.attributes)


class BarrierSyncOp(AnyBarrierOp):
    """`barrier`, with the pipe named by a kind of op."""

    name = "pto.barrier_sync"

    op_type = prop_def(StageAttr)

    FIELDS: ClassVar = {"op_type": StageAttr}


class BufferLockOp(SyncOp):
    """Takes or releases one of A5's buffer ids for a pipe."""

    op_type = prop_def(Endpoint)
    mode = prop_def(IntegerAttr, default_value=IntegerAttr(0, i32))

    ACQUIRES: ClassVar[bool]

    @property
    def pipe(self) -> Pipe:
        return pipe_of(self.op_type)

    @property
    def buffer(self) -> int | SSAValue:
        return self.operands[0] if self.operands else _integer(self.properties["buf_id"])

    @property
    def sync(self) -> Sync:
        kind = SyncKind.WAIT if self.ACQUIRES else SyncKind.SIGNAL
        return Sync(kind, self.pipe, BufferLock(self.mode.value.data == 1), self.buffer)

    def check(self, target: Target) -> None:
        require(self.pipe is not Pipe.ALL, "expects one pipe, not PIPE_ALL")
        require(self.mode.value.data in (0, 1), "expects mode 0 or 1")
        if isinstance(self.buffer, int):
            require(0 <= self.buffer < BUFFER_IDS, f"expects an id from 0 to {BUFFER_IDS - 1}")

    def _show(self, field: Any) -> str | SSAValue | Attribute:
        return field if isinstance(field, PipeAttr) else super()._show(field)


def _integer(attribute: Any) -> int:
    return attribute.value.data


class StaticLockOp(BufferLockOp):
    buf_id = prop_def(IntegerAttr)

    FIELDS: ClassVar = {"op_type": StageAttr, "buf_id": int, "mode": int}


class DynamicLockOp(BufferLockOp):
    buf_id = operand_def(IndexType)

    FIELDS: ClassVar = {"op_type": StageAttr, "buf_id": SSAValue, "mode": int}


class GetBufOp(StaticLockOp):
    """Stalls a pipe until every earlier release of a buffer id is done."""

    name = "pto.get_buf"
    ACQUIRES: ClassVar = True


class RlsBufOp(StaticLockOp):
    """Releases a buffer id once the pipe's earlier work has finished."""

    name = "pto.rls_buf"
    ACQUIRES: ClassVar = False


class GetBufDynOp(DynamicLockOp):
    """`get_buf` with an id computed at run time."""

    name = "pto.get_buf_dyn"
    ACQUIRES: ClassVar = True


class RlsBufDynOp(DynamicLockOp):
    """`rls_buf` with an id computed at run time."""

    name = "pto.rls_buf_dyn"
    ACQUIRES: ClassVar = False
