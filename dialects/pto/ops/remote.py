"""Transfers and signals between devices. ptoc orders and checks them within one, and runs none.

A remote view is an ordinary one, whose pointer has been moved into another device's window.
"""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import islice
from typing import ClassVar, NamedTuple, Self, cast

from xdsl.dialects.builtin import IntegerAttr, i1, i32
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ptoc.dialects.pto import syntax
from ptoc.dialects.pto.attributes import SpacedEnum
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import Effect, EffectKind, PipeOp, Role, TileValue
from ptoc.dialects.pto.ops.transfer import AtomicType, AtomicTypeAttr
from ptoc.dialects.pto.rules import in_space, require
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import PartitionType, ShapedType, TensorViewType, TileBufType
from ptoc.target import Pipe, Space, Target

ViewValue = SSAValue[ShapedType]

_VIEW = Role(TensorViewType | PartitionType, "a view")
_TILE = Role(TileBufType, "a tile")


def view_def() -> ViewValue:
    return cast(ViewValue, operand_def(_VIEW))


def _tile_def() -> TileValue:
    return cast(TileValue, operand_def(_TILE))


class TransferLeg(NamedTuple):
    """One pipe's part of a transfer. A flag hands over to the next, and the last to the first."""

    pipe: Pipe
    reads: Sequence[SSAValue]
    writes: Sequence[SSAValue]


class CallStyleOp(PipeOp):
    """An op spelt `(%a, %b, clause(%c, %d) : types) {attributes} -> type`."""

    PIPE: ClassVar = Pipe.S

    CLAUSES: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The operands in each clause. They are declared last, and the last may be any number."""

    RELEASES: ClassVar[bool] = False
    """Whether something outside the core then relies on what the core has written to GM."""

    ACQUIRES: ClassVar[bool] = False
    """Whether the core may then read what something outside it has written."""

    DRAINS: ClassVar[bool] = False
    """Whether the library ends it with a barrier on every pipe."""

    def library_flags(self) -> Iterator[tuple[Flag, int]]:
        """The flags that the library may raise and lower inside the op, with their ids."""
        yield from ()

    @classmethod
    def _plain_count(cls) -> int:
        return len(cls.slots()) - sum(map(len, cls.CLAUSES.values()))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        groups = list[list[UnresolvedOperand]]()
        with parser.in_parens():
            for position in range(cls._plain_count()):
                if position:
                    parser.parse_punctuation(",")
                groups.append([parser.parse_unresolved_operand()])
            for keyword, members in cls.CLAUSES.items():
                parser.parse_punctuation(",")
                parser.parse_keyword(keyword)
                with parser.in_parens():
                    names, single = syntax.parse_names(parser), len(members) - 1
                groups += [*([name] for name in names[:single]), names[single:]]
            values = iter(syntax.parse_types_of(parser, [name for g in groups for name in g]))
        entries = parser.parse_optional_attr_dict()
        results = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
        return cls.from_parsed([[*islice(values, len(g))] for g in groups], entries, results)

    def print(self, printer: Printer) -> None:
        syntax.emit(printer, "(", self.operands[: self._plain_count()])
        for keyword, members in self.CLAUSES.items():
            values = list[SSAValue]()
            for given in filter(None, (getattr(self, name) for name in members)):
                values += cast(list[SSAValue], [given] if isinstance(given, SSAValue) else given)
            syntax.emit(printer, f", {keyword}(", values, ")")
        syntax.print_types_of(printer, self.operands)
        printer.print_string(")")
        printer.print_op_attributes(self.entries())
        for result in self.results:
            syntax.emit(printer, " -> ", result.type)


class RemoteOp(CallStyleOp):
    """An op that needs another device."""


def check_static(**views: ViewValue) -> None:
    for name, view in views.items():
        require(all(view.type.shape), f"expects {name} to have a static shape that is not empty")


class RemoteTransferOp(RemoteOp):
    """Copies from GM to GM a tile at a time, through `ping`, or through it and `pong` in turn."""

    PIPE: ClassVar = Pipe.MTE3
    IN_PLACE: ClassVar[bool] = False

    @property
    def sources(self) -> Sequence[ViewValue]:
        return [cast(ViewValue, getattr(self, "src"))]  # noqa: B009

    @property
    def destinations(self) -> Sequence[ViewValue]:
        return [cast(ViewValue, getattr(self, "dst"))]  # noqa: B009

    @property
    def buffers(self) -> list[TileValue]:
        return [cast(TileValue, v) for v in self.operands if isinstance(v.type, TileBufType)]

    def stages(self) -> Sequence[TransferLeg]:
        tiles = self.buffers
        return TransferLeg(Pipe.MTE2, self.sources, tiles), TransferLeg(
            Pipe.MTE3, tiles, self.destinations
        )

    def library_flags(self) -> Iterator[tuple[Flag, int]]:
        pipes, ids = [stage.pipe for stage in self.stages()], range(len(self.buffers))
        return ((Flag(a, b), id) for a in pipes for b in pipes if a is not b for id in ids)

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        yield from (Effect(view, EffectKind.READ) for view in self.sources)
        yield from (Effect(tile, EffectKind.SCRATCH) for tile in self.buffers)
        yield from (Effect(view, EffectKind.UPDATE) for view in self.destinations)

    def check(self, target: Target) -> None:
        require(len({tile.type for tile in self.buffers}) == 1, "expects its tiles to be alike")
        in_space(Space.VEC, ping=self.buffers[0])
        dtypes = {v.type.dtype for v in (*self.sources, *self.buffers, *self.destinations)}
        require(len(dtypes) == 1, f"expects one element type, not {' and '.join(sorted(dtypes))}")


class PointToPointOp(RemoteTransferOp):
    dst = view_def()
    src = view_def()
    ping = _tile_def()
    pong = opt_operand_def(_TILE)

    CLAUSES: ClassVar = {"buf": ("ping", "pong")}

    def check(self, target: Target) -> None:
        super().check(target)
        require(self.src.type.shape == self.dst.type.shape, "expects src and dst of one shape")
        require(0 not in self.src.type.shape, "expects views that are not empty")
        ends = {"src": self.src, "dst": self.dst}
        check_static(**{k: v for k, v in ends.items() if isinstance(v.type, TensorViewType)})


class TPutOp(PointToPointOp):
    """Copies or atomically adds a local view to a remote one."""

    name = "pto.comm.tput"

    atomic_type = opt_prop_def(AtomicTypeAttr, prop_name="atomicType")

    @property
    def is_atomic(self) -> bool:
        return self.atomic_type is not None and self.atomic_type.data is AtomicType.ADD


class TGetOp(PointToPointOp):
    """Copies a remote view to a local one."""

    name = "pto.comm.tget"


class CollectiveOp(RemoteTransferOp):
    """Only the root runs it. `group` has a view on each device, its own among them."""

    ping = _tile_def()
    pong = opt_operand_def(_TILE)
    group = cast(Sequence[ViewValue], var_operand_def(_VIEW))
    root = prop_def(IntegerAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    CLAUSES: ClassVar = {"recv": ("ping", "pong"), "group": ("group",)}

    def check(self, target: Target) -> None:
        root, size = self.root.value.data, len(self.group)
        require(0 <= root < size, f"has no root {root} in a group of {size}")
        require(len({view.type for view in self.group}) == 1, "expects the group to be alike")
        check_static(group=self.group[0])
        super().check(target)


class FromRootOp(CollectiveOp):
    src = view_def()

    @property
    def destinations(self) -> Sequence[ViewValue]:
        return self.group


class ToRootOp(CollectiveOp):
    dst = view_def()

    @property
    def sources(self) -> Sequence[ViewValue]:
        return self.group


class TBroadcastOp(FromRootOp):
    """Copies src to every view of the group."""

    name = "pto.comm.tbroadcast"

    def check(self, target: Target) -> None:
        super().check(target)
        require(self.src.type == self.group[0].type, "expects src to be like the group")


class RemoteScatterOp(FromRootOp):
    """Gives each view of the group its share of the rows of src."""

    name = "pto.comm.tscatter"


class RemoteGatherOp(ToRootOp):
    """Stacks the views of the group in dst."""

    name = "pto.comm.tgather"


class Combiner(StrEnum):
    SUM = "sum"
    MAX = "max"
    MIN = "min"


@irdl_attr_definition
class CombinerAttr(SpacedEnum[Combiner]):
    name = "pto.reduce_op"


class TReduceOp(ToRootOp):
    """Combines the views of the group, element by element, into dst."""

    name = "pto.comm.treduce"

    dst = view_def()
    acc = _tile_def()
    combiner = prop_def(CombinerAttr, prop_name="reduceOp")

    def stages(self) -> Sequence[TransferLeg]:
        load, store = super().stages()
        return load, TransferLeg(Pipe.V, self.buffers, [self.acc]), store._replace(reads=[self.acc])


class Notification(StrEnum):
    ADD = "atomic_add"
    SET = "set"


@irdl_attr_definition
class NotificationAttr(SpacedEnum[Notification]):
    name = "pto.notify_op"


class Awaited(StrEnum):
    EQ = "eq"
    NE = "ne"
    GT = "gt"
    GE = "ge"
    LT = "lt"
    LE = "le"


@irdl_attr_definition
class AwaitedAttr(SpacedEnum[Awaited]):
    name = "pto.wait_cmp"


class SignalOp(RemoteOp):
    """Signals are no data: they pass the scalar cache by, and never race."""

    signal = view_def()
    value = operand_def(i32)

    def check(self, target: Target) -> None:
        check_static(signal=self.signal)
        require(self.signal.type.dtype is DType.I32, "expects a signal of i32")


class TNotifyOp(SignalOp):
    """Sets or adds to a signal, and then drains every pipe."""

    name = "pto.comm.tnotify"

    notification = prop_def(NotificationAttr, prop_name="notifyOp")

    DRAINS: ClassVar = True
    RELEASES: ClassVar = True


class TWaitOp(SignalOp):
    """Spins until every signal of the view compares with a value, and then drains every pipe."""

    name = "pto.comm.twait"

    cmp = prop_def(AwaitedAttr)

    DRAINS: ClassVar = True
    ACQUIRES: ClassVar = True


class TTestOp(SignalOp):
    """Whether every signal of the view compares with a value."""

    name = "pto.comm.ttest"

    cmp = prop_def(AwaitedAttr)
    result = result_def(i1)

    ACQUIRES: ClassVar = True
