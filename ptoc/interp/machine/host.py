"""What the computer that runs a launch lends to its ops: memory and threads."""

import math
import weakref
from collections import defaultdict
from collections.abc import Callable, Container
from contextvars import copy_context
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ptoc.interp.machine.values import Array, HostArray
from ptoc.processors import processors

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_POOLED_BYTES = 64 << 10
"""The C allocator reuses what is smaller. It maps and unmaps the rest, a page fault at a time."""

_SLICE_ELEMENTS = 1 << 15

SHARED_NANOSECONDS = 100_000
"""The least work that is worth handing to a thread."""


class Host:
    def __init__(self) -> None:
        self.constants: Container[HostArray] = ()
        """The arrays that this launch cannot change, and so that a tile may hold a view of."""
        self._loans = defaultdict[int, list[tuple[memoryview, weakref.ref[Array]]]](list)
        """By size: each piece of memory, and the last array that it was lent to."""
        self._lock = Lock()
        self._threads: ThreadPoolExecutor | None = None
        self._processors = processors()

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """A new array, whose memory is used again once nothing refers to it."""
        if (size := math.prod(shape) * np.dtype(dtype).itemsize) < _POOLED_BYTES:
            return np.empty(shape, dtype)
        with self._lock:
            loans = self._loans[capacity := 1 << (size - 1).bit_length()]
            spare = next((n for n, (_, borrower) in enumerate(loans) if borrower() is None), None)
            memory = np.empty(capacity, np.uint8).data if spare is None else loans.pop(spare)[0]
            # Every view of an array that is made from a buffer refers to that array.
            loans.append((memory, weakref.ref(owner := np.frombuffer(memory, np.uint8))))
        return np.ndarray(shape, dtype, owner)

    def copy(self, values: Array) -> Array:
        copied = self.empty(values.shape, values.dtype)
        copied[...] = values
        return copied

    def share(self, nanoseconds: int, function: Callable[..., object], *arrays: Array) -> None:
        """Calls the function on the arrays, some of their cores to each thread if that pays.

        It should be one long NumPy call or two, as threads wait for each other between calls.
        The last array has every core. The others may have one entry that serves for all.
        """
        cores = len(arrays[-1])
        if (count := min(nanoseconds // SHARED_NANOSECONDS, cores, self._processors)) < 2:
            function(*arrays)
            return
        first, *others = (
            [_part(array, cores * n // count, cores * (n + 1) // count) for array in arrays]
            for n in range(count)
        )
        futures = [self._pool().submit(copy_context().run, function, *part) for part in others]
        function(*first)
        for future, part in zip(futures, others, strict=True):
            # On a busy computer the thread may not have started, and is not waited for.
            if future.cancel():
                function(*part)
            else:
                future.result()

    def rest(self) -> None:
        """Ends a launch, which no thread outlives."""
        self.constants = ()
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
            self._threads = None

    def _pool(self) -> "ThreadPoolExecutor":
        from concurrent.futures import ThreadPoolExecutor

        self._threads = self._threads or ThreadPoolExecutor(self._processors - 1, "ptoc")
        return self._threads


def in_slices(function: Callable[..., object], *arrays: Array) -> None:
    """Calls the function on a few cores at a time, so that what it allocates is small."""
    cores = len(arrays[-1])
    if cores == 1 or (most := max(array.size for array in arrays)) <= _SLICE_ELEMENTS:
        function(*arrays)
        return
    step = max(_SLICE_ELEMENTS * cores // most, 1)
    for start in range(0, cores, step):
        function(*(_part(array, start, start + step) for array in arrays))


def _part(array: Array, start: int, stop: int) -> Array:
    return array[start:stop] if array.ndim and len(array) > 1 else array
