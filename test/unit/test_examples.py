"""Every example runs, and checks itself against NumPy."""

import re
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


@pytest.mark.parametrize("page", ["language.md", "operators.md"])
def test_the_code_in_the_manual_runs(page, tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S))
    assert "assert" in code
    (script := tmp_path / "manual.py").write_text(code)
    run_path(str(script))
