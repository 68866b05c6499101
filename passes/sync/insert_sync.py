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
from ptoc.dialects.pto.ops.remote import CallStyleOp
from ptoc.dialects.pto.ops.sections import SectionOp
from ptoc.dialects.pto.ops.sync import AnyBarrierOp, BarrierOp, SyncOp, flag_op
from ptoc.dialects.pto.synchronisation import Flag
from ptoc.dialects.regions import all_ops
from ptoc.passes.analysis.access_tree import MEMORY_TYPES, AccessTree, Node, Scope
from ptoc.passes.analysis.dependences import Sites
from ptoc.passes.analysis.footprints import Slot
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants
from ptoc.passes.cores.sections import require_sections
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.sync.conditional import conditional_barriers, insert_conditional_barrier
from ptoc.passes.sync.edges import Edge, Needs
from ptoc.passes.sync.events import AssignedEdge, assign_events
from ptoc.passes.sync.flushes import add_flushes
from ptoc.passes.sync.pops import edges_after_pops
from ptoc.passes.sync.pruning import Pruner
from ptoc.target import EVENT_IDS, Pipe


@dataclass(frozen=True)
class InsertSyncPass(Pass):
    """Order conflicting accesses with flags and barriers. Needs addresses."""

    name = "pto-insert-sync"

    mode: Mode | None = None

    flushes: bool = True
    """Whether to keep the scalar cache true to the transfers, which ptoas leaves to the author."""

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        if is_manual(function, self.mode):
            return []
        constants = Constants(function)
        _fence_unknown_calls(function, constants)
        require_sections(function)
        tree = AccessTree(function)
        if self.flushes and add_flushes(tree, constants):
            tree = AccessTree(function)
        for root, node in tree.allocations.items():
            if isinstance(node.op, AllocOp) and node.op.addr is None:
                message = f"{name_of(root)} has no address"
                raise CompileError(location_of(node.op), message, help="run pto-plan-memory first")
        sites = Sites(tree)
        barriers, flags = _decide(tree, sites)
        conditional = conditional_barriers(barriers, sites)
        for node, pipe in barriers:
            if pipe is Pipe.V and node in conditional:
                insert_conditional_barrier(node, conditional[node], constants)
            else:
                Builder(constants, node.op).insert(BarrierOp.on(pipe))
        _prime_and_drain(flags, constants)
        _emit(flags, constants)
        if tree.accesses or not _is_helper(function):
            for block in function.body.blocks:
                _end_with_barrier(block.last_op, constants)
        message = f"inserted {len(flags)} flags and {len(barriers)} barriers"
        return [Diagnostic(location_of(function), message, "remark")]


def _decide(tree: AccessTree, sites: Sites) -> tuple[list[tuple[Node, Pipe]], list[AssignedEdge]]:
    if not tree.is_structured:
        pipes = {access.pipe for access in tree.accesses} - {Pipe.S}
        return [(node, Pipe.ALL) for node in tree.nodes if pipes and node.pipe], []
    needs, pruner = Needs(tree, sites), Pruner()
    after_pops = edges_after_pops(tree)
    by_pair = defaultdict[tuple[Pipe, Pipe], list[Edge]](list)
    barriers, flags = list[tuple[Node, Pipe]](), list[AssignedEdge]()
    has_sections = any(isinstance(node.op, SectionOp) for node in tree.nodes)
    for scope in reversed(tree.scopes):
        # Code between sections runs on both kinds of core, and each has only some of the pipes.
        is_shared = has_sections and _core_scope(scope).parent is None
        for edge in pruner.drop_implied(scope, [*needs.of(scope), *after_pops[scope]]):
            if is_shared:
                barriers.append((edge.sink, Pipe.ALL))
            else:
                by_pair[edge.pipes].append(edge)
    for pipes, edges in by_pair.items():
        if pipes[0] is pipes[1]:
            barriers += ((edge.sink, pipes[0]) for edge in edges)
        elif ids := _free_ids(tree, pipes):
            flags += assign_events(edges, ids)
        else:
            barriers += ((edge.sink, Pipe.ALL) for edge in edges)
    return list(dict.fromkeys(barriers)), flags


def _free_ids(tree: AccessTree, pipes: tuple[Pipe, Pipe]) -> list[int]:
    """The library's own ops raise id 0, so it comes first: the id that is never left up."""
    ids = range(int(set(pipes) == {Pipe.V, Pipe.S}), EVENT_IDS)
    written = (node.op.sync for node in tree.nodes if isinstance(node.op, SyncOp))
    events = [sync.id for sync in written if sync.resource == Flag(*pipes)]
    calls = (node.op for node in tree.nodes if isinstance(node.op, CallStyleOp))
    events += (id for op in calls for flag, id in op.library_flags() if flag == Flag(*pipes))
    taken = {(e, e) if isinstance(e, int) else tree.integers[e].bounds for e in events}
    return [id for id in ids if not any(low <= id <= high for low, high in taken)]


def _emit(flags: list[AssignedEdge], constants: Constants) -> None:
    """Each set goes right after its source, and so before any wait in the same gap."""
    for flag in flags:
        edge = flag.edge
        waits_at = Builder(constants, edge.sink.op)
        sets_at = waits_at if edge.source is None else Builder.after(constants, edge.source.op)
        if edge.source is not None and edge.distance != 0 and edge.source.start < edge.sink.start:
            # The last run's flag must come down before this run's goes up.
            waits_at = sets_at
        event = _event(flag, waits_at)
        if edge.distance == 0:
            sets_at.insert(flag_op(True, edge.pipes, event))
        waits_at.insert(flag_op(False, edge.pipes, event))
        if edge.distance != 0:
            sets_at.insert(flag_op(True, edge.pipes, event))


def _prime_and_drain(flags: list[AssignedEdge], constants: Constants) -> None:
    """At the ends of the kernel, where neither stalls a pipe."""
    primed = dict[Scope, dict[tuple[tuple[Pipe, Pipe], int], None]]()
    for flag in flags:
        if flag.edge.distance != 0:
            events = primed.setdefault(_core_scope(flag.edge.sink.scope), {})
            events |= dict.fromkeys((flag.edge.pipes, event) for event in flag.events)
    for scope, events in primed.items():
        work = [node.op for node in scope.nodes if node.accesses]
        primes, drains = Builder(constants, work[0]), Builder.after(constants, work[-1])
        for pipes, event in sorted(events):
            primes.insert(flag_op(True, pipes, event))
            drains.insert(flag_op(False, pipes, event))


def _core_scope(scope: Scope) -> Scope:
    """The body of the section around a scope, which has a core of its own, or of the function."""
    outer = [scope, *(node.scope for node in scope.ancestors())]
    sections = [each for each in outer if each.parent and isinstance(each.parent.op, SectionOp)]
    return (sections or outer)[-1]


def _event(flag: AssignedEdge, builder: Builder) -> int | SSAValue:
    distance, loop = flag.edge.distance, flag.edge.sink.scope.loop
    if isinstance(distance, Slot):
        return builder.add(distance.value, flag.event, "event")
    if distance <= 1:
        return flag.event
    assert loop and isinstance(loop.op, scf.ForOp)
    return builder.add(builder.rem(builder.iteration(loop.op), distance), flag.event, "event")


def _fence_unknown_calls(function: FuncOp, constants: Constants) -> None:
    """A function with no body may do anything with the memory that it is given."""
    for call in [op for op in all_ops(function) if isinstance(op, CallOp)]:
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
