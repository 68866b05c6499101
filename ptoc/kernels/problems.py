"""Arguments for the top-k kernels, and the answers that NumPy gives for them."""

import numpy as np

from ptoc.interp.machine.values import Array
from ptoc.kernels import TOPK_COLUMNS, TOPK_K, TOPK_PITCH


class TopKProblem:
    """Random rows, with room for the results."""

    def __init__(self, dtype: str, rows: int, seed: int = 0) -> None:
        self.k = TOPK_K[dtype]
        noise = np.random.default_rng(seed).standard_normal((rows, TOPK_PITCH), np.float32)
        self.src: Array = noise.astype(np.float32 if dtype == "f32" else np.float16)
        self.idx = np.arange(TOPK_COLUMNS, dtype=np.uint32)
        self.values = np.zeros((rows, self.k), self.src.dtype)
        self.indices = np.zeros((rows, self.k), np.uint32)

    @property
    def arguments(self) -> tuple[Array, Array, Array, Array, int]:
        return self.src, self.idx, self.values, self.indices, len(self.src)

    def by_numpy(self) -> tuple[Array, Array]:
        """The values and their columns, from a stable argsort and a take."""
        given = self.src[:, :TOPK_COLUMNS]
        order = np.argsort(-given, axis=1, kind="stable")[:, : self.k]
        return np.take_along_axis(given, order, axis=1), order

    def holds(self, values: Array, columns: Array) -> bool:
        """Whether the results are these, bit for bit."""
        same_values = self.values.tobytes() == values.tobytes()
        return same_values and np.array_equal(self.indices, self.idx[columns])
