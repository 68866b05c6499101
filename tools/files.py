"""Reading kernels and writing results, for both commands."""

import errno
import os
import shutil
import sys
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import click

from ptoc.diagnostics import ArgumentError, PtocError
from ptoc.dialects.asm.limits import MAX_CHARACTERS

SPLIT = "// -----"
"""Stands between modules in one text."""

Contents = str | Callable[[IO[bytes]], None]
"""Text, or a function that writes bytes."""


class SourceText(NamedTuple):
    text: str
    name: str


def read_source(file: str) -> SourceText:
    """The text of a file, or of standard input for `-`. Only comments may be other than UTF-8."""
    name = "<stdin>" if file == "-" else click.format_filename(file)
    try:
        with click.open_file(file, encoding="utf-8-sig", errors="replace") as stream:
            return SourceText(stream.read(MAX_CHARACTERS + 1), name)
    except OSError as error:
        raise click.UsageError(f"cannot read {name}: {error.strerror}") from None


def check_output(output: str, *inputs: str) -> None:
    """Finds before the work is done what would stop its result from being written."""
    if output == "-":
        return
    read = ("/dev/stdin" if path == "-" else path for path in inputs)
    if os.path.isfile(output) and any(map(Path(output).samefile, filter(os.path.exists, read))):
        raise click.UsageError(f"{output} is an input, and would be overwritten")
    if os.path.isdir(output or "."):
        raise click.UsageError(f"cannot write {output}: it is a folder")
    if not os.path.isdir(os.path.dirname(output) or "."):
        raise click.UsageError(f"cannot write {output}: its folder does not exist")
    if os.path.exists(output) and not os.access(output, os.W_OK):
        raise click.UsageError(f"cannot write {output}: it is read-only")


def make_folder(folder: str) -> None:
    try:
        Path(folder).mkdir(exist_ok=True)
    except OSError as error:
        raise click.UsageError(f"cannot make the folder {folder}: {error.strerror}") from None


def write_files(files: Mapping[str, Contents]) -> None:
    """No file appears until all are written whole. `-` is standard output."""
    with ExitStack() as drafts:
        for path, contents in files.items():
            stream = drafts.enter_context(_drafting(path))
            if isinstance(contents, str):
                stream.write(contents.encode())
            else:
                contents(stream)
            stream.flush()


@contextmanager
def _drafting(path: str) -> Generator[IO[bytes]]:
    try:
        if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
            with click.open_file(path, "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        replaces = target.exists()
        draft = target.with_name(f".ptoc-{os.urandom(8).hex()}")
        try:
            with draft.open("xb") as stream:
                if replaces:
                    shutil.copymode(target, draft)
                yield stream
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.UsageError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def reporting() -> Generator[None]:
    """Ends a command with a report and an exit status, in place of a traceback."""
    try:
        yield
    except PtocError as error:
        click.echo(error, err=True)
        sys.exit(2 if isinstance(error, ArgumentError) else 1)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise click.UsageError(f"cannot write the output: {error.strerror}") from None
    except KeyboardInterrupt:
        click.echo("interrupted", err=True)
        sys.exit(130)
