"""What an op between devices does to its own core, as ops that the checks can follow."""

from collections.abc import Iterator, MutableMapping
from typing import cast

from xdsl.dialects.builtin import IntegerAttr, UnitAttr, i32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, var_operand_def

from ptoc.dialects.provenance import mark_author
from ptoc.dialects.pto.attributes import PipeAttr
from ptoc.dialects.pto.op import Effect, EffectKind, PipeOp
from ptoc.dialects.pto.ops.remote import CallStyleOp, RemoteTransferOp, TransferLeg, ViewValue
from ptoc.dialects.pto.ops.sync import BarrierOp, flag_op
from ptoc.dialects.pto.types import TileBufType
from ptoc.interp.machine.bound_op import Action
from ptoc.interp.semantics.binder import Binder, semantics
from ptoc.interp.translate.code import Code
from ptoc.target import Pipe, Target

Dependents = MutableMapping[SSAValue, list[SSAValue]]


@irdl_op_definition
class _StageOp(PipeOp):
    """Reads its first operands, and writes the rest."""

    name = "pto.comm"

    values = var_operand_def()
    read_count = prop_def(IntegerAttr)
    runner = prop_def(PipeAttr)
    atomic = opt_prop_def(UnitAttr)

    @property
    def is_atomic(self) -> bool:
        return self.atomic is not None

    def pipe(self, target: Target) -> Pipe:
        return self.runner.data

    def declared_effects(self, target: Target) -> Iterator[Effect]:
        for position, value in enumerate(self.values):
            is_read = position < self.read_count.value.data
            yield Effect(value, EffectKind.READ if is_read else EffectKind.UPDATE)


@semantics(_StageOp)
def touch(op: _StageOp, bind: Binder) -> Action:
    for value, kind in op.declared_effects(bind.target):
        writes = kind is not EffectKind.READ
        if isinstance(value.type, TileBufType):
            (bind.writer if writes else bind.reader)(value)
        else:
            bind.window(cast(ViewValue, value), writes=writes, atomic=writes and op.is_atomic)
    return tuple


def _stage_op(
    code: Code, op: RemoteTransferOp, stage: TransferLeg, dependents: Dependents
) -> _StageOp:
    """It is in no function, and its operands share the registers of those that they stand for."""
    originals = [*dict.fromkeys(stage.reads), *(written := dict.fromkeys(stage.writes))]
    block = Block(arg_types=[value.type for value in originals])
    for value, original in zip(block.args, originals, strict=True):
        code.register_of[value] = code.register(original)
        value.name_hint = original.name_hint
        dependents[original].append(value)
    properties = {
        "read_count": IntegerAttr(len(originals) - len(written), i32),
        "runner": PipeAttr(stage.pipe),
        "atomic": UnitAttr() if op.is_atomic else None,
    }
    block.add_op(stand_in := _StageOp.build(operands=[block.args], properties=properties))
    return stand_in


def _steps(code: Code, op: CallStyleOp, dependents: Dependents) -> Iterator[Operation]:
    if op.DRAINS:
        yield BarrierOp.on(Pipe.ALL)
    if not isinstance(op, RemoteTransferOp):
        return
    stages = op.stages()
    for stage, following in zip(stages, [*stages[1:], stages[0]], strict=True):
        yield _stage_op(code, op, stage, dependents)
        yield from (flag_op(sets, (stage.pipe, following.pipe), 0) for sets in (True, False))


def stand_ins(code: Code, op: CallStyleOp, dependents: Dependents) -> Iterator[Operation]:
    for step in _steps(code, op, dependents):
        step.location = op.location
        mark_author(step, op.name)
        yield step
