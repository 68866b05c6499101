"""The wording that the checks' reports share."""

from dataclasses import replace
from typing import NamedTuple

from xdsl.ir import Operation

from ptoc.diagnostics import note
from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.provenance import author_name
from ptoc.dialects.pto.ops.sync import FlagOp
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.cores import THREADS_PER_CORE, pipe_of
from ptoc.interp.machine.findings import ExecutionPoint, Finding, LoopFrame, finding
from ptoc.interp.machine.synchroniser import flag_text
from ptoc.interp.machine.values import HostArray
from ptoc.interp.translate.program import Program
from ptoc.target import CACHE_LINE_BYTES, EVENT_IDS, Pipe


def name(access: Access) -> str:
    """What the author calls the memory."""
    if isinstance(access.memory, HostArray):
        return access.memory.name
    return name_of(access.tile.origin) if access.tile else "its hidden scratch"


def describe(access: Access) -> str:
    """Such as `reads %x`."""
    if access.scratch and access.tile:
        return f"overwrites its scratch {name(access)}"
    return (
        f"{'adds to' if access.atomic else 'writes' if access.writes else 'reads'} {name(access)}"
    )


def byte_range(access: Access, shared: range) -> str:
    memory = access.memory.name if isinstance(access.memory, HostArray) else access.memory
    return f"{memory} bytes {shared.start}..{shared.stop}"


class RacingAccess(NamedTuple):
    """One side of a race."""

    point: ExecutionPoint
    pipe: Pipe
    access: Access


def racing_access(
    program: Program, op: Operation, thread: int, loop: LoopFrame, block: int, access: Access
) -> RacingAccess:
    core = program.cores[thread // THREADS_PER_CORE]
    return RacingAccess(ExecutionPoint(op, loop, block, core.name), pipe_of(thread), access)


def _cure(program: Program, source: Pipe, destination: Pipe) -> str:
    if source is destination:
        return f"`pto.barrier <{source}>`"
    flags = (op for op in program.walk() if isinstance(op, FlagOp))
    taken = {
        op.event if isinstance(op.event, int) else None
        for op in flags
        if op.pipes == (source, destination)
    }
    # Between V and S, the library keeps id 0 for itself. An id that is computed could be any.
    ids = () if None in taken else range({source, destination} == {Pipe.V, Pipe.S}, EVENT_IDS)
    for id in ids:
        if id not in taken:
            flag = flag_text(source, destination, id)
            return f"`pto.set_flag{flag}` and `pto.wait_flag{flag}`"
    return f"a flag from {source} to {destination}, or `pto.barrier <PIPE_ALL>`,"


def race(earlier: RacingAccess, later: RacingAccess, shared: range, program: Program) -> Finding:
    """Between two ops of one block."""
    doing, other = "writing" if earlier.access.writes else "reading", str(earlier.pipe)
    if earlier.point.core == later.point.core:
        ops = _cure(program, earlier.pipe, later.pipe)
        cure = f"add {ops} just before {author_name(later.point.op)}"
    else:
        other += f" of {earlier.point.core}"
        cure = (
            f"signal from {earlier.pipe} after the one and wait on {later.pipe} before the other, "
            "with `pto.sync.set` and `pto.sync.wait` or a pipe"
        )
    return finding(
        "race",
        later.point,
        f"on {later.pipe} {describe(later.access)} while {other} may still be {doing} "
        f"{byte_range(later.access, shared)}",
        [
            (
                earlier.point._replace(block=None),
                f"on {earlier.pipe} {describe(earlier.access)}, and nothing orders the two",
            )
        ],
        f"{cure}, or compile with --mode auto",
    )


def race_between_cores(other: RacingAccess, one: RacingAccess, shared: range) -> Finding:
    doing = "writing" if other.access.writes else "reading"
    cure = "give each block its own bytes, or make every access to them an atomic store"
    if other.access.memory is not one.access.memory:
        cure = f"pass arrays that do not overlap as {name(one.access)} and {name(other.access)}"
    return finding(
        "race",
        one.point,
        f"on {one.pipe} {describe(one.access)} while block {other.point.block} may be {doing} "
        f"{byte_range(one.access, shared)}",
        [(other.point, f"on {other.pipe} {describe(other.access)}, and nothing orders two cores")],
        cure,
    )._replace(is_between_cores=True)


def through_cache(race: Finding) -> Finding:
    """Words a race that would not be one, but for the scalar cache."""
    cause = note(
        None,
        f"each core's scalar accesses go through a cache of {CACHE_LINE_BYTES}-byte lines, "
        "so a load may see stale data, and a store lands late and takes its whole line with it",
    )
    help = (
        f"give each core its own {CACHE_LINE_BYTES}-byte lines; put `pto.cmo.cacheinvalid` and "
        "`pto.fence.barrier_all` after a store that something else reads, and the first of those "
        "before a load of what something else wrote"
    )
    report = race.error.diagnostic
    race.error.diagnostic = replace(report, notes=[*report.notes, cause], help=help)
    return race
