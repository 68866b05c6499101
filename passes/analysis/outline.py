"""A function as the passes see it: a tree of the ops that matter, and what memory each uses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from xdsl.dialects import scf
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ptoc.dialects.module import target_of
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.buffers import AllocOp, TAssignOp
from ptoc.dialects.pto.ops.scalar import LoadOp, StoreOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.types import MultiTileBufType, PtrType, ShapedType, TileBufType
from ptoc.passes.analysis.affine import Integers, Loop
from ptoc.passes.analysis.footprints import Footprint, Footprints
from ptoc.passes.analysis.windows import Window, Windows
from ptoc.target import Pipe, Space

MEMORY_TYPES = TileBufType | MultiTileBufType | PtrType | ShapedType


@dataclass(frozen=True, eq=False, slots=True)
class Use:
    """An op's access to some memory."""

    item: Item
    pipe: Pipe
    access: EffectKind
    value: SSAValue | None
    place: Footprint | Window | Region

    @property
    def writes(self) -> bool:
        return self.access is not EffectKind.READ


@dataclass(frozen=True)
class Region:
    """Bytes of an on-chip space that are reached without a tile."""

    space: Space
    bytes: range


@dataclass(eq=False)
class Item:
    op: Operation
    scope: Scope
    start: int
    """Its place in program order. The items inside it are numbered from here to `end`."""
    end: int
    pipe: Pipe | None = None
    uses: list[Use] = field(default_factory=list[Use])
    """Its own, or those of the items inside it."""
    arms: list[Scope] = field(default_factory=list["Scope"])
    loop: Loop | None = None
    """The loop that it is."""

    def tile_uses(self) -> Iterator[tuple[Use, Footprint]]:
        return ((use, use.place) for use in self.uses if isinstance(use.place, Footprint))


@dataclass(eq=False)
class Scope:
    block: Block
    parent: Item | None
    loop: Loop | None
    """The innermost loop around it."""
    items: list[Item] = field(default_factory=list[Item])

    def ancestors(self) -> Iterator[Item]:
        """The items that it is inside, innermost first."""
        item = self.parent
        while item is not None:
            yield item
            item = item.scope.parent


class Outline:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.target = target_of(function)
        self.integers = Integers()
        self.footprints = Footprints(self.integers)
        self.windows = Windows(self.integers)
        self.items = list[Item]()
        """All of them, each before those inside it."""
        self.scopes = list[Scope]()
        self.length = 0
        self.is_structured = len(function.body.blocks) == 1
        """False if blocks jump to one another, when program order says nothing."""
        self.body, *_ = [self._scope(block, None, None) for block in function.body.blocks]

    @cached_property
    def uses(self) -> list[Use]:
        return [use for item in self.items if not item.arms for use in item.uses]

    @cached_property
    def allocations(self) -> dict[SSAValue, Item]:
        """The item that makes each root tile."""
        return {i.op.results[0]: i for i in self.items if isinstance(i.op, AllocOp | TAssignOp)}

    @cached_property
    def addresses(self) -> dict[SSAValue, tuple[int, int]]:
        """For each root that has been placed, the lowest and highest address that it may have."""
        makers = (cast(AllocOp | TAssignOp, item.op) for item in self.allocations.values())
        bounds = {op.results[0]: self.integers[at].bounds for op in makers if (at := op.addr)}
        return {
            root: (int(max(low, 0)), int(max(min(high, 1 << 32), 0)))
            for root, (low, high) in bounds.items()
        }

    def _scope(self, block: Block, parent: Item | None, loop: Loop | None) -> Scope:
        scope = Scope(block, parent, loop)
        self.scopes.append(scope)
        for op in block.ops:
            if op.regions or isinstance(op, PipeOp | SyncOp | AllocOp | TAssignOp | CallOp):
                scope.items.append(self._item(op, scope))
            if op.results:
                self.integers.define(op, loop)
                self._resolve_early(op.results[0])
        return scope

    def _resolve_early(self, value: SSAValue) -> None:
        """Resolving each name as it is defined keeps long chains of them off the stack."""
        if isinstance(value.type, TileBufType | MultiTileBufType):
            self.footprints[value]
        elif isinstance(value.type, PtrType):
            self.windows[value]

    def _item(self, op: Operation, scope: Scope) -> Item:
        item = Item(op, scope, self.length, self.length)
        self.items.append(item)
        self.length += 1
        if isinstance(op, PipeOp):
            item.pipe = op.pipe(self.target)
            item.uses = list(self._uses(item, op, item.pipe))
        elif isinstance(op, CallOp):
            passed = (value for value in op.arguments if isinstance(value.type, MEMORY_TYPES))
            item.uses = [
                Use(item, Pipe.S, EffectKind.UPDATE, value, place)
                for value in passed
                for place in self._places(op, value)
            ]
        elif op.regions:
            self._fill(item)
        return item

    def _fill(self, item: Item) -> None:
        op, loop = item.op, item.scope.loop
        if isinstance(op, scf.ForOp | scf.WhileOp):
            loop = item.loop = self.integers.enter(op, loop)
        self.is_structured &= all(len(region.blocks) <= 1 for region in op.regions)
        for block in (block for region in op.regions for block in region.blocks):
            self.integers.unknown(block.args[isinstance(op, scf.ForOp) :], loop)
            item.arms.append(self._scope(block, item, loop))
            item.uses += (use for inner in item.arms[-1].items for use in inner.uses)
        item.end = self.length
        self.length += 1

    def _uses(self, item: Item, op: PipeOp, pipe: Pipe) -> Iterator[Use]:
        # An op that cannot run in place may also address a tile flat, across the gaps of a subview.
        keeps_to_rows = op.IN_PLACE and pipe is not Pipe.S
        for value, access in op.effects(self.target):
            for place in self._places(op, value):
                strided = isinstance(place, Footprint) and place.patch.lines > 1
                if strided and (access is EffectKind.SCRATCH or not keeps_to_rows):
                    assert isinstance(place, Footprint)
                    place = place._replace(patch=place.patch.hull)
                yield Use(item, pipe, access, value, place)
        if hidden := op.hidden_scratch(self.target):
            yield Use(item, pipe, EffectKind.SCRATCH, None, Region(Space.VEC, hidden))

    def _places(self, op: Operation, value: SSAValue) -> tuple[Footprint | Window | Region, ...]:
        type = value.type
        if isinstance(type, TileBufType | MultiTileBufType):
            return self.footprints[value]
        if not isinstance(type, PtrType):
            return (self.windows[value],)
        if type.space is not Space.GM:
            return (Region(type.space, range(self.target.capacity[type.space])),)
        if isinstance(op, LoadOp | StoreOp):
            return (self.windows.element(value, op.offset),)
        return (Window(self.windows[value].root),)
