"""`ptoc run --record`: which tiles go to which archive, and under which keys."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from ptoc.interp.machine.values import Array

if TYPE_CHECKING:
    from ptoc.interp.debug.tile_records import TileRecord


def recordings_by_file(options: Iterable[str]) -> dict[str, list[str | int]]:
    archives = defaultdict[str, list[str | int]](list)
    for option in options:
        tile, _, path = option.partition("=")
        if not (tile and path.endswith(".npz")):
            raise click.UsageError(f"--record {option}: expected NAME=FILE.npz or LINE=FILE.npz")
        is_line = tile.isdecimal() and len(tile) < 10
        archives[path].append(int(tile) if is_line else tile.removeprefix("%"))
    return archives


def keyed(records: Iterable["TileRecord"], tiles: list[str | int]) -> dict[str, Array]:
    """A key is such as `total.line23.block0.2`, for the third time that that block got there."""
    arrays, counts = dict[str, Array](), Counter[str]()
    for record in records:
        if record.name in tiles or record.line in tiles:
            stem = f"{record.name}.line{record.line}.block{record.block}"
            arrays[f"{stem}.{counts[stem]}"] = record.values
            counts[stem] += 1
    return arrays
