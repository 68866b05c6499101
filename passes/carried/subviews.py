"""ptoas takes a subview only of a tile that it can trace to one allocation."""

from collections.abc import Iterable
from dataclasses import replace

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ptoc.dialects.pto.lifetimes import buffer_of, mark_buffer
from ptoc.dialects.pto.ops.buffers import AllocTileOp, ReinterpretOp, SubviewOp
from ptoc.dialects.regions import sources_of
from ptoc.passes.analysis.footprints import lineage
from ptoc.passes.builder import Builder, Constants
from ptoc.passes.carried.companions import Companions


def anchor_subviews(function: FuncOp, views: Iterable[SubviewOp], constants: Constants) -> None:
    """Cuts each subview of a carried or selected tile from a new one at the same address."""
    addresses = Companions("address", i64, _address, constants)
    for view in views:
        tile = view.source
        roots = [] if isinstance(lineage(tile)[-1].owner, AllocTileOp) else _allocations(tile)
        numbers = {buffer_of(root) for root in roots}
        if not roots or (None in numbers and len(numbers) > 1):
            continue
        whole = AllocTileOp.build(
            operands=[addresses[tile], None, None],
            result_types=[replace(tile.type, valid=tile.type.shape)],
        )
        view.operands[0] = Builder(constants, view).insert(whole, tile.name_hint).result
        addresses.complete()
        if (number := buffer_of(roots[0])) is not None:
            # It stands for any of their buffers. A run still tells those apart by address.
            others = (op for op in function.walk() if buffer_of(op) in numbers)
            for op in (whole, *others) if len(numbers) > 1 else [whole]:
                mark_buffer(op, number)


def _address(tile: SSAValue) -> SSAValue | None:
    return tile.owner.addr if isinstance(tile.owner, AllocTileOp) else None


def _allocations(tile: SSAValue) -> list[AllocTileOp]:
    """Those that it may be. Empty if it may also be something else, or a part of one."""
    seen, pending = {tile}, [tile]
    for value in pending:
        match op := value.owner:
            case AllocTileOp():
                continue
            case ReinterpretOp():
                sources = [op.source]
            case arith.SelectOp():
                sources = [op.lhs, op.rhs]
            case _:
                sources = sources_of(value)
        if not sources:
            return []
        pending += [source for source in sources if source not in seen]
        seen.update(sources)
    return [value.owner for value in pending if isinstance(value.owner, AllocTileOp)]
