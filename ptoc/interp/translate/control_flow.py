"""Translates branches, loops and calls into jumps, within limits that make every run end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

from xdsl.dialects import cf, func, scf
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from ptoc.diagnostics import CompileError, ExecutionError, Unsupported
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.calls import Callees
from ptoc.dialects.provenance import STAGE, LoopStage, shift_of
from ptoc.dialects.pto.ops.sections import SectionOp
from ptoc.dialects.purity import is_pure
from ptoc.dialects.regions import sources_of
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.values import extremes, uniform
from ptoc.interp.translate.code import Code, Label

MAX_ITERATIONS = 100_000_000
"""Of all the `scf.for` loops of one block. Their trip counts are known before they start."""

MAX_JUMPS = 2_000_000
"""Calls, `cf` branches and iterations of `scf.while` in one block."""


def _count_jump(op: Operation, batch: Batch) -> None:
    batch.jumps += 1
    if batch.jumps > MAX_JUMPS:
        raise ExecutionError(
            location_of(op),
            f"{op.name} is still going after {MAX_JUMPS:,} iterations and calls, the limit",
        )
    if batch.on_back_edge:
        batch.on_back_edge(batch)


def _leave_loop(batch: Batch, r: list[Any]) -> None:
    assert batch.loop is not None
    batch.loop = batch.loop[3]


def _end_of_epilogue(loop: scf.ForOp) -> Operation | None:
    """The last op of a loop's last iteration, if a pass has moved that to after the loop."""
    last, op = None, loop.next_op
    while op is not None and not isinstance(op, scf.ForOp):
        if STAGE in op.attributes and (shift := shift_of(op)) and shift.stage is LoopStage.EPILOGUE:
            last = op
        op = op.next_op
    return last


def _counters(op: scf.WhileOp) -> list[SSAValue] | None:
    """The carried integers that alone decide when the loop ends. None if anything else may."""
    before = op.before_region.block
    assert before.last_op is not None
    seen, pending = set[SSAValue](), [before.last_op.operands[0]]
    while pending:
        if (value := pending.pop()) in seen or not op.is_ancestor(value.owner):
            continue
        seen.add(value)
        match value.owner:
            case Block() if isinstance(value.type, IntegerType | IndexType) and (
                value.owner.parent_op() is op
            ):
                pending += sources_of(value)
            case Operation() as owner if is_pure(owner):
                pending += owner.operands
            case _:
                return None
    return [argument for argument in before.args if argument in seen]


@dataclass
class _Routine:
    """A function's code. None is recursive, so each needs only one set of registers."""

    results: list[int]
    link: int
    """The register that holds where to return."""
    entry: Label = field(default_factory=Label)


class ControlFlow:
    def __init__(
        self, code: Code, translate: Callable[[Operation], None], close: Callable[[Block], None]
    ) -> None:
        """`close` is told when a block has only its terminator left."""
        self._close = close
        self._code = code
        self._translate = translate
        self._routines = dict[func.FuncOp, _Routine]()
        self._calls = dict[func.FuncOp, dict[func.FuncOp, func.CallOp]]()
        self._callees = Callees()
        self._functions = list[func.FuncOp]()
        self._labels = dict[Block, Label]()
        self._exits = list[tuple[Sequence[int], Label]]()
        self._epilogue_ends = set[Operation | None]()

    def translate_from(self, entry: func.FuncOp) -> list[int]:
        """Translates a function and those that it calls. Returns the registers of its results."""
        main = self._routine(entry)
        for function in self._functions:
            self._function(function)
        self._code.constant(main.link, len(self._code.instructions))
        try:
            TopologicalSorter(self._calls).prepare()
        except CycleError as error:
            callee, caller, *_ = error.args[1]
            call = self._calls[caller][callee]
            message = f"{call.callee} calls itself, which a core cannot do"
            raise CompileError(location_of(call), message) from None
        return main.results

    def translate(self, op: Operation) -> bool:
        """Whether the op is one of control flow, and so has been translated."""
        code = self._code
        match op:
            case scf.YieldOp() | func.ReturnOp():
                results, end = self._exits[-1]
                code.move(op.operands, results)
                if op.parent is not None and op.parent.next_block is not None:
                    code.jump(end)
            case cf.BranchOp():
                self._branch(op, op.arguments, op.successor)
            case cf.ConditionalBranchOp():
                code.jump_unless(op.cond, otherwise := Label())
                self._branch(op, op.then_arguments, op.then_block)
                code.place(otherwise)
                self._branch(op, op.else_arguments, op.else_block)
            case scf.IfOp():
                code.jump_unless(op.cond, otherwise := Label())
                self._region(op.true_region, code.registers(op.results))
                code.jump(end := Label())
                code.place(otherwise)
                self._region(op.false_region, code.registers(op.results))
                code.place(end)
            case scf.ForOp():
                self._for(op)
            case scf.WhileOp():
                self._while(op)
            case scf.ConditionOp():
                pass  # `_while` acts on it.
            case scf.ExecuteRegionOp() | SectionOp():
                self._region(op.regions[0], code.registers(op.results))
            case func.CallOp():
                self._call(op)
            case _:
                return False
        return True

    def callee(self, op: func.CallOp) -> func.FuncOp:
        return callee_of(op, self._callees)

    def pass_by(self, op: Operation) -> None:
        """Must be told of each op once it has been translated."""
        if op in self._epilogue_ends:
            self._code.emit(_leave_loop)

    def _region(self, region: Region, results: Sequence[int]) -> None:
        """Runs a region's blocks, and leaves what it yields or returns in `results`."""
        self._labels.update({block: Label() for block in region.blocks})
        self._exits.append((results, Label()))
        for block in region.blocks:
            self._code.place(self._labels[block])
            for op in block.ops:
                if op is block.last_op and op.has_trait(IsTerminator):
                    self._close(block)
                self._translate(op)
            self._close(block)
        self._code.place(self._exits.pop()[1])

    def _branch(self, op: Operation, values: Sequence[SSAValue], to: Block) -> None:
        self._code.emit(lambda batch, r: _count_jump(op, batch))
        self._code.move(values, self._code.registers(to.args))
        self._code.jump(self._labels[to])

    def _for(self, op: scf.ForOp) -> None:
        code = self._code
        index, *carried = code.registers(op.body.block.args)
        upper, step = code.registers([op.ub, op.step])
        body, end = Label(), Label()
        self._epilogue_ends.add(epilogue := _end_of_epilogue(op))
        parent = op.parent_op()
        is_invariant = isinstance(parent, scf.ForOp) and not any(
            parent.is_ancestor(bound.owner) for bound in (op.lb, op.ub, op.step)
        )

        def repeats(batch: Batch) -> int:
            """How many more times the loop is sure to run with these bounds."""
            return max(batch.loop[2] - batch.loop[1], 0) + 1 if is_invariant and batch.loop else 1

        def enter(batch: Batch, r: list[Any]) -> int | None:
            if not uniform(r[index] < r[upper]):
                batch.loop = (op, 1, 1, batch.loop) if epilogue else batch.loop
                return end.position
            if uniform(r[step] <= 0):
                message = f"{op.name} has step {uniform(r[step])}, and so would never end"
                raise ExecutionError(location_of(op), message)
            trips = (r[upper] - r[index] - 1) // r[step] + 1
            fewest, most = extremes(trips)
            if fewest < 1 or batch.iterations + most * repeats(batch) > MAX_ITERATIONS:
                raise ExecutionError(
                    location_of(op),
                    f"{op.name} from {uniform(r[index])} to {uniform(r[upper])} would take the "
                    f"block past {MAX_ITERATIONS:,} iterations, the limit",
                )
            batch.loop = op, 1, fewest, batch.loop
            return None

        def again(batch: Batch, r: list[Any]) -> int | None:
            assert batch.loop is not None
            _, trip, fewest, outer = batch.loop
            following = r[index] + r[step]
            if trip >= fewest and not uniform(following < r[upper]):
                batch.iterations += trip
                batch.loop = (op, trip + 1, fewest, outer) if epilogue else outer
                return None
            r[index] = following
            batch.loop = op, trip + 1, fewest, outer
            if batch.on_back_edge:
                batch.on_back_edge(batch)
            return body.position

        code.move([op.lb, *op.iter_args], [index, *carried])
        code.emit(enter)
        code.place(body)
        self._region(op.body, carried)
        code.emit(again)
        code.place(end)
        code.move(op.body.block.args[1:], code.registers(op.results))

    def _while(self, op: scf.WhileOp) -> None:
        code, before, after = self._code, op.before_region, op.after_region
        carried = code.registers(before.block.args)
        condition = before.block.last_op
        assert isinstance(condition, scf.ConditionOp)
        top, end = Label(), Label()
        counters = _counters(op)
        earlier = {counter: code.fresh() for counter in code.registers(counters or ())}

        def enter(batch: Batch, r: list[Any]) -> None:
            batch.loop = op, 1, 0, batch.loop

        def again(batch: Batch, r: list[Any]) -> int:
            assert batch.loop is not None
            if counters is not None and all(
                extremes(r[a] ^ r[b]) == (0, 0) for a, b in earlier.items()
            ):
                message = f"{op.name} would never end: an iteration leaves its condition as it was"
                raise ExecutionError(location_of(op), message)
            batch.loop = op, batch.loop[1] + 1, 0, batch.loop[3]
            _count_jump(op, batch)
            return top.position

        code.move(op.arguments, carried)
        code.emit(enter)
        code.place(top)
        code.move(counters or (), [*earlier.values()])
        self._region(before, ())
        code.jump_unless(condition.condition, end)
        code.move(condition.args, code.registers(after.block.args))
        self._region(after, carried)
        code.emit(again)
        code.place(end)
        code.emit(_leave_loop)
        code.move(condition.args, code.registers(op.results))

    def _routine(self, function: func.FuncOp) -> _Routine:
        if function not in self._routines:
            results = [self._code.fresh() for _ in function.function_type.outputs]
            self._routines[function] = _Routine(results, self._code.fresh())
            self._functions.append(function)
        return self._routines[function]

    def _function(self, function: func.FuncOp) -> None:
        routine = self._routines[function]
        self._calls[function] = {}
        self._code.place(routine.entry)
        self._region(function.body, routine.results)
        self._code.emit(lambda batch, r: r[routine.link])

    def _call(self, op: func.CallOp) -> None:
        code, callee = self._code, self.callee(op)
        self._calls[next(reversed(self._calls))][callee] = op
        routine, back, results = self._routine(callee), Label(), code.registers(op.results)

        def call(batch: Batch, r: list[Any]) -> int:
            _count_jump(op, batch)
            r[routine.link] = back.position
            return routine.entry.position

        def collect(batch: Batch, r: list[Any]) -> None:
            for result, returned in zip(results, routine.results, strict=True):
                r[result] = r[returned]

        code.move(op.arguments, code.registers(callee.args))
        code.emit(call)
        code.place(back)
        code.emit(collect)


def callee_of(op: func.CallOp, callees: Callees) -> func.FuncOp:
    callee = callees.of(op)
    if callee is None or not callee.body.blocks:
        raise Unsupported(location_of(op), f"ptoc cannot run {op.callee}, which has no body")
    return callee
