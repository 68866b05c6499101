"""The official compiler as a judge. It has wheels only for Linux, and for Python up to 3.12."""

import subprocess
import sys
from pathlib import Path

import pytest

PTOAS = Path(sys.executable).with_name("ptoas")


def need_ptoas():
    if not PTOAS.exists():
        pytest.skip("ptoas 0.80 is not installed")


def assert_accepted(text, arch="a3"):
    need_ptoas()
    command = [PTOAS, "-", "--pto-level=level3", f"--pto-arch={arch}"]
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
