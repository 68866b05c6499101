"""Makes the model of a function. An op that is not understood here is an obstacle to the proof."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import AnyFloat, IntegerAttr, VectorType
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from ptoc.dialects.calls import Callees
from ptoc.dialects.connections import Connections
from ptoc.dialects.entries import identity_of
from ptoc.dialects.module import target_of
from ptoc.dialects.placement import declared_kind, kinds_in, own_kind, reachable
from ptoc.dialects.pto.attributes import KernelKind
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.ops import scalar
from ptoc.dialects.pto.ops.cross_core import CacheFlushOp, SetFftsOp
from ptoc.dialects.pto.ops.debug import TPrintOp, TrapOp
from ptoc.dialects.pto.ops.move import AccToVec, MoveOp
from ptoc.dialects.pto.ops.mx_matmul import TGetScaleAddrOp
from ptoc.dialects.pto.ops.pipe_setup import InitializePipeOp
from ptoc.dialects.pto.ops.pipe_traffic import PipeTrafficOp
from ptoc.dialects.pto.ops.remote import CallStyleOp
from ptoc.dialects.pto.ops.sections import SectionOp
from ptoc.dialects.pto.ops.sync import SyncOp
from ptoc.dialects.pto.synchronisation import CrossCoreCounter, Reach, Rendezvous, SyncKind
from ptoc.dialects.pto.types import MultiTileBufType, PtrType, ShapedType, TileBufType
from ptoc.dialects.purity import is_pure
from ptoc.dialects.regions import forwardings
from ptoc.passes.analysis.footprints import Patch, bytes_type
from ptoc.passes.proof import integers
from ptoc.passes.proof.core_builder import CoreBuilder
from ptoc.passes.proof.model import (
    BlockCore,
    ExpectLowered,
    FlushStep,
    Jump,
    JumpTarget,
    LoopHead,
    Model,
    Synchronise,
    TileUse,
    Touch,
    ViewUse,
)
from ptoc.passes.proof.naming import memory_argument, name_memory, valid_shape
from ptoc.passes.proof.pipe_ends import PipeEnds
from ptoc.passes.proof.places import SymbolicTile, SymbolicView
from ptoc.passes.proof.strided_intervals import StridedInterval, between
from ptoc.passes.proof.terms import (
    ONE,
    ZERO,
    Atom,
    Term,
    at_least,
    constant,
    equal,
    opaque,
    quotient,
    select,
)
from ptoc.target import MAX_BLOCKS, Pipe, Space, Target

_MEMORY = TileBufType | MultiTileBufType | PtrType | ShapedType
_MIXED = (
    BlockCore(0, KernelKind.CUBE),
    BlockCore(1, KernelKind.VECTOR, 0),
    BlockCore(2, KernelKind.VECTOR, 1),
)
_SCALAR_ACCESSES = scalar.LoadOp | scalar.StoreOp | TPrintOp
_FOLLOWED_ELEMENTS = 8
"""Of a local array. What a larger one holds is unknown."""


@dataclass
class _Hindsight:
    """What a lowering needs to know before it can. It is repeated until none of this grows."""

    written: set[BlockArgument] = field(default_factory=set[BlockArgument])
    arrays: dict[SSAValue, frozenset[BlockArgument]] = field(
        default_factory=dict[SSAValue, frozenset[BlockArgument]]
    )
    """For a view that control flow passes on: what it may point into."""
    spans: dict[SSAValue, int] = field(default_factory=dict[SSAValue, int])
    """For such a tile, if it may be part of another: the most bytes that it may span."""
    has_grown: bool = False


def model_of(
    function: func.FuncOp, known: Mapping[BlockArgument, int], blocks: int | None
) -> Model:
    """Raises Obstacle."""
    ops, hindsight = reachable(function), _Hindsight()
    kinds = kinds_in(ops)
    cores = _MIXED if len(kinds) > 1 else (BlockCore(0, min(kinds, default=KernelKind.VECTOR)),)
    connections = Connections(ops)
    while True:
        hindsight.has_grown = False
        shared = _Shared(Model(target_of(function), cores), connections, hindsight, blocks)
        arguments = [shared.argument(argument, known.get(argument)) for argument in function.args]
        shared.model.fixed = (1 << shared.model.new_symbol().label) - 1
        for core in cores:
            out = CoreBuilder(shared.model, core, function)
            _Lowering(shared, out).entry(function, arguments)
            shared.model.code.append(out.code)
            hindsight.written |= out.written
        if not hindsight.has_grown and hindsight.written.isdisjoint(shared.model.loads.values()):
            break
    for touch in (i for code in shared.model.code for i in code if isinstance(i, Touch)):
        touch.views = [use for use in touch.views if use.view.arrays & hindsight.written]
    return shared.model


def _is_plain(op: PipeOp, target: Target) -> bool:
    """Whether one pipe does all of it and waits for nobody, so that its effects say everything.

    That is not so of a copy from GM to GM, of a signal in GM, or of the use of a DMA engine.
    """
    if op.pipe(target) is Pipe.ALL or op.regions or not all(map(_is_scalar, op.result_types)):
        return False
    if not all(
        isinstance(type, _MEMORY | VectorType) or _is_scalar(type) for type in op.operand_types
    ):
        return False
    has_memory = any(isinstance(type, _MEMORY) for type in op.operand_types)
    if isinstance(op, CallStyleOp) or (has_memory and not any(op.declared_effects(target))):
        return False
    in_gm = sum(isinstance(type, PtrType | ShapedType) for type in op.operand_types)
    is_direct = op.pipe(target) is not Pipe.S or isinstance(op, _SCALAR_ACCESSES)
    return in_gm <= is_direct


def _is_scalar(type: Attribute) -> bool:
    return integers.is_integer(type) or isinstance(type, AnyFloat)


class _Shared:
    """What all the cores of a block agree on."""

    def __init__(
        self, model: Model, connections: Connections, hindsight: _Hindsight, blocks: int | None
    ) -> None:
        self.model = model
        self.connections = connections
        self.hindsight = hindsight
        self.callees = Callees()
        self._labels = dict[Hashable, int]()
        self._contents = dict[BlockArgument, Term]()
        if blocks is None:
            self.block_count = self._input(scalar.GetBlockNumOp, between(1, MAX_BLOCKS))
        else:
            self.block_count = constant(blocks)
        indices = between(0, (blocks or MAX_BLOCKS) - 1)
        self.block_index = (
            ZERO if blocks == 1 else self._input(scalar.GetBlockIdxOp, indices, False)
        )

    def _input(self, source: Any, bounds: StridedInterval, is_uniform: bool = True) -> Term:
        symbol = self.model.new_symbol(bounds)
        self.model.inputs[symbol] = source
        self.model.uniform |= symbol.symbols * is_uniform
        return symbol.term

    def argument(self, argument: BlockArgument, known: int | None) -> Any:
        """None if each core supplies it."""
        if isinstance(argument.type, _MEMORY):
            self._contents[argument] = (symbol := self.model.new_symbol()).term
            self.model.uniform |= symbol.symbols
            return memory_argument(self.model, argument)
        if known is not None or identity_of(argument):
            return None if known is None else constant(known)
        return self._input(argument, integers.range_of(argument.type))

    def label(self, key: Hashable) -> int:
        return self._labels.setdefault(key, len(self._labels) + 1)

    def load(self, element: SymbolicView, result: SSAValue) -> Term | None:
        """Reads of one element agree if nothing writes its array."""
        array, *others = element.arrays
        if others or element.base is None or array in self.hindsight.written:
            return None
        self.model.loads[label := self.label((array, result.type))] = array
        return opaque(label, (element.start, self._contents[array]), integers.range_of(result.type))


class _Lowering:
    """Of the code that one core runs."""

    def __init__(self, shared: _Shared, out: CoreBuilder) -> None:
        self._shared = shared
        self._model = shared.model
        self._target = shared.model.target
        self._out = out
        self._pipes = PipeEnds(out, shared.connections)
        self._loops = list[tuple[Atom, Term]]()
        """The counter and the step of each `for` around the op in hand."""
        self._guards = list[Term | None]()
        """What decides whether the op in hand runs. None if that is not known."""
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

    # Control flow.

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
        slots = {block: [*map(self._slot, block.args)] for block in [*labels][1:]}
        exits = [*map(self._slot, results)]
        self._guards.append(None)
        for block, label in labels.items():
            out.place(label)
            out.emit(LoopHead(out.op, end))
            self._bind(block.args, slots.get(block, ()))
            last = self._block(block)
            if last is None or not last.successors:
                self._pass(results, exits, last.operands[: len(exits)] if last else ())
                out.emit(Jump(out.op, end))
                continue
            ways = list(zip(forwardings(last), last.successors, strict=False))
            if len(ways) != len(last.successors):
                raise out.obstacle()
            for position, ((given, taken), successor) in enumerate(ways):
                with out.when(out[last.operands[0]] if position + 1 < len(ways) else ONE):
                    self._pass(taken, slots.get(successor, ()), given)
                    out.emit(Jump(last, labels[successor]))
        self._guards.pop()
        out.place(end)
        self._bind(results, exits)

    def _slot(self, value: SSAValue) -> Any:
        """Variables for a value that control flow passes on."""
        type, new, hindsight = value.type, self._model.new_symbol, self._shared.hindsight
        if isinstance(type, PtrType | ShapedType):
            return SymbolicView(hindsight.arrays.get(value, frozenset()), None)
        if not isinstance(type, TileBufType | MultiTileBufType):
            return new(integers.range_of(type)).term
        type = type.slot if isinstance(type, MultiTileBufType) else type
        valid = valid_shape(type, *(new(between(0, size)).term for size in type.shape))
        tile = SymbolicTile.at(type, new().term, valid)
        span = hindsight.spans.get(value)
        return tile if span is None else replace(tile, within=Patch(0, span), layout=None)

    def _pass(self, to: Sequence[SSAValue], slots: Sequence[Any], given: Sequence[Any]) -> None:
        """What is given are values, or their meanings."""
        pairs = list[tuple[Term, Term]]()
        for value, slot, each in zip(to, slots, given, strict=True):
            pairs += self._moves(
                value, slot, self._out[each] if isinstance(each, SSAValue) else each
            )
        self._out.assign(*((slot.atom, value) for slot, value in pairs if slot.atom))

    def _moves(self, value: SSAValue, slot: Any, given: Any) -> Iterator[tuple[Term, Term]]:
        hindsight = self._shared.hindsight
        match given:
            case Term():
                yield slot, given
            case SymbolicView() if not given.arrays <= slot.arrays:
                hindsight.arrays[value] = given.arrays | hindsight.arrays.get(value, frozenset())
                hindsight.has_grown = True
            case SymbolicTile():
                is_plain = given.layout is not None and given.layout.strides == given.type.strides
                hull = given.within.hull
                if not (is_plain and slot.layout) and hindsight.spans.get(value, 0) < hull.width:
                    hindsight.spans[value], hindsight.has_grown = hull.width, True
                    if hull.width > self._target.capacity.get(given.type.space, 0):
                        raise self._out.obstacle()
                yield slot.base, given.base + (given.offset if slot.layout else hull.start)
                yield from zip(slot.valid, given.valid, strict=True)
            case SymbolicView():
                pass
            case _:
                raise self._out.obstacle("passes on a value that the verifier cannot follow")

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
        slots, otherwise, end = [*map(self._slot, op.results)], JumpTarget(), JumpTarget()
        self._guards.append(condition)
        out.emit(Jump(op, otherwise, condition))
        yielded, is_pure = list[list[Any]](), True
        for arm, following in zip(arms, (otherwise, end), strict=True):
            before = len(out.code)
            yielded.append(lower(arm))
            is_pure &= len(out.code) == before
            self._pass(op.results, slots, yielded[-1])
            if following is otherwise:
                out.emit(Jump(op, end))
            out.place(following)
        self._guards.pop()
        if is_pure and all(isinstance(slot, Term) for slot in slots):
            chosen = [select(condition, a, b) for a, b in zip(*yielded, strict=True)]
            if not any(term.is_unwieldy for term in chosen):
                del out.code[start:]
                slots = chosen
        return self._bind(op.results, slots)

    def _for(self, op: scf.ForOp) -> None:
        out, (index, *carried) = self._out, op.body.block.args
        lower, upper, step = cast(list[Term], [out[op.lb], out[op.ub], out[op.step]])
        slots, head, end = [*map(self._slot, carried)], JumpTarget(), JumpTarget()
        self._pass(carried, slots, op.iter_args)
        trips = quotient(upper - lower - 1, step) + 1
        if step.bounds.low < 1:
            with out.when(ONE - at_least(step, 1)):
                out.emit(Jump(op, None, at_least(lower, upper)))  # It would never end.
                out.emit(Jump(op, end))
        if trips.bounds.high >= 1:
            counter = self._model.new_symbol(between(0, max(trips.bounds.high - 1, 1)))
            self._model.counters |= counter.symbols
            self._model.uniform |= counter.symbols * self._is_uniform(trips)
            out.emit(Jump(op, end, at_least(trips, 1)))
            out.assign((counter, ZERO))
            out.place(head)
            out.emit(LoopHead(op, end, counter, trips))
            out.values[index] = lower + counter.term * step
            self._bind(carried, slots)
            self._loops.append((counter, step))
            self._guards.append(trips)
            self._pass(carried, slots, self._yielded(op.body))
            self._guards.pop()
            self._loops.pop()
            out.emit(Jump(op, end, at_least(trips, counter.term + 2)))
            out.assign((counter, counter.term + 1))
            out.emit(Jump(op, head))
        out.place(end)
        self._bind(op.results, slots)

    def _while(self, op: scf.WhileOp) -> None:
        out, carried, head, end = self._out, op.before_region.block.args, JumpTarget(), JumpTarget()
        slots = [*map(self._slot, carried)]
        self._pass(carried, slots, op.arguments)
        out.place(head)
        out.emit(LoopHead(op, end))
        self._bind(carried, slots)
        self._guards.append(None)
        condition, *forwarded = self._yielded(op.before_region)
        out.emit(Jump(op, end, condition))
        self._bind(op.after_region.block.args, forwarded)
        self._pass(carried, slots, self._yielded(op.after_region))
        self._guards.pop()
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
        if kind is core.kind and core.subblock and holder.regions and self._target.has_direct_links:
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
            out.values.update((v, ZERO) for v in op.results if not isinstance(v.type, _MEMORY))
            return
        match op:
            case arith.ConstantOp(value=IntegerAttr() as number):
                out.values[op.result] = integers.wrapped(
                    constant(number.value.data), op.result.type
                )
            case SyncOp():
                self._sync(op)
            case PipeOp() if not isinstance(op, TGetScaleAddrOp):
                self._pipe_op(op)
            case scf.IfOp():
                self._choose(op, out[op.cond], op.regions)
            case arith.SelectOp() if isinstance(op.result.type, _MEMORY):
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
            case _ if not (name_memory(op, out) or self._pipes.lower(op) or self._local_array(op)):
                self._scalar(op)
            case _:
                pass

    # Scalars.

    def _scalar(self, op: Operation) -> None:
        out = self._out
        is_arithmetic = is_pure(op) or op.dialect_name() == "arith"
        if not is_arithmetic or any(
            isinstance(v.type, _MEMORY) for v in (*op.operands, *op.results)
        ):
            raise out.obstacle()
        operands: list[Term] = [out[value] for value in op.operands]
        for position, result in enumerate(op.results):
            key = op.name, position, result.type, *op.operand_types, *op.properties.values()

            def unknown(bounds: StridedInterval, key: Hashable = key) -> Term:
                return opaque(self._shared.label((key, bounds)), operands, bounds)

            if operands and len(op.results) == 1:
                value = integers.evaluate(op, operands, unknown, self._is_natural)
            else:
                value = unknown(integers.range_of(result.type))
            is_carried = value.symbols & ~(self._model.fixed | self._model.counters)
            if value.is_unwieldy and is_carried and not value.may_wrap:
                value = out.variable(value, value.bounds).term
            elif value.is_unwieldy and value.value is None:
                symbols = sorted((a for a in value.atoms() if a.is_symbol), key=lambda a: a.label)
                bounds = integers.range_of(result.type) if value.may_wrap else value.bounds
                value = opaque(self._shared.label(value), (a.term for a in symbols), bounds)
            out.values[result] = value

    def _is_natural(self, term: Term) -> Term:
        """Says it of a loop's counter, as the loop's own test does, rather than of its index."""
        for counter, step in reversed(self._loops):
            if term.symbols & counter.symbols:
                for sign in (1, -1):
                    rest = term.plus(counter.term * step, -sign)
                    if not rest.symbols & counter.symbols:
                        return at_least(quotient(rest, step).plus(counter.term, sign), 0)
                break
        return at_least(term, 0)

    def _local_array(self, op: Operation) -> bool:
        """An array stands for a variable for each element, or for none."""
        out = self._out
        if isinstance(op, scalar.DeclareArrayOp):
            type = op.results[0].type
            shape = getattr(type, "shape", None) or (getattr(type, "count", 0),)
            count = shape[0] if len(shape) == 1 and shape[0] <= _FOLLOWED_ELEMENTS else 0
            out.values[op.results[0]] = [out.variable(None, mutable=True) for _ in range(count)]
            return True
        accesses = scalar.LocalArrayAccessOp | scalar.EventIdArrayGetOp | scalar.EventIdArraySetOp
        if not isinstance(op, accesses):
            return False
        elements, index, *given = (out[value] for value in op.operands)
        places = [(equal(index, at), element) for at, element in enumerate(elements)]
        if op.results:
            value = elements[-1].term if elements else None
            for is_chosen, element in places[-2::-1]:
                value = value and select(is_chosen, element.term, value)
            out.values[op.results[0]] = out.variable(value).term
        else:
            out.assign(*((e, select(is_chosen, given[0], e.term)) for is_chosen, e in places))
        return True

    # Memory and synchronisation.

    def _is_uniform(self, term: Term | None) -> bool:
        return term is not None and not term.symbols & ~self._model.uniform

    def _sync(self, op: SyncOp) -> None:
        out, (kind, pipe, resource, given) = self._out, op.sync
        id = constant(given) if isinstance(given, int) else out[given]
        if isinstance(resource, Rendezvous) and out.core.kind not in resource.kinds:
            return None
        if isinstance(resource, Rendezvous) or resource == CrossCoreCounter(Reach.CHIP):
            self._model.joins_blocks = True
            if not all(map(self._is_uniform, (id, *self._guards))):
                raise out.obstacle("joins all the blocks, but some may not run it")
        if not isinstance(resource, Rendezvous):
            return out.emit(Synchronise(op, kind, pipe, resource, id))
        cores = sum(core.kind in resource.kinds for core in self._model.cores)
        if id not in (ZERO, self._shared.block_count * cores):
            raise out.obstacle("may not count all the cores that run it")
        out.emit(Synchronise(op, SyncKind.BARRIER, pipe, None))
        for kind in SyncKind.SIGNAL, SyncKind.WAIT:
            out.emit(Synchronise(op, kind, pipe, resource))
        out.phase += not self._guards and cores == len(self._model.cores)
        return None

    def _pipe_op(self, op: PipeOp) -> None:
        out, pipe = self._out, op.pipe(self._target)
        if isinstance(op, TrapOp):
            return out.emit(Jump(op, None))
        if isinstance(op, CacheFlushOp):
            return out.emit(FlushStep(op, op.address and out[op.address].cache_line))
        if not _is_plain(op, self._target):
            raise out.obstacle()
        if flags := op.internal_flags(self._target):
            out.emit(ExpectLowered(op, flags))
        tiles, views = list[TileUse](), list[ViewUse]()
        for value, kind in op.declared_effects(self._target):
            place, writes = out[value], kind is not EffectKind.READ
            if isinstance(place, SymbolicTile):
                by_rows = op.IN_PLACE and pipe is not Pipe.S and kind is not EffectKind.SCRATCH
                tiles += (TileUse(place, kind, at, by_rows) for at in self._owners(op, place))
            elif isinstance(op, scalar.LoadOp | scalar.StoreOp):
                size = op.ptr.type.dtype.size
                views.append(ViewUse(place.moved(out[op.offset] * size, size), writes, False, True))
            elif pipe is Pipe.S:
                views.append(ViewUse(place.anywhere, writes, False, True))
            else:
                is_whole = isinstance(value.type, PtrType)
                is_atomic = op.is_atomic and writes
                views.append(ViewUse(place.anywhere if is_whole else place, writes, is_atomic))
        if hidden := op.hidden_scratch(self._target):
            tile = SymbolicTile.at(
                bytes_type(len(hidden), Space.VEC), constant(hidden.start), (ONE, ONE)
            )
            tiles.append(out.own(tile, EffectKind.SCRATCH))
        out.touch(pipe, tiles, views)
        for result in op.results:
            is_load = isinstance(op, scalar.LoadOp) and views and views[0].view.arrays
            if not (value := self._shared.load(views[0].view, result) if is_load else None):
                value = (symbol := out.variable(None, integers.range_of(result.type))).term
                self._model.inputs[symbol] = op
            out.values[result] = value
        return None

    def _owners(self, op: PipeOp, tile: SymbolicTile) -> Sequence[int]:
        """The cores in whose memories the op uses the tile."""
        core = self._out.core
        if len(self._model.cores) == 1 or tile.type.space is not Space.VEC:
            return (0,)
        if core.kind is KernelKind.VECTOR:
            return (core.number,)
        if not isinstance(op, MoveOp) or op.splits:
            return 1, 2
        return (2,) if op.acc_to_vec and op.acc_to_vec.data is AccToVec.SECOND else (1,)
