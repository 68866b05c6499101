"""Keeps Python's garbage collector out of the way while the IR is being built."""

import atexit
import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def paused() -> Generator[None]:
    """Nearly all that compiling allocates stays alive, so collecting only takes time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def leave_for_exit() -> None:
    """For a command: what it has imported stays to the end, and then the system frees it all."""
    gc.freeze()
    atexit.register(gc.freeze)
