"""Runs the commands as a user would, in the current folder."""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from ptoc.tools import ptoc, ptoc_opt

EXAMPLES = Path(__file__).parents[2] / "examples"
SCALE = (EXAMPLES / "scale.mlir").read_text()
X = np.random.default_rng(0).standard_normal((16, 1024), np.float32)
RUN = "ptoc run scale.mlir --in rows=16"
_MAINS = {"ptoc": ptoc, "ptoc-opt": ptoc_opt}


def prepare(folder, monkeypatch):
    monkeypatch.chdir(folder)
    Path("scale.mlir").write_text(SCALE)
    np.save("x.npy", X)


def command(line, status=0, input=None):
    """Runs a command in this process, and gives its result. A traceback fails the test."""
    name, *arguments = line.split()
    result = CliRunner().invoke(_MAINS[name].main, arguments, input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refusal(line, status):
    """What a failing command says. It must leave every file as it was."""
    before = files()
    message = command(line, status).stderr
    assert files() == before
    return message


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def start(line, limits=None, **options):
    """Starts a command in a process of its own, with 2 GiB of memory and 60 s of CPU time."""
    name, *arguments = line.split()
    limits = {resource.RLIMIT_AS: 2 << 30, resource.RLIMIT_CPU: 60} | (limits or {})
    code = (
        "import os, resource, signal\n"
        "os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"for kind, most in {limits}.items(): resource.setrlimit(kind, (most, most))\n"
        f"from {_MAINS[name].__name__} import main; main()"
    )
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, "-B", "-c", code, *arguments], **options)


def capped(line, status=0, limits=None):
    """What a command that `start` starts says on standard error."""
    with start(line, limits) as process:
        _, message = process.communicate()
    assert process.returncode == status and "Traceback" not in message, message
    return message
