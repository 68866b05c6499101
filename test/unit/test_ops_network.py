"""The tuned operators. Every config is run, as the search may choose any."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from language_tools import BF16
from official import assert_accepted

import ptoc
from ptoc import ops
from ptoc.ops.kernels.attention import attention
from ptoc.ops.kernels.matmul import matmul
from ptoc.ops.kernels.softmax import softmax

ARCHS = pytest.mark.parametrize("arch", ["a3", "a5"])
F16, F32 = np.dtype(np.float16), np.dtype(np.float32)
ROUNDING = {F16: 1e-3, BF16: 8e-3, F32: 1e-5}


def normal(dtype, *shapes):
    return [np.random.default_rng(n).standard_normal(s).astype(dtype) for n, s in enumerate(shapes)]


def exact_softmax(x):
    powers = np.exp((x := x.astype(float)) - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def exact_attention(q, k, v, scale):
    return exact_softmax(q.astype(float) @ k.astype(float).swapaxes(-1, -2) * scale) @ v.astype(
        float
    )


@pytest.mark.parametrize(
    ("config", "arch"),
    [*product(matmul.configs[1:], ["a3"]), *product(matmul.configs, ["a5"])],
    ids=str,
)
def test_every_tiling_of_a_ragged_product(config, arch):
    a, b = normal(F16, (521, 841), (841, 275))
    kernel, c = matmul.kernel.on(arch), np.empty((521, 275), F32)
    kernel[2](a, b, c, **config.kwargs)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), atol=1e-3)
    assert kernel.specialize(a, b, c, **config.kwargs)[0].check().proved


@ARCHS
@pytest.mark.parametrize("dtype", ROUNDING)
def test_matmul(dtype, arch):
    for shapes in [(1,), (1, 1)], [(2, 19, 333), (333, 37)], [(0, 4), (4, 5)]:
        a, b = normal(dtype, *shapes)
        expected = (a.astype(float) @ b.astype(float)).astype(F32)
        np.testing.assert_allclose(ops.matmul(a, b, arch=arch), expected, atol=1e-4, strict=True)


def test_a_large_product_is_no_slower_than_the_vendors_in_the_model(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from measured_kernels import gemm

    plan = ops.Plan(matmul.kernel.target)
    tensors = [plan.empty(ops.TensorDesc((6144, 6144), dtype)) for dtype in (F16, F16, F32)]
    best = matmul.tune(*tensors, blocks=24).timings[0]
    assert best.microseconds <= ptoc.compile(gemm(6144)).profile(blocks=24).microseconds


@ARCHS
@pytest.mark.parametrize("dtype", ROUNDING)
def test_softmax(dtype, arch):
    for shape in (1,), (0, 3), (3, 0), (2, 150, 5), (11, 1000), (3, 9001):
        (x,) = normal(dtype, shape)
        result = ops.softmax(x, arch=arch)
        assert (result.shape, result.dtype) == (shape, dtype)
        expected = exact_softmax(x) if x.size else x.astype(float)
        np.testing.assert_allclose(result.astype(float), expected, ROUNDING[dtype], 1e-7)


@pytest.mark.parametrize(("cols", "width"), [(128, 100), (2048, 5000)])
@pytest.mark.parametrize("config", softmax.configs, ids=str)
def test_every_tiling_of_a_softmax_with_huge_and_masked_values(config, cols, width):
    x = normal(F32, (67, width))[0] + 1000
    x[::2, : width - 7] = -np.inf
    softmax.kernel[2](x, y := np.empty_like(x), cols, width <= cols, **config.kwargs)
    np.testing.assert_allclose(y, exact_softmax(x), rtol=1e-5)


@ARCHS
@pytest.mark.parametrize("config", attention.configs, ids=str)
def test_every_tiling_of_ragged_attention(config, arch):
    q, k, v = normal(F16, (2, 133, 64), (2, 401, 64), (2, 401, 64))
    attention.kernel.on(arch)[3](q, k, v, out := np.empty_like(q), 0.3, **config.kwargs)
    np.testing.assert_allclose(out, exact_attention(q, k, v, 0.3), atol=3e-3)


@ARCHS
@pytest.mark.parametrize(
    ("dtype", "heads", "queries", "keys", "size"),
    [(F16, (), 1, 1, 16), (BF16, (2, 3), 5, 150, 80), (F16, (1,), 31, 300, 128)],
)
def test_attention(dtype, heads, queries, keys, size, arch):
    q, k, v = normal(dtype, *((*heads, length, size) for length in (queries, keys, keys)))
    result = ops.attention(q, k, v, arch=arch)
    assert (result.shape, result.dtype) == (q.shape, dtype)
    expected = exact_attention(q, k, v, size**-0.5)
    np.testing.assert_allclose(result.astype(float), expected, atol=ROUNDING[dtype])


def test_they_join_a_graph():
    a, b = normal(F16, (9, 40), (40, 30))
    result = ops.Graph(lambda a, b: ops.softmax(ops.matmul(a, b))).load(a, b)(a, b)
    np.testing.assert_allclose(result, exact_softmax(a.astype(float) @ b.astype(float)), rtol=1e-4)


@ARCHS
def test_ptoas_accepts_their_kernels(arch):
    x, heads = normal(F16, (32, 32), (1, 32, 32))
    for kernel, arguments in [
        (matmul, (x, x, x.astype(F32), 128, 256, 512)),
        (softmax, (x, x, 64, False, 2048)),
        (attention, (heads, heads, heads, heads, 1.0, 64, 128)),
    ]:
        assert_accepted(str(kernel.kernel.on(arch).specialize(*arguments).kernel.export()), arch)


@pytest.mark.parametrize(
    ("operator", "shapes", "status"),
    [
        (ops.MatMul(), [(2, 3), (4, 5)], "INVALID_TENSOR_DIM"),
        (ops.MatMul(), [(2, 0), (0, 5)], "INVALID_TENSOR_DIM"),
        (ops.MatMul(), [(), (1, 5)], "INVALID_TENSOR_DIM"),
        (ops.Softmax(), [()], "INVALID_TENSOR_DIM"),
        (ops.Attention(), [(4, 24)] * 3, "INVALID_TENSOR_DIM"),
        (ops.Attention(), [(4, 16), (0, 16), (0, 16)], "INVALID_TENSOR_DIM"),
        (ops.Attention(), [(2, 4, 16), (3, 4, 16), (3, 4, 16)], "INVALID_TENSOR_DIM"),
        (ops.Attention("big"), [(4, 16)] * 3, "INVALID_PARAM"),
    ],
)
def test_what_does_not_fit_is_refused(operator, shapes, status):
    with pytest.raises(ops.OperatorError) as raised:
        operator(*normal(F16, *shapes))
    assert raised.value.status.name == status
