"""`ptoc run`."""

import math
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import click
import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from ptoc.dialects.types import PtrType
from ptoc.interp.arguments import argument_name
from ptoc.interp.values import NUMPY_TYPES, Array
from ptoc.passes.modes import Mode
from ptoc.tools import arrays, options
from ptoc.tools.arrays import ArrayFile
from ptoc.tools.files import refuse_to_overwrite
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
    _check_outputs(list(saved.values()), [options.source_path(file), *(f.path for f in read)])
    expected = {argument: arrays.read_array(argument, f) for argument, f in golden.items()}
    for argument in function.args:
        values[argument] = _argument(argument, values, saved.get(argument), expected.get(argument))

    with progress_line("running") as progress:
        kernel[blocks](*map(values.get, function.args), check=not no_check, progress=progress)

    contents = defaultdict[str, dict[str, Array]](dict)
    for argument, output in saved.items():
        contents[output.path][output.key or argument_name(argument)] = values[argument]
    for path, named in contents.items():
        arrays.write_arrays(path, named)
    matches = [_compare(a, values[a], want, tolerance) for a, want in expected.items()]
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


def _check_outputs(outputs: list[ArrayFile], inputs: list[str]) -> None:
    """Finds before the run what would stop some of the files from being written after it."""
    paths = [Path(output.path).resolve() for output in outputs]
    for output, path in zip(outputs, paths, strict=True):
        refuse_to_overwrite(output.path, *inputs)
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else "its folder does not exist"
            raise click.UsageError(f"cannot write {output.path}: {cause}")
        sharing = [other for other, at in zip(outputs, paths, strict=True) if at == path]
        keys = [other.key for other in sharing if other.key]
        one_archive = path.suffix == ".npz" and len({other.path for other in sharing}) == 1
        if len(sharing) > 1 and not (one_archive and len(set(keys)) == len(keys)):
            raise click.UsageError(f"--out names {output.path} twice")


def _argument(
    argument: BlockArgument,
    given: dict[BlockArgument, Any],
    output: ArrayFile | None,
    expected: Array | None,
) -> Any:
    name, shape = argument_name(argument), output and output.shape
    if argument in given:
        if shape and math.prod(shape) != given[argument].size:
            raise click.UsageError(f"--in and --out give {name} different numbers of elements")
        return given[argument].reshape(shape) if shape else given[argument]
    if shape:
        return arrays.zeros(argument, shape)
    if expected is not None:
        return arrays.zeros(argument, expected.shape)
    pointer = isinstance(argument.type, PtrType)
    how = f"--in {name}=FILE or --out {name}=FILE:SHAPE" if pointer else f"--in {name}=NUMBER"
    raise click.UsageError(f"{name} ({argument.type}) has no value: give {how}")


def _compare(argument: BlockArgument, got: Array, want: Array, tolerance: float) -> bool:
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
        click.echo(f"{name}: all {got.size} elements match")
        return True
    click.echo(f"{name}: {count} of {got.size} elements differ", err=True)
    for at in np.argwhere(wrong)[:_SHOWN_DIFFERENCES].tolist():
        click.echo(f"  {name}{at} is {got[*at]!s}, expected {want[*at]!s}", err=True)
    return False
