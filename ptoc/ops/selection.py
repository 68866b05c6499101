"""Top-k along the last axis."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar

import ptoc.language as pl
from ptoc.diagnostics import user_facing
from ptoc.ops.kernels import selection as kernels
from ptoc.ops.kernels.selection import CHUNKS, Tiling
from ptoc.ops.operation import Operator
from ptoc.ops.plan import Plan, Planned, Status, TensorDesc, require
from ptoc.ops.pointwise import Cast
from ptoc.target import A5

MAX_WIDTH = 1 << 30
"""Even with padding, indices then fit in 32 bits."""

_LONGEST = CHUNKS[-1]


def _chunk_for(length: int) -> int:
    return next((chunk for chunk in CHUNKS if chunk >= length), _LONGEST)


def _select(plan: Plan, x: Planned, values: Planned, indices: Planned) -> None:
    rows, width, k = math.prod(x.shape[:-1]), x.shape[-1], values.shape[-1]
    x, values, indices = x.reshape(rows, width), values.reshape(rows, k), indices.reshape(rows, k)
    key = pl.DT_FP16 if TensorDesc.of(x, "x").element is pl.DT_FP16 else pl.DT_FP32
    chunks, cores = math.ceil(width / _LONGEST), plan.target.vector_cores
    # Segments come in powers of two, so that every run has a partner of its own length.
    if k > _LONGEST:
        segments = 1 << (chunks - 1).bit_length()
        chunk = _chunk_for(math.ceil(width / segments))
    else:
        segments = 1 << max(1, min(chunks, cores // rows)).bit_length() - 1
        chunk = _chunk_for(width)
    batch = _LONGEST // chunk if segments == 1 else 1
    tiling = Tiling(key, batch, chunk, keep=min(_chunk_for(k), chunk))
    if segments == 1:
        blocks = plan.cores_for(math.ceil(rows / batch))
        plan.launch(kernels.topk_rows, blocks, x, values, indices, tiling)
    else:
        runs = _sorted_runs(plan, x, k, segments, tiling)
        plan.launch(kernels.unpack_runs, plan.cores_for(rows), runs, values, indices, tiling)


def _sorted_runs(plan: Plan, x: Planned, k: int, segments: int, tiling: Tiling) -> Planned:
    """For each row, a sorted run that starts with its k best pairs."""

    def pairs(count: int, length: int) -> Planned:
        return plan.empty(TensorDesc((count, length * tiling.lanes), tiling.key))

    rows, width = x.shape
    span = math.ceil(width / (segments * tiling.chunk)) * tiling.chunk
    length, needed = tiling.keep, math.ceil(k / tiling.keep) * tiling.keep
    runs = pairs(rows * segments, length)
    blocks = segments * max(1, plan.cores_for(rows * segments) // segments)
    plan.launch(kernels.sort_runs, blocks, x, runs, segments, span, tiling)
    while segments > 1:
        length, couples = min(2 * length, needed), rows * segments // 2
        blocks = plan.cores_for(couples)
        merged, spill = pairs(couples, length), pairs(blocks, 2 * tiling.keep)
        plan.launch(kernels.merge_runs, blocks, runs, merged, spill, segments, span, tiling)
        runs, segments, span = merged, segments // 2, span * 2
    return runs


class TopK(Operator):
    """The `num` largest values along the last axis, descending, and their int64 indices.

    Among equal values the earlier index comes first. `num` may change between calls.
    """

    DTYPES = (pl.DT_FP16, pl.DT_BF16, pl.DT_FP32)
    INDEX_TYPE: ClassVar[pl.DataType] = pl.DT_INT64

    def __init__(self, num: int | Sequence[int], *, arch: str | None = None) -> None:
        super().__init__(arch=arch)
        self.num = num

    @property
    def num(self) -> int:
        return self._num

    @num.setter
    def num(self, num: int | Sequence[int]) -> None:
        k: Any = num[0] if isinstance(num, list | tuple) and len(num) == 1 else num
        require(
            type(k) is not bool and isinstance(k, Integral) and int(k) > 0,
            Status.INVALID_PARAM,
            f"k must be one positive integer, not {num!r}",
        )
        self._num = int(k)

    def infer(self, x: TensorDesc) -> list[TensorDesc]:
        require(
            x.shape and x.shape[-1] <= MAX_WIDTH,
            Status.INVALID_TENSOR_DIM,
            f"top-k needs a last axis of at most {MAX_WIDTH:,} elements, but the input is {x}",
        )
        require(
            self.num <= x.shape[-1],
            Status.INVALID_PARAM,
            f"k is {self.num}, but the last axis has {x.shape[-1]} elements",
        )
        shape = (*x.shape[:-1], self.num)
        return [TensorDesc(shape, x.dtype), TensorDesc(shape, self.INDEX_TYPE)]

    def tile(self, plan: Plan, x: Planned, values: Planned, indices: Planned) -> None:
        _select(plan, x, values, indices)


class Sort(TopK):
    """ATB's SortOperation: top-k with int32 indices, which on A5 are cast from int64."""

    INDEX_TYPE = pl.DT_INT32

    def tile(self, plan: Plan, x: Planned, values: Planned, indices: Planned) -> None:
        if plan.target is not A5:
            return _select(plan, x, values, indices)
        wide = plan.empty(TensorDesc(indices.shape, TopK.INDEX_TYPE))
        _select(plan, x, values, wide)
        return Cast(self.INDEX_TYPE).tile(plan, wide, indices)


@user_facing
def topk(x: Any, k: int, *, arch: str | None = None, out: Any = None) -> Any:
    """The k largest values along the last axis, descending, and their int32 indices."""
    return Sort(k, arch=arch)(x, out=out)
