"""Top-k equals NumPy's stable sort."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from language_tools import BF16

from ptoc import ops

DTYPES = [np.dtype(np.float16), BF16, np.dtype(np.float32)]
SPECIAL = np.array([-np.inf, np.inf, 0.0, -0.0, 1, -1, 1e-7, 65504], np.float32)


def assert_topk(x, k, keys=None, **options):
    values, indices = ops.topk(x, k, **options)
    keys = x.astype(np.float32) if keys is None else keys
    expected = np.argsort(-keys, axis=-1, kind="stable")[..., :k]
    np.testing.assert_array_equal(indices, expected.astype(np.int32), strict=True)
    assert values.dtype == x.dtype
    assert values.tobytes() == np.take_along_axis(x, expected, axis=-1).tobytes()


@st.composite
def problems(draw):
    width = draw(st.integers(1, 130) | st.integers(1, 2100) | st.integers(2000, 9000))
    leading = draw(st.lists(st.integers(1, 60 if width < 2100 else 6), max_size=2))
    k = draw(st.integers(1, width) | st.just(width))
    rng, shape = np.random.default_rng(draw(st.integers(0, 99))), (*leading, width)
    x = {
        "spread": lambda: rng.standard_normal(shape),
        "ties": lambda: rng.choice(SPECIAL, shape),
        "rising": lambda: np.sort(rng.standard_normal(shape)),
        "lowest": lambda: np.full(shape, -np.inf),
    }[draw(st.sampled_from(["spread", "ties", "rising", "lowest"]))]()
    return x.astype(draw(st.sampled_from(DTYPES))), k


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(problems(), st.sampled_from(["a3", "a5"]))
def test_any_shape_k_and_type(problem, arch):
    assert_topk(*problem, arch=arch)


@pytest.mark.parametrize(
    ("shape", "k", "dtype"),
    [
        ((10, 22, 4096), 3000, np.float16),
        ((10, 22, 4096), 1500, np.float16),
        ((128, 55296), 1, np.float32),
        ((1536, 25000), 512, BF16),
        ((2, 40000), 30000, np.float32),
        ((151936,), 50, BF16),
        ((151936,), 151936, np.float16),
    ],
)
def test_published_and_large_shapes(shape, k, dtype):
    assert_topk(np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype), k)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("width", "k"), [(5, 5), (1001, 1001), (2100, 2000), (9001, 9001)])
def test_nans_sort_by_sign_and_padding_never_wins(dtype, width, k):
    unsigned = np.dtype(f"u{dtype.itemsize}")
    x = np.random.default_rng(0).choice([np.nan, -np.nan, -np.inf, np.inf], (3, width))
    x = x.astype(dtype)
    x.view(unsigned)[1:, ::2] = np.iinfo(unsigned).max  # The very bits that pad a row.
    x.view(unsigned)[2] = np.iinfo(unsigned).max
    wide = x.astype(np.float32)
    assert_topk(x, k, keys=np.copysign(np.where(np.isnan(wide), 2, 1), wide))


@pytest.mark.parametrize("num", [0, -1, [], [1, 2], 1.5, True, None])
def test_sort_refuses_a_bad_parameter(num):
    with pytest.raises(ops.OperatorError) as error:
        ops.Sort(num=num)
    assert error.value.status is ops.Status.INVALID_PARAM


@pytest.mark.parametrize(
    ("x", "status"),
    [
        (np.zeros((4, 2), np.float32), ops.Status.INVALID_PARAM),
        (np.zeros((), np.float32), ops.Status.INVALID_TENSOR_DIM),
        (np.zeros((4, 8), np.int32), ops.Status.INVALID_TENSOR_INI_MATCH),
    ],
)
def test_sort_refuses_a_bad_input(x, status):
    with pytest.raises(ops.OperatorError) as error:
        ops.Sort(num=[3]).infer_shape(x)
    assert error.value.status is status


def test_k_may_change_between_calls():
    sort, x = ops.Sort(num=3), np.arange(100, dtype=np.float16)
    _, planned = sort.plan(x)
    sort.num = 70
    assert sort(x)[1].tolist() == [*range(99, 29, -1)]
    assert planned.launch(None, x)[1].tolist() == [99, 98, 97]


def test_on_a5_int64_indices_pass_through_the_workspace():
    x = np.random.default_rng(0).standard_normal((5, 64), np.float32)
    assert ops.Sort(8, arch="a3").plan(x)[0] == 0
    size, executor = ops.Sort(8, arch="a5").plan(x)
    _, indices = executor.launch(workspace := np.zeros(size, np.uint8), x)
    assert size == 2 * indices.nbytes
    np.testing.assert_array_equal(workspace.view(np.int64).reshape(5, 8), indices)
    np.testing.assert_array_equal(ops.TopK(8)(x)[1], indices.astype(np.int64), strict=True)
