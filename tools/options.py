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
    type=click.Choice(["a3", "a5"]),
    help="The target. Default: the module's pto.target_arch, else a3.",
)
mode = click.option(
    "--mode",
    type=click.Choice(["auto", "manual"]),
    help="Default: manual for a function that holds a flag, event or buffer lock, else auto.",
)
replan = click.option("--replan", is_flag=True, help="Place the tiles of a placed kernel afresh.")
entry = click.option("--entry", metavar="NAME", help="The function to run, if there are several.")
blocks = click.option(
    "--blocks", type=click.IntRange(min=1), default=1, help="How many blocks to launch."
)
inputs = click.option(
    "--in",
    "inputs",
    multiple=True,
    metavar="NAME=VALUE",
    help="An argument, by name or as arg0: a number, or a .npy, .npz[:KEY] or raw .bin file.",
)
output = click.option("-o", "output", default="-", metavar="OUT", help="Default: standard output.")

_PYTHON_KERNEL = re.compile(r"(.+\.py):(\w+)")


def source_path(file: str) -> str:
    python = _PYTHON_KERNEL.fullmatch(file)
    return python[1] if python else file


def kernel_name(file: str) -> str:
    python = _PYTHON_KERNEL.fullmatch(file)
    return python[2] if python else Path(file).stem


def load_module(file: str, arch: str | None) -> Module:
    if python := _PYTHON_KERNEL.fullmatch(file):
        from ptoc.language import load_module as load_python

        read_source(python[1])  # A file that cannot be read is bad usage, whatever its kind.
        return load_python(Path(python[1]), python[2], arch)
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
