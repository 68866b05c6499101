"""`ptoc run`."""

import math
import os
import sys
from collections import defaultdict
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

import ptoc
from ptoc.dialects.entries import is_supplied
from ptoc.dialects.pto.types import PtrType
from ptoc.interp.machine.values import Array
from ptoc.interp.runtime.arguments import argument_name
from ptoc.passes.modes import Mode
from ptoc.tools import arrays, options
from ptoc.tools.arrays import ArrayFile
from ptoc.tools.comparison import compare
from ptoc.tools.files import check_output, write_files
from ptoc.tools.progress import progress_line
from ptoc.tools.recordings import keyed, recordings_by_file


@click.command(
    "run",
    epilog=options.examples(
        "ptoc run scale.mlir --in x=x.npy --out y=y.npy:64x1024",
        "ptoc run softmax.py --in x=x.npy --expect y=y.npy --tolerance 1e-5",
    ),
)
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
    help="Save an array after the run. It starts as zeros of SHAPE, such as 64x1024, "
    "unless --in or --expect gives it a size.",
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
    metavar="SHARE",
    help="For --expect: the error allowed, as a share of the largest value. Default: equal bits.",
)
@click.option("--no-check", is_flag=True, help="Check only bounds, and not races or other faults.")
@click.option("--stop-at-nan", is_flag=True, help="Stop at the first NaN or infinity that matters.")
@click.option(
    "--record",
    "recordings",
    multiple=True,
    metavar="TILE=FILE.npz",
    help="Save a tile each time it is written. TILE is its name, or a line of the kernel.",
)
@click.option(
    "--debug-block",
    "debug_blocks",
    type=int,
    multiple=True,
    metavar="N",
    help="Print, record and stop at a NaN only in this block. May be repeated.",
)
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
    stop_at_nan: bool,
    recordings: tuple[str, ...],
    debug_blocks: tuple[int, ...],
) -> None:
    """Compile a kernel and run it on arrays in files.

    Each argument needs an --in, an --out or an --expect, under its name in the kernel or as arg0,
    arg1 and so on. A number that is the extent of an array may be left out.
    """
    kernel = options.load_kernel(file, arch, mode, entry, replan)
    function = kernel.function
    values = arrays.read_inputs(function, inputs)
    saved, golden = _files(function, "--out", outputs), _files(function, "--expect", expectations)
    read = [*_files(function, "--in", inputs).values(), *golden.values()]
    contents, archives = _by_file(saved), recordings_by_file(recordings)
    paths = [*(output.path for output in contents), *archives]
    if len({*map(os.path.realpath, paths)}) < len(paths):
        raise click.UsageError("--record needs a file that nothing else is written to")
    for path in paths:
        check_output(path, options.source_path(file), *(f.path for f in read))
    expected = {argument: arrays.read_array(argument, f) for argument, f in golden.items()}
    for argument in saved | golden:
        values[argument] = _result(argument, values, saved.get(argument), expected.get(argument))
    values = arrays.extents(function, values) | values
    for argument in function.args:
        if argument not in values and not is_supplied(argument):
            raise arrays.no_value(argument)

    recorded = [tile for tiles in archives.values() for tile in tiles]
    debug = None
    if expected or stop_at_nan or recorded or debug_blocks:
        debug = ptoc.Debug(blocks=debug_blocks or None, stop_at_nan=stop_at_nan, record=recorded)
    is_piped = "-" in paths
    with (
        progress_line("running") as progress,
        redirect_stdout(sys.stderr if is_piped else sys.stdout),
    ):
        given = map(values.get, function.args)
        kernel[blocks](*given, check=not no_check, progress=progress, debug=debug)

    written = {
        output: {key: values[argument] for key, argument in named.items()}
        for output, named in contents.items()
    }
    for path, tiles in archives.items():
        written[ArrayFile.parse(path)] = keyed(debug.records if debug else (), tiles)
    write_files({f.path: partial(arrays.write_arrays, f, named) for f, named in written.items()})
    if debug:
        pairs = expected.items()
        matches = [compare(a, values[a], want, tolerance, is_piped, debug) for a, want in pairs]
        sys.exit(0 if all(matches) else 1)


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
    raise click.UsageError(
        f"{name} ({argument.type}) has no value, so --out needs its shape, "
        f"as in --out {name}={name}.npy:64x1024"
    )
