"""Kernel arguments on the command line: numbers, and arrays in .npy, .npz and raw .bin files."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import click
import numpy as np
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from ptoc.dialects.axes import user_axis
from ptoc.dialects.pto.dtypes import DType
from ptoc.dialects.pto.ops.views import MakeTensorViewOp
from ptoc.dialects.pto.rules import constant_of, differ
from ptoc.dialects.pto.types import PtrType
from ptoc.interp.machine.values import NUMPY_TYPES, Array
from ptoc.interp.runtime.arguments import argument_name

_FILE = re.compile(
    r"(?P<path>.+?)(?:(?<=\.npz):(?P<key>.+?))??(?::(?P<shape>\d{1,19}(?:x\d{1,19})*))?",
    re.IGNORECASE | re.DOTALL,
)
_MISSPELT_SHAPE = re.compile(r":([(\[]?\d+(?:[,*] ?\d+)+[)\]]?)$")
_UNREADABLE = (
    *(OSError, ValueError, EOFError, MemoryError, OverflowError),
    *(SyntaxError, TokenError, TypeError),  # From a damaged .npy header.
    *(zipfile.BadZipFile, zlib.error, RuntimeError),
)


class ArrayFile(NamedTuple):
    """`path`, `path:4800x1000`, or for an archive `path.npz:key`."""

    path: str
    key: str | None
    shape: tuple[int, ...] | None
    suffix: str
    """All that follows the path and its colon. A key may look like a shape."""

    @classmethod
    def parse(cls, text: str) -> "ArrayFile":
        match = _FILE.fullmatch(text)
        if match is None:
            raise click.UsageError(f"expected the name of a file, not '{text}'")
        if (misspelt := _MISSPELT_SHAPE.search(text)) and not match["key"]:
            raise click.UsageError(f"write a shape as in 64x1024, not as {misspelt[1]}")
        shape = match["shape"] and tuple(map(int, match["shape"].split("x")))
        return cls(match["path"], match["key"], shape or None, text[match.end("path") + 1 :])

    def ends_in(self, suffix: str) -> bool:
        return self.path.lower().endswith(suffix)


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
        raise click.UsageError(f"{argument_name(argument)} ({argument.type}) is not a pointer")
    return argument.type.dtype


def no_value(argument: BlockArgument) -> click.UsageError:
    name, pointer = argument_name(argument), isinstance(argument.type, PtrType)
    how = f"--in {name}=FILE or --out {name}=FILE:SHAPE" if pointer else f"--in {name}=NUMBER"
    return click.UsageError(f"{name} ({argument.type}) has no value: give {how}")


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


def is_foreign(dtype: np.dtype[Any]) -> bool:
    """Whether the type is one of ml_dtypes, and not NumPy's own."""
    return dtype.type.__module__ == "ml_dtypes"


def read_array(argument: BlockArgument, file: ArrayFile) -> Array:
    """A native, C-ordered array of its own, whatever the order of axes and bytes in the file."""
    dtype = NUMPY_TYPES[element_type(argument)]
    try:
        with open(file.path, "rb") as stream:
            if file.ends_in(".npz"):
                array, file = _from_archive(stream, argument, file)
            elif file.ends_in(".npy"):
                array = np.lib.format.read_array(stream)
            else:
                array = np.fromfile(stream, np.uint8)
                if array.size % dtype.itemsize:
                    raise ValueError(f"{array.size} bytes are not a whole number of elements")
                array = array.view(dtype)
        if is_foreign(dtype) and array.dtype.str == f"|V{dtype.itemsize}":
            array = array.view(dtype)  # How NumPy saves one.
        array = np.require(array, array.dtype.newbyteorder("="), ("C", "W"))
        return array.reshape(file.shape) if file.shape else array
    except _UNREADABLE as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise click.UsageError(f"cannot read {file.path} as {dtype} data: {cause}") from None


def _from_archive(
    stream: IO[bytes], argument: BlockArgument, file: ArrayFile
) -> tuple[Array, ArrayFile]:
    """The array, and the file as its name turned out to be meant."""
    with zipfile.ZipFile(stream) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        file = file._replace(key=file.suffix, shape=None) if file.suffix in keys else file
        key = file.key or (keys[0] if len(keys) == 1 else argument_name(argument))
        if key not in keys:
            listed = ", ".join(keys) or "none"
            raise ValueError(f"it has no array '{key}'; add :KEY. Its arrays are: {listed}")
        with archive.open(f"{key}.npy") as member:
            return np.lib.format.read_array(member), file


def extents(function: FuncOp, given: Mapping[BlockArgument, Any]) -> dict[BlockArgument, Any]:
    """The scalars that are left out, and are extents of arrays with as many axes as their views."""
    sizes = dict[BlockArgument, dict[int, str]]()
    missing = {argument_name(a): a for a in function.args if a not in given}
    for argument, array in given.items():
        views = [u.operation for u in argument.uses if isinstance(u.operation, MakeTensorViewOp)]
        if isinstance(argument.type, PtrType) and all(len(v.shape) == array.ndim for v in views):
            name = argument_name(argument)
            named: list[tuple[SSAValue | None, int]] = [
                (missing.get(f"{name}_dim{axis}"), axis) for axis in range(array.ndim)
            ]
            for view in views:
                axes = [(size, user_axis(view, axis)) for axis, size in enumerate(view.shape)]
                if not any(
                    differ(constant_of(size), array.shape[a % array.ndim]) for size, a in axes
                ):
                    named += axes
            for extent, axis in named:
                if isinstance(extent, BlockArgument) and extent in missing.values():
                    sizes.setdefault(extent, {})[array.shape[axis % array.ndim]] = name
    for extent, found in sizes.items():
        if len(found) > 1:
            listed = " and ".join(f"{size} in {name}" for size, name in found.items())
            raise click.UsageError(f"{argument_name(extent)} is {listed}")
    return {extent: min(found) for extent, found in sizes.items()}


def zeros(argument: BlockArgument, shape: tuple[int, ...]) -> Array:
    try:
        return np.zeros(shape, NUMPY_TYPES[element_type(argument)])
    except (ValueError, MemoryError):
        raise click.UsageError(f"{math.prod(shape):,} elements do not fit in memory") from None


def write_arrays(file: ArrayFile, arrays: Mapping[str, Array], stream: IO[bytes]) -> None:
    """Writes one file. NumPy's formats have no bf16 or fp8, so they get the bits, unsigned."""
    plain: dict[str, Any] = {
        key: array.view(f"u{array.itemsize}") if is_foreign(array.dtype) else array
        for key, array in arrays.items()
    }
    if file.ends_in(".npz"):
        # np.savez would take an array called `file` for its own argument.
        with zipfile.ZipFile(stream, "w") as archive:
            for key, array in plain.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    elif file.ends_in(".npy"):
        np.save(stream, *plain.values())
    else:
        stream.writelines(array.data for array in plain.values())
