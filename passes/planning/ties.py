"""Tiles that the hardware takes to be one: the cube adds into its result, wherever `acc` is."""

from collections.abc import Iterator

from xdsl.ir import SSAValue

from ptoc.diagnostics import CompileError
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.op import PipeOp
from ptoc.passes.analysis.access_tree import AccessTree
from ptoc.passes.analysis.liveness import Liveness
from ptoc.passes.planning.packing import Allocation, peak


def ties(tree: AccessTree) -> Iterator[tuple[PipeOp, list[SSAValue]]]:
    """Each op that needs several roots without addresses to be given the same one."""
    for node in tree.nodes:
        if isinstance(node.op, PipeOp) and (tied := node.op.tied_operands()):
            roots = dict.fromkeys(place.root for tile in tied for place in tree.footprints[tile])
            free = all(r in tree.allocations and r not in tree.addresses for r in roots)
            if len(roots) > 1 and free:
                yield node.op, list(roots)


def check_tie(op: PipeOp, roots: list[SSAValue], liveness: Liveness) -> None:
    """Refuses to make one buffer of tiles that are needed at the same time."""
    if any(root in liveness.passed_on for root in roots):
        return  # One takes over from the other, as the value that a loop or branch passes on.
    filled = (root for root in roots if root in liveness.written)
    if peak(Allocation(1, liveness.intervals(root)) for root in filled)[0] > 1:
        names = " and ".join(map(name_of, roots))
        raise CompileError(
            location_of(op),
            f"{op.name} works in place, so {names} must be one buffer, but both hold data at once",
            help="use one tile for both, and finish with its old contents first",
        )
