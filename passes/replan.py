"""`pto-replan`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ptoc.diagnostics import Diagnostic
from ptoc.dialects.asm.locations import location_of, set_name
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops.buffers import AllocTileOp, CarveOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.passes.analysis.footprints import size_of, tile_type_of
from ptoc.passes.analysis.outline import Item, Outline, Region
from ptoc.passes.analysis.webs import Web, webs
from ptoc.passes.base import Pass
from ptoc.passes.builder import Builder, Constants, erase_unused
from ptoc.passes.modes import Mode, is_manual
from ptoc.target import BLOCK_BYTES, Space


@dataclass(frozen=True)
class ReplanPass(Pass):
    """Take away the addresses of a placed function, keeping together the tiles that share data."""

    name = "pto-replan"

    mode: Mode | None = None

    def rewrite(self, function: FuncOp) -> list[Diagnostic]:
        outline = Outline(function)
        if is_manual(function, self.mode) or not outline.is_structured:
            message = "addresses kept: the function's own synchronisation or branches rely on them"
            return [Diagnostic(location_of(function), message, "remark")]
        constants, remarks = Constants(function), list[Diagnostic]()
        found = [(space, at, webs(outline, at)) for space, at in _movable(outline)]
        for space, addresses, buffers in found:
            message = f"found {len(buffers)} buffers among the {len(addresses)} tiles of {space}"
            remarks.append(Diagnostic(location_of(function), message, "remark"))
        # Every buffer is made before any tile is replaced, as tiles mark the places.
        made = [
            (w, at, _buffer(w, at, outline, constants)) for _, at, buffers in found for w in buffers
        ]
        for web, addresses, buffer in made:
            _unplace(web, addresses, buffer)
        return remarks


def _movable(outline: Outline) -> Iterator[tuple[Space, dict[SSAValue, int]]]:
    """The spaces in which every address is a constant, each with its tiles' addresses."""
    placed = defaultdict[Space, dict[SSAValue, int]](dict)
    pinned = {
        use.place.space for use in outline.uses if isinstance(use.place, Region) and use.value
    }
    for root in outline.allocations:
        space = tile_type_of(root).space
        if (addresses := outline.addresses.get(root)) is None:
            continue
        fits = addresses[1] + size_of(root) <= outline.target.capacity[space]
        if isinstance(root.owner, AllocTileOp) and addresses[0] == addresses[1] and fits:
            placed[space][root] = addresses[0]
        else:
            pinned.add(space)
    return ((space, addresses) for space, addresses in placed.items() if space not in pinned)


def _buffer(
    web: Web, addresses: dict[SSAValue, int], outline: Outline, constants: Constants
) -> SSAValue | None:
    """Allocates the memory that a web's tiles are carved from, unless one tile is the whole web.

    Contents last only from one run of an allocation to the next, so it goes outside any loop that
    carries them.
    """
    items = [outline.allocations[root] for root in web.members]
    home = items[0]
    for outer in home.scope.ancestors():
        if outer in web.carriers or not _holds_all(home, items):
            home = outer
    if home is items[0] and len(items) == 1:
        return None
    start = min(addresses[root] for root in web.members)
    size = max(addresses[root] + size_of(root) for root in web.members) - start
    space = tile_type_of(web.members[0]).space
    type = TileBufType.full(DType.I8, 1, -(-size // BLOCK_BYTES) * BLOCK_BYTES, space)
    buffer = AllocTileOp.build(operands=[None, None, None], result_types=[type])
    return Builder(constants, home.op, items[0].op).insert(buffer, "buffer").result


def _holds_all(first: Item, items: list[Item]) -> bool:
    """Whether all the items are in the scope of the first, or nested in it."""
    return items[-1].end <= first.scope.items[-1].end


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
        new.location = old.location
        set_name(new.result, root.name_hint)
        Rewriter.replace_op(old, new)
        erase_unused([address] if isinstance(address, Operation) else [])
