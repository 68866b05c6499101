"""Operators that work on each element by itself."""

import math
from typing import Any

import ptoc.language as pl
from ptoc.diagnostics import user_facing
from ptoc.dialects.pto.ops.elementwise import TAddOp
from ptoc.ops.kernels import pointwise as kernels
from ptoc.ops.operation import Operator
from ptoc.ops.plan import Plan, Planned, Status, TensorDesc, require


def _launch(plan: Plan, kernel: pl.JitKernel, tensors: list[Planned], *constants: Any) -> None:
    size = math.prod(tensors[0].shape)
    blocks = plan.cores_for(math.ceil(size / kernels.CHUNK))
    plan.launch(kernel, blocks, *(tensor.reshape(size) for tensor in tensors), *constants)


class Add(Operator):
    """a + b, for tensors of one shape and type."""

    DTYPES = (pl.DT_FP16, pl.DT_BF16, pl.DT_FP32, pl.DT_INT16, pl.DT_INT32)

    def infer(self, a: TensorDesc, b: TensorDesc) -> list[TensorDesc]:
        status = (
            Status.INVALID_TENSOR_DIM if a.dtype == b.dtype else Status.INVALID_TENSOR_INI_MATCH
        )
        require(a == b, status, f"Add takes tensors of one shape and type, not {a} and {b}")
        return [a]

    def tile(self, plan: Plan, a: Planned, b: Planned, out: Planned) -> None:
        element = TensorDesc.of(out, "the sum").element
        widens = not TAddOp.DTYPES.allows(plan.target, element)
        _launch(plan, kernels.add, [a, b, out], pl.DT_FP32 if widens else element)


class Cast(Operator):
    """x in another type. Floats round to even; integers truncate and saturate."""

    DTYPES = kernels.CONVERTIBLE

    def __init__(self, dtype: Any, *, arch: str | None = None) -> None:
        super().__init__(arch=arch)
        self.dtype = dtype

    def infer(self, x: TensorDesc) -> list[TensorDesc]:
        out = TensorDesc(x.shape, self.dtype, "the type to cast to")
        require(out.element in self.DTYPES, Status.INVALID_PARAM, f"Cast cannot give {out.dtype}")
        return [out]

    def tile(self, plan: Plan, x: Planned, out: Planned) -> None:
        _launch(plan, kernels.cast, [x, out])


@user_facing
def add(a: Any, b: Any, *, arch: str | None = None, out: Any = None) -> Any:
    return Add(arch=arch)(a, b, out=out)


@user_facing
def cast(x: Any, dtype: Any, *, arch: str | None = None, out: Any = None) -> Any:
    return Cast(dtype, arch=arch)(x, out=out)
