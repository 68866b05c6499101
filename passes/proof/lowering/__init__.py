"""Makes the model of a function. An op that is not understood here is an obstacle to the proof."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects import func
from xdsl.ir import BlockArgument

from ptoc.dialects.connections import Connections
from ptoc.dialects.module import target_of
from ptoc.dialects.placement import kinds_in, reachable
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.passes.proof.lowering.core_builder import CoreBuilder
from ptoc.passes.proof.lowering.flattening import Flattener
from ptoc.passes.proof.lowering.model_builder import Hindsight, ModelBuilder
from ptoc.passes.proof.model import BlockCore, Model, Touch

_MIXED = (
    BlockCore(0, KernelKind.CUBE),
    BlockCore(1, KernelKind.VECTOR, 0),
    BlockCore(2, KernelKind.VECTOR, 1),
)


def model_of(
    function: func.FuncOp,
    known: Mapping[BlockArgument, int],
    blocks: int | None,
    *,
    queues: bool = False,
) -> Model:
    """With `queues`, pipes are taken as those where they can be. Raises Obstacle."""
    ops, hindsight = reachable(function), Hindsight()
    kinds = kinds_in(ops)
    cores = _MIXED if len(kinds) > 1 else (BlockCore(0, min(kinds, default=KernelKind.VECTOR)),)
    connections = Connections(ops)
    hindsight.rings.update(() if queues and len(cores) > 1 else connections.all)
    while True:
        hindsight.has_grown = False
        shared = ModelBuilder(
            Model(function, target_of(function), cores), connections, hindsight, blocks
        )
        arguments = [shared.argument(argument, known.get(argument)) for argument in function.args]
        shared.model.fixed = (1 << shared.model.new_symbol().label) - 1
        for core in cores:
            out = CoreBuilder(shared, core, function)
            Flattener(out).entry(function, arguments)
            shared.model.code.append(out.code)
            hindsight.written |= out.written
        if rings := {pipe for pipe, q in shared.queues.items() if not q.is_sound(shared.model)}:
            hindsight.rings |= rings
        elif not hindsight.has_grown and hindsight.written.isdisjoint(shared.model.loads.values()):
            break
    for touch in (i for code in shared.model.code for i in code if isinstance(i, Touch)):
        touch.views = [use for use in touch.views if use.view.arrays & hindsight.written]
    shared.model.has_queues = bool(shared.queues)
    return shared.model
