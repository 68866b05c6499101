"""The operators of a transformer. Each is tiled by a search in the timing model."""

import math
from numbers import Real
from typing import Any

import ptoc.language as pl
from ptoc.diagnostics import user_facing
from ptoc.language.autotuning import Arguments
from ptoc.ops.kernels import attention as attention_kernels
from ptoc.ops.kernels import matmul as matmul_kernels
from ptoc.ops.kernels import softmax as softmax_kernels
from ptoc.ops.operation import Operator
from ptoc.ops.plan import Plan, Planned, Status, TensorDesc, require

_LARGEST_HEAD = 128


def _require_one_type(name: str, *tensors: TensorDesc) -> None:
    message = f"{name} takes tensors of one type, not {' and '.join(map(str, tensors))}"
    require(
        len({tensor.dtype for tensor in tensors}) == 1, Status.INVALID_TENSOR_INI_MATCH, message
    )


def _as_rows(tensor: Planned, kept: int = 1) -> Planned:
    """With all its axes but the last few made one."""
    return tensor.reshape(math.prod(tensor.shape[:-kept]), *tensor.shape[-kept:])


class MatMul(Operator):
    """a @ b, summed in f32. `b` is a matrix, and `a` may have more axes."""

    DTYPES = (pl.DT_FP16, pl.DT_BF16, pl.DT_FP32)

    def infer(self, a: TensorDesc, b: TensorDesc) -> list[TensorDesc]:
        _require_one_type("MatMul", a, b)
        require(
            len(b.shape) == 2 and a.shape[-1:] == b.shape[:1] != (0,),
            Status.INVALID_TENSOR_DIM,
            f"MatMul takes [..., k] and [k, n] with k at least 1, not {a} and {b}",
        )
        return [TensorDesc((*a.shape[:-1], b.shape[1]), "float32")]

    def tile(self, plan: Plan, a: Planned, b: Planned, out: Planned) -> None:
        def blocks(arguments: Arguments) -> int:
            return min(matmul_kernels.tiles_of(arguments), plan.target.cube_cores)

        plan.launch_best(matmul_kernels.matmul, blocks, _as_rows(a), b, _as_rows(out))


class Softmax(Operator):
    """Along the last axis, computed in f32."""

    DTYPES = (pl.DT_FP16, pl.DT_BF16, pl.DT_FP32)

    def infer(self, x: TensorDesc) -> list[TensorDesc]:
        require(x.shape, Status.INVALID_TENSOR_DIM, f"Softmax needs an axis, unlike {x}")
        return [x]

    def tile(self, plan: Plan, x: Planned, out: Planned) -> None:
        def blocks(arguments: Arguments) -> int:
            return plan.cores_for(softmax_kernels.tiles_of(arguments))

        x, width = _as_rows(x), x.shape[-1]
        is_whole = width <= softmax_kernels.WIDEST
        cols = max(64, 1 << (width - 1).bit_length()) if is_whole else softmax_kernels.WIDEST
        plan.launch_best(softmax_kernels.softmax, blocks, x, _as_rows(out), cols, is_whole)


class Attention(Operator):
    """softmax(scale * q @ k.T) @ v for each head, with no mask. By default scale is d ** -0.5."""

    DTYPES = (pl.DT_FP16, pl.DT_BF16)

    def __init__(self, scale: float | None = None, *, arch: str | None = None) -> None:
        super().__init__(arch=arch)
        self.scale = scale

    def infer(self, q: TensorDesc, k: TensorDesc, v: TensorDesc) -> list[TensorDesc]:
        _require_one_type("Attention", q, k, v)
        is_scale = self.scale is None or (
            isinstance(self.scale, Real) and math.isfinite(self.scale)
        )
        require(is_scale, Status.INVALID_PARAM, f"the scale is a finite number, not {self.scale!r}")
        fits = len(q.shape) == len(k.shape) >= 2 and k == v and k.shape[-2] >= 1
        require(
            fits and (q.shape[:-2], q.shape[-1]) == (k.shape[:-2], k.shape[-1]),
            Status.INVALID_TENSOR_DIM,
            f"Attention takes [..., m, d] and twice [..., n, d] with n > 0, not {q}, {k}, {v}",
        )
        require(
            q.shape[-1] in range(16, _LARGEST_HEAD + 1, 16),
            Status.INVALID_TENSOR_DIM,
            f"a head's size is a multiple of 16 up to {_LARGEST_HEAD}, not {q.shape[-1]}",
        )
        return [q]

    def tile(self, plan: Plan, q: Planned, k: Planned, v: Planned, out: Planned) -> None:
        def blocks(arguments: Arguments) -> int:
            return min(attention_kernels.tiles_of(arguments), plan.target.cube_cores)

        scale = float(q.shape[-1] ** -0.5 if self.scale is None else self.scale)
        tensors = (_as_rows(tensor, 2) for tensor in (q, k, v, out))
        plan.launch_best(attention_kernels.attention, blocks, *tensors, scale)


@user_facing
def matmul(a: Any, b: Any, *, arch: str | None = None, out: Any = None) -> Any:
    return MatMul(arch=arch)(a, b, out=out)


@user_facing
def softmax(x: Any, *, arch: str | None = None, out: Any = None) -> Any:
    return Softmax(arch=arch)(x, out=out)


@user_facing
def attention(
    q: Any, k: Any, v: Any, scale: float | None = None, *, arch: str | None = None, out: Any = None
) -> Any:
    return Attention(scale, arch=arch)(q, k, v, out=out)
