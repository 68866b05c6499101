"""The kernels that ship with ptoc, and the demo that runs them."""

from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner
from official import assert_accepted

import ptoc
from ptoc import kernels
from ptoc.interp.timing import profile
from ptoc.interp.translate.program import Program
from ptoc.kernels.problems import TopKProblem
from ptoc.tools.commands import demo

MODES = ["manual", "auto"]
DTYPES = list(kernels.TOPK_K)
PATHS = [kernels.TRANSPOSE, *(kernels.topk(mode, dtype) for mode in MODES for dtype in DTYPES)]

compiled = cache(ptoc.compile)


def assert_finds_the_top(dtype, problem, blocks=48, modes=MODES, arch=None):
    given = problem.src[:, : kernels.TOPK_COLUMNS]
    order = np.lexsort((np.broadcast_to(problem.idx, given.shape), -given))[:, : problem.k]
    for mode in modes:
        problem.values[...] = problem.indices[...] = 0
        compiled(kernels.topk(mode, dtype), arch)[blocks](*problem.arguments)
        np.testing.assert_array_equal(problem.indices, problem.idx[order])
        assert problem.values.tobytes() == np.take_along_axis(given, order, axis=1).tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [4800, 3456, 2304, 101, 7, 1, 0])
def test_topk_equals_lexsort(dtype, rows):
    assert_finds_the_top(dtype, TopKProblem(dtype, rows))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("blocks", [1, 3, 70])
def test_topk_takes_any_number_of_blocks(dtype, blocks):
    assert_finds_the_top(dtype, TopKProblem(dtype, 75), blocks)


@pytest.mark.parametrize("dtype", DTYPES)
def test_topk_keeps_the_order_of_ties_infinities_and_zeros(dtype):
    problem = TopKProblem(dtype, 101)
    edges = [np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, np.finfo(problem.src.dtype).smallest_subnormal]
    problem.src[...] = np.random.default_rng(1).choice(edges, problem.src.shape)
    problem.src[: len(edges)] = np.array(edges)[:, None]
    problem.src[:, kernels.TOPK_COLUMNS :] = np.nan
    problem.idx = problem.idx * 4_000_000 + 7
    assert_finds_the_top(dtype, problem)


@pytest.mark.parametrize("dtype", DTYPES)
def test_auto_topk_runs_on_a5(dtype):
    assert_finds_the_top(dtype, TopKProblem(dtype, 101), modes=["auto"], arch="a5")


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_compiler_overlaps_loads_and_stores_as_well_as_the_author(dtype):
    manual, auto = (
        profile(Program(compiled(kernels.topk(mode, dtype), None).function), [480], 48).cycles
        for mode in MODES
    )
    assert auto <= 1.02 * manual


@pytest.mark.parametrize("flag", ["<PIPE_MTE2>, <PIPE_V>", "<PIPE_MTE3>, <PIPE_V>"])
def test_manual_topk_races_without_a_flag(flag):
    lines = kernels.topk("manual", "f32").read_text().splitlines()
    kernel = ptoc.compile("\n".join(line for line in lines if flag not in line))
    with pytest.raises(ptoc.KernelFault, match="race"):
        kernel(*TopKProblem("f32", 3).arguments)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_transpose_keeps_every_bit_pattern(arch):
    for src in np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 64, 64):
        dst = np.zeros_like(src)
        compiled(kernels.TRANSPOSE, arch)(src, dst)
        assert dst.tobytes() == src.T.tobytes()


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_ptoas_accepts_the_compiled_kernel(path):
    assert_accepted(compiled(path, None).ir)


def test_demo_reports_each_kernel(monkeypatch):
    monkeypatch.setattr(demo, "ROWS", 96)
    monkeypatch.setattr(demo, "TOKENS", 64)
    result = CliRunner().invoke(demo.command)
    assert result.exit_code == 0, result.output
    assert result.output.count("equal to NumPy's") == len(PATHS)
    assert "prologue" in result.output and "of NumPy's in f64" in result.output


def test_demo_fails_on_a_wrong_result(monkeypatch):
    monkeypatch.setattr(demo, "ROWS", 2)
    by_numpy = TopKProblem.by_numpy
    monkeypatch.setattr(
        TopKProblem, "by_numpy", lambda self: [part[::-1] for part in by_numpy(self)]
    )
    result = CliRunner().invoke(demo.command)
    assert result.exit_code == 1
    assert "topk_manual_f32.mlir differ" in result.output
