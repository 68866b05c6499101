"""Where one kind of core must wait for the other.

A hand-over is a signal and its wait at one point of the sequential program. So the two pair on
every path, nothing is left to drain, and no wait is for a signal that comes later: none can hang.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.ir import Operation

from ptoc.dialects.pto.ops.scalar import GetSubblockIdxOp, GetSubblockNumOp, LoadOp
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, Node
from ptoc.passes.analysis.affine import Loop
from ptoc.passes.analysis.dependences import History, Sites
from ptoc.passes.analysis.forward import ForwardAnalysis
from ptoc.passes.analysis.windows import Window
from ptoc.passes.cores.moves import is_crossing
from ptoc.passes.cores.sequential import SequentialProgram, Worker
from ptoc.target import MAX_CROSS_CORE_COUNT, Pipe

OTHER = {Worker.CUBE: Worker.VECTOR, Worker.VECTOR: Worker.CUBE}


class HandoverRoute(NamedTuple):
    """A pipe of the other kind of core waits for this worker's earlier work on one of its own."""

    source: Worker
    pipe: Pipe
    """S stands for all of its accesses to GM, those in its scalar cache too."""
    held: Pipe = Pipe.ALL

    @property
    def reverse(self) -> "HandoverRoute":
        """One that shows the source that its earlier signals have been taken."""
        if self.held is Pipe.ALL:
            return HandoverRoute(OTHER[self.source], Pipe.MTE2)
        return HandoverRoute(OTHER[self.source], self.held, self.pipe)


_MEETING = HandoverRoute(Worker.VECTOR, Pipe.S), HandoverRoute(Worker.CUBE, Pipe.S)
"""Orders all three cores, the second vector core by way of the cube."""


class Handovers:
    def __init__(self, program: SequentialProgram, tree: AccessTree, by_pipe: bool) -> None:
        """With `by_pipe` a wait holds only the pipe that needs it, unless scalars cross too."""
        self.before = defaultdict[Operation, list[HandoverRoute]](list)
        self.scalar_readers = set[Worker]()
        """Those whose caches may hold what another core writes."""
        self._sites = Sites(tree)
        self._accesses = dict(self._classify(program, tree))
        self._held = {worker: {Pipe.ALL: None} for worker in OTHER}
        used = dict.fromkeys(channel for channel, _ in self._accesses.values())
        if by_pipe and not self.scalar_readers and all(c.pipe is not Pipe.S for c in used):
            self._held = {w: {c.pipe: None for c in used if c.source is not w} for w in OTHER}
        for node in tree.nodes:
            if node.loop:
                self._order([inner for scope in node.regions for inner in scope.nodes], node.loop)
            else:
                for scope in node.regions:
                    self._order(scope.nodes, None)
        self._order(tree.body.nodes, None)
        for op, position in sorted(_Throttle(self.before, tree).sites, key=lambda at: -at[1]):
            channels = self.before[op]
            channels.insert(position, channels[position].reverse)

    @property
    def channels(self) -> list[HandoverRoute]:
        return [channel for own in self.before.values() for channel in own]

    def _classify(
        self, program: SequentialProgram, tree: AccessTree
    ) -> Iterator[tuple[MemoryAccess, tuple[HandoverRoute, MemoryAccess]]]:
        """For each access that another core could race with: its channel, and what to compare."""
        slices = {worker: program.slice_of(worker) for worker in Worker}
        in_gm = [access for access in tree.accesses if isinstance(access.place, Window)]
        written = {a.place.root for a in in_gm if a.writes and isinstance(a.place, Window)}
        # An offset that follows from the sub-block is not the same number on the cube.
        is_blind = any(isinstance(op, SUBBLOCK_QUERIES) for op in slices[Worker.CUBE])
        is_linked = any(map(is_crossing, program.workers))
        for access in tree.accesses if is_linked else in_gm:
            op, place, compared = access.node.op, access.place, access
            workers = [worker for worker in Worker if op in slices[worker]]
            if isinstance(place, Window):
                if not (written & {place.root, None} if place.root else written):
                    continue
                if access.pipe is Pipe.S:
                    self.scalar_readers.update(workers)
                if access.pipe is Pipe.S or is_blind:  # A cache moves whole lines.
                    compared = replace(access, pipe=Pipe.ALL, place=Window(place.root))
            if workers in ([Worker.CUBE], [Worker.VECTOR]):
                yield access, (HandoverRoute(workers[0], access.pipe), compared)
            elif len(workers) > 1 and isinstance(op, LoadOp):
                assert op.next_op is not None
                for point in op, op.next_op:
                    self.before[point] = [*_MEETING]

    def _order(self, nodes: Sequence[Node], loop: Loop | None) -> None:
        """Serves the conflicts between some nodes that run in turn, just ahead of the later one."""
        pending = dict[HandoverRoute, History]()
        for node in nodes:
            for channel in [*pending]:
                if channel in self.before.get(node.op, ()):
                    del pending[channel]
                elif self._conflicts(channel, pending[channel], node, None):
                    self.before[node.op].append(channel)
                    del pending[channel]
            for (source, pipe, _), access in self._of(node):
                for channel in (HandoverRoute(source, pipe, held) for held in self._held[source]):
                    if channel not in pending:
                        pending[channel] = History(self._sites)
                    pending[channel].record([access])
        # What is still pending reaches the next iteration, as far as its first hand-over.
        for channel, history in pending.items() if loop else ():
            for node in nodes:
                if channel in self.before.get(node.op, ()):
                    break
                if self._conflicts(channel, history, node, loop):
                    self.before[node.op].append(channel)
                    break

    def _of(self, node: Node) -> Iterator[tuple[HandoverRoute, MemoryAccess]]:
        return filter(None, map(self._accesses.get, node.accesses))

    def _conflicts(
        self, channel: HandoverRoute, history: History, node: Node, loop: Loop | None
    ) -> bool:
        return any(
            any(history.conflicts(access, loop))
            for own, access in self._of(node)
            if own.source is not channel.source and channel.held in (own.pipe, Pipe.ALL)
        )


SUBBLOCK_QUERIES = GetSubblockIdxOp | GetSubblockNumOp

_Untaken = dict[HandoverRoute, int]
"""The most signals that may not have been taken yet, by the channel that would show that."""


class _Throttle(ForwardAnalysis[_Untaken]):
    """Finds where a core could run so far ahead that a counter overflows, and must wait first."""

    def __init__(self, before: dict[Operation, list[HandoverRoute]], tree: AccessTree) -> None:
        super().__init__()
        self._before = before
        self.sites = dict[tuple[Operation, int], None]()
        self._preceding = defaultdict[Operation, list[Operation]](list)
        """For a node or a terminator, the points that are passed on the way from the last node."""
        stops = {node.op for node in tree.nodes}
        for scope in tree.scopes:
            points = list[Operation]()
            for op in scope.block.ops:
                points += [op] * (op in before)
                if op in stops or op is scope.block.last_op:
                    self._preceding[op], points = points, []
        self.walk(tree.body, {})

    def step(self, node: Node, state: _Untaken) -> _Untaken:
        return self.pass_on(node.op, state)

    def join(self, first: _Untaken, *others: _Untaken) -> _Untaken:
        states = first, *others
        return {key: max(each.get(key, 0) for each in states) for state in states for key in state}

    def pass_on(self, op: Operation, state: _Untaken) -> _Untaken:
        for point in self._preceding[op]:
            for position, channel in enumerate(self._before[point]):
                lead = state.get(channel.reverse, 0)
                # One count is kept for the signal that holds the other core back.
                if lead >= MAX_CROSS_CORE_COUNT - 1:
                    self.sites[point, position] = None
                lead = 0 if (point, position) in self.sites else lead
                state = state | {channel.reverse: lead + 1, channel.reverse.reverse: 0}
        return state
