"""`ptoc check`."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import click
from xdsl.dialects.func import FuncOp

from ptoc.checking import Verdict, check, diagnostic_json
from ptoc.diagnostics import ArgumentError, Diagnostic, PtocError
from ptoc.dialects.entries import kernels
from ptoc.interp.explore import STEPS
from ptoc.interp.runtime.arguments import bind_argument, scalars_by_name
from ptoc.passes.modes import Mode
from ptoc.tools import arrays, options
from ptoc.tools.parallel import map_files
from ptoc.tools.progress import progress_line

_FAILED, _MISUSED = 1, 2
_TALLIED = {"proved": "proved", "not proved": "not proved", "fault": "faulty", "error": "refused"}


class _Outcome(NamedTuple):
    """For a function, or for a file that could not be checked."""

    status: int
    diagnostics: Sequence[Diagnostic]
    summary: str
    json: dict[str, Any]


def _refusal(status: int, report: Diagnostic) -> _Outcome:
    fields = {"verdict": "error", "error": diagnostic_json(report)}
    return _Outcome(status, [report], "refused, and not checked", fields)


@dataclass(frozen=True)
class _FileChecker:
    arch: str | None
    mode: Mode | None
    replan: bool
    entry: str | None
    blocks: int | None
    inputs: Sequence[str]
    steps: int
    require_proof: bool
    is_alone: bool
    """Whether there is only one file."""

    def __call__(self, file: str) -> list[_Outcome]:
        outcomes = list[_Outcome]()
        try:
            for verdict in self._verdicts(file):
                has_failed = not verdict.proved if self.require_proof else bool(verdict.errors)
                texts = verdict.diagnostics, str(verdict), verdict.as_json()
                outcomes.append(_Outcome(_FAILED * has_failed, *texts))
        except (ArgumentError, click.UsageError) as error:
            if self.is_alone:
                raise
            is_placed = isinstance(error, ArgumentError)
            report = error.diagnostic if is_placed else Diagnostic(None, str(error))
            outcomes.append(_refusal(_MISUSED, report))
        except PtocError as error:
            outcomes.append(_refusal(_FAILED, error.diagnostic))
        return outcomes

    def _verdicts(self, file: str) -> Iterator[Verdict]:
        kernel = options.load_kernel(file, self.arch, self.mode, self.entry, self.replan)
        functions = ([] if self.entry else kernels(kernel.module)) or [kernel.function]
        if strays := [text for text in self.inputs if not any(_takes(f, text) for f in functions)]:
            raise click.UsageError(f"--in {strays[0]}: no function in {file} has such a scalar")
        for function in functions:
            given = arrays.read_inputs(function, [t for t in self.inputs if _takes(function, t)])
            known = {scalar: bind_argument(scalar, value) for scalar, value in given.items()}
            with progress_line("checking") if self.is_alone else nullcontext() as progress:
                verdict = check(function, known, self.blocks, self.steps, progress)
            yield verdict


@click.command(
    "check",
    epilog=options.examples(
        "ptoc check scale.mlir",
        "ptoc check scale.mlir --in rows=60 --blocks 1",
        "ptoc check kernels/*.pto --require-proof",
    ),
)
@options.files
@options.arch
@options.mode
@options.replan
@click.option("--entry", metavar="NAME", help="The function to check. Default: every one.")
@click.option(
    "--blocks",
    type=click.IntRange(min=1),
    metavar="N",
    help="Check only a launch of N blocks.",
)
@click.option(
    "--in",
    "inputs",
    multiple=True,
    metavar="NAME=NUMBER",
    help="Check only this value of a scalar.",
)
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    default=STEPS,
    show_default=True,
    metavar="N",
    help="How long to search for a fault: tile ops and loop iterations, for each function.",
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
    """Prove kernels safe, or find their faults, with no data.

    Each function is proved, has faults, or is not proved though no fault was found. The last
    passes, unless you give --require-proof.
    """
    is_alone = len(files) == 1
    work = _FileChecker(arch, mode, replan, entry, blocks, inputs, steps, require_proof, is_alone)
    reports, worst = list[dict[str, Any]](), 0
    for name, found in zip(map(click.format_filename, files), map_files(work, files), strict=True):
        assert not isinstance(found, PtocError)
        for status, diagnostics, summary, fields in found:
            reports.append({"file": name, **fields})
            worst, is_refused = max(worst, status), "error" in fields
            for diagnostic in diagnostics if is_refused or not as_json else ():
                click.echo(diagnostic, err=True)
            if not (as_json or (is_alone and is_refused)):
                click.echo(f"{name}: {summary}")
    if as_json:
        click.echo(json.dumps(reports, indent=2))
    elif not is_alone:
        counts = Counter(report["verdict"] for report in reports)
        tally = (
            f"{counts[verdict]} {word}" for verdict, word in _TALLIED.items() if counts[verdict]
        )
        click.echo(f"{len(files)} files: {', '.join(tally)}")
    sys.exit(worst)


def _takes(function: FuncOp, assignment: str) -> bool:
    return assignment.partition("=")[0].removeprefix("%") in scalars_by_name(function)
