"""`pto-plan-memory`."""

from dataclasses import dataclass

from xdsl.dialects.builtin import DenseArrayBase, i32, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ptoc.diagnostics import CompileError, Diagnostic, note
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.lifetimes import mark_buffer, mark_fresh
from ptoc.dialects.pto.ops.buffers import AllocOp
from ptoc.passes.analysis.footprints import tile_type_of
from ptoc.passes.analysis.liveness import Liveness
from ptoc.passes.analysis.outline import Outline
from ptoc.passes.base import Pass
from ptoc.passes.builder import Constants
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.planning import packing
from ptoc.passes.planning.carried import check_carried_tiles
from ptoc.passes.planning.manual import Overlaps
from ptoc.passes.planning.problem import Addresses, Problem, Tenant, problems
from ptoc.passes.planning.ties import ties
from ptoc.passes.scratch import add_scratch

_LISTED_TILES = 12


@dataclass(frozen=True)
class PlanMemoryPass(Pass):
    """Give an address to each tile that has none, reusing memory by liveness."""

    name = "pto-plan-memory"

    mode: Mode | None = None

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        add_scratch(function)
        unplaced = [op for op in function.walk() if isinstance(op, AllocOp) and op.addr is None]
        if not unplaced:
            return []
        outline = Outline(function)
        check_carried_tiles(outline)
        addresses, remarks = dict[SSAValue | None, int](), list[Diagnostic]()
        liveness, buffers = Liveness(outline), dict[SSAValue | None, int]()
        for problem in problems(outline, liveness):
            found = _solve(problem, is_manual(function, self.mode))
            addresses |= {root: at for t, at in found.items() for root in (t.root, *t.guests)}
            for tenant in found:
                buffers |= dict.fromkeys((tenant.root, *tenant.guests), len(buffers))
            remarks.append(_summary(problem, found))
        constants = Constants(function)
        tied = {root for _, roots in ties(outline) for root in roots}
        for op in unplaced:
            # A tile that nothing uses takes no memory.
            _set_address(op, constants(addresses.get(op.results[0], 0), i64))
            if (root := op.results[0]) in buffers:
                mark_buffer(op, buffers[root])
                if root not in liveness.passed_on and root not in tied:
                    mark_fresh(op)
        return remarks


def _solve(problem: Problem, manual: bool) -> Addresses:
    remedy = "use smaller tiles, or finish with one before the next is written"
    if not problem.outline.is_structured:
        for tenant in problem.tenants:
            tenant.lifetime = [(0, 2 * problem.outline.length)]
        remedy = "tiles share memory only in functions that branch with scf, not cf"
    elif manual and problem.without_reuse() is None:
        overlaps = Overlaps(problem.outline)
        for tenant in problem.tenants:
            roots = filter(None, (tenant.root, *tenant.guests))
            own = [span for root in roots for span in overlaps.intervals(root)]
            own = own if tenant.root else [(0, 2 * problem.outline.length)]
            tenant.lifetime = packing.merged([*tenant.lifetime, *own])
        remedy = "in manual mode a tile lives until a flag or barrier orders its last use"
    found = problem.solve()
    if found is None:
        raise _overflow(problem, remedy)
    return found


def _set_address(op: AllocOp, address: SSAValue) -> None:
    sizes = [1, int(op.valid_row is not None), int(op.valid_col is not None)]
    op.operands = [address, *op.operands]
    op.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, sizes)


def _summary(problem: Problem, found: Addresses) -> Diagnostic:
    used = packing.merged((address, address + tenant.size) for tenant, address in found.items())
    total = sum(end - start for start, end in used)
    message = (
        f"placed {len(found)} tiles in {total} of the {problem.capacity} bytes of {problem.space}"
    )
    return Diagnostic(location_of(problem.outline.function), message, "remark")


def _overflow(problem: Problem, remedy: str) -> CompileError:
    needed, point = problem.peak()
    live = [t for t in problem.tenants if any(start <= point < end for start, end in t.lifetime)]
    live.sort(key=lambda tenant: -tenant.size)
    notes = [_describe(tenant) for tenant in live[:_LISTED_TILES]]
    if rest := live[_LISTED_TILES:]:
        notes.append(note(None, f"{len(rest)} more take {sum(t.size for t in rest)} bytes"))
    outline = problem.outline
    at = next((item for item in outline.items if item.start >= point // 2), outline.items[-1])
    space, room = problem.space, f"{outline.target} has {problem.capacity}"
    if needed > problem.capacity:
        message = f"{space} overflows: {needed} bytes are live here, and {room}"
    else:
        message = (
            f"found no way to lay out {space}, though at most {needed} bytes are live and {room}"
        )
    return CompileError(location_of(at.op), message, notes=notes, help=remedy)


def _describe(tenant: Tenant) -> Diagnostic:
    if tenant.root is None or not isinstance(tenant.root.owner, AllocOp):
        assert tenant.address is not None
        return note(None, f"bytes {tenant.address}..{tenant.address + tenant.size} are taken")
    tile, slots = tile_type_of(tenant.root), tenant.root.owner.slot_count
    shape = f"{f'{slots} slots of ' if slots > 1 else ''}{tile.rows}x{tile.cols}x{tile.dtype}"
    location = location_of(tenant.root.owner)
    message = f"{name_of(tenant.root)} takes {tenant.size} bytes ({shape})"
    return note(location and location._replace(text=""), message)
