"""Errors and kernels pickle, threads launch at once, and the process is left as it was."""

import copy
import gc
import pickle
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ptoc
from ptoc.interp.checks import snapshots

SCALE = Path(__file__).parents[2] / "examples" / "scale.mlir"


def raised(work):
    with pytest.raises(ptoc.PtocError) as caught:
        work()
    return caught.value


def scale(rows, given=None):
    return ptoc.compile(SCALE)(*np.ones((2, given or rows, 1024), "f4"), rows)


@pytest.mark.parametrize(
    "work", [lambda: ptoc.parse("pto.tadd"), lambda: scale(16, 8), lambda: scale(1.5, 8)]
)
def test_errors_pickle_and_show_only_the_users_frames(work):
    error = raised(work)
    for twin in pickle.loads(pickle.dumps(error)), copy.deepcopy(error):
        assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))
    assert {frame.filename for frame in traceback.extract_tb(error.__traceback__)} == {__file__}


def test_kernels_and_launchers_pickle_after_they_have_run():
    kernel, (x, y) = ptoc.compile(SCALE), np.ones((2, 16, 1024), "f4")
    kernel(x, y, 16)
    assert pickle.loads(pickle.dumps(kernel)).ir == kernel.ir
    launcher = pickle.loads(pickle.dumps(kernel[1]))
    launcher(y, x, 16)
    assert (x == 4).all()
    assert str(raised(lambda: launcher(x, y, 24))) == str(raised(lambda: kernel(x, y, 24)))


def test_threads_launch_one_kernel_at_once():
    kernel, stdout = ptoc.compile(SCALE), sys.stdout

    def work(seed):
        x = np.full((8 * (seed % 5 + 20), 1024), seed, "f4")
        kernel(x, y := np.zeros_like(x), len(x))
        return (y == 2 * seed).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(40)))
    assert sys.stdout is stdout


def test_the_library_leaves_the_collector_alone(monkeypatch):
    for name in ("disable", "freeze", "set_threshold"):
        monkeypatch.setattr(gc, name, lambda *_: pytest.fail("the collector was touched"))
    assert scale(8) is None


def test_a_copy_that_cannot_be_made_is_an_error_and_changes_nothing(monkeypatch):
    def full():
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(snapshots, "_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(snapshots, "TemporaryFile", full)
    x = np.ones((8, 1024), "f4")
    assert "No space left on device" in str(raised(lambda: ptoc.compile(SCALE)(x, x, 8)))
    assert (x == 1).all()
