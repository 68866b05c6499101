"""Changing a tile's valid shape, under all of its names.

In Python a tile that a branch chooses is one of the tiles that it chose from. In PTO it is a copy
of that tile's descriptor, so a change to either must be made to the other too.
"""

from collections.abc import Sequence
from functools import partial

from ptoc.diagnostics import CompileError
from ptoc.dialects.pto.ops.buffers import SetValidShapeOp
from ptoc.language.emitter import emit, emitter, require
from ptoc.language.scalars import Whole, index
from ptoc.language.structured import when
from ptoc.language.tiles import Tile, is_carried


def set_descriptor(tile: Tile, shape: Sequence[Whole]) -> None:
    require(len(shape) == 2, "a valid shape has two extents")
    require(
        None in tile.value.type.valid,
        "this tile's valid shape is fixed",
        help="give its TileType valid_shape=[-1, -1]",
    )
    emit(SetValidShapeOp.build(operands=[tile.value, *map(index, shape)]))


def resize(tile: Tile, shape: Sequence[Whole]) -> None:
    set_descriptor(tile, shape)
    family = tile.lineage()
    for other in (family | emitter().choices).values():
        if other.value is tile.value or not emitter().sees(other.value):
            continue
        if is_carried(other):
            # Not until its loop ends is it known which tiles it may be.
            refusal = emitter().error(
                "a loop may carry this tile under another name, whose valid shape cannot change",
                help="use pl.make_tile_group, or make the tile afresh in each round",
            )
            emitter().last_checks.append(partial(_require_apart, tile, other, refusal))
        elif not family.keys().isdisjoint(other.lineage()):
            when(tile == other, partial(set_descriptor, other, shape))


def _require_apart(tile: Tile, carried: Tile, refusal: CompileError) -> None:
    # A tile that was made after the carried one is not that one, though it may be next round.
    shared = (n for n in tile.lineage().keys() & carried.lineage() if n <= carried.number)
    if is_carried(carried) and carried.value.first_use and next(shared, None) is not None:
        raise refusal
