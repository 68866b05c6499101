"""Walks the code that one core runs, and turns its regions and calls into jumps."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, cast

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from ptoc.dialects.entries import identity_of
from ptoc.dialects.placement import own_kind, reachable
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops import scalar
from ptoc.dialects.pto.ops.cross_core import SetFftsOp
from ptoc.dialects.pto.ops.mx_matmul import TGetScaleAddrOp
from ptoc.dialects.pto.ops.pipe_setup import InitializePipeOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp
from ptoc.dialects.pto.ops.sections import SectionOp, declared_kind
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.regions import forwardings
from ptoc.passes.proof.lowering import integers
from ptoc.passes.proof.lowering.core_builder import CoreBuilder
from ptoc.passes.proof.lowering.effects import lower_pipe_op, lower_sync
from ptoc.passes.proof.lowering.model_builder import MEMORY
from ptoc.passes.proof.lowering.naming import name_memory
from ptoc.passes.proof.lowering.phis import pass_on, phi
from ptoc.passes.proof.lowering.pipe_ends import PipeEnds
from ptoc.passes.proof.lowering.scalar_terms import lower_local_array, lower_scalar
from ptoc.passes.proof.model import Jump, JumpTarget, LoopHead
from ptoc.passes.proof.strided_intervals import between
from ptoc.passes.proof.terms import ONE, ZERO, Term, at_least, constant, quotient, select


class Flattener:
    def __init__(self, out: CoreBuilder) -> None:
        self._out = out
        self._shared = out.shared
        self._model = out.model
        self._pipes = PipeEnds(out)
        self._callers = list[func.FuncOp]()

    def entry(self, function: func.FuncOp, arguments: Sequence[Any]) -> None:
        for argument, meaning in zip(function.args, arguments, strict=True):
            if meaning is None and (kind := identity_of(argument)):
                meaning = self._identity(kind)
            if meaning is not None:
                self._out.define(argument, meaning)
        self._callers.append(function)
        self._region(function.body, ())

    def _identity(self, kind: type[Operation]) -> Term | None:
        core, is_mixed = self._out.core, len(self._model.cores) > 1
        identities: dict[type[Operation], Term] = {
            scalar.GetBlockIdxOp: self._shared.block_index,
            scalar.GetBlockNumOp: self._shared.block_count,
            scalar.GetSubblockIdxOp: constant(core.subblock),
            scalar.GetSubblockNumOp: constant(1 + (is_mixed and core.kind is KernelKind.VECTOR)),
        }
        return identities.get(kind)

    def _block(self, block: Block) -> Operation | None:
        """Lowers all but the terminator, which it returns."""
        last = block.last_op if block.last_op and block.last_op.has_trait(IsTerminator) else None
        for op in block.ops:
            if op is not last:
                self._out.op = op
                self._op(op)
        self._pipes.close(block)
        self._out.op = last or self._out.op
        return last

    def _yielded(self, region: Region) -> list[Any]:
        """Lowers a region of one block, or of none."""
        if len(region.blocks) > 1:
            raise self._out.obstacle()
        last = self._block(region.block) if region.blocks else None
        return [self._out.frozen(self._out[value]) for value in last.operands] if last else []

    def _region(self, region: Region, results: Sequence[SSAValue]) -> None:
        out = self._out
        if len(region.blocks) == 1:
            for result, meaning in zip(results, self._yielded(region), strict=False):
                out.define(result, meaning)
            return
        labels, end = {block: JumpTarget() for block in region.blocks}, JumpTarget()
        phis = {block: [phi(out, v) for v in block.args] for block in [*labels][1:]}
        exits = [phi(out, v) for v in results]
        out.guards.append(None)
        for block, label in labels.items():
            out.place(label)
            out.emit(LoopHead(out.op, end))
            self._bind(block.args, phis.get(block, ()))
            last = self._block(block)
            if last is None or not last.successors:
                pass_on(out, results, exits, last.operands[: len(exits)] if last else ())
                out.emit(Jump(out.op, end))
                continue
            ways = list(zip(forwardings(last), last.successors, strict=False))
            if len(ways) != len(last.successors):
                raise out.obstacle()
            for position, ((given, taken), successor) in enumerate(ways):
                with out.when(out[last.operands[0]] if position + 1 < len(ways) else ONE):
                    pass_on(out, taken, phis.get(successor, ()), given)
                    out.emit(Jump(last, labels[successor]))
        out.guards.pop()
        out.place(end)
        self._bind(results, exits)

    def _bind(self, values: Sequence[SSAValue], meanings: Sequence[Any]) -> None:
        for value, meaning in zip(values, meanings, strict=False):
            self._out.define(value, meaning)

    def _choose(self, op: Operation, condition: Term, arms: Sequence[Region | SSAValue]) -> None:
        """For a branch, or a select between two tiles or views."""
        out, start = self._out, len(self._out.code)

        def lower(arm: Region | SSAValue) -> list[Any]:
            return self._yielded(arm) if isinstance(arm, Region) else [out.frozen(out[arm])]

        if condition.value is not None:
            return self._bind(op.results, lower(arms[not condition.value]))
        phis, otherwise, end = [phi(out, v) for v in op.results], JumpTarget(), JumpTarget()
        out.guards.append(condition)
        out.emit(Jump(op, otherwise, condition))
        yielded, is_pure = list[list[Any]](), True
        for arm, following in zip(arms, (otherwise, end), strict=True):
            before = len(out.code)
            yielded.append(lower(arm))
            is_pure &= len(out.code) == before
            pass_on(out, op.results, phis, yielded[-1])
            if following is otherwise:
                out.emit(Jump(op, end))
            out.place(following)
        out.guards.pop()
        if is_pure and all(isinstance(each, Term) for each in phis):
            chosen = [select(condition, a, b) for a, b in zip(*yielded, strict=True)]
            if not any(term.is_unwieldy for term in chosen):
                del out.code[start:]
                phis = chosen
        return self._bind(op.results, phis)

    def _carry(self, carried: Sequence[SSAValue], initial: Sequence[SSAValue]) -> list[Any]:
        phis = [phi(self._out, *pair) for pair in zip(carried, initial, strict=True)]
        pass_on(self._out, carried, phis, initial)
        return phis

    def _for(self, op: scf.ForOp) -> None:
        out, (index, *carried) = self._out, op.body.block.args
        lower, upper, step = cast(list[Term], [out[op.lb], out[op.ub], out[op.step]])
        phis, end = self._carry(carried, op.iter_args), JumpTarget()
        trips = quotient(upper - lower - 1, step) + 1
        if step.bounds.low < 1:
            with out.when(ONE - at_least(step, 1)):
                out.emit(Jump(op, None, at_least(lower, upper)))  # It would never end.
                out.emit(Jump(op, end))
        if trips.bounds.high >= 1:
            out.emit(Jump(op, end, at_least(trips, 1)))
            out.values[index] = lower
            out.guards.append(trips)
            with self._repeated(op, trips, end) if trips.bounds.high > 1 else nullcontext():
                self._bind(carried, phis)
                pass_on(out, carried, phis, self._yielded(op.body))
            out.guards.pop()
        out.place(end)
        self._bind(op.results, phis)

    @contextmanager
    def _repeated(self, op: scf.ForOp, trips: Term, end: JumpTarget) -> Generator[None]:
        """Makes a loop of what is emitted within, which runs at least once."""
        out, model, index, step = self._out, self._model, op.body.block.args[0], self._out[op.step]
        counter, head = model.new_symbol(between(0, trips.bounds.high - 1)), JumpTarget()
        model.counters |= counter.symbols
        model.uniform |= counter.symbols * self._shared.is_uniform(trips)
        if model.is_given(trips):
            model.trips[counter] = trips
        out.assign((counter, ZERO))
        out.place(head)
        out.emit(LoopHead(op, end, counter, trips))
        out.values[index] += counter.term * step
        if step.value is None:  # The count of trips does not say so plainly.
            out.assume_natural(room := out[op.ub] - 1 - out[index])
            limits = room, counter.term * step
            model.limits[counter] = [
                t for t in limits if not t.symbols & ~(model.fixed | counter.symbols)
            ]
        out.loops.append((counter, step))
        yield
        out.loops.pop()
        out.emit(Jump(op, end, at_least(trips, counter.term + 2)))
        out.assign((counter, counter.term + 1))
        out.emit(Jump(op, head))

    def _while(self, op: scf.WhileOp) -> None:
        out, carried, head, end = self._out, op.before_region.block.args, JumpTarget(), JumpTarget()
        phis = self._carry(carried, op.arguments)
        out.place(head)
        out.emit(LoopHead(op, end))
        self._bind(carried, phis)
        out.guards.append(None)
        condition, *forwarded = self._yielded(op.before_region)
        out.emit(Jump(op, end, condition))
        self._bind(op.after_region.block.args, forwarded)
        pass_on(out, carried, phis, self._yielded(op.after_region))
        out.guards.pop()
        out.emit(Jump(op, head))
        out.place(end)
        self._bind(op.results, forwarded)

    def _call(self, op: func.CallOp) -> None:
        callee = self._shared.callees.of(op)
        if callee is None or not callee.body.blocks or callee in self._callers:
            raise self._out.obstacle("calls a function that the verifier cannot see into")
        self._bind(callee.args, [self._out.frozen(self._out[value]) for value in op.arguments])
        self._callers.append(callee)
        self._region(callee.body, op.results)
        self._callers.pop()

    def _runs(self, op: Operation) -> bool:
        """Whether this core of a mixed block runs the op, if it reaches it."""
        holder = self._shared.callees.of(op) or op if isinstance(op, func.CallOp) else op
        if isinstance(op, func.CallOp | SectionOp):
            kind = declared_kind(holder)
        else:
            kind = own_kind(op) if own_kind(op) and not declared_kind(op) else None
        core = self._out.core
        if (
            kind is core.kind
            and core.subblock
            and holder.regions
            and self._model.target.has_direct_links
        ):
            # ptoas keeps the second core out of code whose pipes are not split.
            ops = reachable(holder)
            users = (op for op in ops if isinstance(op, InitializePipeOp | PipeTrafficOp))
            asks = scalar.GetSubblockIdxOp | scalar.GetSubblockNumOp
            is_split = all(self._shared.connections[op].is_split for op in users)
            return is_split or any(isinstance(op, asks) for op in ops)
        return kind in (None, core.kind)

    def _op(self, op: Operation) -> None:
        out = self._out
        if len(self._model.cores) > 1 and not self._runs(op):
            out.values.update((v, ZERO) for v in op.results if not isinstance(v.type, MEMORY))
            return
        match op:
            case arith.ConstantOp(value=IntegerAttr() as number):
                value = constant(number.value.data)
                out.values[op.result] = integers.wrapped(value, op.result.type)
            case SyncOp():
                lower_sync(out, op)
            case PipeOp() if not isinstance(op, TGetScaleAddrOp):
                lower_pipe_op(out, op)
            case scf.IfOp():
                self._choose(op, out[op.cond], op.regions)
            case arith.SelectOp() if isinstance(op.result.type, MEMORY):
                self._choose(op, out[op.cond], (op.lhs, op.rhs))
            case scf.ForOp():
                self._for(op)
            case scf.WhileOp():
                self._while(op)
            case scf.ExecuteRegionOp() | SectionOp():
                self._region(op.regions[0], op.results)
            case func.CallOp():
                self._call(op)
            case scalar.IdentityOp() if identity := self._identity(type(op)):
                out.values[op.result] = identity
            case SetFftsOp():
                pass
            case _ if not (
                name_memory(op, out) or self._pipes.lower(op) or lower_local_array(out, op)
            ):
                lower_scalar(out, op)
            case _:
                pass
