"""`pto-replan`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ptoc.diagnostics import Diagnostic
from ptoc.dialects.asm.locations import location_of
from ptoc.dialects.module import functions
from ptoc.dialects.pto.ops.buffers import AllocOp, AllocTileOp, CarveOp
from ptoc.passes.analysis.access_tree import AccessTree, Node, RawBytes
from ptoc.passes.analysis.footprints import bytes_type, size_of, tile_type_of
from ptoc.passes.analysis.webs import Web, webs
from ptoc.passes.base import Pass, Remark
from ptoc.passes.builder import Builder, Constants, erase_unused, replace_op
from ptoc.passes.carried.generations import carriers
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.trials import is_trial, start_trial
from ptoc.target import Space


@dataclass(frozen=True)
class ReplanPass(Pass):
    """Take away the addresses of a placed function, keeping together the tiles that share data."""

    name = "pto-replan"

    mode: Mode | None = None

    trial: bool = False
    """Whether to replan a copy, and leave the choice to `pto-choose-plan`."""

    def run(self, module: ModuleOp) -> list[Remark]:
        for function in list(functions(module)) if self.trial else ():
            is_placed = any(isinstance(op, AllocOp) and op.addr for op in function.walk())
            if is_placed and not is_manual(function, self.mode):
                start_trial(function)
        return super().run(module)

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        if self.trial and not is_trial(function):
            return []
        tree = AccessTree(function)
        if is_manual(function, self.mode) or not tree.is_structured:
            message = "addresses kept: the function's own synchronisation or branches rely on them"
            return [Diagnostic(location_of(function), message, "remark")]
        constants, remarks = Constants(function), list[Diagnostic]()
        found = [(space, at, webs(tree, at)) for space, at in _movable(tree)]
        for space, addresses, buffers in found:
            message = f"found {len(buffers)} buffers among the {len(addresses)} tiles of {space}"
            remarks.append(Diagnostic(location_of(function), message, "remark"))
        # Every buffer is made before any tile is replaced, as tiles mark the places.
        made = [
            (w, at, _buffer(w, at, tree, constants)) for _, at, buffers in found for w in buffers
        ]
        for web, addresses, buffer in made:
            _unplace(web, addresses, buffer)
        return remarks


def _movable(tree: AccessTree) -> Iterator[tuple[Space, dict[SSAValue, int]]]:
    """The spaces in which every address is a constant, each with its tiles' addresses."""
    placed = defaultdict[Space, dict[SSAValue, int]](dict)
    pinned = {tile.type.space for tile in tree.popped} | {
        access.place.space
        for access in tree.accesses
        if isinstance(access.place, RawBytes) and access.value
    }
    for root in tree.allocations:
        space = tile_type_of(root).space
        if (addresses := tree.addresses.get(root)) is None:
            continue
        fits = addresses[1] + size_of(root) <= tree.target.capacity[space]
        if isinstance(root.owner, AllocTileOp) and addresses[0] == addresses[1] and fits:
            placed[space][root] = addresses[0]
        else:
            pinned.add(space)
    return ((space, addresses) for space, addresses in placed.items() if space not in pinned)


def _buffer(
    web: Web, addresses: dict[SSAValue, int], tree: AccessTree, constants: Constants
) -> SSAValue | None:
    """Allocates the memory that a web's tiles are carved from, unless one tile is the whole web.

    Contents last only from one run of an allocation to the next, so it goes outside any loop that
    carries them, in memory or as a value.
    """
    nodes = [tree.allocations[root] for root in web.members]
    carrying = {loop for root in web.members for loop in carriers(root, tree)}
    home = nodes[0]
    for outer in home.scope.ancestors():
        if outer in web.carriers or outer in carrying or not _holds_all(home, nodes):
            home = outer
    if home is nodes[0] and len(nodes) == 1:
        return None
    start = min(addresses[root] for root in web.members)
    size = max(addresses[root] + size_of(root) for root in web.members) - start
    space = tile_type_of(web.members[0]).space
    type = bytes_type(size, space)
    buffer = AllocTileOp.build(operands=[None, None, None], result_types=[type])
    return Builder(constants, home.op, nodes[0].op).insert(buffer, "buffer").result


def _holds_all(first: Node, nodes: list[Node]) -> bool:
    """Whether all the nodes are in the scope of the first, or nested in it."""
    return nodes[-1].end <= first.scope.nodes[-1].end


def _unplace(web: Web, addresses: dict[SSAValue, int], buffer: SSAValue | None) -> None:
    start = min(addresses[root] for root in web.members)
    for root in web.members:
        old = root.owner
        assert isinstance(old, AllocTileOp) and old.addr is not None
        operands, address = [buffer, old.valid_row, old.valid_col], old.addr.owner
        if buffer is None:
            new = AllocTileOp.build(operands=operands, result_types=[root.type])
        else:
            offset = {"offset": IntegerAttr(addresses[root] - start, i64)}
            new = CarveOp.build(operands=operands, result_types=[root.type], properties=offset)
        replace_op(old, new)
        erase_unused([address] if isinstance(address, Operation) else [])
