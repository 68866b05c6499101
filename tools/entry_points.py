"""Where the two commands start: before anything large is imported."""

import atexit
import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 2_000_000


def _relax_collector() -> None:
    """Nearly all that importing and compiling allocate stays alive, until the system frees it."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def ptoc() -> None:
    _relax_collector()
    from ptoc.tools.ptoc import main

    main()


def ptoc_opt() -> None:
    _relax_collector()
    from ptoc.tools.ptoc_opt import main

    main()
