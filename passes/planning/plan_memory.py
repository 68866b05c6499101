"""`pto-plan-memory`."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import DenseArrayBase, i32, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ptoc.diagnostics import CompileError, Diagnostic, note
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.module import target_of
from ptoc.dialects.pto.lifetimes import buffer_of, mark_buffer, mark_fresh
from ptoc.dialects.pto.ops.buffers import AllocOp
from ptoc.dialects.pto.ops.pipe_setup import ReserveBufferOp
from ptoc.dialects.regions import all_ops
from ptoc.passes.analysis.access_tree import AccessTree
from ptoc.passes.analysis.footprints import tile_type_of
from ptoc.passes.analysis.intervals import Interval, merged
from ptoc.passes.analysis.liveness import Liveness
from ptoc.passes.base import Pass
from ptoc.passes.builder import Constants
from ptoc.passes.carried.generations import losses
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.planning.manual import Overlaps
from ptoc.passes.planning.problem import Addresses, Buffer, Problem, problems
from ptoc.passes.scratch import require_scratch

_LISTED_TILES = 12


@dataclass(frozen=True)
class PlanMemoryPass(Pass):
    """Give an address to each tile and ring that has none, reusing memory by liveness."""

    name = "pto-plan-memory"

    mode: Mode | None = None

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        ops = all_ops(function)
        require_scratch(ops, target_of(function))
        unplaced = [op for op in ops if isinstance(op, AllocOp) and op.addr is None]
        rings = [op for op in ops if isinstance(op, ReserveBufferOp)]
        if not unplaced and all(ring.base is not None for ring in rings):
            return []
        tree = AccessTree(function)
        for loss in losses(tree):
            raise loss.error("which has only one buffer", "run pto-expand-carried first")
        liveness, remarks, addresses = Liveness(tree), list[Diagnostic](), Addresses()
        for problem in problems(tree, liveness):
            found = _solve(problem, is_manual(function, self.mode))
            addresses |= found
            remarks.append(_summary(problem, found))
        at = {root: address for buffer, address in addresses.items() for root in buffer.roots}
        constants = Constants(function)
        for op in unplaced:
            # A tile that nothing uses takes no memory.
            _set_address(op, constants(at.get(op.results[0], 0), i64))
        for buffer, address in addresses.items():
            if buffer.reservation:
                buffer.reservation.place(address)
        _mark_lifetimes(addresses, tree, liveness)
        return remarks


def _mark_lifetimes(buffers: Iterable[Buffer], tree: AccessTree, liveness: Liveness) -> None:
    """Numbers the buffers, after any that an earlier compilation did."""
    taken = (buffer_of(node.op) for node in tree.allocations.values())
    first = max((number + 1 for number in taken if number is not None), default=0)
    for number, buffer in enumerate(buffers, first):
        for root in buffer.roots:
            mark_buffer(op := tree.allocations[root].op, number)
            if root not in liveness.passed_on and not buffer.aliases:
                mark_fresh(op)


def _solve(problem: Problem, manual: bool) -> Addresses:
    remedy, finer = "use smaller tiles, or finish with one before the next is written", None
    if not problem.tree.is_structured:
        for buffer in problem.buffers:
            buffer.lifetime = [(0, 2 * problem.tree.length)]
        remedy = "tiles share memory only in functions that branch with scf, not cf"
    elif manual and problem.without_reuse() is None:
        overlaps = Overlaps(problem.tree)
        finer = _by_pairs(problem, overlaps)
        for buffer in problem.buffers:
            own = [span for root in buffer.roots for span in overlaps.intervals(root)]
            own = own if buffer.root else [(0, 2 * problem.tree.length)]
            buffer.lifetime = merged([*buffer.lifetime, *own])
        remedy = "in manual mode a tile lives until a flag or barrier orders its last use"
    found = problem.solve() or (problem.fit(finer, search=True) if finer else None)
    if not found:
        raise _overflow(problem, remedy)
    return found


def _by_pairs(problem: Problem, overlaps: Overlaps) -> dict[Buffer, list[Interval]]:
    """Lifetimes with a moment of its own for each pair of buffers that may be in use at once.

    Two tiles that are both unfinished at one op, but on different paths to it, may then share.
    """
    end = 2 * problem.tree.length + 2
    lifetimes = {b: [*b.lifetime] if b.root else [(0, end)] for b in problem.buffers}
    holders = {root: buffer for buffer in problem.buffers for root in buffer.roots}
    pairs = dict.fromkeys(frozenset(map(holders.get, pair)) for pair in overlaps.pairs)
    for moment, pair in enumerate((p for p in pairs if len(p) == 2 and None not in p), end):
        for buffer in filter(None, pair):
            lifetimes[buffer].append((moment, moment + 1))
    return lifetimes


def _set_address(op: AllocOp, address: SSAValue) -> None:
    sizes = [1, int(op.valid_row is not None), int(op.valid_col is not None)]
    op.operands = [address, *op.operands]
    op.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, sizes)


def _summary(problem: Problem, found: Addresses) -> Diagnostic:
    used = merged((address, address + buffer.size) for buffer, address in found.items())
    total = sum(end - start for start, end in used)
    message = (
        f"placed {len(found)} tiles in {total} of the {problem.capacity} bytes of {problem.space}"
    )
    return Diagnostic(location_of(problem.tree.function), message, "remark")


def _overflow(problem: Problem, remedy: str) -> CompileError:
    needed, point = problem.peak()
    live = [b for b in problem.buffers if any(start <= point < end for start, end in b.lifetime)]
    live.sort(key=lambda buffer: -buffer.size)
    notes = [_describe(buffer) for buffer in live[:_LISTED_TILES]]
    if rest := live[_LISTED_TILES:]:
        notes.append(note(None, f"{len(rest)} more take {sum(b.size for b in rest)} bytes"))
    tree = problem.tree
    ops = [tree.function, *(node.op for node in tree.nodes)]
    at = next((node.op for node in tree.nodes if node.start >= point // 2), ops[-1])
    space, room = problem.space, f"{tree.target} has {problem.capacity}"
    if needed > problem.capacity:
        message = f"{space} overflows: {needed} bytes are live here, and {room}"
    else:
        message = (
            f"found no way to lay out {space}, though at most {needed} bytes are live and {room}"
        )
    return CompileError(location_of(at), message, notes=notes, help=remedy)


def _describe(buffer: Buffer) -> Diagnostic:
    if ring := buffer.reservation:
        return note(location_of(ring), f"the ring {ring.buffer_name} takes {buffer.size} bytes")
    if buffer.root is None or not isinstance(buffer.root.owner, AllocOp):
        assert buffer.address is not None
        return note(None, f"bytes {buffer.address}..{buffer.address + buffer.size} are taken")
    tile, slots = tile_type_of(buffer.root), buffer.root.owner.slot_count
    shape = f"{f'{slots} slots of ' if slots > 1 else ''}{tile.rows}x{tile.cols}x{tile.dtype}"
    location = location_of(buffer.root.owner)
    message = f"{name_of(buffer.root)} takes {buffer.size} bytes ({shape})"
    return note(location and location._replace(text=""), message)
