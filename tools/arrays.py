"""Kernel arguments on the command line: numbers, and arrays in .npy, .npz and raw .bin files."""

import math
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

from ptoc.dialects.dtypes import DType
from ptoc.dialects.types import PtrType
from ptoc.interp.arguments import argument_name
from ptoc.interp.values import NUMPY_TYPES, Array
from ptoc.tools.files import writing

_FILE = re.compile(
    r"(?P<path>.+?)(?:(?<=\.npz):(?P<key>[A-Za-z_]\w*))?(?::(?P<shape>\d+(?:x\d+)*))?"
)


class ArrayFile(NamedTuple):
    """`path`, `path:4800x1000`, or for an archive `path.npz:key`."""

    path: str
    key: str | None
    shape: tuple[int, ...] | None

    @classmethod
    def parse(cls, text: str) -> "ArrayFile":
        match = _FILE.fullmatch(text)
        if match is None:
            raise click.UsageError(f"expected the name of a file, not '{text}'")
        shape = match["shape"] and tuple(map(int, match["shape"].split("x")))
        return cls(match["path"], match["key"], shape or None)


def assignments(function: FuncOp, option: str, texts: Iterable[str]) -> dict[BlockArgument, str]:
    """Reads `NAME=VALUE`, where NAME is the argument's own or `arg` and its position."""
    by_name = {f"arg{argument.index}": argument for argument in function.args}
    by_name |= {argument_name(argument): argument for argument in function.args}
    found = dict[BlockArgument, str]()
    for text in texts:
        name, equals, value = text.partition("=")
        argument = by_name.get(name.removeprefix("%"))
        if not equals or argument is None:
            names = ", ".join(map(argument_name, function.args))
            raise click.UsageError(
                f"{option} {text}: expected NAME=VALUE, with a name among {names}"
            )
        if argument in found:
            raise click.UsageError(f"{option} gives {name} twice")
        found[argument] = value
    return found


def element_type(argument: BlockArgument) -> DType:
    if not isinstance(argument.type, PtrType):
        raise click.UsageError(f"{argument_name(argument)} is a {argument.type}, not a pointer")
    return argument.type.dtype


def read_inputs(function: FuncOp, texts: Iterable[str]) -> dict[BlockArgument, Any]:
    """The values of the arguments that `--in` gives."""
    return {
        argument: read_array(argument, ArrayFile.parse(text))
        if isinstance(argument.type, PtrType)
        else _number(argument, text)
        for argument, text in assignments(function, "--in", texts).items()
    }


def _number(argument: BlockArgument, text: str) -> int | float:
    integer = isinstance(argument.type, IntegerType | IndexType)
    try:
        return int(text, 0) if integer else float(text)
    except ValueError:
        kind = "an integer" if integer else "a number"
        raise click.UsageError(f"{argument_name(argument)} expects {kind}, not '{text}'") from None


def read_array(argument: BlockArgument, file: ArrayFile) -> Array:
    """A native, C-ordered array of its own, whatever the order of axes and bytes in the file."""
    dtype = NUMPY_TYPES[element_type(argument)]
    try:
        if file.path.endswith(".npz"):
            array = _from_archive(argument, file)
        elif file.path.endswith(".npy"):
            array = np.load(file.path, allow_pickle=False)
        else:
            array = np.frombuffer(Path(file.path).read_bytes(), dtype)
        if array.dtype.str == "|V2" and argument.type == PtrType(DType.BF16):
            array = array.view(dtype)  # How NumPy saves a bfloat16 array.
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
        return array.reshape(file.shape) if file.shape else array
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise click.UsageError(f"cannot read {file.path} as {dtype} data: {cause}") from None


def _from_archive(argument: BlockArgument, file: ArrayFile) -> Array:
    with open(file.path, "rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
        keys: list[str] = archive.files
        key = file.key or (keys[0] if len(keys) == 1 else argument_name(argument))
        if key not in keys:
            raise ValueError(f"it has no array '{key}'; add :KEY, with one of {', '.join(keys)}")
        return archive[key]


def zeros(argument: BlockArgument, shape: tuple[int, ...]) -> Array:
    try:
        return np.zeros(shape, NUMPY_TYPES[element_type(argument)])
    except (ValueError, MemoryError):
        raise click.UsageError(f"{math.prod(shape):,} elements do not fit in memory") from None


def write_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    """Writes one file. NumPy's formats have no bfloat16, so they get its bits as uint16."""
    bfloat16 = NUMPY_TYPES[DType.BF16]
    plain: dict[str, Any] = {
        key: array.view(np.uint16) if array.dtype == bfloat16 else array
        for key, array in arrays.items()
    }
    with writing(path) as stream:
        if path.endswith(".npz"):
            np.savez(stream, **plain)
        elif path.endswith(".npy"):
            np.save(stream, *plain.values())
        else:
            stream.writelines(array.data for array in plain.values())
