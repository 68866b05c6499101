"""`pto-order-cores`."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import CompileError, Diagnostic, Unsupported, note
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.calls import Callees
from ptoc.dialects.module import target_of
from ptoc.dialects.placement import kinds_in, own_kind, reachable
from ptoc.dialects.pto.dtypes import dtype_of
from ptoc.dialects.pto.ops.buffers import SubviewOp
from ptoc.dialects.pto.ops.cross_core import CrossCoreOp, Participants, SyncAllOp
from ptoc.dialects.pto.ops.move import TMovOp
from ptoc.dialects.pto.ops.pipe_setup import FieldsOp
from ptoc.dialects.pto.ops.pipe_traffic import Split
from ptoc.dialects.pto.ops.scalar import LoadOp, StoreOp
from ptoc.dialects.pto.ops.sections import declared_kind
from ptoc.dialects.pto.synchronisation import Reach, SyncKind
from ptoc.passes.analysis.access_tree import blocks_in
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder
from ptoc.passes.cores.distribute import distribute
from ptoc.passes.cores.halves import halve
from ptoc.passes.cores.handovers import SUBBLOCK_QUERIES
from ptoc.passes.cores.moves import ENDS, is_plain_crossing, stage
from ptoc.passes.cores.pipe_moves import fits_a_pipe, make_pipes, readers
from ptoc.passes.cores.rows import halvings
from ptoc.passes.cores.sequential import SequentialProgram, Worker
from ptoc.passes.cores.signals import Signals, free_ids, give_flag_base
from ptoc.passes.cores.staggering import overlap_cores
from ptoc.passes.inline import inline_as_sections
from ptoc.passes.modes import Mode, is_manual
from ptoc.target import Space

_SPARED_IDS = 3
"""Pipes leave so many flags to the hand-overs through GM."""


@dataclass(frozen=True)
class OrderCoresPass(Pass):
    """Divide a sequential program among the cube and the vector cores, and keep its order."""

    name = "pto-order-cores"

    mode: Mode | None = None
    split: bool = True
    """Whether the two vector cores may share the rows of code that is written for one."""
    overlap: bool = True
    """Whether the early stages of a loop may run some iterations ahead of the later ones."""

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        ops = reachable(function)
        if any(isinstance(op, CrossCoreOp) for op in ops):
            self._supply_flag_base(function)
        crossings = [op for op in ops if isinstance(op, TMovOp) and op.route in ENDS]
        # Flags and barriers alone may ask for a mixed block, but give a kind of core no work.
        work = [op for op in ops if not isinstance(op, CrossCoreOp | SyncAllOp)]
        # An op in a section for the other kind of core is moved out of it.
        kinds = kinds_in(work) | {*filter(None, map(own_kind, work))}
        if not crossings and len(kinds) < 2:
            return []
        is_written_out = any(is_manual(op, self.mode) for op in ops if isinstance(op, FuncOp))
        if is_written_out or declared_kind(function) or any(map(_joins_cores, ops)):
            _require_links(crossings)
            return []
        inline_as_sections(function)
        if any(block.next_block for block in blocks_in(function)):
            message = "ptoc cannot order the cores of a function that branches with the cf dialect"
            raise Unsupported(location_of(function), message, help="use scf")
        return _order(SequentialProgram(function), self.split, self.overlap)

    def _supply_flag_base(self, function: FuncOp) -> None:
        """For the author's own flags, in a function whose arguments come from the launch."""
        module, callees = function.get_toplevel_object(), Callees()
        calls = (op for op in module.walk() if isinstance(op, CallOp))
        has_flags = any(isinstance(op, CrossCoreOp) for op in function.walk())
        if (
            has_flags
            and not is_manual(function, self.mode)
            and function not in map(callees.of, calls)
        ):
            give_flag_base(function)


def _joins_cores(op: Operation) -> bool:
    """Whether an op shows that the author has the cube and the vector cores run side by side."""
    if isinstance(op, SyncAllOp):
        return op.core_type.data is Participants.MIXED and declared_kind(op) is not None
    if isinstance(op, CrossCoreOp):
        return op.KIND is SyncKind.SIGNAL and op.reach in (Reach.BLOCK, Reach.DIRECT)
    return isinstance(op, FieldsOp)


def _require_links(moves: list[TMovOp]) -> None:
    for move in moves:
        if (
            move.route == (Space.VEC, Space.MAT)
            and not (target := target_of(move)).has_direct_links
        ):
            message = f"{move.name} cannot copy vec to mat on {target}"
            help = "push it down a pipe, or leave all synchronisation to auto mode"
            raise CompileError(location_of(move), message, help=help)


def _order(program: SequentialProgram, may_split: bool, overlap: bool) -> list[Diagnostic]:
    ids, asks = free_ids(program), program.uses_both_vector_cores()
    pairs = [id for id in ids[:-_SPARED_IDS] if id % 2 == 0 and id + 1 in ids[:-_SPARED_IDS]]
    piped, staged = _route_moves(program, len(pairs), asks)
    for move in staged:
        stage(program, move)
    moves = [move for group in piped for move in group]
    in_place = {move: ops for group in piped for move, ops in (readers(group) or {}).items()}
    if is_split := bool(halved := may_split and not asks and halvings(program, moves)):
        halve(program, halved)
        # ptoas takes no subview of an entry, as a transfer of ragged rows needs.
        in_place = {move: ops for move, ops in in_place.items() if not _is_viewed(move.dst)}
    flags = pairs[: len(moves)]
    pushes = make_pipes(program, moves, in_place, flags, Split.ROWS if is_split else Split.NONE)
    remarks = overlap_cores(program) if overlap else []
    _share_scalars(program, asks)
    signals = Signals(program, [id for id in ids if id & ~1 not in flags])
    _require_agreement(program, [*pushes, *signals.ops])
    if pushes or signals.ops:
        give_flag_base(program.function)
    distribute(program)
    who = "both vector cores" if asks else "one vector core"
    summary = (
        f"ordered the cube and {'two vector cores that share the rows' if is_split else who}: "
        f"{len(moves)} pipes, {len(staged)} moves through GM, {signals.count} hand-overs"
    )
    return [Diagnostic(location_of(program.function), summary, "remark"), *remarks]


def _route_moves(
    program: SequentialProgram, room: int, asks: bool
) -> tuple[list[list[TMovOp]], list[TMovOp]]:
    """The moves that get pipes, by destination, and the rest. Inner loops have first claim."""
    groups = defaultdict[SSAValue, list[TMovOp]](list)
    for op in program.workers:
        if is_plain_crossing(op, program.target):
            groups[op.dst].append(op)
            if asks and op.src.type.space is Space.VEC:
                message = f"{op.name} has two tiles to copy, as each vector core has its own"
                help = "store each core's part in GM, or let the compiler share out the rows"
                raise CompileError(location_of(op), message, help=help)
    piped, staged = list[list[TMovOp]](), list[TMovOp]()
    for moves in sorted(groups.values(), key=lambda moves: -max(map(_depth, moves))):
        if not asks and len(moves) <= room and fits_a_pipe(moves):
            piped.append(moves)
            room -= len(moves)
        else:
            staged += moves
    return piped, staged


def _is_viewed(tile: SSAValue) -> bool:
    return any(isinstance(use.operation, SubviewOp) for use in tile.uses)


def _depth(op: Operation) -> int:
    parent = op.parent_op()
    return 0 if parent is None else 1 + _depth(parent)


def _share_scalars(program: SequentialProgram, asks: bool) -> None:
    """A number that only one core can read, and another needs, is passed through GM."""
    present = [worker for worker in Worker if not (asks and worker is Worker.IDLE)]
    slices = {worker: program.slice_of(worker) for worker in present}
    for op, workers in [*program.workers.items()]:
        others = [needed for worker, needed in slices.items() if worker not in workers]
        for value in (v for v in op.results if any(v in needed for needed in others)):
            if (dtype := dtype_of(value.type)) is None or (asks and Worker.VECTOR in workers):
                message = f"the other kind of core needs {name_of(value)}, which it cannot be given"
                help = "store it in GM from one core, and load it from there"
                raise CompileError(location_of(op), message, help=help)
            slot = program.workspace(program.at_top(op), dtype, dtype.size, "mailbox")
            builder, zero = Builder.after(program.constants, op), program.constants(0)
            load = LoadOp.create(operands=[slot, zero], result_types=[value.type])
            value.replace_all_uses_with(load.result)
            program.add(builder, StoreOp.create(operands=[slot, zero, value]), *workers)
            builder.insert(load, value.name_hint)


def _require_agreement(program: SequentialProgram, signals: list[Operation]) -> None:
    """Every core must take one path to a signal and its wait."""

    def query_behind(ops: list[Operation]) -> Operation | None:
        around = [parent for op in ops if (parent := op.parent_op())]
        return next(
            (op for op in program.slice_for(around) if isinstance(op, SUBBLOCK_QUERIES)), None
        )

    for signal in signals if query_behind(signals) else ():
        if query := query_behind([signal]):
            raise CompileError(
                location_of(signal),
                "data passes between cores here, but whether this runs differs from core to core",
                notes=[note(location_of(query), "that depends on this")],
                help="keep the work of the cube out of loops and branches on the sub-block",
            )
