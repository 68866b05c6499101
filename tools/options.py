"""Options that several commands share, and the loading of the kernel that they describe."""

import re
from pathlib import Path

import click

from ptoc.api import Kernel
from ptoc.dialects.asm.parser import parse
from ptoc.dialects.module import Module
from ptoc.passes.modes import Mode
from ptoc.tools.files import read_source

file = click.argument("file")
files = click.argument("files", metavar="FILE...", nargs=-1, required=True)
arch = click.option(
    "--arch",
    type=click.Choice(["a3", "a5"], case_sensitive=False),
    help="The chip to compile for. Default: the module's pto.target_arch, else a3.",
)
mode = click.option(
    "--mode",
    type=click.Choice(["auto", "manual"]),
    help="Who synchronises the pipes: ptoc (auto), or the kernel's own flags (manual). "
    "Default: manual if the kernel has a flag, event or buffer lock.",
)
replan = click.option(
    "--replan", is_flag=True, help="Let ptoc choose new addresses for tiles that have them."
)
entry = click.option("--entry", metavar="NAME", help="The function to run, if there are several.")
blocks = click.option(
    "--blocks",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Launch N blocks: copies of the kernel, one to a core. Default: 1.",
)
inputs = click.option(
    "--in",
    "inputs",
    multiple=True,
    metavar="NAME=VALUE",
    help="Give an argument: a number, or a .npy, .npz[:KEY] or raw .bin file. Repeat it for each.",
)
output = click.option(
    "-o", "--output", default="-", metavar="OUT", help="Where to write. Default: standard output."
)
explain = click.option("--explain", is_flag=True, help="Say what the compiler did, and why.")


def examples(*lines: str) -> str:
    """An epilog, which Click must not wrap."""
    return "\n  ".join(["\b\nExamples:", *lines])


_PYTHON_KERNEL = re.compile(r"(.+\.py)(?:::?(\w*))?", re.IGNORECASE)


def source_path(file: str) -> str:
    python = _PYTHON_KERNEL.fullmatch(file)
    return python[1] if python else file


def kernel_name(file: str) -> str:
    python = _PYTHON_KERNEL.fullmatch(file)
    return (python and python[2]) or Path(source_path(file)).stem


def load_module(file: str, arch: str | None) -> Module:
    if python := _PYTHON_KERNEL.fullmatch(file):
        from ptoc.language import load_module as load_python

        read_source(python[1])  # A file that cannot be read is bad usage, whatever its kind.
        return load_python(Path(python[1]), python[2] or None, arch)
    text, name = read_source(file)
    return parse(text, arch, name)


def load_kernel(
    file: str,
    arch: str | None,
    mode: Mode | None = None,
    entry: str | None = None,
    replan: bool = False,
) -> Kernel:
    module = load_module(file, arch)
    return Kernel.compiled(module, entry, mode, replan)
