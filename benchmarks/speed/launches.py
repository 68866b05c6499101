"""Launches with every check on: against NumPy, and against an easier twin."""

import os
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from runpy import run_path

import first_drafts
import numpy as np
from measures import Benchmark, Figures, compare, noise

import ptoc
from ptoc import kernels
from ptoc.kernels.problems import TopKProblem


def launcher(kernel, blocks, *arguments, **constants):
    """Compiles now, so that the first launch does not."""
    compiled, arguments = kernel.specialize(*arguments, **constants)
    return partial(compiled[blocks], *arguments)


def against_numpy(launch, by_numpy, result, tolerance=0.0) -> Figures:
    """NumPy is timed last, and so a further launch shows whether the two agree."""
    figures = compare(launch, by_numpy)
    expected, result[...] = result.copy(), 0
    launch()
    np.testing.assert_allclose(result, expected, tolerance)
    return figures


def topk(dtype) -> Figures:
    problem = TopKProblem(dtype, 4800)
    launch = partial(ptoc.compile(kernels.topk("auto", dtype))[48], *problem.arguments)
    figures = compare(launch, problem.by_numpy)
    assert problem.holds(*problem.by_numpy())
    return figures


def add() -> Figures:
    x, y, z = (noise((4096, 4096)) for _ in range(3))
    return against_numpy(launcher(first_drafts.add, 32, x, y, z, 2), partial(np.add, x, y, z), z)


def transpose() -> Figures:
    x, y = (noise((4096, 4096), "f16") for _ in range(2))
    launch = launcher(first_drafts.transpose, 32, x, y, 64)
    return against_numpy(launch, partial(np.copyto, y, x.T), y)


def softmax() -> Figures:
    x, y = (noise((4096, 1024)) for _ in range(2))

    def by_numpy():
        np.exp(np.subtract(x, x.max(1, keepdims=True), out=y), out=y)
        np.divide(y, y.sum(1, keepdims=True), out=y)

    return against_numpy(launcher(first_drafts.softmax, 32, x, y, 8), by_numpy, y, 1e-5)


def _product(a, b, c):
    np.matmul(a.astype(np.float32), b.astype(np.float32), out=c)


def gemm() -> Figures:
    a, b, c = (noise((1024, 1024), dtype) for dtype in ("f16", "f16", "f32"))
    launch = launcher(first_drafts.gemm, 16, a, b, c, 128)
    return against_numpy(launch, partial(_product, a, b, c), c, 1e-5)


def projection() -> Figures:
    a, b, c = noise((16, 5120), "bf16"), noise((5120, 5120), "bf16"), noise((16, 5120))
    tasks = [launcher(first_drafts.projection, 1, a, b, c, left) for left in range(0, 5120, 256)]
    return against_numpy(lambda: [task() for task in tasks], partial(_product, a, b, c), c, 1e-5)


def attention() -> Figures:
    kernel = run_path(str(Path(__file__).parents[2] / "examples/attention.py"))["attention"]
    (q, k, v), out = noise((3, 2048, 128), "f16") / 4, noise((2048, 128))

    def by_numpy():
        scores = q.astype(np.float32) @ k.astype(np.float32).T * np.float32(128**-0.5)
        weights = np.exp(scores - scores.max(1, keepdims=True))
        np.divide(weights @ v.astype(np.float32), weights.sum(1, keepdims=True), out=out)

    return against_numpy(launcher(kernel, 16, q, k, v, out), by_numpy, out, 1e-2)


def atomics(rows) -> Figures:
    arrays = [noise((48 * 200 * rows, 256)) for _ in range(3)]
    launches = (launcher(first_drafts.add, 48, *arrays, rows, atomic) for atomic in (True, False))
    return compare(*launches, "plain stores")


def subviews(parts, fewer) -> Figures:
    x, y = (noise((parts, 8)) for _ in range(2))
    launches = (launcher(first_drafts.on_parts, 1, x, y, n, 20_000) for n in (parts, fewer))
    return compare(*launches, f"{fewer} of them")


def ragged() -> Figures:
    x, lengths = noise((48 * 8, 1024)), np.arange(48 * 8, dtype=np.int32) % 48 * 8 + 8
    launches = (launcher(first_drafts.ragged_rows, blocks, x, lengths) for blocks in (48, 1))
    return compare(*launches, "one block")


def troubled(trouble, in_place=False, blocks=48) -> Figures:
    x, y = (noise((48 * 800, 256)) for _ in range(2))
    hard = launcher(first_drafts.scale, blocks, x, x if in_place else y, 8, trouble)
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        return compare(hard, launcher(first_drafts.scale, 48, x, y, 8), "the plain one")


LAUNCHES = [
    Benchmark("Top-k of 4800 x 1024 f32", partial(topk, "f32"), 0.25),
    Benchmark("Top-k of 4800 x 1024 f16", partial(topk, "f16")),
    Benchmark("Add, 4096 x 4096 f32", add, 1.7),
    Benchmark("Transpose, 4096 x 4096 f16", transpose, 0.15),
    Benchmark("Softmax, 4096 x 1024 f32", softmax, 1.2),
    Benchmark("Matrix product, 1024^3 f16", gemm, 2.5),
    Benchmark("Projection, 16 x 5120 x 5120 bf16, 20 launches", projection, 3.5),
    Benchmark("Attention, 2048 x 2048 x 128 f16", attention, 6),
]
CLIFFS = [
    Benchmark("Atomic stores of 1 KiB", partial(atomics, 1), 2),
    Benchmark("Atomic stores of 8 KiB", partial(atomics, 8), 2),
    Benchmark("Ops on 500 subviews", partial(subviews, 500, 125), 1.5),
    Benchmark("Ops on 4,000 subviews", partial(subviews, 4000, 125)),
    Benchmark("A kernel that works in place", partial(troubled, "", in_place=True)),
    Benchmark("A kernel of which one block prints", partial(troubled, "prints")),
    Benchmark("A kernel whose blocks branch apart", partial(troubled, "branches")),
    Benchmark("A kernel whose blocks all differ in shape", ragged),
    Benchmark("A kernel that reads padding", partial(troubled, "reads padding")),
    Benchmark("A kernel on 4,800 blocks", partial(troubled, "", blocks=4800)),
]
