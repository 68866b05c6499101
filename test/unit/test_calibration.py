"""The model still meets the vendor's measurements, and the manual shows its real errors."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_manual_shows_errors_that_are_within_their_limits():
    script = ROOT / "benchmarks/calibration.py"
    result = subprocess.run([sys.executable, "-X", "utf8", script], capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr
    topk, gemm, *_ = result.stdout.decode().strip().split("\n\n")
    manual = (ROOT / "docs/timing-model.md").read_text("utf-8")
    assert topk in manual
    assert gemm in manual


@pytest.mark.parametrize("name", ["attention", "convolution", "mx"])
def test_the_manual_shows_the_real_error_of_a_held_out_row(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from validation import TABLES, predict

    _, line = predict(TABLES[name], TABLES[name].rows[0])
    assert line in (ROOT / "docs/timing-model.md").read_text("utf-8")
