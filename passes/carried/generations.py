"""Finds the tiles of which one buffer would lose data.

Each run of an allocation starts a new generation of its tile. One buffer serves them all, unless
one generation is written while another, which a loop has carried round, is still to be read.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from ptoc.diagnostics import CompileError, Unsupported, note
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.buffers import AliasOp
from ptoc.dialects.regions import forwardings
from ptoc.passes.analysis.access_tree import AccessTree, MemoryAccess, Node
from ptoc.passes.analysis.footprints import carried_by, passed_on, size_of
from ptoc.passes.analysis.forward import ForwardAnalysis
from ptoc.passes.planning.ties import ties

_T = TypeVar("_T")

_LONG_AGO = 2
"""Generations that are this far back, or further, are not told apart."""


class Loss(NamedTuple):
    """A read of a root's data, which a write to another generation would have replaced."""

    root: SSAValue
    read: Node
    write: Node

    def error(self, problem: str, help: str) -> CompileError:
        op = self.read.op
        return CompileError(
            location_of(op),
            f"{op.name} needs an earlier {name_of(self.root)}, {problem}",
            notes=[note(location_of(self.write.op), "this would overwrite it first")],
            help=help,
        )


def losses(tree: AccessTree) -> list[Loss]:
    """The losses there would be if each tile without an address were given one buffer."""
    moving = passed_on(scope.block for scope in tree.scopes)
    moving = {root for root in moving if root in tree.allocations and root not in tree.addresses}
    if not moving:
        return []
    sets = DisjointSet(list(tree.allocations))
    followed = {root for root in moving if carriers(root, tree)}
    for _, (first, *others) in ties(tree):
        for other in others:
            sets.union(first, other)
        followed |= moving & {first, *others}
    leaders = {sets.find(root) for root in followed}
    buffers = {root: sets.find(root) for root in tree.allocations if sets.find(root) in leaders}
    if not tree.is_structured:
        _refuse_jumps_back(tree)
    analysis = _Generations(tree, buffers)
    for scope in tree.scopes if buffers else ():
        if scope.parent is None:
            analysis.walk(scope, {})
    return sorted(analysis.losses, key=lambda loss: (loss.read.start, loss.write.start))


def carriers(root: SSAValue, tree: AccessTree) -> list[Node]:
    """The loops around an allocation that take its tile round as a value, innermost first."""
    loops = (node for node in tree.allocations[root].scope.ancestors() if node.loop)
    return [loop for loop in loops if root in carried_by(loop.regions[0].block)]


def names_of(tile: SSAValue) -> list[SSAValue]:
    """The allocations, block arguments and region results that a tile views or selects."""
    return [value for value in _closure(tile, _viewed) if not _viewed(value)]


def _closure(start: _T, following: Callable[[_T], list[_T]]) -> list[_T]:
    found, seen = [start], {start}
    for each in found:
        found += (other for other in dict.fromkeys(following(each)) if other not in seen)
        seen.update(following(each))
    return found


def _viewed(tile: SSAValue) -> list[SSAValue]:
    op = tile.owner
    if isinstance(op, arith.SelectOp):
        return [op.lhs, op.rhs]
    return [op.aliased] if isinstance(op, AliasOp) else []


def _refuse_jumps_back(tree: AccessTree) -> None:
    def successors(block: Block) -> list[Block]:
        return [*block.last_op.successors] if block.last_op else []

    for block in (scope.block for scope in tree.scopes):
        cycle = [later for first in successors(block) for later in _closure(first, successors)]
        for root in carried_by(block) if block in cycle else ():
            op = tree.allocations[root].op if root in tree.allocations else None
            if op and root not in tree.addresses and any(h.is_ancestor(op) for h in cycle):
                message = f"ptoc cannot carry {name_of(root)} round a loop of the cf dialect"
                raise Unsupported(location_of(op), message, help="use scf.while")


class _Holding(NamedTuple):
    """A generation that a name may stand for."""

    name: SSAValue
    root: SSAValue
    back: int = 0
    """How often the allocation has run since."""
    is_written: bool = False
    lost_to: Node | None = None


_Holdings = dict[SSAValue, frozenset[_Holding]]
"""By buffer."""


class _Generations(ForwardAnalysis[_Holdings]):
    def __init__(self, tree: AccessTree, buffers: dict[SSAValue, SSAValue]) -> None:
        """`buffers` gives each root that is to be followed the first of those tied to it."""
        super().__init__()
        self._tree = tree
        self._buffers = buffers
        self.losses = dict[Loss, None]()

    def join(self, first: _Holdings, *others: _Holdings) -> _Holdings:
        joined = first.copy()
        for other in others:
            joined |= {key: own | joined.get(key, own) for key, own in other.items()}
        return joined

    def pass_on(self, op: Operation, state: _Holdings) -> _Holdings:
        moves = {
            target: names_of(source)
            for given, taken in forwardings(op)
            for source, target in zip(given, taken, strict=True)
        }
        return {
            buffer: frozenset(h for h in holdings if h.name not in moves)
            | {h._replace(name=to) for h in holdings for to in moves if h.name in moves[to]}
            for buffer, holdings in state.items()
        }

    def step(self, node: Node, state: _Holdings) -> _Holdings:
        if node.op.results and (root := node.op.results[0]) in self._buffers:
            buffer = self._buffers[root]
            older = (
                h._replace(back=min(h.back + 1, _LONG_AGO)) if h.root is root else h
                for h in state.get(buffer, ())
                if h.name is not root
            )
            return state | {buffer: frozenset([_Holding(root, root), *older])}
        touched = dict[SSAValue, dict[tuple[SSAValue | None, EffectKind], MemoryAccess]]()
        for access, place in node.tile_accesses():
            if (buffer := self._buffers.get(place.root)) and buffer in state:
                touched.setdefault(buffer, {})[access.value, access.kind] = access
        changed = {key: self._access([*own.values()], state[key]) for key, own in touched.items()}
        return state | changed if changed else state

    def _access(
        self, accesses: list[MemoryAccess], holdings: frozenset[_Holding]
    ) -> frozenset[_Holding]:
        reads = [a for a in accesses if a.kind in (EffectKind.READ, EffectKind.UPDATE)]
        for read in reads:
            self._read(read, holdings)
        for write in (access for access in accesses if access.writes):
            holdings = frozenset(_written(write, holdings))
            for read in reads:
                if read is not write and not self._runs_in_place(write, read):
                    self._read(read, holdings)
        return holdings

    def _read(self, read: MemoryAccess, holdings: frozenset[_Holding]) -> None:
        assert read.value is not None
        names = names_of(read.value)
        for holding in holdings:
            if holding.lost_to and holding.name in names:
                self.losses[Loss(holding.root, read.node, holding.lost_to)] = None

    def _runs_in_place(self, write: MemoryAccess, read: MemoryAccess) -> bool:
        op, written, source = write.node.op, write.value, read.value
        assert written is not None and source is not None
        if not isinstance(op, PipeOp) or write.kind is EffectKind.SCRATCH:
            return False
        roots = (place.root for place in self._tree.footprints[written])
        are_whole = all(size_of(root) == size_of(written) == size_of(source) for root in roots)
        is_tied = {written, source} <= {*op.tied_operands()}
        return is_tied or (are_whole and op.may_share(written, source, self._tree.target))


def _written(write: MemoryAccess, holdings: frozenset[_Holding]) -> Iterator[_Holding]:
    """What each name holds after a write."""
    tile, node = write.value, write.node
    assert tile is not None
    names = names_of(tile)
    generations = {(h.root, h.back) for h in holdings if h.name in names}
    tied = node.op.tied_operands() if isinstance(node.op, PipeOp) else ()
    consumed = [name for operand in tied for name in names_of(operand)]
    for holding in holdings:
        generation = holding.root, holding.back
        if holding.name is tile and write.kind is EffectKind.WRITE:
            yield holding._replace(is_written=True, lost_to=None)
        elif holding.name in names or (generations == {generation} and holding.back < _LONG_AGO):
            yield holding._replace(is_written=True)
        elif holding.is_written and (holding.lost_to is None or holding.name in consumed):
            yield holding._replace(lost_to=node)
        else:
            yield holding._replace(is_written=holding.is_written or generation in generations)
