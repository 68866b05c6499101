"""Makes a loop's tiles rotate through their slots, and moves its loads an iteration ahead."""

from collections.abc import Container, Iterable, Mapping, Sequence

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.dialects.asm.locations import clone
from ptoc.dialects.provenance import LoopStage, author_name, mark_author, mark_shift
from ptoc.dialects.pto.lifetimes import mark_fresh
from ptoc.dialects.pto.ops.buffers import (
    AllocMultiTileOp,
    AllocTileOp,
    MultiTileGetOp,
    SetValidShapeOp,
)
from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.pto.types import MultiTileBufType, TileBufType
from ptoc.passes.analysis.footprints import lineage
from ptoc.passes.buffering.candidates import varies
from ptoc.passes.builder import Builder, Constants, erase_unused, guard, replace_op

Values = dict[SSAValue, SSAValue]


class Rotation:
    """A loop, with a ring of slots for each of some tiles."""

    def __init__(
        self, loop: scf.ForOp, slots: Mapping[SSAValue, int], constants: Constants
    ) -> None:
        self._loop = loop
        self._constants = constants
        self._body = loop.body.block
        own = self._allocate_inside(slots)
        self._rings = {own[root]: self._ring(own[root], count) for root, count in slots.items()}
        """By the allocation in the loop that each replaces."""

    def in_place(self, earlier_iterations: SSAValue | None = None) -> None:
        """Each iteration takes the next slots. The pipes run ahead as far as those allow."""
        builder = self._top()
        iteration = builder.iteration(self._loop)
        if earlier_iterations is not None:
            iteration = builder.add(iteration, earlier_iterations, "iteration")
        self._take(self._slots(iteration, builder))

    def split(self, loads: Sequence[Operation]) -> None:
        """Makes a prologue of the first loads, a loop that loads ahead, and the last iteration."""
        loop, index = self._loop, self._body.args[0]
        ahead, originals = self._slice(loads), list(self._body.ops)
        guard(loop, self._constants)

        before = Builder(self._constants, loop)
        span = before.sub(before.sub(loop.ub, loop.lb), 1)
        last = before.add(before.mul(before.div(span, loop.step), loop.step), loop.lb, "last")
        self._copy(ahead, {index: loop.lb}, self._constants(0), before, ahead, LoopStage.PROLOGUE)

        top = self._top()
        iteration = top.iteration(loop)
        following: Values = {index: top.add(index, loop.step, "next")}
        self._copy(ahead, following, top.add(iteration, 1), top, ahead, LoopStage.AHEAD)
        current = self._slots(iteration, top)
        for load in loads:
            Rewriter.erase_op(load)
        *rest, yielding = (op for op in originals if op.parent is not None)

        users = [(use, result) for result in loop.results for use in result.uses]
        after = Builder.after(self._constants, loop)
        final: Values = dict(zip(self._body.args, (last, *loop.results), strict=True))
        # What the last iteration did not load early needs no slot, nor to wait for one.
        self._copy(rest, final, after.iteration(loop, last), after, ahead, LoopStage.EPILOGUE)
        for use, result in users:
            yielded = yielding.operands[result.index]
            use.operation.operands[use.index] = final.get(yielded, yielded)

        self._take(current, loaded=ahead)
        loop.operands[1] = last
        erase_unused(reversed([*before.inserted, *self._body.ops, *after.inserted]))

    def _top(self) -> Builder:
        assert self._body.first_op is not None
        return Builder(self._constants, self._body.first_op, self._loop)

    def _allocate_inside(self, roots: Iterable[SSAValue]) -> Values:
        """Gives the loop its own copy of each root from outside it, and of their aliases."""
        outside = {root for root in roots if not self._loop.is_ancestor(root.owner)}
        copies, top = Values(), self._top()
        for op in list(self._loop.body.walk()) if outside else ():
            for position, operand in enumerate(op.operands):
                names = lineage(operand) if isinstance(operand.type, TileBufType) else [operand]
                if names[-1] not in outside or self._loop.is_ancestor(operand.owner):
                    continue
                for name in reversed(names):
                    if name not in copies and isinstance(name.owner, Operation):
                        top.place(clone(name.owner, copies))
                op.operands[position] = copies[operand]
        for name in reversed(copies):
            if name.first_use is None and isinstance(name.owner, Operation):
                Rewriter.erase_op(name.owner)
        return {root: copies.get(root, root) for root in roots}

    def _ring(self, tile: SSAValue, count: int) -> AllocMultiTileOp:
        alloc = tile.owner
        assert isinstance(alloc, AllocTileOp)
        valid = [alloc.valid_row, alloc.valid_col]
        known = alloc.tile_type.shape if varies(alloc, self._loop) else map(constant_of, valid)
        valid = [
            v if size is None else self._constants(size)
            for v, size in zip(valid, known, strict=True)
        ]
        ring_type = MultiTileBufType(alloc.tile_type, count)
        ring = AllocMultiTileOp.build(operands=[None, *valid], result_types=[ring_type])
        mark_author(ring, author_name(alloc))
        return Builder(self._constants, self._loop, alloc).insert(
            ring, f"{tile.name_hint or 'tile'}.slots"
        )

    def _slots(self, iteration: SSAValue, builder: Builder) -> dict[int, SSAValue]:
        """An iteration's slot, for each size of ring."""
        counts = sorted({ring.slot_count for ring in self._rings.values()})
        return {count: builder.rem(iteration, count, "slot") for count in counts}

    def _take(
        self,
        slots: Mapping[int, SSAValue],
        copies: Values | None = None,
        loaded: Container[object] = (),
    ) -> None:
        """Replaces the rotating tiles, or some copies of them, with these slots.

        `loaded` has the allocations whose slots an earlier iteration has filled.
        """
        for original, ring in self._rings.items():
            tile = original if copies is None else copies.get(original)
            if tile is None or not isinstance(alloc := tile.owner, AllocTileOp):
                continue
            if tile.first_use is None:
                Rewriter.erase_op(alloc)
                continue
            operands, valid = [ring.result, slots[ring.slot_count]], [*alloc.operands]
            get = MultiTileGetOp.create(operands=operands, result_types=[ring.tile_type])
            if original.owner not in loaded:
                mark_fresh(get)
            replace_op(alloc, get)
            if not all(map(_same, valid, ring.operands)):
                resize = SetValidShapeOp.create(operands=[get.result, *valid])
                mark_author(Builder.after(self._constants, get).insert(resize), author_name(get))

    def _slice(self, loads: Sequence[Operation]) -> list[Operation]:
        """The loads, and the ops in the loop that they depend on, in order."""
        needed = set(loads)
        for op in reversed(self._body.ops):
            if op in needed:
                needed.update(v.owner for v in op.operands if isinstance(v.owner, Operation))
        return [op for op in self._body.ops if op in needed]

    def _copy(
        self,
        ops: Sequence[Operation],
        values: Values,
        iteration: SSAValue,
        builder: Builder,
        ahead: Sequence[Operation],
        stage: LoopStage,
    ) -> None:
        """Copies ops for an iteration. The tiles that `ahead` loads become its slots."""
        slots = self._slots(iteration, builder)
        for op in ops:
            mark_shift(builder.place(clone(op, values)), self._loop, stage)
        copies = {tile: values[tile] for tile in self._rings if tile.owner in ahead}
        self._take(slots, copies, ahead if stage is LoopStage.EPILOGUE else ())


def _same(a: SSAValue, b: SSAValue) -> bool:
    return a is b or (constant_of(a) is not None and constant_of(a) == constant_of(b))
