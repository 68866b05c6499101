"""Transfers that a DMA engine outside the core makes while the kernel goes on."""

from collections.abc import Iterator
from typing import ClassVar, cast

from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
)

from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import Effect, EffectKind, PipeOp, Role, updates
from ptoc.dialects.pto.ops.remote import CallStyleOp, RemoteOp, ViewValue, check_static, view_def
from ptoc.dialects.pto.ops.views import pointer_def
from ptoc.dialects.pto.rules import in_space, require
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.pto.types import PtrType, ShapedType, TileBufType
from ptoc.dialects.regions import sources_of
from ptoc.target import EVENT_IDS, Pipe, Space, Target

_PREFETCH_SCRATCH = range(256)
"""The UB bytes that the library takes for the session of a prefetch."""


@irdl_attr_definition
class SessionType(ParametrizedAttribute, TypeAttribute):
    name = "pto.async_session"


@irdl_attr_definition
class DmaEventType(ParametrizedAttribute, TypeAttribute):
    name = "pto.async_event"


@irdl_attr_definition
class PrefetchContextType(ParametrizedAttribute, TypeAttribute):
    name = "pto.prefetch_async_context"


def _check_workspace(workspace: SSAValue[PtrType]) -> None:
    require(workspace.type.dtype.signless is DType.I8, "expects a workspace of bytes")


def _check_flat(**views: ViewValue) -> None:
    check_static(**views)
    for name, view in views.items():
        require({*view.type.shape[:-1]} <= {1}, f"expects {name} to be one row")


def _session_flags(sync_id: int) -> Iterator[tuple[Flag, int]]:
    yield from ((Flag(Pipe.MTE3, Pipe.MTE2), sync_id), (Flag(Pipe.V, Pipe.MTE3), 0))


class BuildSessionOp(CallStyleOp):
    """A queue to the engine. It keeps `scratch` for as long as it is used."""

    name = "pto.comm.build_async_session"

    scratch = updates()
    workspace = pointer_def()
    sync_id = opt_prop_def(IntegerAttr)
    block_bytes = opt_prop_def(IntegerAttr)
    comm_block_offset = opt_prop_def(IntegerAttr)
    queue_num = opt_prop_def(IntegerAttr)
    channel_group_idx = opt_prop_def(IntegerAttr)
    session = result_def(SessionType)

    DRAINS: ClassVar = True

    def library_flags(self) -> Iterator[tuple[Flag, int]]:
        return _session_flags(self.sync_id.value.data if self.sync_id else 0)

    def check(self, target: Target) -> None:
        in_space(Space.VEC, scratch=self.scratch)
        _check_workspace(self.workspace)
        for key, value in self.properties.items():
            least = int(key in ("block_bytes", "queue_num"))
            number = cast(IntegerAttr, value).value.data
            require(number >= least, f"expects {key} to be at least {least}")
            require(key != "sync_id" or number < EVENT_IDS, f"expects {key} below {EVENT_IDS}")


class MakePrefetchContextOp(CallStyleOp):
    """What prefetches share. They overwrite the first 256 bytes of vec."""

    name = "pto.make_prefetch_async_context"

    workspace = pointer_def()
    context = result_def(PrefetchContextType)

    def library_flags(self) -> Iterator[tuple[Flag, int]]:
        return _session_flags(0)

    def check(self, target: Target) -> None:
        _check_workspace(self.workspace)


class GetPrefetchSessionOp(PipeOp):
    """The session in which to wait for prefetches."""

    name = "pto.get_prefetch_async_session"

    context = operand_def(PrefetchContextType)
    session = result_def(SessionType)

    PIPE: ClassVar = Pipe.S

    assembly_format = "$context attr-dict `:` type($context) `->` type($session)"


class TPrefetchAsyncOp(CallStyleOp):
    """Starts to bring one row of GM into the L2 cache, which changes no value."""

    name = "pto.tprefetch_async"

    src = view_def()
    context = operand_def(PrefetchContextType)
    event = result_def(DmaEventType)

    DRAINS: ClassVar = True

    def hidden_scratch(self, target: Target) -> range | None:
        return _PREFETCH_SCRATCH

    def check(self, target: Target) -> None:
        _check_flat(src=self.src)


class SessionUserOp(CallStyleOp):
    """Its last operand is a session, whose scratch it uses."""

    DRAINS: ClassVar = True

    def _makers(self) -> list[Operation]:
        found = [self.operands[-1]]
        for session in found:
            found += (source for source in sources_of(session) if source not in found)
        return [session.owner for session in found if isinstance(session.owner, Operation)]

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        makers = (op for op in self._makers() if isinstance(op, BuildSessionOp))
        return (Effect(op.scratch, EffectKind.UPDATE) for op in makers)

    def hidden_scratch(self, target: Target) -> range | None:
        prefetches = any(isinstance(op, GetPrefetchSessionOp) for op in self._makers())
        return _PREFETCH_SCRATCH if prefetches else None


class AsyncCopyOp(SessionUserOp, RemoteOp):
    dst = view_def()
    src = view_def()
    session = operand_def(SessionType)
    event = result_def(DmaEventType)

    RELEASES: ClassVar = True

    def check(self, target: Target) -> None:
        _check_flat(dst=self.dst, src=self.src)
        ends = [(view.type.shape, view.type.dtype) for view in (self.dst, self.src)]
        require(ends[0] == ends[1], "expects src and dst of one shape and element type")


class TPutAsyncOp(AsyncCopyOp):
    """Starts to copy a local row to a remote one."""

    name = "pto.comm.tput_async"


class TGetAsyncOp(AsyncCopyOp):
    """Starts to copy a remote row to a local one."""

    name = "pto.comm.tget_async"


class CompletionOp(SessionUserOp):
    event = operand_def(DmaEventType)
    session = operand_def(SessionType)
    completed = result_def(i1)

    ACQUIRES: ClassVar = True


class WaitDmaOp(CompletionOp):
    """Waits until a transfer has finished."""

    name = "pto.comm.wait_async_event"


class PollDmaOp(CompletionOp):
    """Whether a transfer has finished."""

    name = "pto.comm.test_async_event"


class TSyncOp(PipeOp):
    """Waits for the events among its operands. Tiles and views have none, so it orders nothing."""

    name = "pto.tsync"

    events = var_operand_def(Role(TileBufType | ShapedType, "a tile or a view"))

    PIPE: ClassVar = Pipe.S

    assembly_format = "`ins` `(` $events `:` type($events) `)` attr-dict"
