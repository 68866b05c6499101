"""The manual is true: its commands and code run, and print what it shows."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from runpy import run_path

import pytest
from click.testing import CliRunner
from official import need_ptoas

from ptoc.tools.ptoc import main

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder that looks like the root of a checkout, and may be written in."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "ptoc").symlink_to(ROOT / "ptoc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def output_of(command):
    """A plain call of `ptoc` runs in this process, which spares it half a second."""
    if not re.fullmatch(r"ptoc [\w\s.,:=/-]*", command):
        return subprocess.getoutput(command)
    return CliRunner().invoke(main, shlex.split(command)[1:], catch_exceptions=False).output


@pages_with("console")
def test_commands_print_what_is_shown(page, checkout):
    shown = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M)
    assert shown
    for command, expected in shown:
        if "--emit cpp" in command:
            need_ptoas()
        printed = output_of(command).removesuffix("\n") + "\n"
        matches = doctest.OutputChecker().check_output(expected or "\n", printed, doctest.ELLIPSIS)
        assert matches, f"$ {command}\n{printed}"


@pages_with("python")
def test_code_runs(page, checkout):
    code = "\n".join(blocks(page, "python"))
    assert "assert" in code
    if "ptodsl" in code:
        need_ptoas()
    (script := checkout / "page.py").write_text(code)
    run_path(str(script))


@pages_with("mlir")
def test_kernels_are_the_examples(page):
    examples = [path.read_text() for path in (ROOT / "examples").glob("*.mlir")]
    assert all(any(block in example for example in examples) for block in blocks(page, "mlir"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"(?s)(`+).*?\1", "", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_lead_to_headings(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_op_reference_is_current():
    assert CliRunner().invoke(main, ["ops"]).output == (ROOT / "docs" / "ops.md").read_text()
