"""`ptoc run`."""

import math
import os
import sys
from collections import defaultdict
from functools import partial
from typing import Any

import click
import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from ptoc.dialects.entries import is_supplied
from ptoc.dialects.pto.types import PtrType
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.runtime.arguments import argument_name
from ptoc.passes.modes import Mode
from ptoc.tools import arrays, options
from ptoc.tools.arrays import ArrayFile
from ptoc.tools.files import check_output, write_files
from ptoc.tools.progress import progress_line

_SHOWN_DIFFERENCES = 8


@click.command("run")
@options.file
@options.arch
@options.mode
@options.replan
@options.entry
@options.blocks
@options.inputs
@click.option(
    "--out",
    "outputs",
    multiple=True,
    metavar="NAME=FILE[:SHAPE]",
    help="Save an array after the run. It starts as zeros of SHAPE unless --in gives it.",
)
@click.option(
    "--expect",
    "expectations",
    multiple=True,
    metavar="NAME=FILE",
    help="Compare an array with a golden file after the run.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=0.0,
    help="For --expect: the error allowed, as a share of the largest value. Default: equal bits.",
)
@click.option("--no-check", is_flag=True, help="Skip the ordering checks.")
def command(
    file: str,
    arch: str | None,
    mode: Mode | None,
    replan: bool,
    entry: str | None,
    blocks: int,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    expectations: tuple[str, ...],
    tolerance: float,
    no_check: bool,
) -> None:
    """Compile a kernel and run it on arrays in files."""
    kernel = options.load_kernel(file, arch, mode, entry, replan)
    function = kernel.function
    values = arrays.read_inputs(function, inputs)
    saved, golden = _files(function, "--out", outputs), _files(function, "--expect", expectations)
    read = [*_files(function, "--in", inputs).values(), *golden.values()]
    contents = _by_file(saved)
    for output in contents:
        check_output(output.path, options.source_path(file), *(f.path for f in read))
    expected = {argument: arrays.read_array(argument, f) for argument, f in golden.items()}
    for argument in saved | golden:
        values[argument] = _result(argument, values, saved.get(argument), expected.get(argument))
    values = arrays.extents(function, values) | values
    for argument in function.args:
        if argument not in values and not is_supplied(argument):
            raise arrays.no_value(argument)

    with progress_line("running") as progress:
        kernel[blocks](*map(values.get, function.args), check=not no_check, progress=progress)

    write_files(
        {
            output.path: partial(
                arrays.write_arrays, output, {k: values[a] for k, a in named.items()}
            )
            for output, named in contents.items()
        }
    )
    is_piped = any(output.path == "-" for output in contents)
    matches = [_compare(a, values[a], want, tolerance, is_piped) for a, want in expected.items()]
    if not all(matches):
        sys.exit(1)


def _files(function: FuncOp, option: str, texts: tuple[str, ...]) -> dict[BlockArgument, ArrayFile]:
    given = arrays.assignments(function, option, texts)
    return {
        argument: ArrayFile.parse(text)
        for argument, text in given.items()
        if (option != "--in" or isinstance(argument.type, PtrType))
        and arrays.element_type(argument)
    }


def _by_file(saved: dict[BlockArgument, ArrayFile]) -> dict[ArrayFile, dict[str, BlockArgument]]:
    """What goes into each file, by key. Only an archive holds several arrays."""
    first, contents = dict[str, ArrayFile](), defaultdict[ArrayFile, dict[str, BlockArgument]](dict)
    for argument, output in saved.items():
        named = contents[first.setdefault(os.path.realpath(output.path), output)]
        key = output.key or argument_name(argument)
        if key in named or (named and not output.ends_in(".npz")):
            raise click.UsageError(f"--out names {output.path} twice")
        named[key] = argument
    return contents


def _result(
    argument: BlockArgument,
    given: dict[BlockArgument, Any],
    output: ArrayFile | None,
    expected: Array | None,
) -> Array:
    """What an array that is saved or compared starts as."""
    name, shape = argument_name(argument), output and output.shape
    if argument in given:
        if shape and math.prod(shape) != given[argument].size:
            raise click.UsageError(f"--in and --out give {name} different numbers of elements")
        return given[argument].reshape(shape) if shape else given[argument]
    if shape:
        return arrays.zeros(argument, shape)
    if expected is not None:
        return arrays.zeros(argument, expected.shape)
    raise arrays.no_value(argument)


def _compare(
    argument: BlockArgument, got: Array, want: Array, tolerance: float, is_piped: bool
) -> bool:
    name, dtype = argument_name(argument), NUMPY_TYPES[arrays.element_type(argument)]
    as_bits = want.dtype.kind in "iu" and (dtype.kind in "iu" or dtype.name == "bfloat16")
    if got.size != want.size or not (
        want.dtype == dtype or (as_bits and want.itemsize == dtype.itemsize)
    ):
        click.echo(
            f"{name}: {got.size} of {dtype}, but expected {want.size} of {want.dtype}", err=True
        )
        return False
    shape = max(got.shape, want.shape, key=len)
    got, want = got.reshape(shape).view(dtype), want.reshape(shape).view(dtype)
    wrong = got.view(f"u{dtype.itemsize}") != want.view(f"u{dtype.itemsize}")
    if tolerance:
        wide = want.astype(np.float64)
        slack = tolerance * np.abs(wide[np.isfinite(wide)]).max(initial=0)
        wrong &= ~np.isclose(got.astype(np.float64), wide, rtol=0, atol=slack, equal_nan=True)
    count = np.count_nonzero(wrong)
    if not count:
        click.echo(f"{name}: all {got.size} elements match", err=is_piped)
        return True
    click.echo(f"{name}: {count} of {got.size} elements differ", err=True)
    for at in np.argwhere(wrong)[:_SHOWN_DIFFERENCES].tolist():
        click.echo(f"  {name}{at} is {got[*at]!s}, expected {want[*at]!s}", err=True)
    return False
