"""Runs a launch under every check."""

import io
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from xdsl.ir import Operation

from ptoc.diagnostics import ExecutionError, KernelFault
from ptoc.interp.checks.access_index import AccessIndex
from ptoc.interp.checks.array_uses import ArrayUses
from ptoc.interp.checks.checker import Checker
from ptoc.interp.checks.global_memory import AccessLog
from ptoc.interp.checks.snapshots import Snapshot, snapshot
from ptoc.interp.checks.unwritten import Suspect, Unwritten
from ptoc.interp.runtime.arguments import bind_arguments
from ptoc.interp.runtime.launch import Launch, Progress, Results
from ptoc.interp.translate.program import Program


class CheckedProgram:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._index = AccessIndex(program)
        self._arrays = ArrayUses(program)

    def run(
        self, arguments: Sequence[Any], blocks: int, progress: Progress | None = None
    ) -> Results:
        """Raises the first fault."""
        values = bind_arguments(self._program.function, arguments)
        launch = Launch(self._program, values, blocks, progress)
        access_log = AccessLog(self._program.target, self._arrays.watched(values))
        suspects = dict[Operation, Suspect]()
        with snapshot(self._arrays.updated(values)) as before:
            try:
                results = launch.run(
                    lambda: [Checker(self._index, access_log, Unwritten(suspects))]
                )
            except (KernelFault, ExecutionError):
                access_log.check()  # A race in GM is found late, but it came first.
                raise
            access_log.check()
            if suspects:
                self._try_suspects(launch, list(suspects.values()), before, results)
        return results

    def _try_suspects(
        self, launch: Launch, suspects: Sequence[Suspect], before: Snapshot, results: Results
    ) -> None:
        """Runs again with poison in the unwritten bytes. If it matters, finds whose they are."""
        unwatched = AccessLog(self._program.target, ())

        def harm(count: int) -> str | None:
            poisoned = {suspect.at.op for suspect in suspects[:count]}
            before.restore()
            try:
                with redirect_stdout(io.StringIO()):  # The kernel has already printed.
                    again = launch.run(
                        lambda: [Checker(self._index, unwatched, Unwritten({}, poisoned))]
                    )
                changed = after.first_change()
            except (KernelFault, ExecutionError) as error:
                after.restore()
                return f"with other contents the run fails: {error.diagnostic.message}"
            if changed:
                after.restore()
                return f"that changes {changed[0].name} from byte {changed[1]}"
            return None if _bits(again) == _bits(results) else "that changes what is returned"

        with snapshot(self._arrays.written(launch.values)) as after:
            if outcome := harm(len(suspects)):
                counts = range(1, len(suspects))
                guilty = bisect_left(counts, True, key=lambda count: bool(harm(count)))
                raise suspects[guilty].finding(harm(guilty + 1) or outcome).error


def _bits(results: Results) -> list[bytes]:
    arrays = results if isinstance(results, tuple) else [results]
    return [array.tobytes() for array in arrays if array is not None]
