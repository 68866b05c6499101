"""`ptoc.Debug`: what a launch is asked to look at, and what it saw."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp

from ptoc.diagnostics import ArgumentError, Diagnostic, note, user_facing
from ptoc.interp.checks.runs import CheckingInterpreter
from ptoc.interp.debug.first_harm import watch_for_first
from ptoc.interp.debug.printing import PrintFilter
from ptoc.interp.debug.probes import Probe, ProbedProgram
from ptoc.interp.debug.stores import StoreLog
from ptoc.interp.debug.tile_records import TileRecord, TileRecorder
from ptoc.interp.machine.values import Array
from ptoc.interp.runtime.launch import Launch, Results


class Debug:
    """Give one to a launch as `debug=`. It keeps what it saw of the last, even if that failed."""

    def __init__(
        self,
        *,
        blocks: Iterable[int] | int | None = None,
        stop_at_nan: bool = False,
        record: Iterable[str | int] | str | int = (),
    ) -> None:
        """Only `blocks` print, are recorded and are stopped. `record` has names and lines."""
        self.blocks = None if blocks is None else {*_listed(blocks)}
        self.stop_at_nan = stop_at_nan
        self.record = [w.removeprefix("%") if isinstance(w, str) else w for w in _listed(record)]
        self.records = list[TileRecord]()
        """By block, and within a block in the order that the ops ran."""
        self._stores = StoreLog()

    def run(self, function: FuncOp, launch: Launch, check: bool) -> Results:
        self.records, self._stores = list[TileRecord](), StoreLog()
        for block in (block for block in self.blocks or () if block not in range(launch.blocks)):
            raise ArgumentError(None, f"a launch of {launch.blocks} has no block {block!r}")
        recorder = TileRecorder(self.record, self.blocks, self.records)
        probes: list[Probe] = [self._stores, *[recorder] * bool(self.record)]
        probes += [] if self.blocks is None else [PrintFilter(self.blocks)]
        program = ProbedProgram(function, probes)
        recorder.require_found()
        if self.stop_at_nan and (watch := watch_for_first(function, launch, self.blocks)):
            program = ProbedProgram(function, [*probes, watch])
        interpreter = CheckingInterpreter(program)
        try:
            return interpreter.run_checked(launch) if check else interpreter.run_unchecked(launch)
        finally:
            self.records.sort(key=attrgetter("block"))

    def tiles(self, which: str | int) -> list[Array]:
        """The values of the records that have this name or line."""
        which = which.removeprefix("%") if isinstance(which, str) else which
        return [record.values for record in self.records if which in (record.name, record.line)]

    @user_facing
    def store_of(
        self, array: Any, index: Sequence[int] | int, name: str = "element "
    ) -> Diagnostic:
        """Says which op last wrote an element of one of the launch's arrays, or that none did."""
        element = np.asarray(array)[*_listed(index), ...]
        if element.size != 1:
            raise ArgumentError(None, f"{_listed(index)} is not one element of the array")
        shown = f"{name}{[*map(int, _listed(index))]}"
        found = self._stores.last_write(element.ctypes.data, shown)
        return found or note(None, f"nothing wrote {shown}, which is as it was before the launch")


def _listed(given: Any) -> list[Any]:
    return [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]  # pyright: ignore
