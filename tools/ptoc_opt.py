"""The `ptoc-opt` command."""

import re
import sys
from collections.abc import Callable, Iterator

import click
from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.exceptions import ArgSpecParseError

from ptoc.diagnostics import Diagnostic, PtocError
from ptoc.dialects.asm.limits import MAX_CHARACTERS
from ptoc.dialects.asm.parser import parse
from ptoc.dialects.verifier import verify
from ptoc.passes import pipeline
from ptoc.passes.base import Pass, Remark, by_function
from ptoc.passes.proof.prover import VerifySyncPass
from ptoc.tools import options
from ptoc.tools.expectations import mismatches
from ptoc.tools.files import SPLIT, check_output, read_source, reporting, write_files

PASSES = *pipeline.PASSES, VerifySyncPass


def _passes(spec: str) -> list[Pass]:
    available: dict[str, Callable[[], type[ModulePass]]] = {
        kind.name: (lambda kind=kind: kind) for kind in PASSES
    }
    try:
        return [p for p in PassPipeline.parse_spec(available, spec).passes if isinstance(p, Pass)]
    except (ValueError, ArgSpecParseError) as error:
        raise click.UsageError(f"{error}\nThe passes are: {', '.join(available)}") from None


def _chunks(text: str) -> Iterator[str]:
    """The parts between split markers, each padded so that it keeps its line numbers."""
    lines_before = 0
    for chunk in re.split(rf"^{SPLIT}[ \t]*$", text, flags=re.MULTILINE):
        yield "\n" * lines_before + chunk
        lines_before += chunk.count("\n")


def _pass_list() -> str:
    page = click.HelpFormatter(width=76)
    with page.section("Passes"):
        page.write_dl([(kind.name, (kind.__doc__ or "").splitlines()[0]) for kind in PASSES])
    return f"\b\n{page.getvalue()}"


@click.command(epilog=_pass_list(), context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("file", default="-")
@click.option(
    "-p",
    "--passes",
    "spec",
    default="",
    metavar="A,B{option=value}",
    help="The passes to run, in order.",
)
@options.arch
@options.output
@click.option("--split-input-file", is_flag=True, help=f"Treat each part between {SPLIT} alone.")
@click.option(
    "--verify-diagnostics", is_flag=True, help="Match errors with expected-error comments."
)
@click.option("--print-ir-after-all", is_flag=True, help="Print the IR after each pass, to stderr.")
@click.option("--print-debuginfo", is_flag=True, help="Print each op's place in the source.")
@options.explain
@reporting()
def main(
    file: str,
    spec: str,
    arch: str | None,
    output: str,
    split_input_file: bool,
    verify_diagnostics: bool,
    print_ir_after_all: bool,
    print_debuginfo: bool,
    explain: bool,
) -> None:
    """Read PTO text, run single passes on it, and print the result. `ptoc compile` runs them all.

    \b
    Example:
      ptoc-opt scale.mlir -p pto-plan-memory,pto-insert-sync
    """
    passes = _passes(spec)
    check_output(output, file)
    text, name = read_source(file)

    def transform(chunk: str, remarks: list[Remark]) -> str:
        module = parse(chunk, arch, name)
        for each in passes:
            remarks += each.run(module)
            if print_ir_after_all:
                click.echo(f"// IR after {each.name}\n{module}", err=True)
        if passes:
            verify(module)
        return module.text(locations=print_debuginfo)

    results, failed = list[str](), False
    for chunk in _chunks(text) if split_input_file and len(text) <= MAX_CHARACTERS else [text]:
        remarks, errors = list[Remark](), list[Diagnostic]()
        try:
            results.append(transform(chunk, remarks))
        except PtocError as error:
            errors.append(error.diagnostic)
        diagnostics = [*by_function(remarks), *errors]
        shown = mismatches(chunk, name, diagnostics) if verify_diagnostics else diagnostics
        for diagnostic in shown:
            failed |= diagnostic.severity == "error"
            if explain or diagnostic.severity == "error":
                click.echo(diagnostic, err=True)
    if not failed or output == "-":
        write_files({output: f"{SPLIT}\n".join(results)})
    sys.exit(failed)
