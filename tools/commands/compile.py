"""`ptoc compile`."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click
from xdsl.dialects.builtin import StringAttr

from ptoc.api import Kernel
from ptoc.diagnostics import Diagnostic, PtocError
from ptoc.dialects.entries import kernels
from ptoc.dialects.module import functions
from ptoc.passes.modes import Mode, is_manual
from ptoc.tools import options
from ptoc.tools.files import SPLIT, check_output, make_folder, write_files
from ptoc.tools.parallel import map_files


class _Compiled(NamedTuple):
    text: str | None
    """None if the kernel is faulty."""
    reports: list[Diagnostic | PtocError]


@dataclass(frozen=True)
class _Compiler:
    arch: str | None
    mode: Mode | None
    replan: bool
    entry: str | None
    emit: str
    explain: bool
    no_check: bool

    def __call__(self, file: str) -> _Compiled:
        module, emit = options.load_module(file, self.arch), self.emit
        # Auto mode's own faults are looked for only on the way to an NPU, to keep compiling quick.
        checked = {
            f.sym_name for f in functions(module) if emit != "pto" or is_manual(f, self.mode)
        }
        kernel = Kernel.compiled(module, self.entry, self.mode, self.replan)
        reports: list[Diagnostic | PtocError] = [*kernel.remarks] if self.explain else []
        if checked and not self.no_check:
            reports += _refusals(kernel, checked)
        if any(isinstance(report, PtocError) for report in reports):
            return _Compiled(None, reports)
        if emit == "pto":
            return _Compiled(str(module), reports)
        from ptoc.ptoas.cpp import emit_cpp

        module = kernel.export(check=False)
        return _Compiled(emit_cpp(module) if emit == "cpp" else str(module), reports)


@click.command(
    "compile",
    epilog=options.examples(
        "ptoc compile scale.mlir --explain -o placed.mlir",
        "ptoc compile softmax.py:softmax --emit cpp -o softmax.cpp",
        "ptoc compile kernels/*.pto -o build/",
    ),
)
@options.files
@options.arch
@options.mode
@options.replan
@options.entry
@click.option(
    "--emit",
    type=click.Choice(["pto", "npu", "cpp"]),
    default="pto",
    help="pto: PTO text, the default. npu: the same, checked and ready for the vendor's tools. "
    "cpp: the C++ that ptoas makes of that.",
)
@options.explain
@click.option("--no-check", is_flag=True, help="Compile the kernel even if it is faulty.")
@options.output
def command(
    files: tuple[str, ...],
    arch: str | None,
    mode: Mode | None,
    replan: bool,
    entry: str | None,
    emit: str,
    explain: bool,
    no_check: bool,
    output: str,
) -> None:
    """Give kernels their addresses, double buffers and flags.

    With several files, or a final slash, OUT is a folder, and each result is named as its source.
    """
    compiler = _Compiler(arch, mode, replan, entry, emit, explain, no_check)
    outputs = _outputs(files, output, ".cpp" if emit == "cpp" else ".pto")
    has_failed, separator = False, ""
    for path, result in zip(outputs, map_files(compiler, files), strict=True):
        text, reports = (None, [result]) if isinstance(result, PtocError) else result
        for report in reports:
            click.echo(report, err=True)
        has_failed |= text is None
        if text is not None:
            write_files({path: separator + text})
            separator = f"{SPLIT}\n" if path == "-" else ""
    sys.exit(has_failed)


def _outputs(files: Sequence[str], output: str, suffix: str) -> list[str]:
    """Where each file's result goes."""
    sources = [*map(options.source_path, files)]
    if output == "-" or (len(files) == 1 and not output.endswith(os.sep)):
        check_output(output, *sources)
        return [output] * len(files)
    owners = dict[str, str]()
    for file in files:
        if (path := str(Path(output, options.kernel_name(file) + suffix))) in owners:
            raise click.UsageError(f"{owners[path]} and {file} would both be written to {path}")
        owners[path] = file
    make_folder(output)
    for path in owners:
        check_output(path, *sources)
    return [*owners]


def _refusals(kernel: Kernel, names: set[StringAttr]) -> Iterator[Diagnostic | PtocError]:
    # Imported here because compiling in auto mode never needs NumPy.
    from ptoc.checking import refusals

    halves = {name.data.removesuffix("_aic").removesuffix("_aiv") for name in names}
    for function in kernels(kernel.module):
        if function.sym_name in names or function.sym_name.data in halves:
            for reports in refusals(function, kernel.is_automatic):
                yield from reports
