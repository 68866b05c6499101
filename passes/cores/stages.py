"""Cuts the body of a mixed loop into stages, of which each may lag behind the one before.

A stage starts where the cube pops what a vector core has pushed. Data may pass to a later stage
through a pipe, or through a tile that each iteration fills afresh. All other ops that depend on one
another are in one stage, where they keep their order.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations, pairwise

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from ptoc.dialects.connections import Connection
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.buffers import (
    AllocOp,
    AllocTileOp,
    GetValidShapeOp,
    SetValidShapeOp,
    is_resized,
)
from ptoc.dialects.pto.ops.move import MoveOp
from ptoc.dialects.pto.ops.pipe_setup import Direction
from ptoc.dialects.pto.ops.pipe_traffic import DeclareTileOp, PipeTrafficOp
from ptoc.dialects.pto.ops.remote import CallStyleOp
from ptoc.dialects.pto.ops.scalar import LoadOp
from ptoc.dialects.purity import is_pure
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, Node, RawBytes
from ptoc.passes.analysis.footprints import is_tile, lineage, roots_of, tile_type_of
from ptoc.passes.analysis.liveness import Liveness
from ptoc.passes.analysis.windows import Window, may_meet
from ptoc.passes.cores.moves import is_crossing
from ptoc.target import Space

_COMPARED_WINDOWS = 24
"""With more accesses than this to an array that it writes, a loop keeps them all in one stage."""

_Edges = Mapping[Operation, list[Operation]]


@dataclass(eq=False)
class Generation:
    """What a tile holds, from a write of all of it to the next."""

    alloc: AllocTileOp
    users: list[Operation] = field(default_factory=list[Operation])


class Stages:
    def __init__(self, loop: Node, tree: AccessTree, liveness: Liveness) -> None:
        """Takes a loop that `can_cut`."""
        self._loop, self._tree, self._liveness = loop, tree, liveness
        self._body = loop.regions[0].block
        self._nodes = {node.op: node for node in loop.regions[0].nodes}
        self._later = defaultdict[Operation, list[Operation]](list)
        self._earlier = defaultdict[Operation, list[Operation]](list)
        self._in_gm = defaultdict[SSAValue | None, list[MemoryAccess]](list)
        for access in loop.accesses:
            if isinstance(access.place, Window):
                self._in_gm[access.place.root].append(access)
        self._written = {root for root, own in self._in_gm.items() if any(a.writes for a in own)}
        self.generations = list[Generation]()
        self.pipes = dict[Connection, tuple[Operation, Operation]]()
        """A push and a pop of each that is not nested in another op."""
        private = self._private_roots()
        work = self._work(private)
        self._link_tiles(work, private)
        self._link_arrays({*work})
        self._link_pipes(work)
        self.of = self._assign(work)
        """For each op of the body, but those that any stage can repeat."""

    def _link(self, first: Operation, second: Operation) -> None:
        self._later[first].append(second)
        self._earlier[second].append(first)

    def _unite(self, ops: Iterable[Operation]) -> None:
        for first, second in pairwise(ops):
            self._link(first, second)
            self._link(second, first)

    def _private_roots(self) -> set[SSAValue]:
        """The tiles of which each iteration could have its own."""
        roots, others = set[SSAValue](), set(self._liveness.passed_on)
        for access, place in self._loop.tile_accesses():
            names = lineage(access.value) if access.value else []
            is_plain = names[-1:] == [place.root] and not any(map(is_resized, names))
            is_direct = isinstance(op := access.node.op, MoveOp) and is_crossing(op)
            (roots if is_plain and not is_direct else others).add(place.root)
        return {
            root
            for root in roots - others
            if isinstance(alloc := root.owner, AllocTileOp)
            and (alloc.parent is self._body or not self._loop.op.is_ancestor(alloc))
            and not self._liveness.enters(root, self._loop)
            and not self._liveness.survives(root, self._loop)
        }

    def _work(self, private: set[SSAValue]) -> list[Operation]:
        """The ops that must run once. Those that use their results go with them."""
        work = dict[object, Operation]()
        for op in self._body.ops:
            operands = (value for inner in op.walk() for value in inner.operands)
            makers = [work[value.owner] for value in operands if value.owner in work]
            if op is not self._body.last_op and (makers or not self._can_repeat(op, private)):
                work[op] = op
                self._unite([*makers, op])
        return [*work.values()]

    def _can_repeat(self, op: Operation, private: set[SSAValue]) -> bool:
        if isinstance(op, LoadOp):
            root = self._tree.windows[op.ptr].root
            is_constant = not (self._written & {root, None} if root else self._written)
            return is_constant and op.result.first_use is not None
        if isinstance(op, AllocTileOp):
            return op.result in private
        only_asks = is_pure(op) or isinstance(op, GetValidShapeOp)
        return only_asks and not any(map(is_resized, (*op.operands, *op.results)))

    def _link_tiles(self, work: list[Operation], private: set[SSAValue]) -> None:
        users, changed = defaultdict[SSAValue, list[Operation]](list), set[SSAValue]()
        for op in work:
            roots = dict[SSAValue, None]()
            for inner in op.walk():
                own = [root for v in inner.operands if is_tile(v) for root in roots_of(v)]
                roots |= dict.fromkeys(own)
                changed.update(own if isinstance(inner, SetValidShapeOp) else ())
            for root in roots:
                users[root].append(op)
        changed.update(place.root for a, place in self._loop.tile_accesses() if a.writes)
        for root, ops in users.items():
            if root in private:
                for generation in self._split(root, ops):
                    self._link_generation(generation)
            elif root in changed:
                self._unite(ops)

    def _split(self, root: SSAValue, users: list[Operation]) -> list[Generation]:
        assert isinstance(root.owner, AllocTileOp)
        generations = list[Generation]()
        for op in users:
            node = self._nodes.get(op)
            if not generations or (node and self._liveness.replaces(root, node)):
                generations.append(Generation(root.owner))
            generations[-1].users.append(op)
        self.generations += generations
        return generations

    def _link_generation(self, generation: Generation) -> None:
        root, (writer, *users) = generation.alloc.result, generation.users
        if not _can_have_slots(root):
            return self._unite(generation.users)
        readers = list[Operation]()
        for op in users:
            self._link(writer, op)
            accesses = self._nodes[op].tile_accesses() if op in self._nodes else ()
            if any(access.writes and place.root is root for access, place in accesses):
                for reader in readers:
                    self._link(reader, op)
                writer, readers = op, []
            else:
                readers.append(op)
        return None

    def _link_arrays(self, work: set[Operation]) -> None:
        groups, loop = [*self._in_gm.values()], self._loop.loop
        for accesses in [[a for own in groups for a in own]] if None in self._in_gm else groups:
            if not any(access.writes for access in accesses):
                continue
            holders = [self._body.find_ancestor_op_in_block(access.node.op) for access in accesses]
            held = [(op, a) for op, a in zip(holders, accesses, strict=True) if op and op in work]
            if len(held) > _COMPARED_WINDOWS:
                self._unite(op for op, _ in held)
                continue
            for (first, a), (second, b) in combinations(held, 2):
                assert isinstance(a.place, Window) and isinstance(b.place, Window)
                if not (a.writes or b.writes):
                    continue
                if may_meet(b.place, a.place, loop):
                    self._unite([first, second])
                elif may_meet(a.place, b.place, None) or may_meet(a.place, b.place, loop):
                    self._link(first, second)

    def _link_pipes(self, work: list[Operation]) -> None:
        ends = defaultdict[Connection, tuple[list[Operation], list[Operation]]](lambda: ([], []))
        for op in work:
            if isinstance(op, PipeTrafficOp):
                ends[self._tree.connections[op]][not op.VERB.produces].append(op)
        for pipe, (pushes, pops) in ends.items():
            self._unite(pushes)
            self._unite(pops)
            self._link(pushes[0], pops[0])
            self.pipes[pipe] = pushes[0], pops[0]
            # An entry is in use until it is freed.
            entries = {op.entry for op in pipe.traffic if not op.VERB.produces}
            self._unite([pops[0], *(op for op in work if entries.intersection(op.results))])

    def _assign(self, work: list[Operation]) -> dict[Operation, int]:
        """What leads to a cut runs as late as it can, and what follows from that as early."""
        ends = [e for pipe, e in self.pipes.items() if Direction.TO_CUBE in pipe.ends[0].directions]
        behind = {pop: _flood({pop: 0}, self._later) for _, pop in ends}
        cuts = [(push, pop) for push, pop in ends if push not in behind[pop]]
        levels = dict[Operation, int]()
        for push, pop in cuts:  # In program order, in which a cut follows those that lead to it.
            levels[push] = max((levels.get(p, 0) for _, p in cuts if push in behind[p]), default=0)
            levels[pop] = levels[push] + 1
        early = _flood(_sorted({push: levels[push] for push, _ in cuts}), self._earlier)
        stages = _flood(_sorted(levels | early, -1), self._later, early)
        stages = _flood(_sorted(stages), self._earlier, stages)
        last = max(stages.values(), default=0)
        stages = {op: stages.get(op, last) for op in work}
        is_ordered = all(stages[a] <= stages[b] for a in work for b in self._later[a])
        return stages if is_ordered else dict.fromkeys(work, 0)


def can_cut(loop: Node, tree: AccessTree) -> bool:
    """Whether it pops on the cube, and all that its ops do shows in their accesses."""
    if not isinstance(loop.op, scf.ForOp) or loop.op.results:
        return False
    traffic = (node.op for node in loop.regions[0].nodes if isinstance(node.op, PipeTrafficOp))
    if not any(tree.connections.direction_of(op) is Direction.TO_CUBE for op in traffic):
        return False
    roots = (place.root for _, place in loop.tile_accesses())
    return (
        not any(root in tree.addresses and root not in tree.popped for root in roots)
        and not any(isinstance(a.place, RawBytes) and a.value for a in loop.accesses)
        and all(map(_is_plain, loop.op.walk()))
    )


def _is_plain(op: Operation) -> bool:
    if isinstance(op, PipeOp):
        has_result = op.results or any(slot.in_outs for slot in op.slots())
        return bool(has_result) and not isinstance(op, CallStyleOp)
    kinds = AllocOp | DeclareTileOp | GetValidShapeOp | SetValidShapeOp | PipeTrafficOp
    return bool(op.regions) or isinstance(op, kinds) or is_pure(op) or op.has_trait(IsTerminator)


def _can_have_slots(root: SSAValue) -> bool:
    """L0 has no room for any, and `pto-legalize` must be able to trace an f32 factor in L1."""
    tile = tile_type_of(root)
    return tile.space is Space.VEC or (tile.space is Space.MAT and tile.dtype is not DType.F32)


def _sorted(stages: dict[Operation, int], sign: int = 1) -> dict[Operation, int]:
    return dict(sorted(stages.items(), key=lambda entry: sign * entry[1]))


def _flood(
    seeds: Mapping[Operation, int], edges: _Edges, settled: Mapping[Operation, int] | None = None
) -> dict[Operation, int]:
    """Gives each op that is not yet settled the stage of the first seed that reaches it."""
    stages = {**(settled or {})}
    for seed, stage in seeds.items():
        pending = [seed]
        stages.setdefault(seed, stage)
        for op in pending:
            reached = [other for other in dict.fromkeys(edges[op]) if other not in stages]
            stages |= dict.fromkeys(reached, stage)
            pending += reached
    return stages
