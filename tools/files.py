"""Reading kernels and writing results, for both commands."""

import os
import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import click

from ptoc.diagnostics import PtocError


class Source(NamedTuple):
    text: str
    name: str


def read_source(file: str) -> Source:
    """The text of a file, or of standard input for `-`. Only comments may be other than UTF-8."""
    try:
        with click.open_file(file, encoding="utf-8-sig", errors="replace") as stream:
            return Source(stream.read(), "<stdin>" if file == "-" else file)
    except OSError as error:
        raise click.UsageError(f"cannot read {file}: {error.strerror}") from None


def refuse_to_overwrite(output: str, *inputs: str) -> None:
    existing = [Path(path) for path in inputs if path != "-" and os.path.exists(path)]
    if output != "-" and os.path.exists(output) and any(map(Path(output).samefile, existing)):
        raise click.UsageError(f"{output} is an input, and would be overwritten")


@contextmanager
def writing(path: str) -> Generator[IO[bytes]]:
    """A file that appears whole or not at all; standard output for `-`."""
    try:
        target = Path(path).resolve()
        if path == "-" or (target.exists() and not target.is_file()):
            with click.open_file(path, "wb") as stream:
                yield stream
            return
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            with draft.open("wb") as stream:
                yield stream
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.UsageError(f"cannot write {path}: {error.strerror}") from None


def write_text(path: str, text: str) -> None:
    with writing(path) as stream:
        stream.write(text.encode())


@contextmanager
def reporting() -> Generator[None]:
    """Shows what is wrong with a kernel, and exits with status 1."""
    try:
        yield
    except PtocError as error:
        click.echo(error, err=True)
        sys.exit(1)
