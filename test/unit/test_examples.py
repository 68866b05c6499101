"""Every example runs, and checks itself against NumPy."""

from pathlib import Path
from runpy import run_path

import pytest
from language_tools import assert_ptoas_accepts

import ptoc.language as pl

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_matches_numpy_and_ptoas_accepts_its_kernels(path, capsys):
    names = run_path(str(path), run_name="__main__")
    assert "matches NumPy" in capsys.readouterr().out
    for kernel in names.values():
        if isinstance(kernel, pl.JitKernel):
            assert_ptoas_accepts(kernel)
