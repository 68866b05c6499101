"""`pto-insert-sync`."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import CompileError, Diagnostic
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.ops.buffers import AllocOp
from ptoc.dialects.pto.ops.sections import SectionOp
from ptoc.dialects.pto.ops.sync import AnyBarrierOp, BarrierOp, FlagOp, flag_op
from ptoc.passes.analysis.footprints import Slot
from ptoc.passes.analysis.outline import MEMORY_TYPES, Item, Outline, Scope
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants
from ptoc.passes.cores import divide_into_sections
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.sync.edges import Edge, Needs
from ptoc.passes.sync.events import Flag, assign_events
from ptoc.passes.sync.pruning import Pruner
from ptoc.target import EVENT_IDS, Pipe


@dataclass(frozen=True)
class InsertSyncPass(Pass):
    """Order conflicting accesses with flags and barriers. Needs addresses."""

    name = "pto-insert-sync"

    mode: Mode | None = None

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        if is_manual(function, self.mode):
            return []
        constants = Constants(function)
        _fence_unknown_calls(function, constants)
        divide_into_sections(function)
        outline = Outline(function)
        for root, item in outline.allocations.items():
            if isinstance(item.op, AllocOp) and item.op.addr is None:
                message = f"{name_of(root)} has no address"
                raise CompileError(location_of(item.op), message, help="run pto-plan-memory first")
        barriers, flags = _decide(outline)
        for item, pipe in barriers:
            Builder(constants, item.op).insert(BarrierOp.on(pipe))
        _prime_and_drain(flags, constants)
        _emit(flags, constants)
        if outline.uses or not _is_helper(function):
            for block in function.body.blocks:
                _end_with_barrier(block.last_op, constants)
        message = f"inserted {len(flags)} flags and {len(barriers)} barriers"
        return [Diagnostic(location_of(function), message, "remark")]


def _decide(outline: Outline) -> tuple[list[tuple[Item, Pipe]], list[Flag]]:
    if not outline.is_structured:
        pipes = {use.pipe for use in outline.uses} - {Pipe.S}
        return [(item, Pipe.ALL) for item in outline.items if pipes and item.pipe], []
    needs, pruner = Needs(outline), Pruner()
    by_pair = defaultdict[tuple[Pipe, Pipe], list[Edge]](list)
    barriers, flags = list[tuple[Item, Pipe]](), list[Flag]()
    has_sections = any(isinstance(item.op, SectionOp) for item in outline.items)
    for scope in reversed(outline.scopes):
        # Code between sections runs on both kinds of core, and each has only some of the pipes.
        is_shared = has_sections and _core_scope(scope).parent is None
        for edge in pruner.drop_implied(scope, needs.of(scope)):
            if is_shared:
                barriers.append((edge.sink, Pipe.ALL))
            else:
                by_pair[edge.pipes].append(edge)
    for pipes, edges in by_pair.items():
        if pipes[0] is pipes[1]:
            barriers += ((edge.sink, pipes[0]) for edge in edges)
        elif ids := _free_ids(outline, pipes):
            flags += assign_events(edges, ids)
        else:
            barriers += ((edge.sink, Pipe.ALL) for edge in edges)
    return list(dict.fromkeys(barriers)), flags


def _free_ids(outline: Outline, pipes: tuple[Pipe, Pipe]) -> list[int]:
    """The library's own ops raise id 0, so it comes first: the id that is never left up."""
    ids = range(int(set(pipes) == {Pipe.V, Pipe.S}), EVENT_IDS)
    events = [i.op.event for i in outline.items if isinstance(i.op, FlagOp) and i.op.pipes == pipes]
    taken = {(e, e) if isinstance(e, int) else outline.integers[e].bounds for e in events}
    return [id for id in ids if not any(low <= id <= high for low, high in taken)]


def _emit(flags: list[Flag], constants: Constants) -> None:
    """Each set goes right after its source, and so before any wait in the same gap."""
    for flag in flags:
        edge = flag.edge
        waits_at = Builder(constants, edge.sink.op)
        sets_at = waits_at if edge.source is None else Builder.after(constants, edge.source.op)
        if edge.source is not None and edge.age != 0 and edge.source.start < edge.sink.start:
            # The last run's flag must come down before this run's goes up.
            waits_at = sets_at
        event = _event(flag, waits_at)
        if edge.age == 0:
            sets_at.insert(flag_op(True, edge.pipes, event))
        waits_at.insert(flag_op(False, edge.pipes, event))
        if edge.age != 0:
            sets_at.insert(flag_op(True, edge.pipes, event))


def _prime_and_drain(flags: list[Flag], constants: Constants) -> None:
    """At the ends of the kernel, where neither stalls a pipe."""
    primed = dict[Scope, dict[tuple[tuple[Pipe, Pipe], int], None]]()
    for flag in flags:
        if flag.edge.age != 0:
            events = primed.setdefault(_core_scope(flag.edge.sink.scope), {})
            events |= dict.fromkeys((flag.edge.pipes, event) for event in flag.events)
    for scope, events in primed.items():
        work = [item.op for item in scope.items if item.uses]
        primes, drains = Builder(constants, work[0]), Builder.after(constants, work[-1])
        for pipes, event in sorted(events):
            primes.insert(flag_op(True, pipes, event))
            drains.insert(flag_op(False, pipes, event))


def _core_scope(scope: Scope) -> Scope:
    """The body of the section around a scope, which has a core of its own, or of the function."""
    outer = [scope, *(item.scope for item in scope.ancestors())]
    sections = [each for each in outer if each.parent and isinstance(each.parent.op, SectionOp)]
    return (sections or outer)[-1]


def _event(flag: Flag, builder: Builder) -> int | SSAValue:
    age, loop = flag.edge.age, flag.edge.sink.scope.block.parent_op()
    if isinstance(age, Slot):
        return builder.add(age.value, flag.event, "event")
    if age <= 1:
        return flag.event
    assert isinstance(loop, scf.ForOp)
    return builder.add(builder.rem(builder.iteration(loop), age), flag.event, "event")


def _fence_unknown_calls(function: FuncOp, constants: Constants) -> None:
    """A function with no body may do anything with the memory that it is given."""
    for call in [op for op in function.walk() if isinstance(op, CallOp)]:
        if any(isinstance(value.type, MEMORY_TYPES) for value in call.arguments):
            Builder(constants, call).insert(BarrierOp.on(Pipe.ALL))
            Builder.after(constants, call).insert(BarrierOp.on(Pipe.ALL))


def _is_helper(function: FuncOp) -> bool:
    return bool(function.function_type.outputs) or function.sym_visibility == StringAttr("private")


def _end_with_barrier(last: Operation | None, constants: Constants) -> None:
    if isinstance(last, ReturnOp):
        before = last.prev_op
        if not (isinstance(before, AnyBarrierOp) and before.pipe is Pipe.ALL):
            Builder(constants, last).insert(BarrierOp.on(Pipe.ALL))
