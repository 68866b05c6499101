"""A command's work on many files, shared among the computer's cores."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from ptoc.diagnostics import ArgumentError, PtocError
from ptoc.processors import processors

_Result = TypeVar("_Result")


def map_files(
    work: Callable[[str], _Result], files: Sequence[str]
) -> Iterator[_Result | PtocError]:
    """What the work gives for each file in turn, or the error in that file. Both must pickle."""
    attempt, workers = partial(_attempt, work), min(len(files), processors())
    if workers == 1 or "-" in files:
        yield from map(attempt, files)
        return
    # Imported here because it would slow the start of a command on one file.
    import signal
    from concurrent.futures import ProcessPoolExecutor

    # Ctrl-C ends the workers at once, and is left to this process to report.
    pool = ProcessPoolExecutor(workers, None, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        yield from pool.map(attempt, files)
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(work: Callable[[str], _Result], file: str) -> _Result | PtocError:
    try:
        return work(file)
    except ArgumentError:
        raise
    except PtocError as error:
        return error
