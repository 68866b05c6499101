"""`ptoc pypto`."""

import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import click

from ptoc.pypto.bridge import diverted
from ptoc.pypto.script_session import Session
from ptoc.pypto.stand_in import install
from ptoc.tools.progress import progress_line


def _install(context: click.Context, _: click.Parameter, folder: Path | None) -> None:
    if folder is not None:
        install(folder)
        click.echo(folder.resolve())
        context.exit()


@click.command("pypto", context_settings={"allow_interspersed_args": False})
@click.option(
    "--stand-in",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_install,
    expose_value=False,
    is_eager=True,
    metavar="FOLDER",
    help="Run nothing, but make FOLDER a PTOAS_ROOT in which ptoc takes the place of ptoas.",
)
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def command(script: str, args: tuple[str, ...]) -> None:
    """Run a PyPTO script, with every kernel on ptoc and all checks on."""
    session, path = Session(progress_line), [str(Path(script).resolve().parent), *sys.path]
    with patch.multiple(sys, argv=[script, *args], path=path), diverted(session.execute):
        try:
            runpy.run_path(script, run_name="__main__")
        except (SystemExit, Exception):
            if not session.errors:
                raise
        finally:
            sys.stdout.flush()
            for line in session.summary():
                click.echo(line, err=True)
    if session.errors:  # Whatever the script made of it.
        raise session.errors[0]
