"""A function as the passes see it: a tree of the ops that matter, and their memory accesses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import cast

from xdsl.dialects import scf
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ptoc.dialects.connections import Connections
from ptoc.dialects.module import target_of
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.op import EffectKind, PipeOp, TileValue
from ptoc.dialects.pto.ops.buffers import AllocOp, TAssignOp
from ptoc.dialects.pto.ops.mx_matmul import TGetScaleAddrOp
from ptoc.dialects.pto.ops.pipe_setup import ReserveBufferOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp, PipeVerb
from ptoc.dialects.pto.ops.scalar import LoadOp, StoreOp
from ptoc.dialects.pto.ops.sections import SectionOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.types import MultiTileBufType, PtrType, ShapedType, TileBufType
from ptoc.passes.analysis.affine import Integers, Loop
from ptoc.passes.analysis.footprints import Footprint, Footprints, Patch, is_tile, roots_of, size_of
from ptoc.passes.analysis.windows import Window, Windows
from ptoc.target import Pipe, Space

MEMORY_TYPES = TileBufType | MultiTileBufType | PtrType | ShapedType
_NOTABLE = PipeOp | SyncOp | AllocOp | TAssignOp | CallOp | PipeTrafficOp


@dataclass(frozen=True, eq=False, slots=True)
class MemoryAccess:
    """An op's access to some memory."""

    node: Node
    pipe: Pipe
    kind: EffectKind
    value: SSAValue | None
    place: Footprint | Window | RawBytes

    @property
    def writes(self) -> bool:
        return self.kind is not EffectKind.READ


@dataclass(frozen=True)
class RawBytes:
    """Bytes of an on-chip space that are reached without a tile."""

    space: Space
    bytes: range


@dataclass(eq=False)
class Node:
    op: Operation
    scope: Scope
    start: int
    """Its place in program order. The nodes inside it are numbered from here to `end`."""
    end: int
    pipe: Pipe | None = None
    accesses: list[MemoryAccess] = field(default_factory=list[MemoryAccess])
    """Its own, or those of the nodes inside it."""
    regions: list[Scope] = field(default_factory=list["Scope"])
    loop: Loop | None = None
    """The loop that it is."""

    def tile_accesses(self) -> Iterator[tuple[MemoryAccess, Footprint]]:
        return (
            (access, access.place)
            for access in self.accesses
            if isinstance(access.place, Footprint)
        )


@dataclass(eq=False)
class Scope:
    block: Block
    parent: Node | None
    loop: Loop | None
    """The innermost loop around it."""
    nodes: list[Node] = field(default_factory=list[Node])

    def ancestors(self) -> Iterator[Node]:
        """The nodes that it is inside, innermost first."""
        node = self.parent
        while node is not None:
            yield node
            node = node.scope.parent


class AccessTree:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.target = target_of(function)
        self.integers = Integers()
        self.footprints = Footprints(self.integers)
        self.windows = Windows(self.integers)
        self.nodes = list[Node]()
        """All of them, each before those inside it."""
        self.scopes = list[Scope]()
        self.length = 0
        self.is_structured = len(function.body.blocks) == 1
        """False if blocks jump to one another, when program order says nothing."""
        self.body, *_ = [self._scope(block, None, None) for block in function.body.blocks]
        if bindings := [node.op for node in self.nodes if isinstance(node.op, TGetScaleAddrOp)]:
            self._join_scales(bindings)

    @cached_property
    def accesses(self) -> list[MemoryAccess]:
        return [access for node in self.nodes if not node.regions for access in node.accesses]

    @cached_property
    def allocations(self) -> dict[SSAValue, Node]:
        """The node that makes each root tile."""
        return {n.op.results[0]: n for n in self.nodes if isinstance(n.op, AllocOp | TAssignOp)}

    @cached_property
    def connections(self) -> Connections:
        return Connections(self.function.walk())

    @cached_property
    def reservations(self) -> list[ReserveBufferOp]:
        ops = (op for scope in self.scopes for op in scope.block.ops)
        return [op for op in ops if isinstance(op, ReserveBufferOp)]

    @cached_property
    def shared_roots(self) -> set[SSAValue]:
        """The tiles that both kinds of core use, each in its own time."""
        roots = {kind: set[SSAValue]() for kind in KernelKind}
        for node in self.nodes:
            if isinstance(node.op, SectionOp):
                roots[node.op.KIND].update(place.root for _, place in node.tile_accesses())
        return roots[KernelKind.CUBE] & roots[KernelKind.VECTOR]

    @cached_property
    def popped(self) -> dict[TileValue, range | None]:
        """The tiles that lie in the ring of a pipe, and the bytes of that once it is placed."""
        traffic = (node.op for node in self.nodes if isinstance(node.op, PipeTrafficOp))
        return {
            cast(TileValue, op.entry): self.connections.local_bytes(op)
            for op in traffic
            if op.VERB is PipeVerb.POP and op.entry and is_tile(op.entry)
        }

    @cached_property
    def addresses(self) -> dict[SSAValue, tuple[int, int]]:
        """For each root that has been placed, the lowest and highest address that it may have."""
        makers = (cast(AllocOp | TAssignOp, node.op) for node in self.allocations.values())
        bounds = dict[SSAValue, tuple[float, float]]()
        bounds |= {op.results[0]: self.integers[at].bounds for op in makers if (at := op.addr)}
        for tile, ring in self.popped.items():
            ring = ring or range(self.target.capacity[tile.type.space])
            bounds[tile] = ring.start, max(ring.start, ring.stop - tile.type.size)
        return {
            root: (int(max(low, 0)), int(max(min(high, 1 << 32), 0)))
            for root, (low, high) in bounds.items()
        }

    def _join_scales(self, bindings: list[TGetScaleAddrOp]) -> None:
        """MX scales lie where their operand does, and so count as a part of it that writes keep."""
        hosts = defaultdict[SSAValue, list[Footprint]](list)
        for op in bindings:
            places = [Footprint(r, Patch(0, size_of(r)), None) for r in roots_of(op.src)]
            for scales in self.footprints[op.dst]:
                hosts[scales.root] += places
        shared = {*hosts, *(place.root for places in hosts.values() for place in places)}

        @cache
        def joined(access: MemoryAccess) -> list[MemoryAccess]:
            if not isinstance(access.place, Footprint) or access.place.root not in shared:
                return [access]
            kind = EffectKind.UPDATE if access.writes else access.kind
            places = hosts.get(access.place.root, [access.place])
            return [replace(access, kind=kind, place=place) for place in places]

        for node in self.nodes:
            node.accesses = [each for access in node.accesses for each in joined(access)]

    def _scope(self, block: Block, parent: Node | None, loop: Loop | None) -> Scope:
        scope = Scope(block, parent, loop)
        self.scopes.append(scope)
        for op in block.ops:
            if op.regions or isinstance(op, _NOTABLE):
                scope.nodes.append(self._node(op, scope))
            if op.results:
                self.integers.define(op, loop)
                self._resolve_early(op.results[0])
        return scope

    def _resolve_early(self, value: SSAValue) -> None:
        """Resolving each name as it is defined keeps long chains of them off the stack."""
        if is_tile(value):
            self.footprints[value]
        elif isinstance(value.type, PtrType):
            self.windows[value]

    def _node(self, op: Operation, scope: Scope) -> Node:
        node = Node(op, scope, self.length, self.length)
        self.nodes.append(node)
        self.length += 1
        if isinstance(op, PipeOp):
            node.pipe = op.pipe(self.target)
            node.accesses = list(self._accesses(node, op, node.pipe))
        elif isinstance(op, PipeTrafficOp):
            node.pipe = self.connections.pipe_of(op, self.target)
            node.accesses = [
                MemoryAccess(node, node.pipe, kind, value, place)
                for value, kind in self.connections.effects(op, self.target)
                for place in self._places(op, value)
            ]
        elif isinstance(op, CallOp):
            passed = (value for value in op.arguments if isinstance(value.type, MEMORY_TYPES))
            node.accesses = [
                MemoryAccess(node, Pipe.S, EffectKind.UPDATE, value, place)
                for value in passed
                for place in self._places(op, value)
            ]
        elif op.regions:
            self._fill(node)
        return node

    def _fill(self, node: Node) -> None:
        op, loop = node.op, node.scope.loop
        if isinstance(op, scf.ForOp | scf.WhileOp):
            loop = node.loop = self.integers.enter(op, loop)
        self.is_structured &= all(len(region.blocks) <= 1 for region in op.regions)
        for block in (block for region in op.regions for block in region.blocks):
            self.integers.unknown(block.args[isinstance(op, scf.ForOp) :], loop)
            node.regions.append(self._scope(block, node, loop))
            node.accesses += (
                access for inner in node.regions[-1].nodes for access in inner.accesses
            )
        node.end = self.length
        self.length += 1

    def _accesses(self, node: Node, op: PipeOp, pipe: Pipe) -> Iterator[MemoryAccess]:
        # An op that cannot run in place may also address a tile flat, across the gaps of a subview.
        keeps_to_rows = op.IN_PLACE and pipe is not Pipe.S
        for value, kind in op.effects(self.target):
            for place in self._places(op, value):
                strided = isinstance(place, Footprint) and place.patch.lines > 1
                if strided and (kind is EffectKind.SCRATCH or not keeps_to_rows):
                    assert isinstance(place, Footprint)
                    place = place._replace(patch=place.patch.hull)
                yield MemoryAccess(node, pipe, kind, value, place)
        if hidden := op.hidden_scratch(self.target):
            yield MemoryAccess(node, pipe, EffectKind.SCRATCH, None, RawBytes(Space.VEC, hidden))

    def _places(self, op: Operation, value: SSAValue) -> tuple[Footprint | Window | RawBytes, ...]:
        type = value.type
        if isinstance(type, TileBufType | MultiTileBufType):
            return self.footprints[value]
        if not isinstance(type, PtrType):
            return (self.windows[value],)
        if type.space is not Space.GM:
            return (RawBytes(type.space, range(self.target.capacity[type.space])),)
        if isinstance(op, LoadOp | StoreOp):
            return (self.windows.element(value, op.offset),)
        return (Window(self.windows[value].root),)


def blocks_in(op: Operation) -> Iterator[Block]:
    """Every block inside an op. This is much quicker than a walk of all the ops."""
    for block in (block for region in op.regions for block in region.blocks):
        yield block
        for inner in block.ops:
            if inner.regions:
                yield from blocks_in(inner)
