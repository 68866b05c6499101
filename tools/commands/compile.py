"""`ptoc compile`."""

import sys

import click
from xdsl.dialects.builtin import StringAttr

from ptoc.api import Kernel
from ptoc.dialects.entries import kernels
from ptoc.dialects.module import Module, functions
from ptoc.passes.modes import Mode, is_manual
from ptoc.passes.pipeline import run_pipeline
from ptoc.ptoas.cpp import emit_cpp
from ptoc.tools import options
from ptoc.tools.files import check_output, write_files


@click.command("compile")
@options.file
@options.arch
@options.mode
@options.replan
@options.entry
@click.option(
    "--emit",
    type=click.Choice(["pto", "npu", "cpp"]),
    default="pto",
    help="PTO text; the same, checked and ready to launch; or the C++ that ptoas makes of that.",
)
@click.option("--explain", is_flag=True, help="Say what was done to each loop, and why.")
@click.option("--no-check", is_flag=True, help="Compile the kernel even if it is faulty.")
@options.output
def command(
    file: str,
    arch: str | None,
    mode: Mode | None,
    replan: bool,
    entry: str | None,
    emit: str,
    explain: bool,
    no_check: bool,
    output: str,
) -> None:
    """Place, double-buffer and synchronise a kernel."""
    check_output(output, options.source_path(file))
    module = options.load_module(file, arch)
    # Auto mode's own faults are looked for only on the way to an NPU, to keep compiling quick.
    checked = {f.sym_name for f in functions(module) if emit != "pto" or is_manual(f, mode)}
    kernel = Kernel(module, entry, run_pipeline(module, mode, replan))
    for remark in kernel.remarks if explain else ():
        click.echo(remark, err=True)
    if checked and not no_check:
        _refuse_if_faulty(module, checked)
    module = module if emit == "pto" else kernel.export(check=False)
    write_files({output: emit_cpp(module) if emit == "cpp" else str(module)})


def _refuse_if_faulty(module: Module, names: set[StringAttr]) -> None:
    # Imported here because compiling in auto mode never needs NumPy.
    from ptoc.interp.explore import certain_faults

    checked = (function for function in kernels(module) if function.sym_name in names)
    if faults := [fault for function in checked for fault in certain_faults(function)]:
        click.echo("\n".join(map(str, faults)), err=True)
        sys.exit(1)
