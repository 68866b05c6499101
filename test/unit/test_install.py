"""Each way of installing gives working commands outside the checkout. Run by `make dist-test`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel_from_sdist(source):
    run(sys.executable, "-m", "build", "--outdir", source.parent / "dist", cwd=source)
    (wheel,) = source.parent.glob("dist/*.whl")
    return wheel


def git_repository(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "test"]):
        run("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


def shipped(package):
    """The files of a package, through its links."""
    return {
        Path(folder, name).relative_to(package)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if not name.endswith(".pyc")
    }


@pytest.mark.parametrize("publish", [wheel_from_sdist, git_repository])
def test_an_install_works_outside_the_checkout(publish, tmp_path):
    source, scripts = tmp_path / "source", tmp_path / "venv" / "bin"
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    shutil.copytree(ROOT, source, symlinks=True, ignore=leftovers)
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    pip = sys.executable, "-m", "pip", "--python", scripts / "python"
    run(*pip, "install", "--no-compile", publish(source), cwd=tmp_path)
    shutil.rmtree(source)

    (package,) = tmp_path.glob("venv/lib/*/site-packages/ptoc")
    assert shipped(package) == shipped(ROOT / "ptoc") >= {Path("py.typed")}
    assert list(package.parent.glob("ptoc-*.dist-info/licenses/LICENSE"))

    assert "equal to NumPy's" in run(scripts / "ptoc", "demo", cwd=tmp_path)
    kernel = package / "kernels" / "topk_auto_f32.mlir"
    passes = "pto-add-scratch,pto-plan-memory,pto-insert-sync"
    assert "pto.set_flag" in run(scripts / "ptoc-opt", kernel, "-p", passes, cwd=tmp_path)
    page = run(scripts / "ptoc", "profile", kernel, "--in", "rows=8", "--html", "-", cwd=tmp_path)
    assert "<script" in page
