"""What a benchmark is: two times for the same job, and the ratio to be met."""

import time
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

TRIES, PATIENCE = 9, 3
"""A measure is repeated until it has had this many tries, or this many seconds."""

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "ui32": np.uint32,
}


class Figures(NamedTuple):
    ours: float
    theirs: float
    against: str
    first: float | None = None
    """The first try's, if it has more to do than the others."""
    unit: str = "ms"


class Benchmark(NamedTuple):
    name: str
    measure: Callable[[], Figures]
    target: float | None = None


def tries(work: Callable[[], object]) -> list[float]:
    """In milliseconds, by the wall clock."""
    times = list[float]()
    while len(times) < TRIES and sum(times) < PATIENCE * 1e3:
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def compare(
    ours: Callable[[], object], theirs: Callable[[], object], against: str = "NumPy"
) -> Figures:
    """ptoc goes first, as what the other leaves in the allocator could flatter it."""
    times = tries(ours)
    return Figures(min(times), min(tries(theirs)), against, times[0])


def noise(shape: tuple[int, ...], dtype: str = "f32") -> np.ndarray:
    """Between 1 and 9, so that any op takes it, even as an index. No large array is freed."""
    values, generator = np.empty(shape, DTYPES[dtype]), np.random.default_rng(0)
    for part in np.array_split(values.reshape(-1), values.size // 8192 + 1):
        part[...] = 1 + 8 * generator.random(len(part), np.float32)
    return values
