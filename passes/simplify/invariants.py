"""Moves out of a loop the ops that fill a tile with the same thing in every round."""

from collections.abc import Iterator
from functools import cache

from xdsl.dialects import scf
from xdsl.dialects.func import CallOp
from xdsl.ir import Block, Operation, SSAValue

from ptoc.dialects.provenance import LoopStage, mark_shift
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops.buffers import AllocTileOp, is_resized
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.rules import constant_of
from ptoc.dialects.purity import is_pure
from ptoc.passes.analysis.footprints import is_tile, lineage, roots_of
from ptoc.passes.builder import Builder, Constants, guard
from ptoc.passes.simplify.uses import holders, output_of, uses_of
from ptoc.target import Target

_FEW_TRIPS = 2
"""So few do not repay the delay to the first loads, or the memory that the tiles then hold."""


def invariants(loop: scf.ForOp, target: Target) -> list[Operation]:
    """Those ops, and the ops in the loop that name their operands, in order."""
    lower, upper = constant_of(loop.lb), constant_of(loop.ub)
    reach = _FEW_TRIPS * (constant_of(loop.step) or 0)
    if lower is not None and upper is not None and upper - lower <= reach:
        return []
    body, fixed, work = loop.body.block, set[object](), set[object]()
    inner = list(body.walk())
    if any(isinstance(op, SyncOp | PipeTrafficOp | CallOp) for op in inner):
        return []  # Another core, or the callee, may write what the loop reads.
    varying, positions = set[SSAValue](body.args), {op: n for n, op in enumerate(body.ops)}

    @cache
    def stored() -> set[SSAValue]:
        return {*_stored(inner, target)}

    @cache
    def users(buffer: SSAValue) -> tuple[set[Operation], Operation] | None:
        """The ops in the loop that write a buffer, and the first op of its body to use it."""
        if (uses := uses_of(buffer, target)) is None:
            return None
        inside = [use for use in uses if loop.is_ancestor(use.op)]
        first = min(filter(None, holders(inside, body)), key=positions.__getitem__)
        return {use.op for use in inside if use.kind is not EffectKind.READ}, first

    def is_steady(op: PipeOp, value: SSAValue, kind: EffectKind) -> bool:
        if not is_tile(value):
            roots = roots_of(value)
            is_known = all(isinstance(root.owner, Block) for root in (*roots, *stored()))
            return kind is EffectKind.READ and is_known and stored().isdisjoint(roots)
        buffer = lineage(value)[-1]
        if kind is EffectKind.READ and not work and buffer.owner in positions:
            return False  # Nothing that could have filled it is leaving.
        if (found := users(buffer)) is None:
            return False
        writers, first = found
        return writers <= work if kind is EffectKind.READ else writers == {op} and first is op

    for op in body.ops:
        if varying.isdisjoint(op.operands) and not any(map(is_resized, op.operands)):
            if isinstance(op, AllocTileOp) or (is_pure(op) and not op.regions):
                fixed.add(op)
            elif isinstance(op, PipeOp) and output_of(op, target):
                effects = [*op.effects(target)]
                updates = any(kind is EffectKind.UPDATE for _, kind in effects)
                if not updates and all(is_steady(op, *effect) for effect in effects):
                    work.add(op)
        varying.update(() if op in fixed else op.results)
    for op in reversed(body.ops):
        if op in work:
            work.update(value.owner for value in op.operands if value.owner in fixed)
    return [op for op in body.ops if op in work]


def _stored(ops: list[Operation], target: Target) -> Iterator[SSAValue]:
    for op in ops:
        for value, kind in op.effects(target) if isinstance(op, PipeOp) else ():
            if kind is not EffectKind.READ and not is_tile(value):
                yield from roots_of(value)


def hoist(loop: scf.ForOp, ops: list[Operation], constants: Constants) -> None:
    """The work is done only if the loop runs, as its windows need not exist otherwise."""
    guard(loop, constants)
    for op in ops:
        op.detach()
        mark_shift(Builder(constants, loop).place(op), loop, LoopStage.PROLOGUE)
