"""Runs a launch under every check."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

from ptoc.diagnostics import ExecutionError, KernelFault
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.interp.checks.access_index import AccessIndex
from ptoc.interp.checks.array_uses import ArrayUses
from ptoc.interp.checks.checker import Checker
from ptoc.interp.checks.global_memory import AccessLog
from ptoc.interp.checks.snapshots import Snapshot, snapshot
from ptoc.interp.checks.suspects import POISONS, Suspect, Suspects
from ptoc.interp.runtime.launch import Interpreter, Launch, Results


class CheckingInterpreter(Interpreter):
    @cached_property
    def index(self) -> AccessIndex:
        return AccessIndex(self.program)

    @cached_property
    def arrays(self) -> ArrayUses:
        return ArrayUses(self.program)

    @cached_property
    def is_steered_by_tiles(self) -> bool:
        return any(
            isinstance(op, PipeOp)
            and op.results
            and any(isinstance(value.type, TileBufType) for value in op.operands)
            and self.program.flow.steers(op)
            for op in self.program.walk()
        )

    def run_checked(self, launch: Launch) -> Results:
        """Raises the first fault."""
        log, suspects = self._new_log(launch), Suspects()
        with snapshot(self.arrays.updated(launch.values)) as before:
            try:
                results = self.run(launch, lambda: Checker(self.index, log, suspects))
            except (KernelFault, ExecutionError):
                log.check()  # A race in GM is found late, but it came first.
                raise
            log.check()
            if suspects.found:
                self._try_suspects(launch, [*suspects.found.values()], before, log, results)
        return results

    def _new_log(self, launch: Launch) -> AccessLog:
        return AccessLog(self.program, self.arrays.watched(launch.values))

    def _try_suspects(
        self,
        launch: Launch,
        suspects: Sequence[Suspect],
        before: Snapshot,
        log: AccessLog,
        results: Results,
    ) -> None:
        """Runs again with poison in the undefined bytes. If it matters, finds whose they are."""

        def harm_of(poisoning: Suspects) -> str | None:
            again = self._new_log(launch)
            before.restore()
            try:
                returned = self.run(
                    launch._replace(prints=False), lambda: Checker(self.index, again, poisoning)
                )
                changed = after.first_change()
            except (KernelFault, ExecutionError) as error:
                after.restore()
                return f"with other contents the run fails: {error.diagnostic.message}"
            if changed:
                after.restore()
                return f"that changes {changed[0].name} from byte {changed[1]}"
            # An array that is only written was not restored, so a skipped store leaves no trace.
            if array := log.written_otherwise(again):
                return f"that changes which bytes of {array.name} are written"
            return (
                None if bits_of(returned) == bits_of(results) else "that changes what is returned"
            )

        def harm(count: int) -> str | None:
            ops = {suspect.at.op for suspect in suspects[:count]}
            poisons = range(len(POISONS) if self.is_steered_by_tiles else 1)
            return next(filter(None, (harm_of(Suspects(ops, poison)) for poison in poisons)), None)

        with snapshot(self.arrays.written(launch.values)) as after:
            if outcome := harm(len(suspects)):
                counts = range(1, len(suspects))
                guilty = bisect_left(counts, True, key=lambda count: bool(harm(count)))
                raise suspects[guilty].finding(harm(guilty + 1) or outcome).error


def bits_of(results: Results) -> list[bytes]:
    arrays = results if isinstance(results, tuple) else [results]
    return [array.tobytes() for array in arrays if array is not None]
