"""The wording that the checks' reports share."""

from functools import lru_cache
from typing import NamedTuple, cast

from xdsl.ir import Operation

from ptoc.dialects.asm.locations import name_of
from ptoc.dialects.pto.ops.sync import FlagOp
from ptoc.interp.machine.access import Access
from ptoc.interp.machine.findings import ExecutionPoint, Finding, finding
from ptoc.interp.machine.synchroniser import flag_text
from ptoc.interp.machine.values import HostArray
from ptoc.target import EVENT_IDS, Pipe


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


@lru_cache(maxsize=1)
def _ids_in_use(module: Operation) -> set[tuple[tuple[Pipe, Pipe], int]]:
    """An id that is computed at run time could be any."""
    return {
        (op.pipes, id)
        for op in module.walk()
        if isinstance(op, FlagOp)
        for id in ([op.event] if isinstance(op.event, int) else range(EVENT_IDS))
    }


def _cure(op: Operation, source: Pipe, destination: Pipe) -> str:
    if source is destination:
        return f"`pto.barrier <{source}>`"
    taken = _ids_in_use(cast(Operation, op.get_toplevel_object()))
    # Between V and S, the hardware library keeps id 0 for itself.
    for id in range({source, destination} == {Pipe.V, Pipe.S}, EVENT_IDS):
        if ((source, destination), id) not in taken:
            flag = flag_text(source, destination, id)
            return f"`pto.set_flag{flag}` and `pto.wait_flag{flag}`"
    return f"a flag from {source} to {destination}, or `pto.barrier <PIPE_ALL>`,"


def race(earlier: RacingAccess, later: RacingAccess, shared: range) -> Finding:
    """Between two ops of one core."""
    doing = "writing" if earlier.access.writes else "reading"
    return finding(
        "race",
        later.point,
        f"on {later.pipe} {describe(later.access)} while {earlier.pipe} may still be {doing} "
        f"{byte_range(later.access, shared)}",
        [
            (
                earlier.point._replace(block=None),
                f"on {earlier.pipe} {describe(earlier.access)}, and nothing orders the two",
            )
        ],
        f"add {_cure(later.point.op, earlier.pipe, later.pipe)} just before {later.point.op.name}"
        ", or compile with --mode auto",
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
