"""`ptoc check`."""

import json
import sys
from collections.abc import Iterator
from typing import Any

import click
from xdsl.dialects.func import FuncOp

from ptoc.checking import Verdict, check, diagnostic_json
from ptoc.diagnostics import ArgumentError, PtocError
from ptoc.dialects.entries import kernels
from ptoc.interp.explore import STEPS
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
    help="Check a launch of just this many blocks.",
)
@click.option("--in", "inputs", multiple=True, metavar="NAME=NUMBER", help="A known scalar.")
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    default=STEPS,
    show_default=True,
    help="The tile ops and loop iterations to spend on runs of each function.",
)
@click.option("--require-proof", is_flag=True, help="Fail unless every function is proved.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdicts and findings as JSON.")
def command(
    files: tuple[str, ...],
    arch: str | None,
    mode: Mode | None,
    replan: bool,
    entry: str | None,
    blocks: int | None,
    inputs: tuple[str, ...],
    steps: int,
    require_proof: bool,
    as_json: bool,
) -> None:
    """Prove kernels safe, or find their faults, with no data."""

    def verdicts(file: str) -> Iterator[Verdict]:
        kernel = options.load_kernel(file, arch, mode, entry, replan)
        functions = ([] if entry else kernels(kernel.module)) or [kernel.function]
        if strays := [text for text in inputs if not any(_takes(f, text) for f in functions)]:
            raise click.UsageError(f"--in {strays[0]}: no function in {file} has such a scalar")
        for function in functions:
            given = arrays.read_inputs(function, [t for t in inputs if _takes(function, t)])
            known = {scalar: bind_argument(scalar, value) for scalar, value in given.items()}
            with progress_line("checking") as progress:
                verdict = check(function, known, blocks, steps, progress)
            yield verdict

    reports, has_failed = list[dict[str, Any]](), False
    for file in files:
        name = click.format_filename(file)
        try:
            for verdict in verdicts(file):
                has_failed |= not verdict.proved if require_proof else bool(verdict.errors)
                if as_json:
                    reports.append({"file": name, **verdict.as_json()})
                    continue
                for diagnostic in verdict.diagnostics:
                    click.echo(diagnostic, err=True)
                click.echo(f"{name}: {verdict}")
        except ArgumentError:
            raise
        except PtocError as error:
            has_failed = True
            reports.append(
                {"file": name, "verdict": "error", "error": diagnostic_json(error.diagnostic)}
            )
            click.echo(error, err=True)
    if as_json:
        click.echo(json.dumps(reports, indent=2))
    sys.exit(1 if has_failed else 0)


def _takes(function: FuncOp, assignment: str) -> bool:
    return assignment.partition("=")[0].removeprefix("%") in scalars_by_name(function)
