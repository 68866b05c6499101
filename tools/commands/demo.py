"""`ptoc demo`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import numpy as np

from ptoc import api, kernels, ops
from ptoc.kernels.problems import TopKProblem

ROWS = 4800
BLOCKS = 48
TOKENS, HEAD = 512, 128
ATTENTION_TOLERANCE = 1e-3
"""The weights and the result are rounded to f16."""

_Result = TypeVar("_Result")


def _timed(work: Callable[[], _Result]) -> tuple[_Result, str]:
    start = time.perf_counter()
    result = work()
    return result, f"{(time.perf_counter() - start) * 1e3:.0f} ms"


def _say(label: str, text: str) -> None:
    click.echo(f"  {label:<10}{text}")


def _show(
    path: Path, blocks: int, arguments: tuple[Any, ...], is_right: Callable[[], bool]
) -> None:
    click.echo(f"\n{path.name}")
    module, took = _timed(lambda: api.parse(path))
    _say("read", took)
    kernel, took = _timed(lambda: api.compile(module))
    _say("compiled", took)
    for remark in kernel.remarks:
        _say("", remark.message)
    _, took = _timed(lambda: kernel[blocks](*arguments))
    _say("ran", f"{took}, and the checks found no fault")
    if not is_right():
        raise click.ClickException(f"the results of {path.name} differ from NumPy's")
    _say("results", "equal to NumPy's, bit for bit")


def _topk(dtype: str) -> None:
    problem = TopKProblem(dtype, ROWS)
    expected, took = _timed(problem.by_numpy)
    shape = f"{ROWS} x {kernels.TOPK_COLUMNS} {dtype}"
    click.secho(f"Top {problem.k} of each row of {shape}, on {BLOCKS} blocks", bold=True)
    _say("NumPy", f"{took} for a stable argsort and a take")
    for mode in ("manual", "auto"):
        problem.values[...] = problem.indices[...] = 0
        path = kernels.topk(mode, dtype)
        _show(path, BLOCKS, problem.arguments, lambda: problem.holds(*expected))
    click.echo()


def _attention() -> None:
    click.secho(
        f"\nAttention over {TOKENS} tokens of {HEAD} f16, on cube and vector cores", bold=True
    )
    q, k, v = np.random.default_rng(0).standard_normal((3, TOKENS, HEAD)).astype(np.float16)
    result, took = _timed(lambda: ops.attention(q, k, v))
    _say("ran", f"{took} with tuning and compiling, and the checks found no fault")
    weights = np.exp(q.astype(np.float64) @ k.T * HEAD**-0.5)
    error = np.abs(result - weights / weights.sum(1, keepdims=True) @ v).max()
    if not error < ATTENTION_TOLERANCE:
        raise click.ClickException(f"the results of attention differ from NumPy's by {error}")
    _say("results", f"within {error:.0e} of NumPy's in f64")


@click.command("demo")
def command() -> None:
    """Run top-k, a transpose and attention against NumPy."""
    for dtype in kernels.TOPK_K:
        _topk(dtype)
    click.secho("Transpose of 64 x 64 f16, on 1 block", bold=True)
    src = np.random.default_rng(0).integers(1 << 16, size=(64, 64), dtype=np.uint16).view("f2")
    dst = np.zeros_like(src)
    _show(kernels.TRANSPOSE, 1, (src, dst), lambda: dst.tobytes() == src.T.tobytes())
    _attention()
    click.echo(f"\nThe times are this computer's. The kernels are in {kernels.TRANSPOSE.parent}.")
