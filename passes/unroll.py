"""`pto-unroll`."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.diagnostics import Diagnostic
from ptoc.dialects.asm.locations import clone, location_of, set_name
from ptoc.dialects.provenance import STAGE, LoopStage, mark_phase, mark_shift, mark_unrolled
from ptoc.dialects.pto.ops.cross_core import CrossCoreOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp
from ptoc.passes.analysis.access_tree import AccessTree, Node, blocks_in
from ptoc.passes.analysis.affine import Loop
from ptoc.passes.analysis.periods import Recurring, phases
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants, erase_unused
from ptoc.passes.modes import Mode, is_manual

_PERIODS = 2, 3, 4
_MAX_OPS = 1000
"""In a loop that is unrolled."""


@dataclass(frozen=True)
class UnrollPass(Pass):
    """Unroll loops that take the sides of an `if` in turn, so that flags can go between its ops."""

    name = "pto-unroll"

    mode: Mode | None = None

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        if not any(map(_is_else_in_loop, blocks_in(function))) or is_manual(function, self.mode):
            return []
        tree, remarks = AccessTree(function), list[Diagnostic]()
        cycles, constants = _cycles(tree), Constants(function)
        for node in reversed(tree.nodes):
            if (cycle := cycles.get(node)) and isinstance(loop := node.op, scf.ForOp):
                message = f"unrolled {len(cycle)} times, as its branches take turns"
                remarks.append(Diagnostic(location_of(loop), message, "remark"))
                _unroll(loop, cycle, constants)
        return remarks


def _is_else_in_loop(block: Block) -> bool:
    branch = block.parent_op()
    is_else = isinstance(branch, scf.IfOp) and block.parent is branch.false_region
    return is_else and branch is not None and isinstance(branch.parent_op(), scf.ForOp)


def _cycles(tree: AccessTree) -> dict[Node, list[Recurring]]:
    """The cores' copies of a loop in which they talk are unrolled alike, for the verifier."""
    copies = defaultdict[object, dict[Node, Loop]](dict)
    for node in tree.nodes:
        if isinstance(node.op, scf.ForOp) and node.loop:
            talks = any(isinstance(op, CrossCoreOp | PipeTrafficOp) for op in node.op.walk())
            copies[(talks and location_of(node.op)) or node][node] = node.loop
    cycles = dict[Node, list[Recurring]]()
    for own in copies.values():
        periods = (_period(node, loop, tree) for node, loop in own.items())
        if (period := next(filter(None, periods), 0)) and all(map(_can_unroll, own)):
            cycles |= {node: phases(loop, period, tree.integers) for node, loop in own.items()}
    return cycles


def _can_unroll(node: Node) -> bool:
    is_split = any(STAGE in op.attributes for op in node.regions[0].block.ops)
    return not is_split and sum(1 for _ in node.op.walk()) <= _MAX_OPS


def _period(node: Node, loop: Loop, tree: AccessTree) -> int:
    """The shortest in which a branch that holds work goes both ways, or 0."""
    conditions = [
        inner.op.cond
        for inner in node.regions[0].nodes
        if isinstance(inner.op, scf.IfOp)
        and sum(any(n.accesses for n in side.nodes) for side in inner.regions) == 2
        and len({access.pipe for access in inner.accesses}) > 1
    ]
    for period in _PERIODS if conditions and loop.trips[1] > 1 else ():
        cycle = phases(loop, period, tree.integers)
        if any({phase.get(condition) for phase in cycle} == {0, 1} for condition in conditions):
            return period
    return 0


def _unroll(loop: scf.ForOp, cycle: list[Recurring], constants: Constants) -> None:
    """Makes a loop of whole periods, and then a guarded copy for each iteration that is left."""
    builder, period = Builder(constants, loop), len(cycle)
    stride = builder.mul(loop.step, period)
    reach = builder.mul(loop.step, period - 1)
    upper = builder.sub(loop.ub, reach, "whole")
    body = Block(arg_types=loop.body.block.arg_types)
    for new, old in zip(body.args, loop.body.block.args, strict=True):
        set_name(new, old.name_hint)
    # The index after the last period is carried out of the loop, as is whatever else it carries.
    index, *carried = body.args
    body.insert_arg(index.type, len(body.args))
    body.add_op(end := scf.YieldOp())
    inside = Builder(constants, end, loop)
    for position, phase in enumerate(cycle):
        carried = _copy(loop, [index, *carried], phase, position, inside)
        index = inside.add(index, loop.step, index.name_hint)
    end.operands = [*carried, index]
    main = builder.insert(scf.ForOp(loop.lb, upper, stride, [*loop.iter_args, loop.lb], body))
    main.attributes |= loop.attributes
    mark_unrolled(main, period)

    *carried, index = main.results
    for position, phase in enumerate(cycle[:-1]):
        index = builder.add(index, loop.step) if position else index
        is_left = builder.insert(arith.CmpiOp(index, loop.ub, "slt"), "left").result
        skipped = Region(Block([scf.YieldOp(*carried)])) if carried else None
        guard = scf.IfOp(is_left, loop.result_types, Region(Block([end := scf.YieldOp()])), skipped)
        mark_shift(builder.insert(guard), loop, LoopStage.EPILOGUE)
        end.operands = _copy(loop, [index, *carried], phase, position, Builder(constants, end))
        erase_unused(reversed([*guard.true_region.block.ops]))
        carried = [*guard.results]
    erase_unused(reversed([*body.ops]))
    Rewriter.replace_op(loop, [], carried)


def _copy(
    loop: scf.ForOp, arguments: list[SSAValue], phase: Recurring, position: int, builder: Builder
) -> list[SSAValue]:
    """Copies one iteration, with only the side of each branch that it is known to take."""
    values = dict[SSAValue, SSAValue](zip(loop.body.block.args, arguments, strict=True))

    def copy(block: Block | None) -> list[SSAValue]:
        *ops, yielding = block.ops if block else [scf.YieldOp()]
        for op in ops:
            if isinstance(op, scf.IfOp) and op.cond in phase:
                taken = op.true_region if phase[op.cond] else op.false_region
                values.update(zip(op.results, copy(taken.first_block), strict=True))
            else:
                mark_phase(builder.place(clone(op, values)), position)
        return [values.get(value, value) for value in yielding.operands]

    return copy(loop.body.block)
