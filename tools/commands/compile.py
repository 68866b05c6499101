"""`ptoc compile`."""

import sys

import click
from xdsl.dialects.builtin import StringAttr

from ptoc.api import Kernel
from ptoc.dialects.entries import kernels
from ptoc.dialects.module import functions
from ptoc.passes.modes import Mode, is_manual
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
    kernel = Kernel.compiled(module, entry, mode, replan)
    for remark in kernel.remarks if explain else ():
        click.echo(remark, err=True)
    if checked and not no_check:
        _refuse_if_faulty(kernel, checked)
    module = module if emit == "pto" else kernel.export(check=False)
    write_files({output: emit_cpp(module) if emit == "cpp" else str(module)})


def _refuse_if_faulty(kernel: Kernel, names: set[StringAttr]) -> None:
    # Imported here because compiling in auto mode never needs NumPy.
    from ptoc.checking import refusals

    halves = {name.data.removesuffix("_aic").removesuffix("_aiv") for name in names}
    is_faulty = False
    for function in kernels(kernel.module):
        if function.sym_name in names or function.sym_name.data in halves:
            faults, warnings = refusals(function, kernel.is_automatic)
            for report in (*faults, *warnings):
                click.echo(report, err=True)
            is_faulty |= bool(faults)
    if is_faulty:
        sys.exit(1)
