"""Copies chosen tiles as a launch goes."""

from collections.abc import Collection, Container, Sequence
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ptoc.diagnostics import ArgumentError
from ptoc.dialects.asm.locations import location_of, name_of
from ptoc.dialects.pto.op import EffectKind, PipeOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.interp.debug.probes import Perform, Probe, point_of, valid_region
from ptoc.interp.machine.batch import Batch
from ptoc.interp.machine.bound_op import BoundOp
from ptoc.interp.machine.values import Array
from ptoc.interp.translate.program import Program


class TileRecord(NamedTuple):
    """A tile's valid region, just after an op."""

    name: str
    line: int
    block: int
    when: str
    """Such as `block 3, iteration 2 of the loop at line 14`."""
    values: Array


class TileRecorder(Probe):
    """A name stands for each write of that tile; a line for what it writes, or else reads."""

    def __init__(
        self, wanted: Collection[str | int], blocks: Container[int] | None, into: list[TileRecord]
    ) -> None:
        super().__init__(blocks)
        self._wanted = wanted
        self._records = into
        self._offered = dict[str | int, None]()

    def require_found(self) -> None:
        """For when the program has been translated."""
        for missing in (each for each in self._wanted if each not in self._offered):
            if isinstance(missing, int):
                raise ArgumentError(None, f"no op at line {missing} has a tile to record")
            names = ", ".join(each for each in self._offered if isinstance(each, str)) or "none"
            help = f"the tiles that it writes are: {names}"
            raise ArgumentError(None, f"the kernel writes no tile '{missing}'", help=help)

    def around(self, program: Program, op: PipeOp, perform: Perform) -> Perform:
        line = location.line if (location := location_of(op)) else 0
        written = _tiles(program, op, EffectKind.WRITE, EffectKind.UPDATE)
        shown = written or _tiles(program, op, EffectKind.READ)
        self._offered |= dict.fromkeys([line] * bool(shown) + [*map(_plain_name, written)])
        if line not in self._wanted:
            shown = [tile for tile in written if _plain_name(tile) in self._wanted]

        def record(bound: BoundOp, batch: Batch) -> Any:
            result = perform(bound, batch)
            for tile in shown:
                values = valid_region(program, op, tile, batch).get()
                for core in self.chosen(batch):
                    at = _plain_name(tile), line, int(batch.blocks[core])
                    when = point_of(op, batch, core).when
                    self._records.append(TileRecord(*at, when, values[core].copy()))
            return result

        return record if shown else perform


def _tiles(program: Program, op: PipeOp, *kinds: EffectKind) -> Sequence[SSAValue]:
    found = (value for value, kind in op.effects(program.target) if kind in kinds)
    return [value for value in dict.fromkeys(found) if isinstance(value.type, TileBufType)]


def _plain_name(value: SSAValue) -> str:
    return name_of(value).removeprefix("%")
