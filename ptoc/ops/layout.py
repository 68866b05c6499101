"""Operators that rearrange elements."""

import math
from typing import Any

import ptoc.language as pl
from ptoc.diagnostics import user_facing
from ptoc.ops.kernels import layout as kernels
from ptoc.ops.operation import Operator
from ptoc.ops.plan import Plan, Planned, Status, TensorDesc, require


class Transpose(Operator):
    """Swaps the axes of a matrix."""

    DTYPES = (
        *(pl.DT_FP16, pl.DT_BF16, pl.DT_FP32),
        *(pl.DT_INT8, pl.DT_INT16, pl.DT_INT32, pl.DT_UINT8, pl.DT_UINT16, pl.DT_UINT32),
    )

    def infer(self, x: TensorDesc) -> list[TensorDesc]:
        require(len(x.shape) == 2, Status.INVALID_TENSOR_DIM, f"Transpose takes a matrix, not {x}")
        return [TensorDesc(x.shape[::-1], x.dtype)]

    def tile(self, plan: Plan, x: Planned, out: Planned) -> None:
        tiles_down, tiles_across = (math.ceil(size / kernels.SIDE) for size in x.shape)
        grids = (
            (min(tiles_down, plan.target.vector_cores // across), across)
            for across in range(1, plan.cores_for(tiles_across) + 1)
        )

        def turns(grid: tuple[int, int]) -> int:
            return math.ceil(tiles_down / grid[0]) * math.ceil(tiles_across / grid[1])

        down, across = min(grids, key=turns)
        plan.launch(kernels.transpose, down * across, x, out, across)


@user_facing
def transpose(x: Any, *, arch: str | None = None, out: Any = None) -> Any:
    return Transpose(arch=arch)(x, out=out)
