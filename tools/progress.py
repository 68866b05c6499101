"""A line on the terminal for work that lasts."""

import sys
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

import click

_QUIET_SECONDS = 2


@contextmanager
def progress_line(label: str) -> Generator[Callable[[float], None] | None]:
    """Gives a callback for the share of the work that is done, or None with no terminal."""
    started, shown = time.monotonic(), False

    def show(share: float) -> None:
        nonlocal shown
        if (seconds := time.monotonic() - started) > _QUIET_SECONDS:
            shown = True  # First, as Ctrl-C may come as soon as the line shows.
            click.echo(f"\r{label}: {share:4.0%} after {seconds:.0f} s", nl=False, err=True)

    try:
        yield show if sys.stderr.isatty() else None
    finally:
        if shown:
            click.echo("\r\x1b[K", nl=False, err=True)
