"""`ptoc check`."""

import sys
from collections.abc import Iterator

import click
from xdsl.dialects.func import FuncOp

from ptoc.diagnostics import ArgumentError, PtocError
from ptoc.dialects.entries import kernels
from ptoc.interp.explore import STEPS, Exploration, explore
from ptoc.interp.runtime.arguments import bind_argument, scalars_by_name
from ptoc.passes.modes import Mode
from ptoc.tools import arrays, options
from ptoc.tools.progress import progress_line


@click.command("check")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@options.arch
@options.mode
@options.replan
@click.option("--entry", metavar="NAME", help="Default: every function.")
@click.option(
    "--blocks",
    type=click.IntRange(min=1),
    help="Check a launch of this many blocks, and so races between them too.",
)
@click.option("--in", "inputs", multiple=True, metavar="NAME=NUMBER", help="A known scalar.")
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    default=STEPS,
    show_default=True,
    help="The tile ops and loop iterations to spend on each function.",
)
def command(
    files: tuple[str, ...],
    arch: str | None,
    mode: Mode | None,
    replan: bool,
    entry: str | None,
    blocks: int | None,
    inputs: tuple[str, ...],
    steps: int,
) -> None:
    """List the faults of kernels, with no data."""

    def surveys(file: str) -> Iterator[Exploration]:
        kernel = options.load_kernel(file, arch, mode, entry, replan)
        functions = ([] if entry else kernels(kernel.module)) or [kernel.function]
        if strays := [text for text in inputs if not any(_takes(f, text) for f in functions)]:
            raise click.UsageError(f"--in {strays[0]}: no function in {file} has such a scalar")
        for function in functions:
            given = arrays.read_inputs(function, [t for t in inputs if _takes(function, t)])
            known = {scalar: bind_argument(scalar, value) for scalar, value in given.items()}
            with progress_line("checking") as progress:
                found = explore(function, known, blocks, steps, progress)
            yield found

    faulty = False
    for file in files:
        try:
            for found in surveys(file):
                for problem in found.problems:
                    click.echo(problem.error, err=True)
                click.echo(f"{click.format_filename(file)}: {found}")
                faulty |= bool(found.errors)
        except ArgumentError:
            raise
        except PtocError as error:
            click.echo(error, err=True)
            faulty = True
    sys.exit(1 if faulty else 0)


def _takes(function: FuncOp, assignment: str) -> bool:
    return assignment.partition("=")[0].removeprefix("%") in scalars_by_name(function)
