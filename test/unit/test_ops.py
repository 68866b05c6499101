"""The other operators, and the three ways to call one."""

from itertools import permutations

import numpy as np
import pytest
from language_tools import BF16, Foreign, assert_ptoas_accepts

import ptoc
import ptoc.language as pl
from ptoc import ops
from ptoc.ops.kernels import layout, pointwise, selection

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((2, 130, 70), np.float32)
FLOATS = [np.dtype(np.float16), BF16, np.dtype(np.float32)]
INTEGERS = [np.dtype(name) for name in ("i1", "u1", "i2", "i4", "i8")]


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("dtype", [*FLOATS, np.int16, np.int32])
def test_add(dtype, arch):
    for shape in (), (0, 3), (7,), (3, 70001):
        a, b = (np.asarray(RNG.standard_normal(shape) * 99).astype(dtype) for _ in range(2))
        same(ops.add(a, b, arch=arch), np.asarray(a + b))


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.uint32])
def test_transpose(dtype, arch):
    for shape in (1, 1), (0, 5), (1, 5000), (5000, 3), (64, 128), (577, 515):
        x = RNG.uniform(0, 120, shape).astype(dtype)
        same(ops.transpose(x, arch=arch), x.T)


def test_cast_between_any_two_types():
    numbers = [0, 1, 2.5, 3.5, 126.7, 255.9, 257, 2049, 32769, 65519, 7e4, 2**24 + 1, 3e9]
    numbers = np.array([*numbers, *(-n for n in numbers), *RNG.standard_normal(99) * 50])

    def converted(values, dtype):
        if dtype.kind in "iu":
            limit = np.iinfo(dtype)
            return np.array(
                [int(max(limit.min, min(limit.max, v))) for v in values.tolist()], dtype
            )
        with np.errstate(over="ignore"):
            return values.astype(np.float32).astype(dtype)

    for source, goal in [(BF16, BF16), *permutations(FLOATS + INTEGERS, 2)]:
        x = converted(numbers, source)
        same(ops.cast(x, goal), converted(x, goal))


@pytest.mark.parametrize(("dtype", "arch"), [(np.int32, "a3"), (np.int64, "a3"), (np.int64, "a5")])
def test_an_integer_is_rounded_once_to_bf16(dtype, arch):
    shifts = range(17, np.iinfo(dtype).bits - 9)
    # Just below, at and just above the points halfway between 128, 129 and 130 steps.
    cases = [(257, -1, 128), (257, 0, 128), (257, 1, 129), (259, -1, 129), (259, 0, 130)]
    x = np.array([(half << s - 1) + nudge for s in shifts for half, nudge, _ in cases], dtype)
    wanted = np.array([float(steps << s) for s in shifts for *_, steps in cases]).astype(BF16)
    same(ops.cast(np.append(x, -x), BF16, arch=arch), np.append(wanted, -wanted))


def test_arguments_may_be_dlpack_or_strided():
    a, out = A.astype(BF16), np.zeros(A.shape, BF16)
    ops.add(Foreign(a), np.asfortranarray(a), out=Foreign(out))
    same(out, a + a)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.add(A, B[1:]), "not 130x70 float32 and 129x70 float32"),
        (lambda: ops.add(A.astype(float), B), "input 0 is float64, but a core only has"),
        (lambda: ops.Add()(A), "Add cannot take 1 inputs"),
        (lambda: ops.transpose(A[0]), "takes a matrix"),
        (lambda: ops.cast(A, np.uint32), "cannot give uint32"),
        (lambda: ops.cast(A, "nonsense"), "the type to cast to is nonsense"),
        (lambda: ops.add(A, B, out=A), "must overlap neither"),
        (lambda: ops.add(A, B, out=np.zeros(3, np.float32)), "output 0 was planned as 130x70"),
        (lambda: ops.transpose(A, out=B.copy().T), "contiguous and writable"),
        (lambda: ops.Graph(lambda a: ops.add(a, B))(A), "only the graph's inputs"),
        (lambda: ops.Graph(lambda a: a)(A), "that an operator computes"),
        (lambda: ops.Graph(lambda a: ops.transpose(a, arch="a5"))(A), "cannot join a graph"),
    ],
)
def test_a_bad_call_is_explained(call, message):
    with pytest.raises(ptoc.ArgumentError, match=message):
        call()


def test_an_executor_is_reusable_and_refuses_a_small_workspace():
    size, executor = ops.Sort(3000).plan(ops.TensorDesc((2, 5000), np.float32))
    workspace = np.empty(size, np.uint8)
    for x in RNG.standard_normal((2, 2, 5000), np.float32):
        same(executor.launch(workspace, x)[0], -np.sort(-x)[:, :3000])
    with pytest.raises(ops.OperatorError, match=f"has {size - 1} bytes, but the plan needs {size}"):
        executor.launch(workspace[1:], x)
    with pytest.raises(ops.OperatorError, match="input 0 was planned as 2x5000 float32"):
        executor.launch(workspace, x[:1])


def network(a, b):
    return ops.topk(ops.transpose(ops.add(a, b)), 9)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_graph_gives_the_same_static_dynamic_and_op_by_op(arch):
    graph = ops.Graph(network, arch=arch)
    indices = np.argsort(-(A + B).T, kind="stable")[:, :9].astype(np.int32)
    for run in network, graph, graph.load(A, B):
        result = run(A, B)
        same(result[0], np.take_along_axis((A + B).T, indices, 1))
        same(result[1], indices)


def test_a_static_graph_only_replays_and_a_dynamic_one_only_infers(monkeypatch):
    graph, calls = ops.Graph(network), []
    static = graph.load(A, B)
    for owner, name in (ops.Operator, "infer_shape"), (pl.JitKernel, "module"):

        def counted(*args, original=getattr(owner, name), name=name):  # noqa: B008
            calls.append(name)
            return original(*args)

        monkeypatch.setattr(owner, name, counted)
    replayed = static(B, B)
    assert calls == []
    assert graph(A[1:, :50], B[1:, :50])[1].shape == (50, 9)
    assert calls == ["infer_shape"] * 3
    same(replayed[1], network(B, B)[1])


def test_a_graph_reuses_the_memory_of_dead_tensors():
    def chain(x):
        first = ops.add(x, x)
        for _ in range(6):
            x = ops.add(x, first)
        return x

    x = np.ones(1024, np.float32)
    static = ops.Graph(chain).load(x)
    assert static.workspace.nbytes == 3 * x.nbytes
    same(static(x), 13 * x)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_ptoas_accepts_the_kernels(arch, monkeypatch):
    kernels = [
        selection.topk_rows,
        selection.sort_runs,
        selection.merge_runs,
        selection.unpack_runs,
    ]
    kernels = [k.on(arch) for k in (*kernels, layout.transpose, pointwise.add, pointwise.cast)]
    for kernel in kernels:
        monkeypatch.setattr(kernel, "compiled", {})

    def everything(x):
        short = ops.transpose(ops.add(x, x))
        return *ops.topk(short, 9), *ops.topk(ops.cast(x, np.float16), 3000)

    ops.Graph(everything, arch=arch).plan(ops.TensorDesc((100, 5000), BF16))
    for kernel in kernels:
        assert_ptoas_accepts(kernel)
