"""`ptoc profile`."""

from os.path import realpath

import click

from ptoc.dialects.entries import is_supplied
from ptoc.interp.runtime.arguments import is_scalar
from ptoc.interp.timing import export
from ptoc.passes.modes import Mode
from ptoc.tools import arrays, options
from ptoc.tools.files import check_output, write_files


@click.command(
    "profile",
    epilog=options.examples(
        "ptoc profile scale.mlir --in rows=4096",
        "ptoc profile scale.mlir --in rows=4096 --html profile.html --trace trace.json",
    ),
)
@options.file
@options.arch
@options.mode
@options.replan
@options.entry
@options.blocks
@options.inputs
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--trace", metavar="OUT", help="Write a timeline that Perfetto opens.")
@click.option("--html", metavar="OUT", help="Write a page with the timeline and a memory map.")
def command(
    file: str,
    arch: str | None,
    mode: Mode | None,
    replan: bool,
    entry: str | None,
    blocks: int,
    inputs: tuple[str, ...],
    as_json: bool,
    trace: str | None,
    html: str | None,
) -> None:
    """Model how long a kernel takes, and show where the time goes.

    Every scalar needs an --in. An array needs one only if control flow or addresses depend on it.
    """
    if trace and html and realpath(trace) == realpath(html):
        raise click.UsageError(f"--trace and --html both name {html}")
    if as_json and "-" in (trace, html):
        raise click.UsageError("--json takes standard output: give a file for the other")
    kernel = options.load_kernel(file, arch, mode, entry, replan)
    function = kernel.function
    given = arrays.read_inputs(function, inputs)
    given = arrays.extents(function, given) | given
    for argument in function.args:
        if argument not in given and is_scalar(argument) and not is_supplied(argument):
            raise arrays.no_value(argument)
    read = [arrays.ArrayFile.parse(text.partition("=")[2]).path for text in inputs]
    outputs = {path: to for path, to in ((trace, export.as_trace), (html, export.as_html)) if path}
    for path in outputs:
        check_output(path, options.source_path(file), *read)

    result = kernel.profile(*map(given.get, function.args), blocks=blocks)
    write_files({path: render(result) for path, render in outputs.items()})
    if "-" not in outputs:
        click.echo(export.as_json(result) if as_json else f"{result}\n", nl=False)
