"""Runs a launch under every check."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

from xdsl.ir import Operation

from ptoc.diagnostics import ExecutionError, KernelFault, PtocError
from ptoc.dialects.pto.op import PipeOp
from ptoc.dialects.pto.ops.cross_core import SyncAllOp
from ptoc.dialects.pto.ops.indexed import MScatterOp
from ptoc.dialects.pto.types import TileBufType
from ptoc.interp.checks.access_index import AccessIndex
from ptoc.interp.checks.checker import Checker
from ptoc.interp.checks.global_memory import AccessLog
from ptoc.interp.checks.snapshots import Snapshot, snapshot
from ptoc.interp.checks.suspects import POISONS, Suspect, Suspects
from ptoc.interp.runtime.launch import Interpreter, Launch, Results

_COPIED_BYTES = 4 << 20
"""It is quicker to rehearse a launch than to copy more than this."""


class CheckingInterpreter(Interpreter):
    @cached_property
    def index(self) -> AccessIndex:
        return AccessIndex(self.program)

    @cached_property
    def is_steered_by_tiles(self) -> bool:
        return any(
            isinstance(op, PipeOp)
            and op.results
            and any(isinstance(value.type, TileBufType) for value in op.operands)
            and self.program.flow.steers(op)
            for op in self.program.walk()
        )

    @cached_property
    def _can_rehearse(self) -> bool:
        return not any(map(_is_checked_by_data, self.program.walk()))

    def run_unchecked(self, launch: Launch) -> Results:
        log = self._rehearse(launch, Suspects()) if self._may_keep_order(launch) else None
        return self.run(launch._replace(keeps_block_order=bool(log and log.keeps_block_order())))

    def run_checked(self, launch: Launch) -> Results:
        """Raises the first fault."""
        updated, suspects = self.arrays.updated(launch.values), Suspects()
        if self._may_keep_order(launch) or sum(array.size for array in updated) > _COPIED_BYTES:
            log = self._rehearse(launch, suspects)
            if log and self.program.needs_block_order:
                launch = launch._replace(keeps_block_order=log.keeps_block_order())
            if log and not suspects.found:
                return self.run(launch)
        log, suspects = self._new_log(launch), Suspects()
        with snapshot(updated) as before:
            try:
                results = self.run(launch, lambda: Checker(self.index, log, suspects))
            except (KernelFault, ExecutionError):
                log.check()  # A race in GM is found late, but it came first.
                raise
            log.check()
            if suspects.found:
                self._try_suspects(launch, [*suspects.found.values()], before, log, results)
        return results

    def _may_keep_order(self, launch: Launch) -> bool:
        return self.program.needs_block_order and launch.blocks > 1

    def _rehearse(self, launch: Launch, suspects: Suspects) -> AccessLog | None:
        """Makes every check with no data, if data would change none. None after a fault.

        That shows whether atomic stores can run in lock step, and whether the old contents of an
        array will be needed for a second run.
        """
        if not (self._can_rehearse and self.arrays.fetches_only_constants(launch.values)):
            return None
        log = self._new_log(launch)
        try:
            self.run(launch._replace(computes=False), lambda: Checker(self.index, log, suspects))
            log.check()
        except PtocError:
            return None  # The real run prints what comes before it, and finds any that comes first.
        return log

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

        with snapshot(self.arrays.results(launch.values)) as after:
            if outcome := harm(len(suspects)):
                counts = range(1, len(suspects))
                guilty = bisect_left(counts, True, key=lambda count: bool(harm(count)))
                raise suspects[guilty].finding(harm(guilty + 1) or outcome).error


def _is_checked_by_data(op: Operation) -> bool:
    """Whether what tiles or GM hold decides a scalar, where a store goes, or a barrier's count."""
    if isinstance(op, PipeOp) and op.results:
        return any(isinstance(value.type, TileBufType) for value in op.operands)
    return isinstance(op, MScatterOp) or (isinstance(op, SyncAllOp) and op.workspace is not None)


def bits_of(results: Results) -> list[bytes]:
    arrays = results if isinstance(results, tuple) else [results]
    return [array.tobytes() for array in arrays if array is not None]
