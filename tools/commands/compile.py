"""`ptoc compile`."""

import click

from ptoc.passes.modes import Mode
from ptoc.passes.pipeline import run_pipeline
from ptoc.tools import options
from ptoc.tools.files import refuse_to_overwrite, write_text
from ptoc.tools.ptoas import emit_cpp


@click.command("compile")
@options.file
@options.arch
@options.mode
@options.replan
@click.option(
    "--emit",
    type=click.Choice(["pto", "cpp"]),
    default="pto",
    help="PTO text, or the C++ that ptoas makes of it.",
)
@click.option("--explain", is_flag=True, help="Say what was done to each loop, and why.")
@options.output
def command(
    file: str,
    arch: str | None,
    mode: Mode | None,
    replan: bool,
    emit: str,
    explain: bool,
    output: str,
) -> None:
    """Place, double-buffer and synchronise a kernel."""
    refuse_to_overwrite(output, options.source_path(file))
    module = options.load_module(file, arch)
    remarks = run_pipeline(module, mode, replan)
    if explain:
        for remark in remarks:
            click.echo(remark, err=True)
    write_text(output, emit_cpp(module) if emit == "cpp" else str(module))
